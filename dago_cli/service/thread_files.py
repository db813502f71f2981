"""The `ThreadFiles` protocol on dago's own database."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from dago_cli.core.errors import MissingExtraError
from dago_cli.core.files import plain_digest
from dago_cli.core.hints import suggest
from dago_cli.core.thread_files import (
    A_FOLDER,
    FILE,
    HARNESS_ROOT,
    PROGRAM,
    WORKSPACE,
    Entry,
    ThreadFile,
    content_of,
    name_to_put,
    no_such_file,
    require_room,
    whole_path,
)
from dago_cli.service import access
from dago_cli.service.caller import IN_PROCESS, Caller
from dago_cli.service.store import audit, thread_files, threads
from dago_cli.service.store.database import Connection, Database
from dago_cli.service.store.run_locks import read_settled
from dago_cli.service.store.thread_files import Origin


class ThreadFileService:
    """The caller reaches only the threads that it may see.

    An agent with no sandbox keeps what it writes in its checkpoints. Only once its thread has been
    given a file is /workspace the stored one.
    """

    def __init__(self, database: Database, caller: Caller = IN_PROCESS) -> None:
        self._database, self._caller = database, caller

    def list(self, thread_id: str) -> Sequence[ThreadFile]:
        with self._database.read() as db:
            stored = self._stored(db, thread_id)
        files = [ThreadFile(path, entry.size, entry.digest) for path, entry in stored.items()]
        files += [_described(*file) for file in self._written(thread_id).items()]
        return sorted(files, key=lambda file: file.path)

    def origins(self, thread_id: str) -> dict[str, Origin]:
        """By the whole path."""
        with self._database.read() as db:
            thread = access.thread_for(db, self._caller, thread_id)
            found = {WORKSPACE + n: each for n, each in thread_files.origins(db, thread_id).items()}
        for path, held in self._held(thread_id).items():
            found[path] = Origin(held.get("modified_at", thread.created_at), is_given=False)
        return found

    def read(self, thread_id: str, path: str) -> bytes:
        with self._database.read() as db:
            entry = self._stored(db, thread_id).get(whole_path(path))
            content = thread_files.content(db, thread_id, entry.digest) if entry else None
        if content is None:
            written = self._written(thread_id)
            content = written.get(whole_path(path), written.get(f"/{path}"))
        if content is None:
            raise no_such_file(thread_id, path)
        return content

    def put(self, thread_id: str, path: str, content: bytes) -> ThreadFile:
        name = name_to_put(path)
        with read_settled(self._database) as db:
            access.thread_for(db, self._caller, thread_id)
        # What the agent wrote below /workspace moves, or the stored folder would hide it.
        moved = {
            written.removeprefix(WORKSPACE): old
            for written, old in self._written(thread_id).items()
            if written.startswith(WORKSPACE)
        }
        files = moved | {name: content}
        new = {n: Entry(FILE, plain_digest(given), len(given)) for n, given in files.items()}
        if moved:  # this folder keeps the old copies hidden, should the agent delete every file
            new[HARNESS_ROOT.removeprefix(WORKSPACE)] = A_FOLDER
        with self._database.write() as db:
            if access.thread_for(db, self._caller, thread_id).status == "running":
                stop = suggest("threads cancel", thread_id, agent=None)
                raise threads.conflict(
                    f"Thread {thread_id} is busy with a run, which would not see the file.",
                    "thread_busy",
                    f"Wait for it, or stop it with `{stop}`.",
                )
            require_room({**new, **thread_files.entries(db, thread_id)}, name, len(content))
            thread_files.write(db, thread_id, new, files.__getitem__, given=name)
            audit.record(db, self._caller.name, "put-file", thread_id)
        return ThreadFile(WORKSPACE + name, len(content), new[name].digest)

    def _stored(self, db: Connection, thread_id: str) -> dict[str, Entry]:
        """By the whole path, without folders and links."""
        access.thread_for(db, self._caller, thread_id)
        entries = thread_files.entries(db, thread_id).items()
        return {WORKSPACE + n: entry for n, entry in entries if entry.kind in (FILE, PROGRAM)}

    def _written(self, thread_id: str) -> dict[str, bytes]:
        return {path: content_of(held) for path, held in self._held(thread_id).items()}

    def _held(self, thread_id: str) -> dict[str, Any]:
        """The files in the thread's checkpoints that its agent can still see."""
        with self._database.read() as db:
            if not thread_files.any_in_checkpoints(db, thread_id):
                return {}
            is_hidden = bool(thread_files.entries(db, thread_id))
        try:
            from dago_cli.service.engine.checkpoints import written_files
        except ImportError as cause:
            raise MissingExtraError("Reading an agent's files", "local") from cause
        files = written_files(self._database, thread_id).items()
        return {path: c for path, c in files if not (is_hidden and path.startswith(WORKSPACE))}


def _described(path: str, content: bytes) -> ThreadFile:
    return ThreadFile(path, len(content), plain_digest(content))
