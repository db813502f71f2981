"""The local workspace's threads: a row each, and a folder with its checkpoints and last state."""

from __future__ import annotations

import json
import shutil
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from dago_cli.core.errors import NotFoundError, WorkspaceError
from dago_cli.store.database import Connection, Database, Row, timestamp
from dago_cli.system.disk import write_atomic

STATE_VERSION = 1


class Threads:
    """A thread is given as the JSON that the HTTP APIs answer with."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._root = database.folder / "workspace-threads"

    def create(
        self,
        agent_id: str,
        *,
        thread_id: str | None = None,
        test: bool = False,
        metadata: Mapping[str, Any] | None = None,
    ) -> dict[str, Any]:
        thread_id = thread_id or str(uuid.uuid4())
        test = test or (metadata or {}).get("is_test_run") is True
        with self._database.write() as db:
            if not db.execute("SELECT 1 FROM agents WHERE id = ?", (agent_id,)).fetchone():
                raise NotFoundError(f"The workspace has no agent {agent_id}.", status=404)
            self._sweep(db)
            now = timestamp(db)
            added = db.execute(
                "INSERT OR IGNORE INTO threads"
                " (id, agent_id, status, test_run, metadata, created_at, updated_at)"
                " VALUES (?, ?, 'idle', ?, ?, ?, ?)",
                (thread_id, agent_id, test, json.dumps(metadata or {}), now, now),
            )
            if not added.rowcount:
                raise conflict(f"Thread {thread_id} exists already.", "thread_exists")
        return self.get(thread_id)

    def get(self, thread_id: str) -> dict[str, Any]:
        with self._database.read() as db:
            row = db.execute("SELECT * FROM threads WHERE id = ?", (thread_id,)).fetchone()
        if row is None:
            raise NotFoundError(f"The workspace has no thread {thread_id}.", status=404)
        return self._document(row)

    def list(self, agent_id: str | None = None) -> list[dict[str, Any]]:
        """The latest first."""
        with self._database.read() as db:
            rows = db.execute(
                "SELECT * FROM threads WHERE agent_id = coalesce(?, agent_id)"
                " ORDER BY updated_at DESC",
                (agent_id,),
            ).fetchall()
        return [self._document(row) for row in rows]

    def detail(self, thread_id: str) -> dict[str, Any]:
        """The thread with its `values`, `interrupts` and `error`."""
        # The status first: it is written last, so the state is never the older of the two.
        thread = self.get(thread_id) | self._state(thread_id)
        if thread["status"] == "error" and not thread["error"]:
            thread["error"] = {"message": "Its process ended before it finished."}
        return thread

    def update(self, thread_id: str, metadata: Mapping[str, Any]) -> dict[str, Any]:
        """Add to the metadata. None removes a key."""
        with self._database.write() as db:
            merged = {**self.get(thread_id)["metadata"], **metadata}
            kept = {key: value for key, value in merged.items() if value is not None}
            db.execute(
                "UPDATE threads SET metadata = ?, test_run = ?, updated_at = ? WHERE id = ?",
                (json.dumps(kept), kept.get("is_test_run") is True, timestamp(db), thread_id),
            )
        return self.get(thread_id)

    def delete(self, thread_id: str) -> None:
        with self._database.write() as db:
            db.execute("DELETE FROM threads WHERE id = ?", (thread_id,))
            self._sweep(db)

    def claim(self, thread_id: str) -> FileLock:
        """Become the thread's one writer. The system lets go of the lock if this process dies."""
        self.get(thread_id)  # only the id of a real thread may become a path
        self._root.mkdir(mode=0o700, exist_ok=True)
        (self._root / thread_id).mkdir(mode=0o700, exist_ok=True)
        lock = self._lock(thread_id)
        try:
            lock.acquire(timeout=0.1)  # a reader may be trying it this moment
        except Timeout:
            raise conflict(f"Thread {thread_id} is busy with another run.", "thread_busy") from None
        return lock

    def abandon_pause(self, thread_id: str) -> None:
        """The waiting calls can no longer be approved, and the next prompt drops them."""
        lock = self.claim(thread_id)
        try:
            thread = self.detail(thread_id)
            if thread["status"] != "interrupted":
                raise conflict(f"Thread {thread_id} is not paused.", "not_paused")
            self.record(thread_id, "idle", values=thread["values"])
        finally:
            lock.release()

    def checkpoints(self, thread_id: str) -> Path:
        return self._root / thread_id / "checkpoints.db"

    def record(
        self,
        thread_id: str,
        status: str,
        *,
        values: Mapping[str, Any],
        interrupts: Mapping[str, Any] | None = None,
        error: Mapping[str, str] | None = None,
    ) -> None:
        """Keep a copy of the state, which spares readers the harness. Only under `claim`."""
        state = {"values": values, "interrupts": interrupts or {}, "error": error}
        content = json.dumps({"schema_version": STATE_VERSION, **state}).encode()
        write_atomic(self._root / thread_id / "state.json", content, private=True)
        with self._database.write() as db:
            db.execute(
                "UPDATE threads SET status = ?, updated_at = ? WHERE id = ?",
                (status, timestamp(db), thread_id),
            )

    def _state(self, thread_id: str) -> dict[str, Any]:
        path = self._root / thread_id / "state.json"
        try:
            state = json.loads(path.read_bytes())
            if state["schema_version"] > STATE_VERSION:
                raise WorkspaceError(
                    f"Thread {thread_id} was written by a newer dago.",
                    hint="Update dago, or start a new thread.",
                    code="newer_workspace",
                )
            return {key: state[key] for key in ("values", "interrupts", "error")}
        except FileNotFoundError:
            return {"values": {}, "interrupts": {}, "error": None}
        except (ValueError, LookupError, TypeError) as cause:
            raise WorkspaceError(
                f"{path} is damaged.", hint="Start a new thread.", code="corrupt_workspace"
            ) from cause

    def _document(self, row: Row) -> dict[str, Any]:
        document = {key: row[key] for key in ("id", "agent_id", "created_at", "updated_at")}
        metadata = json.loads(row["metadata"]) | ({"is_test_run": True} if row["test_run"] else {})
        status = self._status_of_busy(row["id"]) if row["status"] == "busy" else row["status"]
        return document | {"status": status, "metadata": metadata}

    def _status_of_busy(self, thread_id: str) -> str:
        """A thread that is marked busy while nobody holds it lost its process."""
        try:
            with self._lock(thread_id).acquire(timeout=0), self._database.read() as db:
                query = "SELECT status FROM threads WHERE id = ? AND status != 'busy'"
                row = db.execute(query, (thread_id,)).fetchone()
        except Timeout:
            return "busy"
        return str(row["status"]) if row else "error"

    def _lock(self, thread_id: str) -> FileLock:
        return FileLock(self._root / thread_id / "lock", thread_local=False)

    def _sweep(self, db: Connection) -> None:
        """Remove the folders of deleted threads, such as those that went with their agent."""
        if self._root.is_dir():
            alive = {row["id"] for row in db.execute("SELECT id FROM threads")}
            for folder in self._root.iterdir():
                if folder.name not in alive:
                    shutil.rmtree(folder, ignore_errors=True)


def conflict(message: str, code: str) -> WorkspaceError:
    return WorkspaceError(message, code=code, status=409)
