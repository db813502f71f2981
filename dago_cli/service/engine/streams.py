"""A served run's frames, as they are stored and as any replica reads them back."""

from __future__ import annotations

import asyncio
import json
from collections import deque
from collections.abc import AsyncGenerator
from contextlib import suppress
from itertools import chain
from typing import Any

from dago_cli.core.errors import NotFoundError
from dago_cli.service.engine.journal import persistently
from dago_cli.service.engine.watch import Progress, Stored, Watch
from dago_cli.service.store import runs
from dago_cli.service.store.database import Database
from dago_cli.service.store.runs import RunRow
from dago_cli.wire.stream import Frame

HEARTBEAT = "heartbeat"  # the name of a frame that holds the run's status
QUIET_SECONDS = 5.0


class Packer:
    """Each `values` frame repeats the whole state, so it is stored as what differs."""

    def __init__(self) -> None:
        self._states: dict[str, dict[str, Any]] = {}

    def pack(self, name: str, data: Any) -> list[Any]:
        if not name.startswith("values"):
            return [name, data]
        before, self._states[name] = self._states.get(name, {}), data
        old, new = before.get("messages", []), data.get("messages", [])
        kept = len(old) if new[: len(old)] == old else 0
        same = [
            key for key in before.keys() & data.keys() - {"messages"} if before[key] == data[key]
        ]
        changed = {key: value for key, value in data.items() if key not in same}
        return [name, changed | ({"messages": new[kept:]} if kept else {}), kept, same]

    def unpack(self, name: str, data: Any, kept: int = 0, same: Any = ()) -> Frame:
        if name.startswith("values"):
            before = self._states.get(name, {})
            data = self._states[name] = data | {key: before[key] for key in same}
            if kept:
                data["messages"] = before["messages"][:kept] + data["messages"]
        return name, data


def last_frame(run: RunRow) -> Frame:
    """The end is not stored with the rest, since whoever cancels a run need not be its writer."""
    if run.status in ("completed", "paused"):
        return "end", None
    return "error", run.error or {"message": "Its thread was deleted."}


async def follow(database: Database, watch: Watch, run_id: str) -> AsyncGenerator[Frame, None]:
    """All of a run's frames from the first, and a heartbeat whenever it is quiet."""
    loop, news, packer, have = asyncio.get_running_loop(), asyncio.Event(), Packer(), 0

    told: deque[Stored] = deque()  # what need not be read back
    stale = True

    def listen(update: Progress | Stored) -> None:
        nonlocal stale
        if isinstance(update, Stored) and not update.ended:
            told.append(update)
        elif isinstance(update, Stored) or update.ended or update.frames > have:
            stale = True
        else:
            return
        loop.call_soon_threadsafe(news.set)

    def read() -> tuple[RunRow, list[Any]]:
        with database.read() as db:
            if (run := runs.get(db, run_id)) is None:
                raise NotFoundError(f"The workspace has no run {run_id}.", status=404)
            query = "SELECT frames FROM run_frames WHERE run_id = ? AND number > ? ORDER BY number"
            return run, db.execute(query, (run_id, have)).fetchall()

    quiet = False
    with watch.on(run_id, listen):
        while True:
            news.clear()
            batches = []
            while told:
                if (stored := told.popleft()).number == have + 1:
                    batches.append(stored.frames)
                    have += 1
            run = None
            if stale or quiet:
                stale = False
                run, rest = await persistently(read)
                if len(rest) < run.frames and not have:
                    message = f"The stream of run {run_id} is not kept any more."
                    raise NotFoundError(message, status=404)
                batches += [json.loads(batch) for (batch,) in rest]
                have = run.frames
            for packed in chain.from_iterable(batches):
                yield packer.unpack(*packed)
            if run and run.ended_at:
                yield last_frame(run)
                return
            if run and quiet:
                yield HEARTBEAT, run.status
            with suppress(TimeoutError):
                await asyncio.wait_for(news.wait(), QUIET_SECONDS if have or quiet else 1)
            quiet = not news.is_set()
