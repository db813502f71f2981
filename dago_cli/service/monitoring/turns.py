"""A stored run as a monitor sees it: all the work on one prompt, across pauses and retries."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from dago_cli.core.runs import RunResult, ToolCall
from dago_cli.core.threads import Entry
from dago_cli.core.usage import by_model
from dago_cli.service.engine.streams import ending
from dago_cli.service.store import runs, transcripts
from dago_cli.service.store.database import Connection
from dago_cli.service.store.runs import RunRow
from dago_cli.service.threads import read_entries
from dago_cli.service.usage import seconds_of


class Turn(NamedTuple):
    """The work on one prompt, up to the end of `run`. `id` is that of the run that began it.

    `said` has the thread's prompts and replies in turn, and ends with this prompt. `seconds` leaves
    out the time in the queue and at a pause.
    """

    id: str
    run: RunRow
    result: RunResult
    seconds: float
    said: list[str]
    opens_thread: bool


def read_turn(db: Connection, run: RunRow) -> Turn:
    so_far = runs.select(db, "thread_id = ? AND created_at <= ?", run.thread_id, run.created_at)
    ids = {each.id for each in so_far}
    items = [item for item in transcripts.read(db, run.thread_id) if item.run_id in ids]
    entries = list(read_entries(items, {}))
    prompted = {entry.run_id for entry in entries if entry.kind == "prompt"}
    start = len(so_far) - 1
    while start and so_far[start].id not in prompted and _can_go_on(so_far[start - 1]):
        start -= 1
    parts = {each.id: each for each in so_far[start:]}
    own = [entry for entry in entries if entry.run_id in parts]
    response = ending(db, run).response
    replies = (entry.text for entry in own if entry.is_own_reply)
    result = RunResult(
        thread_id=run.thread_id,
        status="completed",
        response=response,
        said_before=tuple(text for text in replies if text != response),
        tool_calls=_calls(own),
        usage=by_model(tokens for part in parts.values() for tokens in part.usage),
    )
    seconds = sum(map(seconds_of, parts.values()))
    return Turn(so_far[start].id, run, result, seconds, _said(entries), len(so_far) == 1)


def _can_go_on(run: RunRow) -> bool:
    return run.status in ("paused", "failed")


def _calls(entries: Sequence[Entry]) -> tuple[ToolCall, ...]:
    """The calls with their results. One that a person rejected is no error of the tool."""
    calls: list[ToolCall] = []
    places: dict[str | None, int] = {}  # a later reply may use an id again
    rejected: set[int] = set()
    for entry in entries:
        if entry.call is None:
            continue
        place = places.get(entry.call.id)
        if entry.kind == "call":
            places[entry.call.id] = len(calls)
            calls.append(entry.call)
        elif place is not None and entry.kind == "rejected":
            rejected.add(place)
        elif place is not None and entry.kind == "result":
            failed = entry.failed and place not in rejected
            calls[place] = replace(calls[place], result=entry.text, failed=failed)
    return tuple(calls)


def _said(entries: Sequence[Entry]) -> list[str]:
    said: list[str] = []
    for entry in entries:
        if entry.kind == "prompt":
            said += [entry.text, ""]
        elif said and entry.is_own_reply:
            said[-1] = entry.text
    return said[:-1]
