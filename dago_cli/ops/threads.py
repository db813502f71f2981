"""Finding, following and stopping threads."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from time import sleep

from dago_cli.core.errors import DagoError, UnsupportedError
from dago_cli.core.threads import ThreadQuery, ThreadSummary, Transcript
from dago_cli.system.tasks import attempt, each
from dago_cli.workspace.agents import Warn
from dago_cli.workspace.base import Workspace
from dago_cli.workspace.operations import Threads

PAGE = 1000
POLL_SECONDS = 1.0


def find_threads(threads: Threads, query: ThreadQuery) -> list[ThreadSummary]:
    """The latest `query.limit` that match, however many pages that takes."""
    return list(islice(_walk(threads, query), query.limit))


def all_threads(threads: Threads, query: ThreadQuery) -> list[ThreadSummary]:
    """Every one that matches, test threads too."""
    return list(_walk(threads, replace(query, tests=True, limit=PAGE)))


def watch_threads(threads: Threads, query: ThreadQuery) -> Iterator[list[ThreadSummary]]:
    """The list, and then for ever the threads that are new to it or have changed their state."""
    states: dict[str, object] = {}
    while True:
        found = find_threads(threads, query)
        yield [t for t in found if states.get(t.id) != (t.status, t.pause_id)]
        states = {thread.id: (thread.status, thread.pause_id) for thread in found}
        sleep(POLL_SECONDS)


def follow_thread(threads: Threads, thread_id: str) -> Iterator[Transcript]:
    """The whole transcript again and again, until the thread's run is over."""
    while True:
        yield (transcript := threads.transcript(thread_id))
        if transcript.thread.status != "running":
            return
        sleep(POLL_SECONDS)


def cancel_runs(threads: Threads, agent_id: str | None) -> list[str]:
    """Of one agent or of all. Gives the threads' ids. One failure spares none of the others."""
    running = [t.id for t in all_threads(threads, ThreadQuery(agent_id=agent_id, status="running"))]
    results = each(lambda thread_id: attempt(lambda: threads.cancel(thread_id)), running)
    cancelled = [thread for thread, result in zip(running, results, strict=True) if result is True]
    for error in results:
        if isinstance(error, DagoError) and error.code != "not_found":
            error.details["cancelled"] = cancelled
            raise error
    return cancelled


def require_thread(threads: Threads, thread_id: str) -> None:
    """Raise NotFoundError if there is none. One that is too large to be read does exist."""
    with suppress(UnsupportedError):
        threads.transcript(thread_id)


def retire_agent(workspace: Workspace, agent_id: str, warn: Warn) -> list[str]:
    """Cancel its runs where the service can, and delete or archive it. Gives their threads."""
    try:
        cancelled = cancel_runs(workspace.threads, agent_id)
    except DagoError as error:
        warn(f"The agent's runs were not cancelled, so any that it has may go on. {error.message}")
        cancelled = error.details.get("cancelled", [])
    workspace.agents.retire(agent_id)
    return cancelled


def _walk(threads: Threads, query: ThreadQuery) -> Iterator[ThreadSummary]:
    seen: set[str] = set()  # a thread that moves between two pages is on both
    while True:
        page = threads.list(replace(query, limit=min(query.limit, PAGE)))
        yield from (thread for thread in page.threads if thread.id not in seen)
        seen.update(thread.id for thread in page.threads)
        if page.cursor in (None, query.cursor):
            return
        query = replace(query, cursor=page.cursor)
