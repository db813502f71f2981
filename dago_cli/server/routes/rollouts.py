"""The routes that watch and steer a rollout."""

from __future__ import annotations

from pydantic import Field

from dago_cli.core.comparison import Comparison
from dago_cli.server.bodies import Body, Name
from dago_cli.server.routing import Router, TheCaller, TheWorkspace
from dago_cli.service.monitoring.steering import RolloutSteering
from dago_cli.wire.rollouts import RolloutStatus

router = Router("rollouts")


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
