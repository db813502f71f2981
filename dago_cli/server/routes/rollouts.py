"""The routes that watch and steer a rollout, and those by which a deploy stores its candidate."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from dago_cli.core.comparison import Comparison
from dago_cli.core.rollouts import Canary, Rollout
from dago_cli.server.bodies import Body, Name
from dago_cli.server.routes.agents import NewAgent
from dago_cli.server.routing import Router, TheCaller, TheWorkspace
from dago_cli.service.monitoring.steering import RolloutSteering
from dago_cli.service.rollouts import RolloutService
from dago_cli.wire.agents import AgentHealth
from dago_cli.wire.rollouts import RolloutStatus

router = Router("rollouts")

_CANDIDATE = "/agents/{agent_id}/candidates/{revision}"


class WhichRollout(Body):
    """`revision` is the candidate's. Without it, whichever rollout is running is meant."""

    revision: Name | None = None


class Share(WhichRollout):
    share: int = Field(ge=0, le=100)


@router.add("GET", "/agents/{agent_id}/rollout", "read")
def read_rollout(
    workspace: TheWorkspace, agent_id: str, revision: str | None = None
) -> RolloutStatus:
    """Both sides of the agent's latest rollout, or of that of the candidate `revision`."""
    comparison = RolloutSteering(workspace).status(agent_id, revision)
    return RolloutStatus(comparison.rollout.state if comparison else "none", comparison)


@router.add("POST", "/agents/{agent_id}/rollout/share", "deploy")
def set_rollout_share(
    workspace: TheWorkspace, caller: TheCaller, agent_id: str, body: Share
) -> Comparison:
    """Give the candidate this percentage of new threads."""
    return RolloutSteering(workspace, caller.name).set_share(agent_id, body.share, body.revision)


@router.add("POST", "/agents/{agent_id}/rollout/promote", "deploy")
def promote_rollout(
    workspace: TheWorkspace, caller: TheCaller, agent_id: str, body: WhichRollout
) -> Comparison:
    """Make the candidate live."""
    return RolloutSteering(workspace, caller.name).promote(agent_id, body.revision)


@router.add("POST", "/agents/{agent_id}/rollout/abort", "deploy")
def abort_rollout(
    workspace: TheWorkspace, caller: TheCaller, agent_id: str, body: WhichRollout
) -> Comparison:
    """Withdraw the candidate."""
    return RolloutSteering(workspace, caller.name).abort(agent_id, body.revision)


class NewCandidate(NewAgent):
    """A change of the agent with this id and fingerprint, or without them a first deploy."""

    agent_id: Name | None = None
    fingerprint: Name | None = None
    parts: list[Annotated[str, Field(max_length=64)]] = Field(default=[], max_length=64)


class Checked(Body):
    checks_run: int = Field(default=0, ge=0, le=10**9, description="All of them have passed.")


class NewRollout(Checked):
    share: int = Field(description="The percentage of new threads.")
    promote_after: int | None = None
    monitors: list[dict[str, Any]] = Field(default=[])


class Discarded(Body):
    failure: Name | None = Field(default=None, description="Why it failed its checks, if it did.")


@router.add("POST", "/candidates", "deploy", status_code=201)
def stage_candidate(workspace: TheWorkspace, caller: TheCaller, body: NewCandidate) -> Rollout:
    """Store a deploy without making it live. Only a thread that names it can run it."""
    service = RolloutService(workspace, caller.name)
    return service.stage(body.agent_id, body.fingerprint, body.as_write(), body.parts)


@router.add("GET", f"{_CANDIDATE}/health", "deploy")
def read_candidate_health(workspace: TheWorkspace, agent_id: str, revision: str) -> AgentHealth:
    return RolloutService(workspace).health(agent_id, revision, runs_in=Path.cwd())


@router.add("POST", f"{_CANDIDATE}/release", "deploy")
def release_candidate(
    workspace: TheWorkspace, caller: TheCaller, agent_id: str, revision: str, body: Checked
) -> Rollout:
    """Make it live, with its schedules. Gives 412 if the agent has changed since it was stored."""
    return RolloutService(workspace, caller.name).release(agent_id, revision, body.checks_run)


@router.add("POST", f"{_CANDIDATE}/start", "deploy")
def start_rollout(
    workspace: TheWorkspace, caller: TheCaller, agent_id: str, revision: str, body: NewRollout
) -> Rollout:
    """Give it a share of new threads. Gives 412 if the agent has changed since it was stored."""
    canary = Canary(
        share=body.share, promote_after=body.promote_after, monitors=tuple(body.monitors)
    )
    return RolloutService(workspace, caller.name).start(agent_id, revision, canary, body.checks_run)


@router.add("POST", f"{_CANDIDATE}/discard", "deploy")
def discard_candidate(
    workspace: TheWorkspace, caller: TheCaller, agent_id: str, revision: str, body: Discarded
) -> None:
    """Give up a candidate that was only checked."""
    RolloutService(workspace, caller.name).discard(agent_id, revision, body.failure)
