"""Bringing the remote agent into project files: a three-way merge, file by file."""

from __future__ import annotations

from dataclasses import dataclass, replace

from dago_cli.core import fields
from dago_cli.core.agent import AgentSpec, RemoteAgent
from dago_cli.core.errors import RefusedError, UsageError
from dago_cli.core.fields import Settings
from dago_cli.core.files import FileChanges
from dago_cli.deploy import state
from dago_cli.deploy.find import Finder, Warn
from dago_cli.deploy.identity import Identity, env_flag, guard_workspace, is_marked
from dago_cli.deploy.manifest import read_manifest
from dago_cli.deploy.pins import PinFile
from dago_cli.deploy.plan import setting_was_edited
from dago_cli.deploy.pulled import NAME, Pulled, Taken, encode_pulled, merge_base, read_pulled
from dago_cli.deploy.state import State
from dago_cli.deploy.survey import Survey
from dago_cli.ops.lookup import find_agent
from dago_cli.project.edits import Editor
from dago_cli.project.load import load_ref
from dago_cli.project.model import Project
from dago_cli.project.write import write_changes, write_project
from dago_cli.workspace.base import Workspace


@dataclass(frozen=True)
class Merge:
    """The remote edits to take. The conflicts are among them."""

    settings: Settings
    files: FileChanges
    conflicts: tuple[str, ...]
    kept: tuple[str, ...]  # where the project will still differ from the agent


@dataclass(frozen=True)
class PullResult:
    agent: RemoteAgent
    written: tuple[str, ...]  # paths in the project, removed ones included
    settings: tuple[str, ...] = ()
    environment: str | None = None
    noted: bool = False  # dago.pulled was written
    kept: tuple[str, ...] = ()


def pull_into_project(
    editor: Editor,
    project: Project,
    wanted: str | None,
    workspace: Workspace,
    *,
    force: bool,
    warn: Warn,
) -> PullResult:
    if wanted:
        agent = _named_agent(project, wanted, workspace)
    else:
        agent = Finder(project, Survey(workspace), warn).require()
    pulled = read_pulled(project.root)
    merge = plan_merge(project.spec, agent, merge_base(agent, read_manifest(agent.tree), pulled))
    if merge.conflicts and not force:
        env = env_flag(project.env)
        raise RefusedError(
            "These differ between the project and the agent, and changed on both sides:\n"
            + "\n".join(f"  {item}" for item in merge.conflicts),
            hint=f"Nothing was written. `dago plan{env}` shows the differences. Commit your "
            f"version, run `dago pull{env} --force` to take the remote one, and merge them in git.",
            code="conflict",
            details={"conflicts": merge.conflicts},
        )
    note = _note_taken(agent, pulled, {*project.spec.settings, *merge.settings})
    changed = write_changes(editor, project, settings=merge.settings, files=merge.files, own=note)
    result = _result(agent, [*editor.finished, *changed], project.env)
    return replace(result, settings=tuple(merge.settings), kept=merge.kept)


def plan_merge(ours: AgentSpec, agent: RemoteAgent, base: State | None) -> Merge:
    """Without a base, whatever both sides have and differ on is a conflict."""
    base = base or State()
    mine, theirs = state.file_digests(ours.files), state.remote_digests(agent.tree, base)
    paths = [
        path
        for path in sorted({*theirs, *base.files})
        if theirs.get(path) not in (base.files.get(path), mine.get(path))
    ]
    keys = [
        key
        for key in dict.fromkeys([*fields.KNOWN, *ours.settings, *base.settings])
        if setting_was_edited(key, agent, base)
        and state.setting_digest(agent.settings, key) != state.setting_digest(ours.settings, key)
    ]
    remote_files = state.managed_files(agent.tree)
    differing = [
        key
        for key in dict.fromkeys([*ours.settings, *base.settings])
        if state.setting_digest(agent.settings, key) != state.setting_digest(ours.settings, key)
    ]
    differing += [path for path in sorted({*mine, *theirs}) if mine.get(path) != theirs.get(path)]
    taken = {*keys, *paths}
    return Merge(
        {key: agent.settings.get(key) for key in keys},
        {path: remote_files.get(path) for path in paths},
        (
            *(
                f"setting {k}"
                for k in keys
                if state.setting_digest(ours.settings, k) != base.setting(k)
            ),
            *(path for path in paths if mine.get(path) != base.files.get(path)),
        ),
        tuple(name for name in differing if name not in taken),
    )


def pull_new_project(
    editor: Editor, wanted: str | None, env: str | None, workspace: Workspace, warn: Warn
) -> PullResult:
    if wanted is None:
        raise UsageError(
            f"{editor.root} holds no project, so say which agent to pull.",
            hint="Run `dago agents list`, then `dago pull AGENT`.",
        )
    agent = workspace.agents.get(find_agent(workspace.agents, wanted).id)
    environment = agent.settings.get(fields.ENVIRONMENT) or None
    if env and env != environment:
        raise UsageError(f"{agent.name} is not the agent of an environment named {env}.")
    manifest = read_manifest(agent.tree)
    owned = manifest.latest.settings if manifest else {}
    settings = {
        key: value
        for key, value in agent.settings.items()
        if key in owned or (key in fields.KNOWN and value != fields.DEFAULTS.get(key))
    }
    written = write_project(
        editor,
        AgentSpec(settings, state.managed_files(agent.tree)),
        deployment_id=agent.settings.get(fields.DEPLOYMENT_ID),
        environment=environment,
        own=_note_taken(agent, {}, set(settings)),
    )
    if not is_marked(agent):
        # Then a bare `dago adopt` knows the agent, and a deploy will not make a second one.
        pins = PinFile(load_ref(editor.root), workspace.target, warn)
        pins.save(replace(pins.blank, agent_id=agent.id, revision=agent.revision))
    return _result(agent, written, environment)


def _result(agent: RemoteAgent, changed: list[str], environment: str | None) -> PullResult:
    written = tuple(sorted({*changed} - {NAME}))
    return PullResult(agent, written, environment=environment, noted=NAME in changed)


def _named_agent(project: Project, wanted: str, workspace: Workspace) -> RemoteAgent:
    guard_workspace(project, workspace.target)
    agent = workspace.agents.get(find_agent(workspace.agents, wanted).id)
    identity = Identity(project.deployment_id or "", project.env, workspace.target.endpoint)
    if is_marked(agent) and not identity.is_on(agent):
        raise RefusedError(
            f"The agent {agent.id} ({agent.name}) belongs to another project or environment.",
            hint=f"Pull it into a folder of its own: `dago pull {agent.id} --dir NEW_FOLDER`.",
            code="bound_elsewhere",
        )
    return agent


def _note_taken(agent: RemoteAgent, pulled: Pulled, keys: set[str]) -> FileChanges:
    """Note where the agent has left its manifest, now that the project has seen all of that."""
    manifest = read_manifest(agent.tree)
    base = merge_base(agent, manifest, {})
    files = state.remote_digests(agent.tree, base)
    settings = state.setting_digests(agent.settings, {*keys, *base.settings})
    taken = State(
        {p: files.get(p) for p in {*files, *base.files} if files.get(p) != base.files.get(p)},
        {key: digest for key, digest in settings.items() if digest != base.setting(key)},
    )
    noted = {agent_id: entry for agent_id, entry in pulled.items() if agent_id != agent.id}
    if taken.files or taken.settings:
        noted[agent.id] = Taken(manifest.latest.id if manifest else None, taken)
    return {NAME: encode_pulled(noted)} if noted != pulled else {}
