"""An agent after a deploy, for people and as JSON."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from dago_cli.core.agent import Health, Observed
from dago_cli.core.deploys import FAILED, PASSED, UNVERIFIED, Deploy
from dago_cli.core.hints import suggest
from dago_cli.core.rollouts import Rollout
from dago_cli.core.urls import hide_url_secrets
from dago_cli.core.words import count
from dago_cli.deploy.result import Deployed
from dago_cli.ui.output import Output, Span
from dago_cli.ui.plan import plan_fields
from dago_cli.ui.text import one_line, when

if TYPE_CHECKING:
    from dago_cli.core.comparison import Comparison

_ACTIONS = {"create": "created", "update": "updated", "none": "unchanged"}
_VERIFICATIONS = {
    UNVERIFIED: ("unverified", "bad"),
    PASSED: ("passed", "good"),
    FAILED: ("failed its checks", "bad"),
}
# The `record_fields` of an outside edit, of which dago has no record.
EDIT_FIELDS = {
    "kind": "edit",
    **dict.fromkeys(("deploy_id", "time", "by", "git_commit", "git_dirty", "path")),
    **dict.fromkeys(("restores", "verification", "break_glass")),
}


def outcome(deployed: Deployed) -> str:
    if not deployed.changed:
        return "unchanged"
    is_live = deployed.rollout is None or deployed.rollout.state == "promoted"
    return _ACTIONS[deployed.plan.action] if is_live else "canary"


def rollout_fields(rollout: Rollout | None) -> dict[str, Any] | None:
    names = ("state", "revision", "share", "promote_after", "reason")
    return {name: getattr(rollout, name) for name in names} if rollout else None


def describe_rollout(rollout: Rollout) -> str:
    if rollout.state != "running":
        return f"{rollout.revision} was {rollout.state}"
    return f"{rollout.revision} gets {rollout.share}% of new threads"


def deployed_fields(deployed: Deployed) -> dict[str, Any]:
    fields = {
        "name": deployed.applied.agent.name,
        "environment": deployed.plan.identity.environment,
        "agent_id": deployed.agent_id,
        "revision": deployed.revision,
        "workspace_revision": deployed.live.revision,
        "url": deployed.url,
        "action": outcome(deployed),
        "changed": deployed.changed,
        "deploy_id": deployed.applied.deploy_id,
        "health": health_fields(deployed.health),
        "plan": plan_fields(deployed.plan, diffs=False),
        "rollout": rollout_fields(deployed.rollout),
    }
    if deployed.comparison:
        from dago_cli.ui.rollout import comparison_fields

        fields["rollout"] = comparison_fields(deployed.comparison)
    return fields | (deployed.verification.as_json() if deployed.verification else {})


def show_deployed(out: Output, deployed: Deployed, *, health: bool, verb: str = "") -> None:
    if deployed.changed:
        out.line()
    title = f"{verb or outcome(deployed).capitalize()}: "
    out.line((title, "good"), (one_line(deployed.applied.agent.name), "strong"))
    out.fields(
        [
            ("id", deployed.agent_id),
            ("revision", deployed.applied.agent.live_revision),
            ("rollout", describe_rollout(deployed.rollout) if deployed.rollout else None),
            ("link", deployed.url),
            ("health", health_span(deployed.health) if health else None),
        ]
    )
    if deployed.verification is None:
        warn_of_health(out, deployed.health)
        warn_if_unverified(out, deployed.applied.agent)
    show_verification(out, deployed)


def show_verification(out: Output, deployed: Deployed) -> None:
    if deployed.verification and deployed.verification.checks:
        from dago_cli.ui.checks import show_checks

        out.line()
        show_checks(out, deployed.verification.checks)


def show_waiting(out: Output, comparison: Comparison) -> None:
    runs = comparison.runs.candidate
    out.status(f"Waiting for the rollout: {count(runs.judged, 'run')}, {runs.failed:,} failed...")


def show_rollout_end(out: Output, deployed: Deployed) -> None:
    if deployed.comparison:
        from dago_cli.ui.rollout import show_comparison

        out.line()
        out.line((one_line(f"Rollout of {deployed.plan.name}:"), "strong"))
        show_comparison(out, deployed.comparison)


def verification_span(deploy: Deploy) -> tuple[str, str]:
    return _VERIFICATIONS.get(deploy.verification or "", ("", ""))


def warn_if_unverified(out: Output, agent: Observed) -> None:
    if agent.latest and agent.latest.verification == UNVERIFIED:
        out.warn(
            "The live deploy is unverified: its checks are still running, or never ended. "
            f"`{suggest('deploy --verify', agent=None)}` runs them."
        )


def advise_applying(out: Output, command: str, plan_file: Path) -> None:
    out.note(f"Saved the plan. `{suggest(command, plan_file)}` applies exactly this.")


def short_revision(revision: str) -> str:
    """The first 12 characters, which are all of a deploy's id."""
    return revision[:12]


def health_fields(health: Health | None) -> dict[str, Any] | None:
    if health is None:
        return None
    servers = [
        {
            "url": hide_url_secrets(server.url),
            "ok": server.ok,
            "error": server.error and hide_url_secrets(server.error),
            **({"login": server.login.as_json()} if server.login else {}),
        }
        for server in health.servers
    ]
    said = {"problems": health.problems, "hints": health.hints, "day_spent": health.day_spent}
    return {"ok": health.ok, "servers": servers, **said}


def health_span(health: Health | None) -> Span:
    if health is None:
        return ("not available", "dim")
    if health.ok and health.day_spent:
        return ("`daily_cost` is spent, so it takes no runs until 00:00 UTC", "bad")
    return ("ok", "good") if health.ok else ("failing", "bad")


def login_rows(health: Health | None) -> list[tuple[str, str]]:
    servers = health.servers if health else ()
    return [
        ("login", f"{hide_url_secrets(s.url)}: {s.login.describe()}") for s in servers if s.login
    ]


def warn_of_health(out: Output, health: Health | None, name: str = "The agent") -> None:
    if health and (health.faults or not health.ok):
        faults = "".join(f"\n  {one_line(fault)}" for fault in health.faults)
        state = "runs without some optional tools" if health.ok else "is not healthy"
        out.warn(f"{one_line(name)} {state}.{faults}")
    for hint in health.hints if health else ():
        out.hint(one_line(f"This machine is not ready for a run. {hint}"))


def record_fields(deploy: Deploy) -> dict[str, Any]:
    return {
        "kind": deploy.kind,
        "deploy_id": deploy.id,
        "time": deploy.time,
        "by": deploy.by,
        "git_commit": deploy.git_commit,
        "git_dirty": deploy.git_dirty,
        "path": deploy.path,
        "restores": deploy.restores,
        "verification": deploy.verification,
        "break_glass": deploy.reason,
    }


def describe_deploy(deploy: Deploy, source: Deploy | None = None) -> str:
    """A deploy's time, author and commit. `source` is the one that a rollback brought back."""
    source = source or deploy
    parts = [when(deploy.time), deploy.by and f"by {deploy.by}"]
    parts.append(source.git_commit and f"from git {git_label(source)}")
    parts.append("" if deploy.kind == "deploy" else f"({deploy.kind})")
    parts.append(deploy.reason and f"(break-glass: {deploy.reason})")
    return " ".join(filter(None, parts))


def git_label(deploy: Deploy) -> str:
    return f"{deploy.git_commit[:7]}{'+' if deploy.git_dirty else ''}" if deploy.git_commit else ""
