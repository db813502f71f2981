"""Moving the threads of format 1 into the database.

Each had a folder, with `state.json` for readers, LangGraph's `checkpoints.db` and a `lock`.
"""

from __future__ import annotations

import base64
import json
import sqlite3
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from dago_cli.core.errors import WorkspaceError
from dago_cli.core.memory import FOLDER
from dago_cli.core.threads import PROMPT_LENGTH
from dago_cli.service.store import transcripts
from dago_cli.service.store.database import Row
from dago_cli.service.store.run_locks import DIED

_COPIED = {
    "checkpoints": "thread_id, checkpoint_ns, checkpoint_id, parent_checkpoint_id, type,"
    " checkpoint, metadata",
    "writes": "thread_id, checkpoint_ns, checkpoint_id, task_id, {task_path}, idx, channel, type,"
    " value",
}


def take_in(db: sqlite3.Connection, root: Path) -> list[Path]:
    """Gives the folders that can go once the transaction is committed.

    One that cannot be read stays, and its thread says so: the others should not be lost with it.
    """
    taken = []
    for thread in db.execute("SELECT * FROM threads").fetchall():
        folder = root / thread["id"]
        if not folder.is_dir():
            continue
        db.execute("SAVEPOINT thread")
        try:
            with FileLock(folder / "lock").acquire(timeout=0):
                _copy_checkpoints(db, folder / "checkpoints.db")
                _copy_state(db, thread, folder / "state.json")
            taken.append(folder)
        except Timeout:
            raise WorkspaceError(
                f"The local workspace needs updating, but an older dago is running {folder.name}.",
                hint="Nothing was changed. Let that run end, or stop it, and try again.",
                code="workspace_busy",
            ) from None
        except (ValueError, LookupError, TypeError, AttributeError, sqlite3.DatabaseError) as cause:
            if getattr(cause, "sqlite_errorname", "").startswith(("SQLITE_FULL", "SQLITE_IOERR")):
                raise
            db.execute("ROLLBACK TO thread")
            error = {"message": f"Its files in {folder} are damaged, and were left there."}
            db.execute(
                "UPDATE threads SET status = 'failed', error = ? WHERE id = ?",
                (json.dumps(error), thread["id"]),
            )
        db.execute("RELEASE thread")
    db.execute(
        "UPDATE threads SET status = 'failed', error = ? WHERE status = 'running'",
        (json.dumps(DIED),),
    )
    return taken


def _copy_checkpoints(db: sqlite3.Connection, path: Path) -> None:
    if not path.is_file():
        return
    with closing(sqlite3.connect(path)) as old:
        for table, columns in _COPIED.items():
            if present := [row[1] for row in old.execute(f"PRAGMA table_info({table})")]:
                chosen = columns.format(task_path="task_path" if "task_path" in present else "''")
                marks = ", ".join("?" * len(chosen.split(",")))
                rows = old.execute(f"SELECT {chosen} FROM {table}")
                db.executemany(f"INSERT INTO {table} VALUES ({marks})", rows)


def _copy_state(db: sqlite3.Connection, thread: Row, path: Path) -> None:
    with suppress(FileNotFoundError):
        state = json.loads(path.read_bytes())
        if state["schema_version"] != 1:
            raise ValueError
        values, at = state["values"], thread["updated_at"]
        messages = values.pop("messages", [])
        items = [
            transcripts.Item(message.get("id") or str(number), "message", message, at=at)
            for number, message in enumerate(messages)
        ]
        transcripts.add(db, thread["id"], items)
        prompts = (m["content"] for m in messages if m.get("type") == "human")
        prompt = next((text[:PROMPT_LENGTH] for text in prompts if isinstance(text, str)), None)
        parts = (prompt, state["interrupts"], state["error"])
        db.execute(
            "UPDATE threads SET prompt = ?, interrupts = ?, error = ? WHERE id = ?",
            (*(json.dumps(part) if part else None for part in parts), thread["id"]),
        )
        _keep_memories(db, thread, values.get("files") or {})


def _keep_memories(db: sqlite3.Connection, thread: Row, files: dict[str, Any]) -> None:
    """Files under /memories/ were the thread's own, and stay so."""
    for path, file in files.items():
        if path.startswith(FOLDER):
            content = file["content"].encode(errors="replace")
            content = base64.b64decode(content) if file.get("encoding") == "base64" else content
            db.execute(
                "INSERT INTO memories SELECT id, '', '', ?, ?, ?, ? FROM agents WHERE id = ?",
                (thread["id"], path, thread["updated_at"], content, thread["agent_id"]),
            )
