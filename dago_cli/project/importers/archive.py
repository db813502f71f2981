"""Reading a zip, or the folder that it was unpacked to, within a project's limits."""

from __future__ import annotations

import os
import stat
import zipfile
import zlib
from collections.abc import Collection, Iterator
from itertools import islice
from pathlib import Path

from dago_cli.core.errors import DagoError
from dago_cli.core.files import MAX_AGENT_BYTES
from dago_cli.project.ignore.rules import as_unicode
from dago_cli.project.load.tree import MAX_DEPTH, MAX_FILES
from dago_cli.project.write.safe_paths import UnsafePathError, check_inside

_UTF8_NAME = 0x800  # a flag of a zip entry
_ENCRYPTED = 0x1


def read_archive(source: Path) -> dict[str, bytes]:
    if source.is_dir():
        return _read_folder(source)
    if not source.is_file():
        raise _refused(source, "there is no such zip file or folder", "Check the path.")
    _check_limits(source, [source.stat().st_size // 2])  # listing a zip takes memory too
    try:
        with zipfile.ZipFile(source) as archive:
            return _read_zip(source, archive)
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, NotImplementedError) as error:
        hint = "Name the folder that holds the agent, or export the zip file again."
        raise _refused(source, "it is not a zip file, or it is damaged", hint) from error


def _read_zip(source: Path, archive: zipfile.ZipFile) -> dict[str, bytes]:
    _check_limits(source, [entry.file_size for entry in archive.infolist() if not entry.is_dir()])
    files = {}
    for entry in archive.infolist():
        path = _name(entry).replace("\\", "/").removeprefix("./")  # as PowerShell writes paths
        if path:
            check_inside(path.removesuffix("/"))
        if not path or path.endswith("/"):
            continue
        if stat.S_IFMT(entry.external_attr >> 16) not in (0, stat.S_IFREG):
            raise UnsafePathError(path, "it is a link or a special file")
        if path in files:
            raise UnsafePathError(path, "the archive holds it twice")
        # Python unpacks the other methods without a bound on memory.
        bounded = entry.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
        if entry.flag_bits & _ENCRYPTED or not bounded:
            reason = "it is encrypted or packed in an unusual way"
            raise _refused(source, reason, "Unpack it yourself, and import the folder.")
        with archive.open(entry) as file:
            files[path] = file.read(entry.file_size + 1)  # a false size fails the checksum
    return files


def _name(entry: zipfile.ZipInfo) -> str:
    # Common zip tools write UTF-8 names without saying so.
    name = entry.orig_filename
    is_marked = entry.flag_bits & _UTF8_NAME
    return name if is_marked else name.encode("cp437").decode(errors="surrogateescape")


def _read_folder(source: Path) -> dict[str, bytes]:
    sizes = dict(islice(_listing(source, source), MAX_FILES + 2))  # enough to be over the limit
    _check_limits(source, sizes.values())
    return {as_unicode(path.relative_to(source).as_posix()): path.read_bytes() for path in sizes}


def _listing(source: Path, folder: Path) -> Iterator[tuple[Path, int]]:
    for path in sorted(folder.iterdir()):
        status = os.lstat(path)
        if path.name == ".git":
            continue
        if len(path.parts) - len(source.parts) > MAX_DEPTH + 1:
            raise _refused(source, f"it is over {MAX_DEPTH} levels deep")
        if stat.S_ISDIR(status.st_mode):
            yield from _listing(source, path)
        elif stat.S_ISREG(status.st_mode):
            yield path, status.st_size
        else:
            label = path.relative_to(source).as_posix()
            raise UnsafePathError(label, "it is a link or a special file")


def _check_limits(source: Path, sizes: Collection[int]) -> None:
    hint = "Remove what the agent does not need, and export it again."
    if len(sizes) > MAX_FILES + 1:  # config.json is not one of the agent's files
        raise _refused(source, f"it holds more than {MAX_FILES:,} files", hint)
    if sum(sizes) > MAX_AGENT_BYTES:
        raise _refused(source, f"it holds more than {MAX_AGENT_BYTES >> 20} MiB", hint)


def _refused(source: Path, reason: str, hint: str = "Export the agent again.") -> DagoError:
    message = f"Cannot import {source}: {reason}. Nothing was written."
    return DagoError(message, hint=hint, code="invalid_export")
