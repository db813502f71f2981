"""Writing a deploy's schedules, after the agent's own write has recorded them.

Only dago's own workspace guards these writes. Elsewhere each is read back, and made again from the
newest record if another deploy has come in between.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from dago_cli.core.agent import Observed
from dago_cli.core.change import Drift, ScheduleChange
from dago_cli.core.errors import ConflictError, DagoError, OutcomeUnknownError, WorkspaceError
from dago_cli.core.hints import suggest
from dago_cli.core.schedules import by_name
from dago_cli.deploy import retries as pacing
from dago_cli.deploy.context import DeployContext
from dago_cli.deploy.schedules import Live
from dago_cli.deploy.write import Applied
from dago_cli.workspace.operations import GuardedSchedules, Schedules

_ROUNDS = 3


def write_schedules(context: DeployContext, applied: Applied, *, overwrite: bool) -> Applied:
    if not applied.plan.schedules:
        return applied
    try:
        agent = _converge(context, applied, overwrite)
    except DagoError:
        context.warn("The agent was deployed, and its schedules were not, or not all of them.")
        raise
    return applied._replace(agent=_settle(context, agent, applied.deploy_id))


def _converge(context: DeployContext, applied: Applied, overwrite: bool) -> Observed:
    part, planned = context.workspace.schedules, {c.name: c for c in applied.plan.schedules}
    # The deploy before this one may write its schedules after this one has made its plan.
    before = by_name(applied.plan.agent.schedules if applied.plan.agent else ())
    unsure: set[str] = set()  # sent with no guard, so whatever is there may be this deploy's
    for attempt in range(_ROUNDS + 1):
        # In this order, the record is at least as new as what any deploy wrote to the list.
        live, agent = Live.read(part, applied.agent.id), context.agents.observe(applied.agent.id)
        is_latest = agent.latest_id == applied.deploy_id
        wanted = applied.plan.spec.schedules if is_latest else agent.schedules
        due = [change for change in live.changes_to(wanted) if change.name in planned]
        edited = tuple(
            c.name
            for c in due
            if c.name not in unsure
            and not any(map(c.starts_from, (planned[c.name].old, before.get(c.name))))
        )
        if not is_latest:  # the later deploy decides about those
            due = [change for change in due if change.name not in edited]
        elif edited and not overwrite:
            raise Drift(schedules=edited).error()
        if not due:
            return agent
        if attempt == _ROUNDS:
            break
        if attempt:
            pacing.pause(attempt)
        for change in due:
            with suppress(ConflictError, OutcomeUnknownError):  # the next read tells
                _write(part, agent.id, change)
        if not isinstance(part, GuardedSchedules):
            unsure.update(change.name for change in due)
    raise _not_kept(due)


def _write(part: Schedules, agent_id: str, change: ScheduleChange) -> None:
    if isinstance(part, GuardedSchedules):
        part.swap(agent_id, change)
    elif change.new:
        part.put(agent_id, change.new)
    else:
        part.remove(agent_id, change.name)


def _settle(context: DeployContext, agent: Observed, deploy_id: str | None) -> Observed:
    """Strike what was replaced from the log, so that its return counts as an edit."""
    for attempt in range(pacing.ATTEMPTS):
        try:
            agent = context.agents.observe(agent.id) if attempt else agent
            latest = agent.latest
            if latest and latest.id == deploy_id and latest.replacing:
                return context.agents.record(agent, replace(latest, replacing=()))
            return agent
        except (ConflictError, OutcomeUnknownError):
            pacing.pause(attempt)
    context.warn("Could not record that the schedules are in place. The next deploy does so.")
    return agent


def _not_kept(changes: Sequence[ScheduleChange]) -> WorkspaceError:
    return WorkspaceError(
        "These schedules were sent, but the workspace does not hold them as sent:\n"
        + "\n".join(f"  {change.name}" for change in changes),
        hint=f"Run `{suggest('plan')}` to see what it holds. A spend limit can switch one off.",
        code="not_kept",
    )
