"""Reading the files that a thread is to be given."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from dago_cli.core.errors import UsageError
from dago_cli.core.thread_files import MAX_FILE_BYTES, name_to_put, require_size


def read_files(paths: Iterable[Path]) -> dict[str, bytes]:
    """Each file under its own name. Whatever is wrong with one is raised before any is sent."""
    files: dict[str, bytes] = {}
    for path in paths:
        content = read_file(path)
        if files.setdefault(name_to_put(path.name), content) != content:
            raise UsageError(f"Two of the files are named {path.name}.", hint="Rename one.")
    return files


def read_file(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise UsageError(f"{path} cannot be read: {error.strerror}.") from error
    require_size(str(path), len(content))
    return content
