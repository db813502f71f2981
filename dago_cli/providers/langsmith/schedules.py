"""The `Schedules` protocol on Fleet, where the end of a schedule's name marks it as dago's.

Only listing and creating are documented, so a change that does not take is made as a new schedule.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from itertools import islice, pairwise

from dago_cli.core.documents import Json, dig, read_time
from dago_cli.core.errors import NotFoundError, UnsupportedError, UsageError, WorkspaceError
from dago_cli.core.hints import suggest
from dago_cli.core.schedules import LiveSchedule, Schedule
from dago_cli.core.ticks import next_tick, ticks
from dago_cli.core.urls import segment
from dago_cli.http.replies import NoRouteError
from dago_cli.providers.langsmith.http import VagueNotFoundError
from dago_cli.providers.langsmith.pages import PAGE_SIZE, walk_pages
from dago_cli.providers.langsmith.session import Session

MARK = " [dago]"
SHORTEST_GAP = timedelta(minutes=5)
_ENOUGH_TICKS = 600  # two days' worth at that gap, so midnight is among them


class FleetSchedules:
    note = (
        "On Fleet each user sees only their own schedules. Another user's key will not see these, "
        "and --overwrite with it would make a second set. Deploy this agent with one user's key. "
        "Fleet also switches schedules off at a spend limit, which looks like a person's edit."
    )

    def __init__(self, session: Session) -> None:
        self._session = session

    def check(self, schedule: Schedule) -> None:
        check_schedule(schedule)

    def list(self, agent_id: str) -> Sequence[LiveSchedule]:
        with _offered():
            pages = walk_pages(
                self._session, _route(agent_id), {"page_size": PAGE_SIZE}, "schedules"
            )
            found = [_live(item) for page in pages for item in page]
        return sorted(found, key=lambda live: (live.schedule.name, live.id))

    def put(self, agent_id: str, schedule: Schedule) -> None:
        body = {
            "display_name": schedule.name + MARK,
            "cron": schedule.cron,
            "input_message": schedule.prompt,
            "enabled": schedule.enabled,
        }
        if held := self._named(agent_id, schedule.name):
            with suppress(NoRouteError, NotFoundError):
                path = _route(agent_id, held[0].id)
                self._session.request("PATCH", path, body=body, idempotent=True)
            held = self._named(agent_id, schedule.name)
        kept = next((live for live in held if live.schedule == schedule), None)
        # The old ones go first, since two would both fire.
        self._delete(agent_id, [live for live in held if live is not kept])
        if kept is None:
            with _offered():
                self._session.request("POST", _route(agent_id), body=body)

    def remove(self, agent_id: str, name: str) -> None:
        self._delete(agent_id, self._named(agent_id, name))

    def fire(self, agent_id: str, name: str) -> str:
        """Send the schedule's prompt to a new thread, since no route fires a schedule."""
        if not (named := [live for live in self.list(agent_id) if live.schedule.name == name]):
            raise NotFoundError(f"The agent has no schedule {name!r}.", status=404)
        prompt = max(named, key=lambda live: live.managed).schedule.prompt
        run = {"agent_id": agent_id, "input": {"messages": [{"role": "user", "content": prompt}]}}
        thread_id = dig(self._session.request("POST", "/threads/runs", body=run), "thread_id")
        if not thread_id:
            raise WorkspaceError("The workspace started the run but did not name its thread.")
        return str(thread_id)

    def _named(self, agent_id: str, name: str) -> Sequence[LiveSchedule]:
        return [live for live in self.list(agent_id) if live.managed and live.schedule.name == name]

    def _delete(self, agent_id: str, doomed: Sequence[LiveSchedule]) -> None:
        for live in doomed:
            try:
                with suppress(NotFoundError):
                    self._session.request("DELETE", _route(agent_id, live.id))
            except NoRouteError as error:
                raise UnsupportedError(
                    f"This workspace does not let dago replace or remove {live.schedule.name!r}.",
                    instead="Delete that schedule on the agent's page, then deploy again.",
                ) from error


def check_schedule(schedule: Schedule) -> None:
    if schedule.timezone != "UTC":
        raise UnsupportedError(
            f"Fleet runs schedules in UTC, and {schedule.name!r} is in {schedule.timezone}.",
            instead="Remove its timezone, and give its hours in UTC.",
        )
    coming = islice(ticks(schedule, datetime.now(UTC)), _ENOUGH_TICKS)
    if any(later - earlier < SHORTEST_GAP for earlier, later in pairwise(coming)):
        raise UnsupportedError(
            f"Fleet runs a schedule at most every 5 minutes, and {schedule.name!r} is due more "
            "often.",
            instead="Use a cron such as `*/5 * * * *`.",
        )


@contextmanager
def _offered() -> Iterator[None]:
    try:
        yield
    except (NoRouteError, VagueNotFoundError) as error:
        raise UnsupportedError(
            "This workspace has no schedules.",
            instead=f"Call `{suggest('run')}` from cron or from a scheduled CI job.",
        ) from error


def _route(agent_id: str, *more: str) -> str:
    return "/".join(["/agents", segment(agent_id), "schedules", *map(segment, more)])


def _live(item: Json) -> LiveSchedule:
    name = str(item.get("display_name") or item.get("id"))
    schedule = Schedule(
        name=name.removesuffix(MARK),
        cron=str(item.get("cron") or ""),
        prompt=str(item.get("input_message") or ""),
        enabled=item.get("enabled") is not False,
    )
    coming = None
    with suppress(UsageError):  # someone else's cron may be one that only Fleet reads
        coming = next_tick(schedule, datetime.now(UTC)) if schedule.enabled else None
    return LiveSchedule(
        id=str(item.get("id")),
        schedule=schedule,
        managed=name.endswith(MARK),
        next_run=coming,
        last_run=read_time(item.get("last_run_at")),
    )
