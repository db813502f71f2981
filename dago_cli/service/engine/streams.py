"""Reading a run's stored events back as they come, on any replica."""

from __future__ import annotations

import asyncio
import json
from collections import deque
from collections.abc import AsyncGenerator
from contextlib import suppress
from functools import partial
from itertools import chain
from typing import NamedTuple

from dago_cli.core.documents import Json
from dago_cli.core.errors import NotFoundError
from dago_cli.core.runs import Ended, Update
from dago_cli.service import access
from dago_cli.service.caller import Caller
from dago_cli.service.engine.journal import persistently
from dago_cli.service.engine.watch import Progress, Stored, Watch
from dago_cli.service.store import runs, transcripts
from dago_cli.service.store.database import Connection, Database
from dago_cli.service.store.runs import RunRow
from dago_cli.wire import messages as wire
from dago_cli.wire.runs import read_event

QUIET_SECONDS = 5.0


class Numbered(NamedTuple):
    """An event and its place in the stream, from 1. Every reader sees the same numbers."""

    number: int
    event: Update | Ended


class Heartbeat(NamedTuple):
    """Nothing has happened for a while. `status` is the run's: queued or running."""

    status: str


def ending(db: Connection, run: RunRow) -> Ended:
    """The last event of a run that is over.

    It is made from the transcript and not stored in the stream, since whoever cancels a run need
    not be its writer.
    """
    if run.status not in ("completed", "paused"):
        error = run.error or {"message": "Its thread was deleted."}
        code = error.get("code") or "run_failed"
        return Ended(True, error=error["message"], error_code=code, error_hint=error.get("hint"))
    last = transcripts.latest(db, run.thread_id, "message", run_id=run.id)
    pause = None
    if run.status == "paused":
        pause = transcripts.latest(db, run.thread_id, "pause", run_id=run.id)
    elif last is None:  # a retry, of a run that failed after its last reply
        last = transcripts.latest(db, run.thread_id, "message", until=run.ended_at)
    response = wire.text_of(last) if last and wire.role_of(last) == "ai" else ""
    return Ended(True, response, wire.read_interrupts(pause), saw_subagents=True)


async def follow(
    database: Database, watch: Watch, caller: Caller, run_id: str, after: int
) -> AsyncGenerator[Numbered | Heartbeat, None]:
    """A run's events after this number, and a heartbeat whenever it is quiet. `Ended` is last."""
    loop, news = asyncio.get_running_loop(), asyncio.Event()
    have = 0  # batches
    told: deque[Stored] = deque()  # what this process wrote, and need not read back
    last_told, stale = 0, True

    def listen(update: Progress | Stored) -> None:
        nonlocal stale, last_told
        if isinstance(update, Stored) and not update.ended:
            told.append(update)
            last_told = update.number
        elif isinstance(update, Stored) or update.ended or update.frames > max(have, last_told):
            stale = True
        else:
            return
        loop.call_soon_threadsafe(news.set)

    number, quiet = 0, False
    with watch.on(run_id, listen):
        while True:
            news.clear()
            batches = []
            while told:
                if (stored := told.popleft()).number == have + 1:
                    batches.append(stored.frames)
                    have += 1
                elif stored.number > have:  # another replica wrote those in between
                    stale = True
            run = end = None
            if stale or quiet:
                stale = False
                run, rest, end = await persistently(partial(_read, database, caller, run_id, have))
                batches += rest
                have = run.frames
            for document in chain.from_iterable(batches):
                number += 1
                if number > after and (event := read_event(document)):
                    yield Numbered(number, event)
            if end:
                yield Numbered(number + 1, end)
                return
            if run and quiet:
                yield Heartbeat(run.status)
            with suppress(TimeoutError):
                await asyncio.wait_for(news.wait(), QUIET_SECONDS if have or quiet else 1)
            quiet = not news.is_set()


def _read(
    database: Database, caller: Caller, run_id: str, have: int
) -> tuple[RunRow, list[list[Json]], Ended | None]:
    """The run, the batches after the first `have`, and its end if it has come."""
    with database.read() as db:
        # Whoever has begun to read hears of the end, even if the thread is deleted meanwhile.
        run = (have and runs.get(db, run_id)) or access.run_for(db, caller, run_id)
        query = "SELECT frames FROM run_frames WHERE run_id = ? AND number > ? ORDER BY number"
        batches = [json.loads(batch) for (batch,) in db.execute(query, (run_id, have))]
        if len(batches) < run.frames and not have:
            raise NotFoundError(
                f"The stream of run {run_id} is not kept any more.",
                hint="Read the run itself for its answer.",
                code="stream_expired",
                status=404,
            )
        return run, batches, ending(db, run) if run.ended_at else None
