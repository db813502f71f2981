"""Turning a plan into the manifest that records it."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any, NamedTuple

from dago_cli.core import fields
from dago_cli.core.fields import Settings
from dago_cli.core.files import FileChanges
from dago_cli.deploy import manifest as manifests
from dago_cli.deploy import state
from dago_cli.deploy.manifest import KEPT_DEPLOYS, Before, Deploy, Kind, Manifest
from dago_cli.deploy.plan import Plan
from dago_cli.project.model import ProjectRef


class Origin(NamedTuple):
    """Who is deploying, from where, and why."""

    kind: Kind
    by: str | None = None
    git_commit: str | None = None
    git_dirty: bool = False
    path: str | None = None
    restores: str | None = None


@dataclass(frozen=True)
class Write:
    """All that one attempt sends. The manifest goes with the files, so they cannot disagree."""

    plan: Plan
    manifest: Manifest
    settings: Settings
    in_two_steps: bool  # the settings follow in a request of their own, which may never be sent

    @property
    def id(self) -> str:
        return self.manifest.latest.id

    @property
    def files(self) -> FileChanges:
        changes = {change.path: change.new for change in self.plan.files}
        return changes | {manifests.PATH: self.manifest.encode()}


def origin_of(ref: ProjectRef, kind: Kind, restores: str | None = None) -> Origin:
    from dago_cli.project.git import provenance

    git = provenance(ref)
    names = (os.environ.get(name) for name in ("GITHUB_ACTOR", "USER", "USERNAME"))
    by = next(filter(None, names), git.author)
    path = ref.root.relative_to(ref.repository).as_posix() if ref.repository else None
    if kind != "deploy":  # what goes out is not what is checked out
        return Origin(kind, by, path=path, restores=restores)
    return Origin(kind, by, git.commit, git.dirty, path)


def prepare_write(plan: Plan, origin: Origin, *, parent: str | None, in_two_steps: bool) -> Write:
    deploy = _deploy(plan, origin, parent)
    files: Mapping[str, str] = state.file_digests(plan.spec.files)
    if plan.keeps_record and plan.manifest:
        files, last = plan.manifest.files, plan.manifest.latest
        deploy = replace(deploy, settings=last.settings, content=last.content, restores=last.id)
    remote = plan.agent.settings if plan.agent else {}
    settings: dict[str, Any] = {change.key: change.new for change in plan.settings}
    settings |= plan.markers if plan.agent else plan.identity.markers
    stamp, before = remote.get(fields.STAMP), None
    if in_two_steps and settings:
        before = Before(stamp, {change.key: change.old for change in plan.settings})
    if before or (stamp is None and not in_two_steps):
        stamp = settings[fields.STAMP] = deploy.id
    manifest = Manifest(
        deployment_id=plan.identity.deployment_id,
        environment=plan.identity.environment,
        files=files,
        stamp=stamp,
        before=before,
        unmerged=plan.unmerged,
        deploys=(deploy, *_earlier(plan))[:KEPT_DEPLOYS],
    )
    return Write(plan, manifest, settings, in_two_steps)


def _deploy(plan: Plan, origin: Origin, parent: str | None) -> Deploy:
    undone = plan.manifest.latest.content if plan.manifest and origin.kind == "rollback" else None
    return Deploy(
        id=os.urandom(6).hex(),
        kind=origin.kind,
        time=datetime.now(UTC).replace(microsecond=0),
        by=origin.by,
        git_commit=origin.git_commit,
        git_dirty=origin.git_dirty,
        path=origin.path,
        content=state.content_digest(plan.spec),
        settings=dict(plan.spec.settings),
        changed_settings=tuple(change.key for change in plan.settings),
        changed_files=len(plan.files),
        replaced_commit=parent,
        replaced_revision=plan.agent.revision if plan.agent else None,
        restores=origin.restores,
        undoes=undone,
    )


def _earlier(plan: Plan) -> tuple[Deploy, ...]:
    if plan.agent is None or plan.manifest is None:
        return ()
    latest, *older = plan.manifest.deploys
    if state.is_unfinished(plan.agent, plan.manifest):
        latest = replace(latest, finished=False)
    return (latest, *older)
