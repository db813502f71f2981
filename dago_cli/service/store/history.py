"""An agent's commits: its settings and files as each write left them.

Commits that were live count up from 1. Those that are only staged count down from -1, and each has
entries of its own for all its files. Every function runs inside its caller's transaction.
"""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

from dago_cli.core.deploys import Commit
from dago_cli.core.errors import NotFoundError, WorkspaceError
from dago_cli.core.files import MAX_AGENT_BYTES, FileId, Files, digest
from dago_cli.service.store.database import Connection

_UNSAFE = re.compile(r"[\\\x00-\x1f\x7f\ud800-\udfff]|^[A-Za-z]:|(?:^|/)\.{0,2}(?:/|\Z)")
_MAX_PATH = 4096
_MAX_LEVELS = 64
_SHORTEST_HASH = 8
_BATCH = 500  # values in one statement


@dataclass(frozen=True)
class Link:
    """A shared skill, linked by its handle. Reads list its `files` under the link's path."""

    handle: str
    files: Files = field(default_factory=dict, repr=False)


Changes = Mapping[str, bytes | Link | None]  # None removes the entry


@dataclass(frozen=True)
class Tree:
    """A commit's files. `links` maps the path of each linked skill to its handle."""

    commit: str
    files: Files = field(repr=False)
    links: Mapping[str, str]


class Index(NamedTuple):
    """A commit without the contents of its files. Those before format 3 have no `document`."""

    commit: str
    document: Mapping[str, Any] | None
    files: Mapping[str, FileId]
    links: frozenset[str]


class _Entry(NamedTuple):
    blob: str | None
    size: int
    link: str | None
    digest: str | None


def head(db: Connection, agent_id: str) -> tuple[int, str | None]:
    """The number and hash of the live commit."""
    row = db.execute(
        "SELECT number, hash FROM commits WHERE agent_id = ? AND number > 0"
        " ORDER BY number DESC LIMIT 1",
        (agent_id,),
    ).fetchone()
    return (row["number"], row["hash"]) if row else (0, None)


def read_tree(db: Connection, agent_id: str, commit: str | None = None) -> Tree:
    """The tree at a commit, named by its hash or the start of it; by default the latest."""
    select = "SELECT path, link, content FROM entries LEFT JOIN blobs ON blobs.hash = entries.blob"
    if commit is None:
        commit = str(head(db, agent_id)[1])
        rows = db.execute(f"{select} WHERE agent_id = ? AND removed IS NULL", (agent_id,))
    else:
        number, commit = _find_commit(db, agent_id, commit)
        rows = db.execute(
            f"{select} WHERE agent_id = ? AND added <= ? AND (removed IS NULL OR removed > ?)",
            (agent_id, number, number),
        )
    entries = sorted(map(tuple, rows))
    return Tree(
        commit,
        files={path: content for path, link, content in entries if link is None},
        links={path: link for path, link, _ in entries if link is not None},
    )


def read_index(db: Connection, agent_id: str, commit: str | None = None) -> Index:
    """As `read_tree`, but it reads only the contents whose digests were never stored."""
    number, commit = _find_commit(db, agent_id, commit) if commit else head(db, agent_id)
    rows = db.execute(
        "SELECT path, link, blob, digest FROM entries WHERE agent_id = ? AND added <= ?"
        " AND (removed IS NULL OR removed > ?)",
        (agent_id, number, number),
    )
    entries = sorted(map(tuple, rows))
    older = read_contents(db, [blob for _, _, blob, known in entries if blob and not known])
    query = "SELECT document FROM commits WHERE agent_id = ? AND number = ?"
    (document,) = db.execute(query, (agent_id, number)).fetchone()
    return Index(
        str(commit),
        json.loads(document) if document else None,
        {p: FileId(blob, known or digest(p, older[blob])) for p, _, blob, known in entries if blob},
        frozenset(path for path, link, _, _ in entries if link is not None),
    )


def read_document(db: Connection, agent_id: str, commit: str) -> Mapping[str, Any]:
    """The settings of a staged commit, named by its whole hash."""
    query = "SELECT document FROM commits WHERE agent_id = ? AND number < 0 AND hash = ?"
    document: Mapping[str, Any] = json.loads(db.execute(query, (agent_id, commit)).fetchone()[0])
    return document


def read_contents(db: Connection, hashes: Sequence[str]) -> dict[str, bytes]:
    """Those of the contents that are stored, by their SHA-256."""
    return dict(_among(db, "SELECT hash, content FROM blobs WHERE hash IN ({})", hashes))


def content_sizes(db: Connection, hashes: Sequence[str], agent_id: str | None) -> dict[str, int]:
    """The size of each of the contents that this agent, or with None any agent, has ever had."""
    query = "SELECT DISTINCT blob, size FROM entries WHERE blob IN ({})"
    if agent_id is None:
        return dict(_among(db, query, hashes))
    return dict(_among(db, f"{query} AND agent_id = ?", hashes, agent_id))


def _among(
    db: Connection, query: str, hashes: Sequence[str], *values: str
) -> Iterator[tuple[str, Any]]:
    for start in range(0, len(hashes), _BATCH):
        batch = hashes[start : start + _BATCH]
        for row in db.execute(query.format(",".join("?" * len(batch))), (*batch, *values)):
            yield row[0], row[1]


def list_commits(db: Connection, agent_id: str, limit: int, offset: int) -> list[Commit]:
    rows = db.execute(
        "SELECT hash, parent, created_at, author FROM commits WHERE agent_id = ?"
        " AND number BETWEEN 1 AND ? ORDER BY number DESC LIMIT ?",
        (agent_id, head(db, agent_id)[0] - offset, max(limit, 0)),
    )
    return [_commit(row["hash"], row["parent"], row["created_at"], row["author"]) for row in rows]


def write_commit(
    db: Connection, agent_id: str, changes: Changes, *, at: str, author: str | None
) -> Commit:
    """Record the changed files, with the settings that the agent's row has now."""
    live = _live_entries(db, agent_id)
    changes = _checked(changes, live)
    previous, parent = head(db, agent_id)
    number = previous + 1
    db.executemany(
        "UPDATE entries SET removed = ? WHERE agent_id = ? AND removed IS NULL AND path = ?",
        [(number, agent_id, path) for path in changes if path in live],
    )
    _insert_entries(db, agent_id, _stored(db, changes), added=number, removed=None)
    (document,) = db.execute("SELECT document FROM agents WHERE id = ?", (agent_id,)).fetchone()
    return _insert_commit(db, agent_id, number, parent, document, at, author)


def stage_commit(
    db: Connection, agent_id: str, document: str, changes: Changes, *, at: str, author: str | None
) -> Commit:
    """Record these settings and the live files with these changes, and leave the live commit."""
    live = _live_entries(db, agent_id)
    changes = _checked(changes, live)
    entries = {path: entry for path, entry in live.items() if path not in changes}
    query = "SELECT coalesce(min(number), 0) FROM commits WHERE agent_id = ? AND number < 0"
    number = db.execute(query, (agent_id,)).fetchone()[0] - 1
    _insert_entries(db, agent_id, entries | _stored(db, changes), added=number, removed=number + 1)
    return _insert_commit(db, agent_id, number, head(db, agent_id)[1], document, at, author)


def erase(db: Connection, agent_id: str) -> None:
    """Remove the agent's files, and the contents that no other agent shares."""
    _erase_entries(db, "agent_id = ?", agent_id)


def erase_staged(db: Connection, agent_id: str, number: int) -> None:
    """Remove a staged commit, and the contents that no other commit has."""
    _erase_entries(db, "agent_id = ? AND added = ?", agent_id, number)
    db.execute("DELETE FROM commits WHERE agent_id = ? AND number = ?", (agent_id, number))


def _erase_entries(db: Connection, condition: str, *values: object) -> None:
    found = db.execute(f"SELECT DISTINCT blob FROM entries WHERE {condition}", values)
    blobs = [(blob, blob) for (blob,) in found]
    db.execute(f"DELETE FROM entries WHERE {condition}", values)
    db.executemany(
        "DELETE FROM blobs WHERE hash = ? AND NOT EXISTS (SELECT 1 FROM entries WHERE blob = ?)",
        blobs,
    )


def _live_entries(db: Connection, agent_id: str) -> dict[str, _Entry]:
    rows = db.execute(
        "SELECT path, blob, size, link, digest FROM entries WHERE agent_id = ? AND removed IS NULL",
        (agent_id,),
    )
    return {path: _Entry(*entry) for path, *entry in rows}


def _insert_entries(
    db: Connection, agent_id: str, entries: Mapping[str, _Entry], *, added: int, removed: int | None
) -> None:
    db.executemany(
        "INSERT INTO entries (agent_id, path, added, removed, blob, size, link, digest)"
        " VALUES (?,?,?,?,?,?,?,?)",
        [(agent_id, path, added, removed, *entry) for path, entry in entries.items()],
    )


def _insert_commit(
    db: Connection,
    agent_id: str,
    number: int,
    parent: str | None,
    document: str,
    at: str,
    author: str | None,
) -> Commit:
    name = hashlib.sha256(f"{agent_id} {parent} {at}".encode()).hexdigest()
    db.execute(
        "INSERT INTO commits (agent_id, number, hash, parent, author, created_at, document)"
        " VALUES (?,?,?,?,?,?,?)",
        (agent_id, number, name, parent, author, at, document),
    )
    return _commit(name, parent, at, author)


def _commit(name: str, parent: str | None, at: str, author: str | None) -> Commit:
    return Commit(name, parent, datetime.fromisoformat(at), author, key=author)


def _find_commit(db: Connection, agent_id: str, name: str) -> tuple[int, str]:
    rows = db.execute(
        "SELECT number, hash FROM commits WHERE agent_id = ? AND substr(hash, 1, ?) = ?",
        (agent_id, max(len(name), _SHORTEST_HASH), name),
    ).fetchall()
    if len(rows) != 1:
        raise NotFoundError(f"Agent {agent_id} has no commit {name}.", status=404)
    return rows[0]["number"], rows[0]["hash"]


def _stored(db: Connection, changes: Changes) -> dict[str, _Entry]:
    """Store the new contents, and give their entries."""
    entries = {}
    for path, new in changes.items():
        if isinstance(new, Link):
            entries[path] = _Entry(None, 0, new.handle, None)
        elif new is not None:
            file = FileId.of(path, new)
            db.execute("INSERT INTO blobs VALUES (?, ?) ON CONFLICT DO NOTHING", (file.sha256, new))
            entries[path] = _Entry(file.sha256, len(new), None, file.digest)
    return entries


def _checked(changes: Changes, live: Mapping[str, _Entry]) -> Changes:
    """The changes with those of linked files. Raises if a path or the total size is not allowed."""
    sizes = {path: entry.size for path, entry in live.items()}
    links = {path for path, entry in live.items() if entry.link is not None}
    changes = _with_linked_files(changes, sizes, links)
    _check_result(changes, sizes, links)
    return changes


def _with_linked_files(changes: Changes, paths: Iterable[str], links: set[str]) -> Changes:
    """A link's files come and go with it, and cannot be changed by themselves."""
    replaced = links & changes.keys()
    standing = (links - replaced) | {p for p, entry in changes.items() if isinstance(entry, Link)}
    result: dict[str, bytes | Link | None] = {}
    if replaced:
        result = {path: None for path in paths if not replaced.isdisjoint(_folders(path))}
    for path, entry in changes.items():
        if len(path) > _MAX_PATH or path.count("/") >= _MAX_LEVELS:
            raise _refused(
                "invalid_path",
                f"{path[:200]!r} is over {_MAX_PATH:,} characters or {_MAX_LEVELS} levels.",
            )
        if _UNSAFE.search(path):
            raise _refused("invalid_path", f"{path[:200]!r} is not a plain relative path.")
        if not standing.isdisjoint(_folders(path)):
            raise _refused("linked_skill", f"{path} is part of a linked skill, which is read-only.")
        result[path] = entry
    for path, entry in changes.items():
        if isinstance(entry, Link):
            result |= {f"{path}/{name}": content for name, content in entry.files.items()}
    return result


def _check_result(changes: Changes, sizes: Mapping[str, int], links: set[str]) -> None:
    after = {path: size for path, size in sizes.items() if path not in changes}
    after |= {path: len(entry) for path, entry in changes.items() if isinstance(entry, bytes)}
    if (total := sum(after.values())) > MAX_AGENT_BYTES:
        raise _refused(
            "agent_files_too_large",
            f"The agent's files would take {total:,} bytes; the limit is"
            f" {MAX_AGENT_BYTES:,} ({MAX_AGENT_BYTES >> 20} MiB).",
        )
    files = after.keys() - (links - changes.keys())
    if clashes := files & {folder for path in after for folder in _folders(path)}:
        raise _refused("invalid_path", f"{min(clashes)} would be both a file and a folder.")


def _folders(path: str) -> Iterator[str]:
    while path := path.rpartition("/")[0]:
        yield path


def _refused(code: str, message: str) -> WorkspaceError:
    return WorkspaceError(message, code=code, status=422)
