"""Reducing the project, the agent and the last deploy to digests that can be compared."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from dago_cli.core import fields
from dago_cli.core.agent import AgentSpec, RemoteAgent, Snapshot
from dago_cli.core.fields import Settings
from dago_cli.core.files import Files, digest, digest_json, is_managed
from dago_cli.deploy import manifest as manifests
from dago_cli.deploy.manifest import Manifest

_PROMPT = "AGENTS.md"
_NO_TOOLS = digest("tools.json", b"{}")


@dataclass(frozen=True)
class State:
    """Digests by path and by setting. None, or no entry, is a file that is not there.

    A setting with an entry is one that dago looks after, even if it is cleared.
    """

    files: Mapping[str, str | None] = field(default_factory=dict)
    settings: Mapping[str, str] = field(default_factory=dict)

    def setting(self, key: str) -> str:
        return self.settings.get(key) or setting_digest({}, key)

    def __or__(self, newer: State) -> State:
        return State({**self.files, **newer.files}, {**self.settings, **newer.settings})


def setting_digest(settings: Settings, key: str) -> str:
    return digest_json(fields.effective(settings, key))


def setting_digests(settings: Settings, keys: Iterable[str]) -> dict[str, str]:
    return {key: setting_digest(settings, key) for key in keys}


def file_digests(files: Files) -> dict[str, str]:
    return {path: digest(path, files[path]) for path in sorted(files)}


def content_digest(spec: AgentSpec) -> str:
    return digest_json([file_digests(spec.files), setting_digests(spec.settings, spec.settings)])


def link_over(path: str, links: Iterable[str]) -> str | None:
    """The linked skill that the path belongs to, if any."""
    return next((link for link in links if f"{path}/".startswith(f"{link.rstrip('/')}/")), None)


def managed_files(tree: Snapshot) -> dict[str, bytes]:
    return {
        path: content
        for path, content in tree.files.items()
        if is_managed(path) and not link_over(path, tree.links)
    }


def remote_digests(tree: Snapshot, base: State) -> dict[str, str | None]:
    """The agent's files, without what a server does by itself, which is nobody's edit.

    It may add or drop an empty tools.json, and end the prompt that it renders in its own way.
    """
    found: dict[str, str | None] = {**file_digests(managed_files(tree))}
    if (prompt := tree.files.get(_PROMPT)) is not None:
        endings = (prompt + b"\n", prompt.removesuffix(b"\n"))
        if base.files.get(_PROMPT) in {digest(_PROMPT, ending) for ending in endings}:
            found[_PROMPT] = base.files[_PROMPT]
    for path in found.keys() | base.files.keys():
        if {found.get(path), base.files.get(path)} == {None, _NO_TOOLS}:
            found[path] = base.files.get(path)
    return found


def is_intact(tree: Snapshot, manifest: Manifest) -> bool:
    """Whether the files are just those that the manifest records."""
    held = remote_digests(tree, State(manifest.files))
    return {path: value for path, value in held.items() if value} == manifest.files


def tree_fingerprint(tree: Snapshot) -> str:
    """Changes with all the files that a plan rests on, and not with the agent's memories."""
    manifest = digest(manifests.PATH, tree.files.get(manifests.PATH, b""))
    return digest_json([file_digests(managed_files(tree)), sorted(tree.links), manifest])


def fingerprint(agent: RemoteAgent) -> str:
    return digest_json([agent.id, agent.settings, tree_fingerprint(agent.tree)])


def is_unfinished(agent: RemoteAgent, manifest: Manifest) -> bool:
    """Whether the last deploy committed its files, and its settings are not the ones in force.

    The agent then carries an earlier deploy's stamp. An outside edit leaves the stamp alone.
    """
    stamp = agent.settings.get(fields.STAMP)
    if manifest.before is None or stamp == manifest.stamp:
        return False
    return stamp == manifest.before.stamp or manifest.deploy(stamp) is not None


def deployed_state(agent: RemoteAgent, manifest: Manifest) -> State:
    """What dago last left on the agent, allowing for a deploy that crashed or was slow."""
    settings = dict(manifest.latest.settings)
    excuses: list[Settings] = []
    if manifest.before and is_unfinished(agent, manifest):
        excuses.append(manifest.before.settings)
        settings = dict.fromkeys(manifest.before.settings) | settings
    stamp = agent.settings.get(fields.STAMP)
    expected = (manifest.stamp, manifest.before.stamp if manifest.before else None)
    if stamp not in expected and (slower := manifest.deploy(stamp)):
        excuses.append({**dict.fromkeys([*settings, *slower.changed_settings]), **slower.settings})
    for values in excuses:
        for key in values:
            if setting_digest(agent.settings, key) == setting_digest(values, key):
                settings[key] = agent.settings.get(key)
    return State(manifest.files, setting_digests(settings, settings))


def was_tracked(agent: RemoteAgent) -> bool:
    """Whether dago has kept a manifest on the agent, even if that is now gone or damaged."""
    return fields.STAMP in agent.settings or manifests.PATH in agent.tree.files


def server_may_choose(key: str) -> bool:
    """Whether a workspace fills this setting in by itself, so that a value is nobody's edit."""
    return key == "model" or (key.startswith(fields.SANDBOX) and not key.endswith(".scope"))
