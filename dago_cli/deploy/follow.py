"""`--wait`: following the rollout that a deploy has started, until it ends."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from time import monotonic, sleep

from dago_cli.core.comparison import Comparison
from dago_cli.core.errors import AuthError, DagoError, NotFoundError, WorkspaceError
from dago_cli.core.hints import suggest
from dago_cli.deploy.context import DeployContext
from dago_cli.deploy.many import suggesting
from dago_cli.deploy.result import Deployed
from dago_cli.system.tasks import attempt

POLL_SECONDS = 1.0
OUTAGE_SECONDS = 300.0  # a server may restart during a rollout of hours

Watcher = Callable[[Comparison], None]


def follow(context: DeployContext, deployed: Deployed, watch: Watcher = lambda _: None) -> Deployed:
    """The deploy as it stands once its rollout has ended. Leaving early does not end that."""
    if deployed.rollout is None or deployed.failure:
        return deployed
    agent_id, revision, heard = deployed.agent_id, deployed.rollout.revision, monotonic()
    while True:
        try:
            comparison = context.workspace.rollouts.status(agent_id, revision)
            assert comparison is not None
            if comparison.rollout.state != "running":
                applied = deployed.applied._replace(agent=context.agents.observe(agent_id))
                ended = comparison.rollout
                return replace(deployed, applied=applied, rollout=ended, comparison=comparison)
            watch(comparison)
            heard = monotonic()
        except (AuthError, NotFoundError):
            raise
        except WorkspaceError as error:
            if monotonic() - heard > OUTAGE_SECONDS:
                error.hint = f"The rollout goes on. `{suggest('rollout status')}` shows it."
                raise
        sleep(POLL_SECONDS)


def follow_each(
    contexts: Sequence[DeployContext],
    results: Sequence[Deployed | DagoError],
    watch: Watcher = lambda _: None,
) -> list[Deployed | DagoError]:
    """One after another, which takes no longer than the slowest of them."""
    ended: list[Deployed | DagoError] = []
    for context, result in zip(contexts, results, strict=True):
        with suggesting(context):
            if isinstance(result, Deployed):
                ended.append(attempt(partial(follow, context, result, watch)))
            else:
                ended.append(result)
    return ended
