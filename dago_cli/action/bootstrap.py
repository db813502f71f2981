"""Build the Action's own environment, and print the path of its Python.

It runs as a script before anything is installed, so it imports only the standard library.
"""

from __future__ import annotations

import hashlib
import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

PINS = "requirements/action.txt"


def prepare(source: Path, scratch: Path) -> Path:
    """A later step of the job finds the environment ready, if its source is the same."""
    files = [
        path.relative_to(source)
        for path in sorted((source / "dago_cli").rglob("*"))
        if path.is_file() and path.suffix != ".pyc"
    ]
    folder = scratch / f"dago-{_digest(source, [Path(PINS), *files])}"
    places = sysconfig.get_paths("venv", {"base": str(folder), "platbase": str(folder)})
    python = Path(places["scripts"], "python.exe" if os.name == "nt" else "python")
    if (ready := folder / "ready").exists():
        return python
    venv.create(folder, clear=True, symlinks=os.name != "nt")
    _run(python, "ensurepip")
    flags = ["--require-hashes", "--no-deps", "--only-binary", ":all:", "--no-compile"]
    flags += ["--quiet", "--no-input", "--disable-pip-version-check"]
    _run(python, "pip", "install", *flags, "--requirement", str(source / PINS))
    # dago is pure Python, so a copy installs it, with no build backend to fetch and trust.
    for file in files:
        copy = places["purelib"] / file
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source / file, copy)
    ready.touch()
    return python


def _digest(source: Path, files: list[Path]) -> str:
    digest = hashlib.sha256(os.fsencode(sys.executable))
    for file in files:
        digest.update(bytes(file) + hashlib.sha256((source / file).read_bytes()).digest())
    return digest.hexdigest()[:16]


def _run(python: Path, module: str, *args: str) -> None:
    # Installers have no use for the key, and these pip settings would install somewhere else.
    hidden = ("DAGO_INPUT_", "PIP_TARGET", "PIP_PREFIX", "PIP_ROOT", "PIP_USER")
    env = {name: value for name, value in os.environ.items() if not name.startswith(hidden)}
    done = subprocess.run(
        [python, "-I", "-m", module, *args],
        env=env,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
    )
    if done.returncode:
        sys.exit(f"{module} failed with exit code {done.returncode}.")


if __name__ == "__main__":
    # No line break, which Windows would write as CRLF and bash would only half remove.
    sys.stdout.write(prepare(Path(__file__).parents[2], Path(os.environ["RUNNER_TEMP"])).as_posix())
