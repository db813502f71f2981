"""Recognising what git leaves in the place of something that it did not check out.

A deploy from such a checkout would remove or replace what the agent has from a whole one.
"""

from __future__ import annotations

import os
import re
from pathlib import Path

from dago_cli.project.findings import Findings
from dago_cli.project.git import files as gitfiles
from dago_cli.project.git.repository import LINK_MODE, SUBMODULE_MODE, find_repository, read_index

MAX_LINK_BYTES = 255

_RELATIVE_PATH = rb"(?!/|[. ]+$)[^\x00-\x1f\\:]+"
_LFS_POINTER = rb"version https://git-lfs\.github\.com/spec/v1\r?\n(?:ext-.*\n)*oid sha256:"


def flattened_link(path: Path) -> Path | None:
    """The target, if this file is a link that was checked out as text, as on Windows."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_LINK_BYTES + 1)
        if len(content) > MAX_LINK_BYTES or not re.fullmatch(_RELATIVE_PATH, content):
            return None
        target = path.parent / os.fsdecode(content)
    except (OSError, UnicodeDecodeError):
        return None
    exists = target != path and os.path.exists(target)  # noqa: PTH110
    if not exists and not content.startswith(b"../"):
        return None
    # Git knows for sure, but a downloaded zip or a copied folder has only the look of it.
    repository = find_repository(path.parent)
    entry = (read_index(repository, [path]) or {}).get(path) if repository else None
    return target if (entry.mode == LINK_MODE if entry else exists) else None


def report_flattened_link(label: str, findings: Findings) -> None:
    findings.error(
        label,
        "This link was checked out as a text file that holds only the path of its target.",
        "Clone with `git clone -c core.symlinks=true`, which on Windows needs Developer Mode, or"
        " replace the file with a copy of its target. If it is no link, end it with a line break.",
    )


def is_absent_submodule(empty_folder: Path) -> bool:
    repository = find_repository(empty_folder)
    if repository is None or not os.path.lexists(repository / ".gitmodules"):
        return False
    index = read_index(repository, [empty_folder])
    if index is None:
        return empty_folder in gitfiles.submodules(repository)
    return empty_folder in index and index[empty_folder].mode == SUBMODULE_MODE


def is_outside_sparse(missing_file: Path, repository: Path) -> bool:
    if gitfiles.sparse_patterns(repository) is None:
        return False
    entry = (read_index(repository, [missing_file]) or {}).get(missing_file)
    return entry is not None and entry.skipped


def is_lfs_pointer(content: bytes) -> bool:
    return content.startswith(b"version https://git-lfs") and bool(re.match(_LFS_POINTER, content))
