"""Reading dago's records out of an agent: its mark, its baseline and its log of deploys."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property

from dago_cli.core import fields
from dago_cli.core.agent import Observed
from dago_cli.core.deploys import Deploy
from dago_cli.core.fields import DEPLOYMENT_KEY, STAMP, Settings
from dago_cli.core.files import digest, digest_json
from dago_cli.core.identity import Mark
from dago_cli.core.state import State, file_digests, remote_digests, setting_digest, setting_digests
from dago_cli.manifest.format import PATH, Manifest, read_manifest
from dago_cli.manifest.lower import CHOSEN
from dago_cli.manifest.markers import read_mark, without_markers
from dago_cli.manifest.trees import RemoteAgent, Snapshot


class AgentView:
    """An agent with its manifest decoded. It is the token of the agent's `Observed`."""

    def __init__(self, agent: RemoteAgent) -> None:
        self.agent = agent
        self.manifest = read_manifest(agent.tree)
        self.listed_mark = read_mark(agent.settings)
        self.stamp = agent.settings.get(STAMP)

    @staticmethod
    def of(observed: Observed) -> AgentView:
        assert isinstance(observed.token, AgentView)
        return observed.token

    @cached_property
    def fingerprint(self) -> str:
        return digest_json([self.agent.id, self.agent.settings, self._tree_fingerprint])

    @property
    def fingerprint_with_defaults(self) -> str:
        """The fingerprint with the default settings spelt out, as plans for a server hold it."""
        settings = {**fields.DEFAULTS, **self.agent.settings}
        return digest_json([self.agent.id, settings, self._tree_fingerprint])

    @cached_property
    def _tree_fingerprint(self) -> str:
        return tree_fingerprint(self.agent.tree)

    @property
    def lost_extras(self) -> bool:
        """Whether dago deployed the agent and its markers are gone, as where extras are dropped."""
        return self.manifest is not None and self.listed_mark is None

    @cached_property
    def settings(self) -> Settings:
        """Where `extras` are dropped, the project's own count as the manifest has them."""
        deployed = self.manifest.latest.settings if self.manifest and self.lost_extras else {}
        extras = {key: value for key, value in deployed.items() if key.startswith(fields.EXTRAS)}
        return {**extras, **self.agent.settings}

    @property
    def is_unfinished(self) -> bool:
        """Whether the last deploy committed its files, and its settings are not the ones in force.

        The agent then carries an earlier deploy's stamp. An outside edit leaves the stamp alone.
        """
        manifest = self.manifest
        if not (manifest and manifest.before) or self.stamp == manifest.stamp:
            return False
        if self.lost_extras:  # there is no stamp, so only the old values can tell
            old = manifest.before.settings
            return any(setting_digest(self.settings, k) == setting_digest(old, k) for k in old)
        return self.stamp == manifest.before.stamp or manifest.deploy(self.stamp) is not None

    @property
    def deploys(self) -> tuple[Deploy, ...]:
        if self.manifest is None:
            return ()
        latest, *older = self.manifest.deploys
        return (replace(latest, finished=False) if self.is_unfinished else latest, *older)

    @cached_property
    def revision_id(self) -> str:
        """The id of the latest deploy, or the agent's own revision if it was edited since."""
        agent, manifest = self.observed, self.manifest
        if not (manifest and agent.baseline and is_intact(self.agent.tree, manifest)):
            return agent.revision
        keys = agent.settings.keys() | agent.baseline.settings.keys()
        is_edited = any(agent.was_edited(key, agent.baseline) for key in keys)
        return agent.revision if is_edited else manifest.latest.id

    @cached_property
    def observed(self) -> Observed:
        agent, manifest, mark = self.agent, self.manifest, self.listed_mark
        if manifest and mark is None:
            mark = Mark(manifest.deployment_id, manifest.environment, None, manifest.nonce, False)
            mark = mark._replace(repository=manifest.repository)
        return Observed(
            id=agent.id,
            settings=without_markers(self.settings),
            mark=mark,
            created_at=agent.created_at,
            updated_at=agent.updated_at,
            archived=agent.archived,
            locked=agent.locked,
            raw=agent.raw,
            revision=agent.revision,
            files=agent.tree.managed,
            token=self,
            baseline=self._baseline(manifest) if manifest else State() if self._tracked else None,
            deploys=self.deploys,
            unmerged=manifest.unmerged if manifest else (),
            schedules=agent.tree.schedules,
            chosen=CHOSEN,
            notes=self._notes(),
        )

    @property
    def _tracked(self) -> bool:
        """Whether dago has kept a manifest on the agent, even if that is now gone or damaged."""
        return self.stamp is not None or PATH in self.agent.tree.files

    def _baseline(self, manifest: Manifest) -> State:
        """What dago last left on the agent.

        A setting may still have its earlier value, if the last deploy stopped halfway. It may also
        have the value of an older deploy whose second step arrived late. Neither is an edit.
        """
        settings = dict(manifest.latest.settings)
        excuses: list[Settings] = []
        if manifest.before and self.is_unfinished:
            excuses.append(manifest.before.settings)
            settings = dict.fromkeys(manifest.before.settings) | settings
        expected = (manifest.stamp, manifest.before.stamp if manifest.before else None)
        if self.stamp not in expected and (late := manifest.deploy(self.stamp)):
            excuses.append({**dict.fromkeys([*settings, *late.changed_settings]), **late.settings})
        for values in excuses:
            for key in values:
                if setting_digest(self.settings, key) == setting_digest(values, key):
                    settings[key] = self.settings.get(key)
        return State(manifest.files, setting_digests(settings, settings))

    def _notes(self) -> tuple[str, ...]:
        notes = []
        if self.manifest is None and self._tracked:
            notes.append(f"The agent's {PATH} is missing or damaged, and is written anew.")
        elif self.manifest is None:
            notes.append(
                f"The agent has no {PATH}, so edits made to it cannot be told apart. "
                f"This replaces revision {self.agent.revision} and adds one."
            )
        elif self.is_unfinished:
            notes.append("The last deploy stopped before it wrote the settings. This settles it.")
        lacking = [k for k in (fields.DEPLOYMENT_ID, DEPLOYMENT_KEY) if not self.settings.get(k)]
        if lacking and not self.lost_extras:
            notes.append(f"The agent gets dago's markers: {', '.join(lacking)}.")
        return tuple(notes)


def tree_fingerprint(tree: Snapshot) -> str:
    """Changes with all the files that a plan rests on, and not with the agent's memories."""
    manifest = digest(PATH, tree.files.get(PATH, b""))
    return digest_json([file_digests(tree.managed), sorted(tree.links), manifest])


def is_intact(tree: Snapshot, manifest: Manifest) -> bool:
    """Whether the files are just those that the manifest records."""
    digests = remote_digests(tree.managed, State(manifest.files))
    return {path: value for path, value in digests.items() if value} == manifest.files
