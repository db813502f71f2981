"""Build the Action's own environment, and print the path of its Python.

It runs as a script before anything is installed, so it imports only the standard library.
"""

from __future__ import annotations

import hashlib
import os
import subprocess
import sys
import sysconfig
import venv
from importlib.util import find_spec
from pathlib import Path

PINS = "requirements/action.txt"
READY = "ready"  # written last, and holds the path of a Python that has pip

# Installers have no use for a key, and these pip settings would install elsewhere or not at all.
_HIDDEN = ("DAGO_INPUT_", "PIP_TARGET", "PIP_PREFIX", "PIP_ROOT", "PIP_USER", "PIP_REQUIRE_V")


def prepare(source: Path, scratch: Path) -> Path:
    """A later step of the job finds the environment ready, if its source is the same."""
    files = _read_package(source)
    folder = scratch / f"dago-{_digest({PINS: (source / PINS).read_bytes(), **files})}"
    places = sysconfig.get_paths("venv", {"base": str(folder), "platbase": str(folder)})
    python = Path(places["scripts"], "python.exe" if os.name == "nt" else "python")
    if (folder / READY).exists():
        return python
    sys.stderr.write("Installing dago and its locked dependencies...\n")
    # Giving the environment a pip of its own costs as much as all the rest.
    has_pip = find_spec("pip") is not None
    venv.create(folder, clear=True, symlinks=os.name != "nt", with_pip=not has_pip)
    installer, packages = Path(sys.executable) if has_pip else python, Path(places["purelib"])
    if status := install(installer, source / PINS, packages):
        sys.exit(f"pip failed with exit code {status}.")
    # dago is pure Python, so a copy installs it, with no build backend to fetch and trust.
    for parent in {(packages / name).parent for name in files}:
        parent.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (packages / name).write_bytes(content)
    (folder / READY).write_bytes(bytes(installer))
    return python


def install(installer: Path, pins: Path, target: Path) -> int:
    """Put exactly these wheels into a folder, with that Python's pip. Gives its exit code."""
    flags = ["--require-hashes", "--no-deps", "--only-binary", ":all:", "--no-compile"]
    flags += ["--quiet", "--no-input", "--disable-pip-version-check", "--root-user-action=ignore"]
    env = {
        name: value
        for name, value in os.environ.items()
        if not (name.startswith(_HIDDEN) or name.endswith("_API_KEY"))
    }
    return subprocess.call(
        [installer, "-I", "-m", "pip", "install", *flags, "--target", target, "-r", pins],
        env=env,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
    )


def _read_package(source: Path) -> dict[str, bytes]:
    return {
        path.relative_to(source).as_posix(): path.read_bytes()
        for path in sorted((source / "dago_cli").rglob("*"))
        if path.suffix != ".pyc" and path.is_file()
    }


def _digest(files: dict[str, bytes]) -> str:
    digest = hashlib.sha256(os.fsencode(sys.executable))
    for name, content in files.items():
        digest.update(os.fsencode(name) + hashlib.sha256(content).digest())
    return digest.hexdigest()[:16]


if __name__ == "__main__":
    # No line break, which Windows would write as CRLF and bash would only half remove.
    sys.stdout.write(prepare(Path(__file__).parents[2], Path(os.environ["RUNNER_TEMP"])).as_posix())
