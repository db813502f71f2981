"""Noticing that someone saved a file between a command's read of it and its write."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from dago_cli.core.errors import DagoError, RefusedError
from dago_cli.project.ignore.rules import as_native
from dago_cli.system.disk import replacing

UNTOUCHED = "Nothing was written."
HALF_DONE = "Some files were written."


class FileSnapshot:
    """The digests of some files of a folder, by which a write notices that one has changed.

    Take it before reading the files, and before any wait.
    """

    def __init__(self, root: Path, paths: Iterable[str]) -> None:
        self.root = root
        self._digests = {path: fingerprint(root / as_native(path)) for path in paths}

    def digest(self, path: str) -> str | None:
        return self._digests.get(path)

    def require_unchanged(self, paths: Iterable[str], outcome: str = UNTOUCHED) -> None:
        """Raise if a file has changed. A path outside the snapshot must still hold no file."""
        if changed := [p for p in paths if fingerprint(self.root / as_native(p)) != self.digest(p)]:
            raise changed_meanwhile(changed, outcome)

    def write(self, path: str, real: Path, content: bytes, outcome: str = UNTOUCHED) -> None:
        """Write one file, unless it has changed. `real` is where it is to go."""
        with writing(path, outcome), replacing(real, content):
            self.require_unchanged([path], outcome)


def fingerprint(path: Path) -> str | None:
    """The file's digest, or None where there is no file that could be read."""
    try:
        if not path.is_file():
            return None
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return None


def changed_meanwhile(paths: Iterable[str], outcome: str = UNTOUCHED) -> RefusedError:
    conflicts = sorted(paths)
    return RefusedError(
        "These changed while dago was working, and were left as they are:\n"
        + "\n".join(f"  {path}" for path in conflicts),
        hint=f"{outcome} Run the command again.",
        code="conflict",
        details={"conflicts": conflicts},
    )


@contextmanager
def writing(path: str, outcome: str) -> Iterator[None]:
    """Name the file in a failure of the block, and say how things stand."""
    try:
        yield
    except OSError as error:
        raise DagoError(
            f"Could not write {path}: {error.strerror or error}.",
            hint=f"{outcome} Mend that, then run the command again.",
        ) from error
