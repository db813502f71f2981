"""A thread's files: those that it is given, and those that its agent makes."""

from __future__ import annotations

import base64
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from dago_cli.core.errors import NotFoundError, WorkspaceError
from dago_cli.core.files import plain_digest
from dago_cli.core.hints import suggest
from dago_cli.core.words import has_control_character

WORKSPACE = "/workspace/"
# Where the harness keeps results that are too long for the model, and what a summary replaces.
HARNESS_FOLDERS = ("/large_tool_results/", "/conversation_history/")
HARNESS_ROOT = f"{WORKSPACE}.dago"  # with a sandbox, those folders are below this one

MAX_FILE_BYTES = 25 * 2**20
MAX_TOTAL_BYTES = 250 * 2**20
MAX_ENTRIES = 5000  # files, folders and links
MAX_PATH_BYTES = 1000

FILE, PROGRAM, LINK, FOLDER = "file", "program", "link", "folder"
FILE_REFUSED = "file_refused"  # the code of an error


@dataclass(frozen=True)
class ThreadFile:
    """`path` is as the agent sees it, and `digest` is the SHA-256 of the content."""

    path: str
    size: int
    digest: str


class Entry(NamedTuple):
    """What is at a path below /workspace. A link's content is its target, and a folder has none."""

    kind: str
    digest: str
    size: int


Entries = Mapping[str, Entry]  # by the path below /workspace
A_FOLDER = Entry(FOLDER, plain_digest(b""), 0)


def content_of(held: Mapping[str, Any]) -> bytes:
    """The content of a file as the harness holds it."""
    content = held["content"]
    text = content if isinstance(content, str) else "\n".join(content)
    if held.get("encoding") == "base64":
        return base64.b64decode(text)
    return text.encode(errors="replace")


def whole_path(path: str) -> str:
    """A relative path starts at /workspace."""
    return path if path.startswith("/") else WORKSPACE + path.removeprefix("./")


def name_to_put(path: str) -> str:
    """The path below /workspace for a file that a thread is given."""
    name = whole_path(path).removeprefix(WORKSPACE)
    parts = name.split("/")
    if has_control_character(name) or any(part in ("", ".", "..") for part in parts):
        raise refused_file(f"{path!r} does not name a file in {WORKSPACE}.")
    if len(name.encode()) > MAX_PATH_BYTES or any(len(part.encode()) > 255 for part in parts):
        raise refused_file("The file's path is too long.")
    return name


def require_room(entries: Entries, name: str, size: int) -> None:
    """Raises unless a file of this size can be put at `name`, in place of any that is there."""
    require_size(name, size)
    parents = ["/".join(name.split("/")[:end]) for end in range(1, name.count("/") + 1)]
    if blocked := [p for p in parents if p in entries and entries[p].kind != FOLDER]:
        raise refused_file(f"{WORKSPACE}{blocked[0]} is not a folder.")
    others = {path: entry for path, entry in entries.items() if path != name}
    is_folder = name in entries and entries[name].kind == FOLDER
    if is_folder or any(path.startswith(f"{name}/") for path in others):
        raise refused_file(f"{WORKSPACE}{name} is a folder.")
    total = size + sum(entry.size for entry in others.values())
    if excess := over_limit(len({*others, *parents, name}), total):
        raise refused_file(f"The thread would hold {excess}.", status=413)


def require_size(name: str, size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise refused_file(f"{name} is over the limit of {MAX_FILE_BYTES >> 20} MiB.", status=413)


def over_limit(entries: int, size: int) -> str | None:
    """The limit on a thread's files that these totals pass, if there is one."""
    if entries > MAX_ENTRIES:
        return f"more than {MAX_ENTRIES:,} files and folders"
    return f"more than {MAX_TOTAL_BYTES >> 20} MiB" if size > MAX_TOTAL_BYTES else None


def refused_file(message: str, status: int = 422) -> WorkspaceError:
    return WorkspaceError(message, code=FILE_REFUSED, status=status)


def no_such_file(thread_id: str, path: str) -> NotFoundError:
    hint = f"To see its files:\n    {suggest('threads files list', thread_id, agent=None)}"
    return NotFoundError(f"Thread {thread_id} has no file {path}.", hint=hint, status=404)
