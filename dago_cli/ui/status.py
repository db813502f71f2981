"""Where an agent stands, for people and as JSON."""

from __future__ import annotations

from typing import Any

from dago_cli.core.deploys import FAILED, UNVERIFIED, from_live
from dago_cli.core.hints import suggest
from dago_cli.deploy.status import Status
from dago_cli.ops.threads import PAGE
from dago_cli.ui import deployed
from dago_cli.ui.output import Output
from dago_cli.ui.plan import summary, verdict_span
from dago_cli.ui.text import one_line


def status_fields(status: Status) -> dict[str, Any]:
    plan, agent = status.plan, status.plan.agent
    latest = agent.latest if agent else None
    return {
        "name": agent.name if agent else plan.name,
        "environment": plan.identity.environment,
        "agent_id": agent.id if agent else None,
        "revision": agent.live_revision if agent else None,
        "workspace_revision": agent.revision if agent else None,
        "url": status.link,
        "state": status.state,
        "locked": bool(agent and agent.locked),
        "paused": status.activity.paused,
        "threads": status.activity.threads,
        "changed": plan.changed,
        "drift": plan.drift.as_json(),
        "refusals": [{"code": error.code, "message": error.message} for error in plan.refusals],
        "rollout": deployed.rollout_fields(agent.running if agent else None),
        "last_deploy": deployed.record_fields(latest) if latest else None,
        "verification": latest.verification if latest else None,
        "git_commit": from_live(agent.deploys)[0].git_commit if agent and latest else None,
        "health": deployed.health_fields(status.health),
    }


def state_span(status: Status) -> tuple[str, str]:
    text, style = verdict_span(status.plan) if status.plan.agent else ("not deployed", "warn")
    if status.state == "deployed":
        text = "deployed"
    latest = status.plan.agent.latest if status.plan.agent else None
    if status.plan.agent and status.plan.agent.running:
        text = f"{text}, rolling out"
    if status.activity.paused:
        text, style = f"{text}, paused", "bad"
    if status.plan.agent and status.plan.agent.locked:
        text, style = f"{text}, locked", "bad"
    if latest and latest.verification in (UNVERIFIED, FAILED):
        return f"{text}, {deployed.verification_span(latest)[0]}", "bad"
    return text, style


def threads_span(status: Status) -> tuple[str, str]:
    """A summary of the last hour's threads. It is empty if the workspace does not tell."""
    if (counts := status.activity.threads) is None:
        return "", ""
    parts = [f"{n:,}{'+' * (n == PAGE)} {state}" for state, n in counts.items() if n]
    style = "bad" if counts["failed"] else "warn" if counts["paused"] else ""
    return ", ".join(parts) or "none running, paused or failed", style


def last_deploy(status: Status) -> str:
    agent = status.plan.agent
    if agent is None or agent.latest is None:
        return ""
    return deployed.describe_deploy(agent.latest, source=from_live(agent.deploys)[0])


def show_status(out: Output, status: Status) -> None:
    plan, agent = status.plan, status.plan.agent
    out.line((one_line(agent.name if agent else plan.name), "strong"), ": ", state_span(status))
    if agent:
        checked = agent.latest and agent.latest.verification
        threads, style = threads_span(status)
        whose = ", of your own" if status.activity.partial else ""
        out.fields(
            [
                ("id", agent.id),
                ("revision", deployed.short_revision(agent.live_revision)),
                ("rollout", deployed.describe_rollout(agent.running) if agent.running else None),
                ("link", status.link),
                ("deployed", last_deploy(status)),
                ("checks", deployed.verification_span(agent.deploys[0]) if checked else None),
                ("changes", summary(plan) if plan.changed else None),
                ("drift", ", ".join(plan.drift.names)),
                ("health", deployed.health_span(status.health)),
                *deployed.login_rows(status.health),
                ("threads", (f"{threads} in the last hour{whose}", style) if threads else None),
            ]
        )
        deployed.warn_if_unverified(out, agent)
        if agent.locked:
            out.warn(
                "The agent is locked, so it cannot run. An admin of the workspace can unlock it."
            )
    deployed.warn_of_health(out, status.health)
    _advise_on_activity(out, status)
    _advise(out, status)


def _advise_on_activity(out: Output, status: Status) -> None:
    activity = status.activity
    if activity.paused:
        out.warn(f"The agent is paused, and takes no runs until `{suggest('agents resume')}`.")
    if activity.threads and any(activity.threads.values()):
        out.note(f"`{suggest('threads list')}` shows the threads.")


def _advise(out: Output, status: Status) -> None:
    plan, deploy, pull = suggest("plan"), suggest("deploy"), suggest("pull")
    if not status.has_project:
        if status.plan.drift:
            out.note(f"`{suggest('history')}` shows the outside edits.")
    elif status.plan.verdict in ("refused", "blocked"):
        refusal = status.plan.refusals[0]
        out.warn(f"A deploy would stop. {refusal.message}")
        out.note(refusal.hint or f"`{plan}` shows more.")
    elif status.state == "drifted":
        out.note(f"`{plan}` shows the outside edits, and `{pull}` brings them in.")
    elif status.state == "changes":
        out.note(f"`{plan}` shows the changes, and `{deploy}` makes them.")
    elif status.state == "not_deployed":
        out.note(f"`{deploy}` creates it.")
