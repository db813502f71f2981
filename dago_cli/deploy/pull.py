"""Bringing the remote agent into project files: a three-way merge, file by file."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, replace

from dago_cli.core import fields
from dago_cli.core.agent import AgentSpec, Observed
from dago_cli.core.errors import DagoError, RefusedError, UsageError
from dago_cli.core.fields import Settings
from dago_cli.core.files import UNREADABLE, FileChanges, Files
from dago_cli.core.hints import suggest
from dago_cli.core.identity import Identity
from dago_cli.core.requirements import FILE as REQUIREMENTS_FILE
from dago_cli.core.schedules import by_name, schedule_digest
from dago_cli.core.state import (
    State,
    file_digests,
    part_digest,
    remote_digests,
    setting_digest,
    setting_digests,
)
from dago_cli.core.subagent_tools import as_folder, as_folder_changes, bypassed_gates
from dago_cli.core.tool_urls import has_masked_urls, public_urls, secret_urls, with_whole_urls
from dago_cli.core.tools import is_tools_file
from dago_cli.deploy.context import DeployContext, guard_workspace
from dago_cli.deploy.find import require
from dago_cli.deploy.pins import PinFile
from dago_cli.deploy.pulled import (
    NAME,
    Pulled,
    Taken,
    encode_pulled,
    merge_base,
    read_pulled,
    still_held,
    taken_from,
)
from dago_cli.deploy.schedules import AS_RECORDED, ScheduleMerge, after, merge_schedules
from dago_cli.deploy.undo_guards import lineage
from dago_cli.ops.lookup import find_agent
from dago_cli.project.files.mcp_urls import map_urls
from dago_cli.project.files.schedules import schedule_edits
from dago_cli.project.files.tools import with_effect_of
from dago_cli.project.load.loader import load_ref
from dago_cli.project.model import Project
from dago_cli.project.write.editor import Editor
from dago_cli.project.write.folder import write_changes, write_project
from dago_cli.workspace.agents import Warn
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
    agent: Observed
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
        agent = require(DeployContext(project, workspace, warn))
    pulled = read_pulled(project.root)
    ours = workspace.agents.lower(project.spec, agent).spec
    held = still_held(pulled, agent, ours, project.spec.files, project.repository)
    base = merge_base(agent, held)
    merge = _without_inherited_conflicts(plan_merge(ours, agent, base), project.spec.files, base)
    timed = merge_schedules(ours.schedules, agent, workspace, held, warn)
    conflicts = merge.conflicts + timed.conflicts + _undeployed_conflicts(project, merge)
    if conflicts and not force:
        raise RefusedError(
            "These differ between the project and the agent, and changed on both sides:\n"
            + "\n".join(f"  {item}" for item in conflicts),
            hint=f"Nothing was written. `{suggest('plan')}` shows the differences. Commit your "
            f"version, run `{suggest('pull --force')}` to take the remote one, and merge them "
            "in git.",
            code="conflict",
            details={"conflicts": conflicts},
        )
    _require_readable(merge.files)
    _report_unheld(agent, workspace, warn)
    replaced = _replaced(ours, agent, merge, timed)
    note = _note_taken(agent, pulled, {*ours.settings, *merge.settings}, timed, replaced)
    own = {**schedule_edits(project.root, timed.taken), **note}
    files = _project_edits(merge.files, project.spec.files, ours.files, agent, workspace)
    changed = write_changes(editor, project, settings=merge.settings, files=files, own=own)
    result = _result(agent, [*editor.finished, *changed], project.env)
    return replace(result, settings=tuple(merge.settings), kept=merge.kept + timed.kept)


def plan_merge(ours: AgentSpec, agent: Observed, base: State | None) -> Merge:
    """The remote edits that a pull would take.

    Without a base, whatever both sides have and differ on is a conflict.
    """
    base = base or State()
    mine, theirs = file_digests(ours.files), agent.digests(base)
    paths = [
        path
        for path in sorted({*theirs, *base.files})
        if theirs.get(path) not in (base.files.get(path), mine.get(path))
    ]
    keys = [
        key
        for key in dict.fromkeys([*fields.KNOWN, *ours.settings, *base.settings])
        if agent.was_edited(key, base)
        and not key.startswith(fields.SERVICE)
        and setting_digest(agent.settings, key) != setting_digest(ours.settings, key)
    ]
    differing = [
        key
        for key in dict.fromkeys([*ours.settings, *base.settings])
        if setting_digest(agent.settings, key) != setting_digest(ours.settings, key)
        and not key.startswith(fields.SERVICE)
    ]
    differing += [path for path in sorted({*mine, *theirs}) if mine.get(path) != theirs.get(path)]
    taken = {*keys, *paths}
    if ours.files.get("AGENTS.md") == b"" and base.files.get("AGENTS.md") is None:
        del mine["AGENTS.md"]  # a pull wrote it for an agent with none, so it is nobody's edit
    return Merge(
        {key: agent.settings.get(key) for key in keys},
        {path: agent.files.get(path) for path in paths},
        (
            *(f"setting {k}" for k in keys if setting_digest(ours.settings, k) != base.setting(k)),
            *(path for path in paths if mine.get(path) != base.files.get(path)),
        ),
        tuple(name for name in differing if name not in taken),
    )


def _undeployed_conflicts(project: Project, merge: Merge) -> tuple[str, ...]:
    """Without a sandbox the folder's requirements.txt is not deployed, so a merge misses it."""
    name = REQUIREMENTS_FILE
    is_unseen = name not in project.spec.files and (project.root / name).exists()
    return (name,) if is_unseen and name in merge.files and name not in merge.conflicts else ()


def _without_inherited_conflicts(merge: Merge, project: Files, base: State) -> Merge:
    """A subagent's tools.json that differs only by what a deploy writes into it is not edited."""
    own = remote_digests({path: project[path] for path in filter(is_tools_file, project)}, base)
    conflicts = (
        name
        for name in merge.conflicts
        if not (is_tools_file(name) and own.get(name) == base.files.get(name))
    )
    return replace(merge, conflicts=tuple(conflicts))


def pull_new_project(
    editor: Editor, wanted: str | None, env: str | None, workspace: Workspace, warn: Warn
) -> PullResult:
    if wanted is None:
        raise UsageError(
            f"{editor.root} holds no project, so say which agent to pull.",
            hint=f"Run `{suggest('agents list')}`, then `{suggest('pull AGENT')}`.",
        )
    agent = workspace.agents.observe(find_agent(workspace.agents, wanted).id)
    environment = agent.mark.environment if agent.mark else None
    if env and env != environment:
        raise UsageError(f"{agent.name} is not the agent of an environment named {env}.")
    timed = merge_schedules(agent.schedules, agent, workspace, {}, warn)
    masked = _without_secrets(agent.files, {}, workspace)
    files = {path: masked[path] or content for path, content in agent.files.items()}
    written = save_as_project(editor, agent, workspace, timed, files)
    _report_unheld(agent, workspace, warn)
    if agent.mark is None:
        # Then a bare `dago adopt` knows the agent, and a deploy will not make a second one.
        pins = PinFile(load_ref(editor.root), workspace.target, warn)
        pins.save(pins.blank._replace(agent_id=agent.id, revision=agent.revision))
    elif live := next(lineage(agent.deploys), None):
        # The folder has that deploy's work, though no git history shows it.
        pins = PinFile(load_ref(editor.root, env=environment), workspace.target, warn)
        pins.save(pins.blank._replace(content=live.content))
    return _result(agent, written, environment)


def save_as_project(
    editor: Editor,
    agent: Observed,
    workspace: Workspace,
    timed: ScheduleMerge = AS_RECORDED,
    files: Files | None = None,
) -> list[str]:
    """Write a whole project into a new folder. Returns the paths written."""
    _require_readable(agent.files)
    owned = agent.latest.settings if agent.latest else {}
    settings = {
        key: value
        for key, value in agent.settings.items()
        if key in owned or (key in fields.KNOWN and value != fields.DEFAULTS.get(key))
    }
    schedules = schedule_edits(editor.root, by_name(after(agent.schedules, timed.taken)))
    files = files or agent.files
    if not workspace.agents.capabilities.subagents_inherit:
        files = as_folder(files)
    return write_project(
        editor,
        AgentSpec(settings, files),
        deployment_id=agent.mark.deployment_id if agent.mark else None,
        environment=agent.mark.environment if agent.mark else None,
        own={**schedules, **_note_taken(agent, {}, set(settings), timed)},
        keep=True,
    )


def _without_secrets(taken: FileChanges, own: Files, workspace: Workspace) -> FileChanges:
    """A service may hold an MCP server's whole URL, which must not reach git."""
    tools = {path: content for path, content in taken.items() if content and is_tools_file(path)}
    urls = list(filter(workspace.agents.capabilities.needs_registering, secret_urls(tools)))
    if not urls:
        return taken
    public = public_urls(urls, own, workspace.registry.list())
    return {**taken, **{path: map_urls(content, public) for path, content in tools.items()}}


def _project_edits(
    taken: FileChanges, project: Files, lowered: Files, agent: Observed, workspace: Workspace
) -> FileChanges:
    """The agent's edited files as the project spells them."""
    sent = project
    if has_masked_urls(project):
        sent = with_whole_urls(project, workspace.registry.list())
    if not workspace.agents.capabilities.subagents_inherit:
        return _without_secrets(as_folder_changes(taken, sent, agent.files), project, workspace)
    files = dict(_without_secrets(taken, project, workspace))
    # A service that keeps only a tools.json's effect must not cost the project the rest of it.
    for path in filter(is_tools_file, taken.keys() & project.keys()):
        if (theirs := files[path]) and lowered.get(path) != sent[path]:
            files[path] = with_effect_of(project[path], theirs)
    return files


def _require_readable(files: FileChanges) -> None:
    if paths := [path for path in files if (files[path] or b"").startswith(UNREADABLE)]:
        raise DagoError(
            f"The workspace does not let this key read {', '.join(paths)}. Nothing was written.",
            hint="Use another kind of key, or copy the files from the workspace's web pages.",
            code="unreadable",
        )


def _report_unheld(agent: Observed, workspace: Workspace, warn: Warn) -> None:
    if agent.running:
        warn(f"This is the live revision, and not the candidate {agent.running.revision}.")
    for key, sentences in agent.settings.items():
        for sentence in sentences if key.startswith(fields.SERVICE) else ():
            warn(f"Not pulled, as no folder can hold it ({key}): {sentence}.")
    if not workspace.agents.capabilities.subagents_inherit:
        for name, tool in bypassed_gates(agent.files):
            warn(
                f"The subagent {name} calls {tool.name} unasked, although the agent asks. "
                "No folder can hold that, so a deploy would make it ask too."
            )


def _result(agent: Observed, changed: list[str], environment: str | None) -> PullResult:
    written = tuple(sorted({*changed} - {NAME}))
    return PullResult(agent, written, environment=environment, noted=NAME in changed)


def _named_agent(project: Project, wanted: str, workspace: Workspace) -> Observed:
    guard_workspace(project, workspace.target)
    agent = workspace.agents.observe(find_agent(workspace.agents, wanted).id)
    identity = Identity(project.deployment_id or "", project.env, workspace.target.endpoint)
    if agent.mark and agent.mark.listed and not identity.matches(agent.mark):
        pull = suggest("pull", agent.id, folder="NEW_FOLDER", env=None)
        raise RefusedError(
            f"The agent {agent.id} ({agent.name}) belongs to another project or environment.",
            hint=f"Pull it into a folder of its own: `{pull}`.",
            code="bound_elsewhere",
        )
    return agent


def _replaced(ours: AgentSpec, agent: Observed, merge: Merge, timed: ScheduleMerge) -> set[str]:
    """The project's values that a pull writes over, unless the last deploy has them too."""
    files, schedules = file_digests(ours.files), by_name(ours.schedules)
    replaced = {
        *(part_digest(path, files.get(path)) for path in merge.files),
        *(part_digest(key, setting_digest(ours.settings, key)) for key in merge.settings),
        *(part_digest(name, schedule_digest(name, schedules.get(name))) for name in timed.taken),
    }
    if agent.deploys and (last := agent.baseline):
        replaced -= {part_digest(path, last.files.get(path)) for path in merge.files}
        replaced -= {part_digest(key, last.setting(key)) for key in merge.settings}
    return replaced


def _note_taken(
    agent: Observed,
    pulled: Pulled,
    keys: set[str],
    timed: ScheduleMerge,
    replaced: Collection[str] = (),
) -> FileChanges:
    """The edit of dago.pulled that says which outside edits the project has taken in."""
    base = merge_base(agent, {})
    files = agent.digests(base)
    held = (key for key in {*keys, *base.settings} if not key.startswith(fields.SERVICE))
    settings = setting_digests(agent.settings, held)
    taken = State(
        {p: files.get(p) for p in {*files, *base.files} if files.get(p) != base.files.get(p)},
        {key: digest for key, digest in settings.items() if digest != base.setting(key)},
    )
    noted = {agent_id: entry for agent_id, entry in pulled.items() if agent_id != agent.id}
    if taken.files or taken.settings or timed.seen:
        earlier = taken_from(agent, pulled)
        parts = sorted({*replaced, *(earlier.replaced if earlier else ())})
        noted[agent.id] = Taken(agent.latest_id, taken, timed.seen, tuple(parts))
    return {NAME: encode_pulled(noted)} if noted != pulled else {}
