"""Planning and merging schedules.

As with files there are three sides: the project's, the live ones, and dago's record of those that
it last deployed. Only managed schedules count, and none is asked for unless some side names one.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from dago_cli.core.agent import Observed
from dago_cli.core.change import ScheduleChange
from dago_cli.core.errors import UnsupportedError
from dago_cli.core.schedules import FILE, LiveSchedule, Schedule, by_name, schedule_digest
from dago_cli.deploy.plan import Plan
from dago_cli.deploy.pulled import Pulled, taken_from
from dago_cli.workspace.agents import Warn
from dago_cli.workspace.base import Workspace
from dago_cli.workspace.operations import PausingSchedules, Schedules

_OFF = f'To deploy without {FILE}, set "schedules": false in agent.json or an overlay.'


class Live(NamedTuple):
    """An agent's managed schedules. Two deploys at once may have made one of them twice."""

    schedules: Mapping[str, Schedule]
    doubled: frozenset[str] = frozenset()
    paused_reasons: Mapping[str, str | None] = {}

    @classmethod
    def read(cls, part: Schedules, agent_id: str) -> Live:
        return cls.of(part.list(agent_id))

    @classmethod
    def of(cls, listed: Sequence[LiveSchedule]) -> Live:
        managed = [live.schedule for live in listed if live.managed]
        names = [schedule.name for schedule in managed]
        doubled = frozenset(name for name in names if names.count(name) > 1)
        reasons = {live.schedule.name: live.paused_reason for live in listed if live.managed}
        return cls(by_name(managed), doubled, reasons)

    def changes_to(self, schedules: Sequence[Schedule]) -> tuple[ScheduleChange, ...]:
        held, wanted = self.schedules, by_name(schedules)
        return tuple(
            ScheduleChange(name, held.get(name), wanted.get(name), self.paused_reasons.get(name))
            for name in sorted({*held, *wanted})
            if held.get(name) != wanted.get(name) or name in self.doubled
        )


def with_schedules(plan: Plan, workspace: Workspace, pulled: Pulled) -> Plan:
    """The plan with what it changes in schedules, and with their drift."""
    agent, wanted = plan.agent, plan.spec.schedules
    if not (wanted or (agent and _may_have_any(agent))):
        return plan
    try:
        part = workspace.schedules
        if agent and agent.live_schedules:
            live = Live.of(agent.live_schedules())
        else:
            live = Live.read(part, agent.id) if agent else Live({})
    except UnsupportedError as error:
        blockers = (f"{error.message} {error.hint} {_OFF}",) if wanted else ()
        return replace(plan, blockers=plan.blockers + blockers)
    changes = live.changes_to(wanted)
    edited = [c.name for c in changes if agent and _is_edit(c, agent, pulled)]
    if agent and edited and workspace.agents.observe(agent.id).latest_id != agent.latest_id:
        edited = []  # a deploy came between the two reads, so this plan's write will conflict
    refusals = _refusals(part, wanted, agent, changes)
    return replace(
        plan,
        schedules=changes,
        drift=replace(plan.drift, schedules=tuple(edited)),
        notes=plan.notes + (_notes(agent, wanted) if agent and not changes else ()),
        warnings=plan.warnings + ((part.note,) if part.note and changes else ()),
        blockers=plan.blockers
        + tuple(r for r in refusals if not any(r in b for b in plan.blockers)),
    )


class ScheduleMerge(NamedTuple):
    """What a pull does to the schedules.

    `taken` has the outside edits that a pull writes, by name. The conflicts are among them.
    """

    taken: Mapping[str, Schedule | None]
    conflicts: tuple[str, ...] = ()
    kept: tuple[str, ...] = ()
    seen: Mapping[str, str] = {}  # for dago.pulled: digests of what has left dago's record


AS_RECORDED = ScheduleMerge({})


def merge_schedules(
    ours: Sequence[Schedule], agent: Observed, workspace: Workspace, pulled: Pulled, warn: Warn
) -> ScheduleMerge:
    if not (ours or _may_have_any(agent)):
        return AS_RECORDED
    try:
        live = Live.read(workspace.schedules, agent.id)
    except UnsupportedError:
        return AS_RECORDED
    changes = [change for change in live.changes_to(ours) if not change.starts_from(change.new)]
    edits = [change for change in changes if _is_edit(change, agent, pulled)]
    if (note := workspace.schedules.note) and edits:
        warn(note)
    both = [c for c in edits if schedule_digest(c.name, c.new) != _base(c.name, agent, pulled)]
    moved = [c for c in live.changes_to(agent.schedules) if not c.starts_from(c.new)]
    return ScheduleMerge(
        {change.name: change.before_pause for change in edits},
        tuple(change.label for change in both),
        tuple(change.label for change in changes if change not in edits),
        {c.name: schedule_digest(c.name, c.before_pause) for c in moved},
    )


def after(
    schedules: Sequence[Schedule], changes: Mapping[str, Schedule | None]
) -> tuple[Schedule, ...]:
    return tuple(by_name(filter(None, {**by_name(schedules), **changes}.values())).values())


def _may_have_any(agent: Observed) -> bool:
    shown = Live.of(agent.live_schedules()).schedules if agent.live_schedules else ()
    return bool(agent.schedules or shown or (agent.latest and agent.latest.replacing))


def _base(name: str, agent: Observed, pulled: Pulled) -> str:
    """The digest of the last version that the project knows of."""
    taken = taken_from(agent, pulled)
    recorded = schedule_digest(name, by_name(agent.schedules).get(name))
    return taken.schedules.get(name, recorded) if taken else recorded


def _is_edit(change: ScheduleChange, agent: Observed, pulled: Pulled) -> bool:
    """Whether someone changed the schedule outside dago.

    What a deploy was about to replace when it stopped is no edit, nor what ended with its agent.
    """
    digests = {schedule_digest(change.name, old) for old in (change.old, change.before_pause)}
    replacing = agent.latest.replacing if agent.latest else ()
    is_left_over = any(digest.startswith(tuple(replacing)) for digest in digests)
    is_known = change.starts_from(change.new) or _base(change.name, agent, pulled) in digests
    return not (is_known or is_left_over or agent.archived)


def _notes(agent: Observed, wanted: Sequence[Schedule]) -> tuple[str, ...]:
    if agent.latest and agent.latest.replacing:
        return ("The last deploy stopped before it had confirmed its schedules. This settles it.",)
    if by_name(wanted).keys() - by_name(agent.schedules).keys():
        return ("dago's record of the agent's schedules lacks some, and is written anew.",)
    return ()


def _refusals(
    part: Schedules,
    wanted: Sequence[Schedule],
    agent: Observed | None,
    changes: Sequence[ScheduleChange],
) -> Iterator[str]:
    switched_off = {c.name for c in changes if c.old and not c.old.enabled}
    for schedule in wanted:
        restarts = schedule.enabled and schedule.name in switched_off
        try:
            part.check(schedule)
            if agent and restarts and isinstance(part, PausingSchedules):
                part.check_restart(agent.id, schedule.name)
        except UnsupportedError as error:
            yield f"{error.message} {error.hint}"
