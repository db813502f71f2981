"""Judging a deploy by its health and its checks, and recording the result on the agent."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from dago_cli.checks.model import Check
from dago_cli.checks.results import CheckResult, verdict_on
from dago_cli.checks.run import run_checks
from dago_cli.core.agent import Health, Observed
from dago_cli.core.deploys import PASSED, Deploy
from dago_cli.core.errors import ConflictError, DagoError, OutcomeUnknownError
from dago_cli.deploy import retries as pacing
from dago_cli.deploy.context import DeployContext
from dago_cli.deploy.interrupts import Shield
from dago_cli.deploy.plan import drift_of
from dago_cli.deploy.write import Applied, Cause
from dago_cli.workspace.runs import Runs

Results = tuple[CheckResult, ...]


class Failure(NamedTuple):
    """Why a deploy did not pass. Only the cause `failed` is held against its content."""

    text: str
    cause: Cause


class Verdict(NamedTuple):
    health: Health | None
    results: Results = ()
    failure: Failure | None = None


STOPPED = Failure("The deploy was stopped before its checks had ended.", "unjudged")
NO_CHECKS = "{} has no checks in checks.toml, so no pass can be recorded."
_OVERTAKEN = "Someone else has deployed since, so this result is not recorded."


def judge(
    context: DeployContext,
    agent_id: str,
    checks: Sequence[Check],
    shield: Shield,
    *,
    health: Callable[[], Health | None],
    runs: Callable[[], Runs],
) -> Verdict:
    """Require good health, and then run the checks. An error becomes a failure."""
    found = None
    results: Results = ()
    try:
        if (found := health()) is None:
            context.warn("This workspace does not report the agent's health, so only checks count.")
        elif not found.ok:
            text = " ".join(["The agent is not healthy.", *found.faults])
            return Verdict(found, (), Failure(text, "failed"))
        if checks:
            here, spec = (
                runs().for_project(context.ref.root, warn=context.warn),
                context.project.spec,
            )
            results = run_checks(here, agent_id, checks, spec=spec, stop=shield.stop)
    except KeyboardInterrupt:
        return Verdict(found, (), STOPPED)
    except (DagoError, OSError) as error:
        return Verdict(found, (), Failure(f"The agent could not be checked. {error}", "unjudged"))
    stopped = STOPPED if shield.stop.is_set() else None  # quick checks can end before they notice
    return Verdict(found, results, failure_in(results) or stopped)


def failure_in(results: Results) -> Failure | None:
    if (text := verdict_on("The agent", results)) is None:
        return None
    return Failure(text, "failed" if any(r.failed and r.judged for r in results) else "unjudged")


def record(
    context: DeployContext, applied: Applied, verification: str | None, checks_run: int = 0
) -> Observed:
    """Say on the agent how its latest deploy fared, unless it says so already.

    None means that it is healthy and has no checks. That ends the wait, and is no verdict.
    """
    agent = applied.agent
    if (judged := agent.latest) is None:
        return agent
    if verification is None and judged.verification in (None, PASSED):
        return agent
    if judged.content != applied.plan.spec.digest:
        context.warn(_OVERTAKEN)
        return agent
    source = context.project.source.digest
    entry = replace(judged, verification=verification, checks_run=checks_run, source=source)
    if _gist(judged) == _gist(entry):
        return agent
    for attempt in range(pacing.ATTEMPTS):
        try:
            agent = context.agents.observe(agent.id)
            if agent.latest is None or agent.latest.id != judged.id:
                context.warn(_OVERTAKEN)
            elif agent.latest == entry:
                pass  # an earlier try has landed
            elif verification == PASSED and drift_of(agent):
                # The checks may have passed thanks to that edit.
                context.warn("Someone edited the agent during its checks, so no pass is recorded.")
            else:
                return context.agents.record(agent, entry)
            return agent
        except DagoError as error:
            problem = error.message
            if not isinstance(error, ConflictError | OutcomeUnknownError):
                break
        pacing.pause(attempt)
    context.warn(f"Could not record the result on the agent. {problem}")
    return agent


def _gist(deploy: Deploy) -> object:
    return deploy.verification, bool(deploy.checks_run), deploy.source
