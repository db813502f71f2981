"""LangGraph's checkpointer, on the workspace's database of either kind.

LangGraph stores messages and files as changes, and every fifty changes as a snapshot of the whole
channel. It deletes nothing, so a thread would take room by the square of its length. dago never
goes back behind the latest checkpoint, so one that has a snapshot of every channel replaces all
the earlier ones.
"""

from __future__ import annotations

import json
import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Annotated, Any, Final, TypedDict

from deepagents.middleware.filesystem import FilesystemState
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint import base
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.checkpoint.serde.types import ERROR, _DeltaSnapshot
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.constants import CONFIG_KEY_CHECKPOINTER
from langgraph.graph import START, StateGraph
from langgraph.pregel import Pregel

from dago_cli.service.engine.journal import RunJournal, persistently
from dago_cli.service.store.database import Connection, Cursor, Database
from dago_cli.service.store.sqlite import SqliteDatabase

# Only LangGraph's own safe types are loaded, so that a row in the database is never code.
_SERIALIZER = JsonPlusSerializer(allowed_msgpack_modules=None)
_COUNTERS: Final = "counters_since_delta_snapshot"
_OVERDUE = (10**9, 0)  # changes and steps since a channel's last snapshot

# It would warn of the harness's nodes, which the graph that reads files lacks.
logging.getLogger("langgraph").addHandler(logging.NullHandler())


class _SavedCheckpoints(SqliteSaver):
    """SqliteSaver does the reading, whose SQL suits PostgreSQL too.

    One layout for both lets a backup move between them.
    """

    def __init__(self, database: Database) -> None:
        base.BaseCheckpointSaver.__init__(self, serde=_SERIALIZER)
        self._database = database

    @contextmanager
    def cursor(self, transaction: bool = True) -> Iterator[Any]:
        with self._database.read() as db:
            yield _Reading(db, hints=isinstance(self._database, SqliteDatabase))


def written_files(database: Database, thread_id: str) -> dict[str, Any]:
    """The files that an agent with no sandbox has written, which are part of its state.

    A subagent has a copy of that state, and hands back its changes only once it has finished.
    """

    def files_in(namespace: str) -> dict[str, Any]:
        place = {"thread_id": thread_id, "checkpoint_ns": namespace}
        config = {**place, CONFIG_KEY_CHECKPOINTER: _SavedCheckpoints(database)}
        return dict(_graph_of_files().get_state({"configurable": config}).values.get("files", {}))

    own = files_in("")
    files = dict(own)
    for namespace in _subagents_at_work(database, thread_id):
        files |= {path: new for path, new in files_in(namespace).items() if new != own.get(path)}
    return files


def _subagents_at_work(database: Database, thread_id: str) -> list[str]:
    """The namespaces that have gone on since the agent's last checkpoint. Ids sort by time."""
    query = (
        "SELECT checkpoint_ns, max(checkpoint_id) FROM checkpoints JOIN threads ON id = thread_id"
        " WHERE thread_id = ? AND status <> 'idle' GROUP BY 1"
    )
    with database.read() as db:
        latest = dict(db.execute(query, (thread_id,)).fetchall())
    return sorted(namespace for namespace, last in latest.items() if last > latest.get("", ""))


class _Files(TypedDict):
    """The harness's state without the messages, which would all be loaded with the files."""

    files: Annotated[dict[str, Any], StateGraph(FilesystemState).channels["files"]]


@cache
def _graph_of_files() -> Pregel[Any, Any, Any, Any]:
    """A graph that is never run. LangGraph needs one to put a state together."""
    graph = StateGraph(_Files).add_node("none", lambda state: None).add_edge(START, "none")
    return graph.compile()


class Checkpoints(_SavedCheckpoints):
    """A run's checkpoints.

    Writes go through the run's journal, so that they share a transaction with the check that the
    run is still this process's.
    """

    def __init__(self, journal: RunJournal) -> None:
        super().__init__(journal.database)
        self._journal = journal
        self._written: set[str] = set()  # namespaces

    async def aget_tuple(self, config: RunnableConfig) -> base.CheckpointTuple | None:
        await self._catch_up(config)
        return await persistently(lambda: self.get_tuple(config))

    async def aget_delta_channel_history(
        self, *, config: RunnableConfig, channels: Sequence[str]
    ) -> Mapping[str, base.DeltaChannelHistory]:
        await self._catch_up(config)
        return await persistently(
            lambda: self.get_delta_channel_history(config=config, channels=channels)
        )

    async def aput(
        self,
        config: RunnableConfig,
        checkpoint: base.Checkpoint,
        metadata: base.CheckpointMetadata,
        new_versions: base.ChannelVersions,
    ) -> RunnableConfig:
        thread_id, namespace, parent = self._writing_at(config)
        replaces_all = stands_alone(checkpoint, metadata)
        about = json.dumps(base.get_checkpoint_metadata(config, metadata)).encode()
        row = (thread_id, namespace, checkpoint["id"], parent, *self.serde.dumps_typed(checkpoint))
        self._journal.batch.checkpoints[namespace, checkpoint["id"]] = (*row, about)
        if replaces_all:
            await self._journal.flush_and(
                lambda db: drop_others(db, thread_id, namespace, checkpoint["id"])
            )
        place = {"thread_id": thread_id, "checkpoint_ns": namespace}
        return {"configurable": {**place, "checkpoint_id": checkpoint["id"]}}

    async def aput_writes(
        self,
        config: RunnableConfig,
        writes: Sequence[tuple[str, Any]],
        task_id: str,
        task_path: str = "",
    ) -> None:
        task, rows = (*self._writing_at(config), task_id), self._journal.batch.writes
        # LangGraph takes a task with any output for finished, even one that failed half way. The
        # run would then go on without it, and be completed with no reply.
        if any(channel == ERROR for channel, _ in writes):
            writes = [write for write in writes if write[0] in base.WRITES_IDX_MAP]
        for place, (channel, value) in enumerate(writes):
            index = base.WRITES_IDX_MAP.get(channel, place)
            if index < 0 or (task, index) not in rows:
                rows[task, index] = (
                    *task,
                    task_path,
                    index,
                    channel,
                    *self.serde.dumps_typed(value),
                )

    def _writing_at(self, config: RunnableConfig) -> tuple[str, str, str | None]:
        place = config["configurable"]
        self._written.add(place["checkpoint_ns"])
        self._journal.flush_soon()
        return place["thread_id"], place["checkpoint_ns"], place.get("checkpoint_id")

    async def _catch_up(self, config: RunnableConfig) -> None:
        if config["configurable"].get("checkpoint_ns", "") in self._written:
            await self._journal.flush()


class _Reading:
    """As much of a sqlite3.Cursor as SqliteSaver reads with."""

    _rows: Cursor

    def __init__(self, db: Connection, *, hints: bool) -> None:
        self._db, self._hints = db, hints

    def execute(self, sql: str, values: Sequence[Any]) -> None:
        # CROSS JOIN with a condition is SQLite's way to fix the order of a join.
        sql = sql if self._hints else sql.replace("CROSS JOIN", "JOIN")
        self._rows = self._db.execute(sql, values)

    def fetchone(self) -> Any:
        return self._rows.fetchone()

    def fetchall(self) -> list[Any]:
        return self._rows.fetchall()

    def __iter__(self) -> Iterator[Any]:
        return iter(self._rows)


def stands_alone(checkpoint: base.Checkpoint, metadata: base.CheckpointMetadata) -> bool:
    """Whether the thread can go on from this checkpoint with no earlier one.

    If it has snapshots of only some channels, `metadata` is changed so that LangGraph, which counts
    on from there, takes one of each at the next step.
    """
    values = checkpoint["channel_values"]
    fresh = [name for name, value in values.items() if isinstance(value, _DeltaSnapshot)]
    counters = metadata.get(_COUNTERS) or {}
    behind = [name for name in counters if name in checkpoint["channel_versions"]]
    if fresh and behind:
        metadata[_COUNTERS] = counters | dict.fromkeys([*fresh, *behind], _OVERDUE)
    return bool(fresh) and not behind


def drop_others(db: Connection, thread_id: str, namespace: str, checkpoint_id: str) -> None:
    """Delete all but this checkpoint, which is the latest and stands alone.

    Between two steps of the agent no subagent is at work, so theirs go with the agent's.
    """
    for table in ("writes", "checkpoints"):
        db.execute(
            f"DELETE FROM {table} WHERE thread_id = ? AND ? IN ('', checkpoint_ns)"
            " AND checkpoint_id <> ?",
            (thread_id, namespace, checkpoint_id),
        )
