"""Where an agent stands, for people and as JSON."""

from __future__ import annotations

from typing import Any

from dago_cli.deploy.status import Status
from dago_cli.ui import deployed
from dago_cli.ui.output import Output
from dago_cli.ui.plan import summary
from dago_cli.ui.text import one_line

_STYLES = {"in_sync": "good", "changes": "warn", "drifted": "bad", "not_deployed": "warn"}
_NEXT = {
    "changes": "`dago plan{env}` shows the changes, and `dago deploy{env}` makes them.",
    "drifted": "`dago plan{env}` shows the outside edits, and `dago pull{env}` brings them in.",
    "not_deployed": "`dago deploy{env}` creates it.",
}


def status_fields(status: Status) -> dict[str, Any]:
    plan = status.plan
    return {
        "name": plan.agent.name if plan.agent else plan.name,
        "environment": plan.identity.environment,
        "agent_id": plan.agent.id if plan.agent else None,
        "revision": plan.agent.revision if plan.agent else None,
        "url": status.link,
        "state": status.state,
        "changed": plan.changed,
        "drift": {"files": plan.drift.files, "settings": plan.drift.settings},
        "last_deploy": deployed.record_fields(plan.manifest.latest) if plan.manifest else None,
        "health": deployed.health_fields(status.health),
    }


def state_span(status: Status) -> tuple[str, str]:
    return status.state.replace("_", " "), _STYLES[status.state]


def last_deploy(status: Status) -> str:
    manifest = status.plan.manifest
    return deployed.describe_deploy(manifest.latest) if manifest else ""


def show_status(out: Output, status: Status) -> None:
    plan, agent = status.plan, status.plan.agent
    out.line((one_line(agent.name if agent else plan.name), "strong"), ": ", state_span(status))
    if agent:
        out.fields(
            [
                ("id", agent.id),
                ("revision", agent.revision),
                ("link", status.link),
                ("deployed", last_deploy(status)),
                ("changes", summary(plan) if plan.changed else None),
                ("drift", ", ".join([*plan.drift.settings, *plan.drift.files])),
                ("health", deployed.health_span(status.health)),
            ]
        )
    deployed.warn_of_health(out, status.health)
    if advice := _NEXT.get(status.state):
        out.advise(advice.format(env=plan.identity.flag))
