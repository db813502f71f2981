"""Refusing a deploy that would undo someone else's deploy, or a rollback."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory

from dago_cli.core.agent import AgentSpec, Observed
from dago_cli.core.deploys import Deploy, from_live
from dago_cli.core.errors import DagoError, OverwriteError
from dago_cli.core.hints import suggest
from dago_cli.core.words import first_few
from dago_cli.deploy.context import DeployContext
from dago_cli.deploy.machine_id import is_runner, machine_id
from dago_cli.deploy.plan import Plan
from dago_cli.project.git import ancestry
from dago_cli.project.git.ancestry import FETCH_MORE
from dago_cli.project.load.loader import load_project

_WITHDRAWAL = "withdrawal"
_SHALLOW = f" This clone is shallow, so dago compared commit times. {FETCH_MORE}"
_NO_HISTORY = " git names no commit for this folder, so deploy from a clone that git can read."


def behind(context: DeployContext, deploys: Sequence[Deploy]) -> OverwriteError | None:
    """The refusal for a checkout that lacks a live commit which another machine deployed."""
    repository = context.ref.repository
    own: Deploy | None = None
    for deploy in lineage(deploys):
        commit = deploy.git_commit
        if commit is None or _was_pulled_whole(context, deploy):
            return None
        found = ancestry.ancestry(repository, commit) if repository else "unknown"
        if found == "ancestor":
            return None
        if repository is None or found == "unknown":
            is_known = deploy.content == context.pins.pin.content or (
                deploy.machine is not None and deploy.machine == machine_id()
            )
            return None if is_known else _behind_error(deploy, commit, _NO_HISTORY)
        if _is_own(context, repository, deploy):
            own = own or deploy  # it may go, but not the work of others that it was built on
        elif own and ancestry.ancestry(repository, commit, of=own.git_commit) == "apart":
            return None  # this machine has overwritten that deploy already
        elif found == "shallow" and _may_hide(repository, deploy):
            return None
        else:
            return _behind_error(deploy, commit, _SHALLOW if found == "shallow" else "")
    return None


def lineage(deploys: Sequence[Deploy]) -> Iterator[Deploy]:
    """The live deploy, the one that it replaced, and so on. An adoption replaces nothing."""
    while deploys := from_live(deploys):
        if deploys[0].kind != "adopt":
            yield deploys[0]
        deploys = deploys[1:]


def _was_pulled_whole(context: DeployContext, deploy: Deploy) -> bool:
    """Whether `pull` made this folder from that deploy, and nothing was deployed from it since."""
    pin = context.pins.pin
    return pin.last_deployed_at is None and pin.content == deploy.content


def _is_own(context: DeployContext, repository: Path, deploy: Deploy) -> bool:
    if deploy.machine:
        return deploy.machine == machine_id()
    # With no machine in the record, this folder must have been at the commit, and deployed then.
    last = context.pins.pin.last_deployed_at
    if is_runner() or not last or last < deploy.time.isoformat(timespec="seconds"):
        return False
    return deploy.git_commit in ancestry.visited_commits(repository)


def _may_hide(repository: Path, deploy: Deploy) -> bool:
    # A commit is made before it is deployed, so the later time errs on the safe side.
    committed = deploy.git_time or int(deploy.time.timestamp())
    return ancestry.may_be_cut_off(repository, deploy.git_commit or "", committed)


def _behind_error(deploy: Deploy, commit: str, more: str) -> OverwriteError:
    return OverwriteError(
        f"This would undo the deploy made {_made(deploy)}. It came from commit {commit[:7]}, "
        "which this checkout does not have in its history.",
        hint=f"Pull or merge that commit first, or add `--overwrite` to replace it.{more}",
        code="behind_live",
    )


def uncommitted(context: DeployContext, plan: Plan) -> OverwriteError | None:
    """The refusal for putting back what another machine changed and deployed without a commit.

    Once those edits are committed and pulled, the project no longer has the old versions.
    """
    agent, repository = plan.agent, context.ref.repository
    deploy = next(lineage(agent.deploys), None) if agent else None
    if not (agent and repository and deploy and deploy.git_commit and deploy.git_dirty):
        return None
    if deploy.machine is None or deploy.machine == machine_id():
        return None
    if ancestry.ancestry(repository, deploy.git_commit) != "ancestor":
        return None
    if (committed := _spec_at(context, deploy.git_commit)) is None:
        return None
    old = context.agents.lower(committed, agent).spec
    reverted = [
        *(c.key for c in plan.settings if old.settings.get(c.key) == c.new),
        *(c.path for c in plan.files if old.files.get(c.path) == c.new),
    ]
    if not (names := [name for name in reverted if name not in plan.drift.names]):
        return None
    return OverwriteError(
        f"This would undo the deploy made {_made(deploy)}. It changed {first_few(names)} "
        "before that was committed, and this checkout does not have those changes.",
        hint="Pull them once they are committed, or add `--overwrite` to replace them.",
        code="uncommitted_live",
    )


def _spec_at(context: DeployContext, commit: str) -> AgentSpec | None:
    """None if the project was not there at that commit, or not valid."""
    from dago_cli.project.git.revision import copy_revision

    with TemporaryDirectory(prefix="dago-") as scratch:
        try:
            folder = copy_revision(context.ref, commit, Path(scratch))
            return load_project(folder, env=context.ref.env).spec
        except DagoError:
            return None


def rolled_back(plan: Plan, *, verify: bool) -> OverwriteError | None:
    """The refusal for content that a rollback took away.

    What was taken away for failing its checks may be deployed in order to be checked again.
    """
    rollback = _reversed_rollback(plan)
    if rollback is None or (rollback.failed_deploy and verify):
        return None
    names = [*(c.key for c in plan.settings), *(c.path for c in plan.files)]
    changed = first_few([*names, *(c.label for c in plan.schedules)])
    if rollback.failed_deploy:
        fate = "" if rollback.kind == _WITHDRAWAL else " and was rolled back"
        return OverwriteError(
            f"This brings back what failed its checks{fate} on "
            f"{_utc(rollback.time)}. It changes {changed}.",
            hint=f"Mend it, check it again with `{suggest('deploy --verify')}`, "
            "or add `--overwrite` to deploy it all the same.",
            code="failed_before",
        )
    why = f" {rollback.reason}" if rollback.kind == _WITHDRAWAL else ""
    return OverwriteError(
        f"This brings back what was rolled back {_made(rollback)}.{why} It changes {changed}.",
        hint="Revert or mend it in the project, or add `--overwrite` to deploy it all the same.",
        code="rolled_back",
    )


def _reversed_rollback(plan: Plan) -> Deploy | None:
    """The rollback that took this very content away, unless that has been deployed since.

    Until a later deploy stays live, reversing all its changes counts too, whatever else is new.
    """
    content, written = plan.spec.digest, set(plan.parts("new").values())
    undone, moved_on = set(), False
    for deploy in _with_withdrawals(plan.agent) if plan.agent else ():
        if deploy.content == content:
            return None
        if deploy.undoes == content:
            return deploy
        if deploy.undone_parts and not moved_on and written.issuperset(deploy.undone_parts):
            return deploy
        undone.add(deploy.undoes)
        moved_on = moved_on or (deploy.kind == "deploy" and deploy.content not in undone)
    return None


def _with_withdrawals(agent: Observed) -> Iterator[Deploy]:
    """The agent's log, with a rollback in the place of each candidate that was withdrawn."""
    for deploy in (*agent.deploys, None):
        for rollout in agent.rollouts:
            if rollout.ended_at and rollout.follows == (deploy.id if deploy else None):
                yield Deploy(
                    id=rollout.revision,
                    kind=_WITHDRAWAL,
                    time=rollout.ended_at,
                    by=rollout.ended_by,
                    content="",
                    settings={},
                    undoes=rollout.content,
                    undone_parts=rollout.parts,
                    failed_deploy=None if rollout.started_at else rollout.revision,
                    reason=rollout.reason,
                )
        if deploy:
            yield deploy


def _made(deploy: Deploy) -> str:
    return f"on {_utc(deploy.time)}" + (f" by {deploy.by}" if deploy.by else "")


def _utc(time: datetime) -> str:
    return f"{time:%Y-%m-%d at %H:%M} UTC"
