"""The settings, files and manifest that a deploy sends for a change."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

from dago_cli.core import fields
from dago_cli.core.change import Change
from dago_cli.core.fields import CREATE_NONCE, STAMP, Settings
from dago_cli.core.files import FileChanges
from dago_cli.core.state import file_digests
from dago_cli.manifest.format import KEPT_DEPLOYS, PATH, Manifest, ReplacedSettings
from dago_cli.manifest.markers import markers_of
from dago_cli.manifest.schedule_record import encode_schedules
from dago_cli.manifest.trees import SCHEDULES_PATH
from dago_cli.manifest.view import AgentView


class Write(NamedTuple):
    """All that one attempt sends. The manifest goes with the files, so they cannot disagree."""

    change: Change
    manifest: Manifest
    settings: Settings
    markers: Settings  # the part of `settings` that the agent lacked in order to be found

    @property
    def id(self) -> str:
        return self.change.deploy.id

    @property
    def files(self) -> FileChanges:
        changes = {change.path: change.new for change in self.change.files}
        return {**changes, **self.records}

    @property
    def records(self) -> FileChanges:
        """dago's own files: the manifest and, only when it changes, the record of schedules."""
        before, wanted = self.change.before, self.change.spec.schedules
        records: dict[str, bytes | None] = {PATH: self.manifest.encode()}
        if wanted != (before.schedules if before else ()):
            records[SCHEDULES_PATH] = encode_schedules(wanted) if wanted else None
        return records


def prepare_write(change: Change, *, parent: str | None = None, nonce: str | None = None) -> Write:
    """The write for a change.

    With a `parent`, the files are a commit on it, and the settings follow in a second step.
    """
    view = AgentView.of(change.before) if change.before else None
    markers = _markers_due(change, view) | ({CREATE_NONCE: nonce} if nonce else {})
    settings = {setting.key: setting.new for setting in change.settings} | markers
    stamp, before = view.stamp if view else None, None
    if parent and settings:
        before = ReplacedSettings(stamp, {setting.key: setting.old for setting in change.settings})
    if before or (stamp is None and not parent):
        stamp = settings[STAMP] = change.deploy.id
    deploys = (replace(change.deploy, replaced_commit=parent), *(view.deploys if view else ()))
    earlier = view.manifest if view else None
    manifest = Manifest(
        deployment_id=change.identity.deployment_id,
        environment=change.identity.environment,
        files=file_digests(change.spec.files),
        stamp=stamp,
        before=before,
        unmerged=change.unmerged,
        deploys=deploys[:KEPT_DEPLOYS],
        nonce=earlier.nonce if earlier else nonce,
        repository=change.identity.repository or (earlier.repository if earlier else None),
    )
    return Write(change, manifest, settings, markers)


def _markers_due(change: Change, view: AgentView | None) -> dict[str, Any]:
    wanted: dict[str, Any] = markers_of(change.identity)
    if view is None:
        return wanted
    has = view.agent.settings
    if view.listed_mark:
        # The key depends on how the endpoint is spelt, so another spelling's is left alone.
        kept = {fields.DEPLOYMENT_KEY} & has.keys()
        return {
            key: mark for key, mark in wanted.items() if has.get(key) != mark and key not in kept
        }
    # Once the markers are back, the project's own extras are read from the agent again.
    extras = {k: v for k, v in change.spec.settings.items() if k.startswith(fields.EXTRAS)}
    wanted = {fields.ENVIRONMENT: None, **extras, **wanted}
    return {key: value for key, value in wanted.items() if has.get(key) != value}
