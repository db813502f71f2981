"""Applying a plan to an agent that exists, whatever happens on the way."""

from __future__ import annotations

import os
from datetime import UTC, datetime
from typing import Literal, NamedTuple

from dago_cli.core.agent import Observed
from dago_cli.core.change import Change
from dago_cli.core.deploys import UNVERIFIED, Deploy
from dago_cli.core.errors import ConflictError, NotFoundError, OutcomeUnknownError, WorkspaceError
from dago_cli.core.hints import suggest
from dago_cli.deploy import retries as pacing
from dago_cli.deploy.context import DeployContext
from dago_cli.deploy.machine_id import machine_id
from dago_cli.deploy.plan import Plan
from dago_cli.project.git.ancestry import commit_time
from dago_cli.project.git.repository import actor, provenance
from dago_cli.project.model import ProjectRef

# Why a rollback happens: someone asked, the deploy failed its checks, or they gave no verdict.
Cause = Literal["asked", "failed", "unjudged"]
_MAX_UNDONE_PARTS = 12  # a sample is enough to know them again, and Claude's record is small


class Applied(NamedTuple):
    """A plan that was carried out, and the agent afterwards."""

    plan: Plan
    agent: Observed
    deploy_id: str | None  # None: there was nothing to write


class Origin(NamedTuple):
    """Who is writing, from where, and why."""

    kind: str
    by: str | None
    path: str | None
    git_commit: str | None = None
    git_dirty: bool = False
    git_time: int = 0
    machine: str | None = None
    restores: Deploy | None = None
    cause: Cause | None = None
    awaits_checks: bool = False
    source: str | None = None
    reason: str | None = None


def origin_of(ref: ProjectRef, kind: str, *, restores: Deploy | None = None) -> Origin:
    path = ref.root.relative_to(ref.repository).as_posix() if ref.repository else None
    if restores:
        git = (restores.git_commit, restores.git_dirty, restores.git_time, restores.machine)
        return Origin(kind, actor(), path or restores.path, *git, restores)
    # Only for a deploy does the checkout say anything about what is being written.
    if kind == "deploy" and ref.repository and (head := provenance(ref)).commit:
        time, machine = commit_time(ref.repository, head.commit), machine_id(create=True)
        return Origin(kind, actor(), path, head.commit, head.dirty, time, machine)
    return Origin(kind, actor(), path)


def change_of(plan: Plan, origin: Origin, *, overwrite: bool = False) -> Change:
    """The plan with its entry for the agent's log."""
    content, latest = plan.spec.digest, plan.agent.latest if plan.agent else None
    # Content that has passed or failed its checks keeps that result when it is deployed again.
    same = next((d for d in (origin.restores, latest) if d and d.content == content), None)
    same = None if origin.awaits_checks else same or origin.restores
    # Nobody has found fault with a deploy whose checks gave no verdict, so it may come back.
    rejected = latest if origin.cause in ("asked", "failed") else None
    deploy = Deploy(
        id=os.urandom(6).hex(),
        kind=origin.kind,
        time=datetime.now(UTC).replace(microsecond=0),
        by=origin.by,
        git_commit=origin.git_commit,
        git_dirty=origin.git_dirty,
        git_time=origin.git_time,
        machine=origin.machine,
        path=origin.path,
        content=content,
        settings=dict(plan.spec.settings),
        changed_settings=tuple(change.key for change in plan.settings),
        changed_files=len(plan.files),
        replaced_revision=plan.agent.revision if plan.agent else None,
        restores=origin.restores.id if origin.restores else None,
        undoes=rejected.content if rejected else None,
        undone_parts=sample_of_parts(plan, "old") if rejected else (),
        failed_deploy=rejected.id if rejected and origin.cause == "failed" else None,
        verification=UNVERIFIED if origin.awaits_checks else same.verification if same else None,
        checks_run=same.checks_run if same else 0,
        source=origin.source or (same.source if same else None),
        reason=origin.reason,
        replacing=tuple(change.replaces for change in plan.schedules),
    )
    return Change(
        plan.identity,
        plan.agent,
        plan.spec,
        plan.settings,
        plan.files,
        deploy,
        plan.drift,
        overwrite,
        plan.unmerged,
    )


def sample_of_parts(plan: Plan, side: Literal["old", "new"]) -> tuple[str, ...]:
    """What a plan takes away or brings, without the outside edits, which are no project's."""
    drifted = set(plan.drift.names)
    parts = [part for name, part in plan.parts(side).items() if name not in drifted]
    return tuple(sorted(parts)[:_MAX_UNDONE_PARTS])


class Writer:
    """Sends the writes of one apply loop, and remembers them.

    No write is ever sent again. A result of None tells the loop to observe the agent and plan anew.
    """

    def __init__(self, context: DeployContext, *, overwrite: bool = False) -> None:
        self._context, self._overwrite = context, overwrite
        self._sent: list[tuple[Plan, Change]] = []
        self._failures = 0

    def has_reached(self, agent: Observed) -> bool:
        """Whether a write of this run landed after all."""
        return any(agent.has(change.deploy.id) for _, change in self._sent)

    def landed(self) -> Applied | None:
        """After a failure: the write of this run that reached the agent, wholly or in part."""
        if not self._sent or (before := self._sent[-1][0].agent) is None:
            return None
        try:
            agent = self._context.agents.observe(before.id)
        except WorkspaceError:
            return None  # the failure that led here is the one to report
        reached = (Applied(p, agent, c.deploy.id) for p, c in self._sent if agent.has(c.deploy.id))
        return next(reached, None)

    def apply(self, plan: Plan, origin: Origin) -> Applied | None:
        change = change_of(plan, origin, overwrite=self._overwrite)
        self._sent.append((plan, change))
        try:
            return Applied(
                plan, self._context.agents.apply(change, self._context.warn), change.deploy.id
            )
        except (ConflictError, OutcomeUnknownError, NotFoundError) as error:
            self._wait_after(error)
            return None

    def confirm(self, agent: Observed) -> Applied | None:
        """Finish the write that has reached the agent."""
        plan, change = next(sent for sent in self._sent if agent.has(sent[1].deploy.id))
        try:
            confirmed = self._context.agents.confirm(agent, change, self._context.warn)
        except (ConflictError, OutcomeUnknownError, NotFoundError) as error:
            self._wait_after(error)
            return None
        return Applied(plan, confirmed, change.deploy.id)

    def _wait_after(self, error: WorkspaceError) -> None:
        if self._failures + 1 == pacing.ATTEMPTS:
            raise WorkspaceError(
                f"Gave up after {pacing.ATTEMPTS} tries. {error.message}",
                hint=f"Run `{suggest('status')}` to see where the agent stands, then try again.",
                code=error.code,
                status=error.status,
            ) from error
        if self._failures or isinstance(error, OutcomeUnknownError):
            pacing.pause(self._failures)
        self._failures += 1
