"""Building the two files of a release. It needs no network."""

from __future__ import annotations

import subprocess
import sys
import tempfile
from pathlib import Path

from packaging.version import InvalidVersion, Version

from dago_cli.core.errors import DagoError
from dago_cli.selfupdate.wheel import read_wheel
from dago_cli.system.disk import write_atomic
from release.dependencies import release_requirements

REQUIREMENTS = "requirements.txt"


def build_release(source: Path, out: Path, *, tag: str | None = None) -> Path:
    """Returns the wheel. `out` then holds no other wheel of dago, so signing has no choice."""
    requirements = release_requirements(source)
    with tempfile.TemporaryDirectory() as scratch:
        # The pinned backend of this environment, not the newest that an index offers.
        command = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", scratch]
        done = subprocess.run(command, cwd=source, capture_output=True, text=True, errors="replace")
        if done.returncode != 0:
            raise DagoError(f"The wheel could not be built:\n{done.stderr.strip()}")
        (built,) = Path(scratch).glob("*.whl")
        wheel = read_wheel(built.read_bytes())
    if tag is not None and not _names(tag, wheel.version):
        raise DagoError(
            f"The tag is {tag}, but the source's version is {wheel.version}.",
            hint="Set the version in dago_cli/version.py, commit, and tag that commit.",
        )
    for older in out.glob("dago_cli-*.whl"):
        older.unlink()
    write_atomic(out / built.name, wheel.content)
    write_atomic(out / REQUIREMENTS, requirements)
    return out / built.name


def _names(tag: str, version: Version) -> bool:
    try:
        return Version(tag) == version
    except InvalidVersion:
        return False
