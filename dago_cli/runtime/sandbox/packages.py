"""Installing a sandbox's Python packages, on the host and once for each list of them."""

from __future__ import annotations

import asyncio
import os
import re
import tempfile
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from filelock import AsyncFileLock

from dago_cli.core.errors import DagoError, MissingExtraError
from dago_cli.core.files import digest_json
from dago_cli.runtime.sandbox.bubblewrap import system_python
from dago_cli.runtime.sandbox.scratch import remove_tree, scratch_folder

INSTALL_SECONDS = 600

# Even with --only-binary, pip builds a dependency that a wheel names by its URL. It builds by
# starting Python again, so that is refused.
_PIP = """
import runpy, sys
def refuse_builds(event, arguments):
    if event == "subprocess.Popen" and arguments[0] == sys.executable:
        sys.exit("ERROR: A package depends on one that is not a wheel.")
sys.addaudithook(refuse_builds)
sys.path.append(sys.argv.pop(1))
runpy.run_module("pip", run_name="__main__", alter_sys=True)
"""
_OPTIONS = ("--only-binary=:all:", "--no-input", "--disable-pip-version-check", "--quiet")


async def installed(packages: Sequence[str]) -> Path:
    """The folder that holds them. The index is the one that pip is set up for on this machine."""
    python = Path(system_python()).resolve()
    folder = scratch_folder("packages") / digest_json([str(python), *packages])[:32]
    count = folder.with_suffix(".count")
    async with AsyncFileLock(folder.with_suffix(".lock"), run_in_executor=False):
        # The count shows an install that was cut short, and files that a cleaner of /tmp took.
        if not count.exists() or count.read_text() != await asyncio.to_thread(_count, folder):
            count.unlink(missing_ok=True)
            await asyncio.to_thread(remove_tree, folder)
            await _install(python, packages, folder)
            count.write_text(await asyncio.to_thread(_count, folder))
    return folder


async def _install(python: Path, packages: Sequence[str], folder: Path) -> None:
    if (pip := find_spec("pip")) is None or pip.origin is None:
        raise MissingExtraError("Installing a sandbox's packages", "local")
    folder.mkdir()
    folder.chmod(0o755)
    with tempfile.TemporaryDirectory() as empty:  # where no name can be taken for a path
        process = await asyncio.create_subprocess_exec(
            *(python, "-I", "-S", "-c", _PIP, Path(pip.origin).parents[1]),
            *("install", *_OPTIONS, "--target", str(folder), "--", *packages),
            cwd=empty,
            env=os.environ | {"PIP_REQUIRE_VIRTUALENV": "0", "PIP_USER": "0", "TMPDIR": empty},
            umask=0o022,
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.STDOUT,
        )
        try:
            said, _ = await asyncio.wait_for(process.communicate(), INSTALL_SECONDS)
        except TimeoutError:
            raise _not_installed(f"pip took more than {INSTALL_SECONDS} s.") from None
        finally:
            if process.returncode is None:
                process.kill()
                await process.wait()
    if process.returncode:
        lines = said.decode(errors="replace").strip().splitlines() or ["pip failed."]
        errors = [line.removeprefix("ERROR: ") for line in lines if line.startswith("ERROR: ")]
        # The address of an index can hold a token, and the run's caller is not its operator.
        raise _not_installed(re.sub(r"\w+://\S+", "(a URL)", (errors or lines[-1:])[0])[:300])


def _count(folder: Path) -> str:
    return str(sum(len(files) for _, _, files in os.walk(folder)) if folder.is_dir() else None)


def _not_installed(reason: str) -> DagoError:
    return DagoError(
        "The sandbox's packages were not installed. Each line of requirements.txt needs a wheel "
        f"on the index that pip uses on the workspace's machine. {reason}"
    )
