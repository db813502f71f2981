"""The plan: a pure function of the project, the remote agent and what dago last left there."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from dago_cli.core import fields
from dago_cli.core.agent import AgentSpec, RemoteAgent
from dago_cli.core.errors import DagoError, DriftError, RefusedError
from dago_cli.core.fields import Settings
from dago_cli.deploy import state
from dago_cli.deploy.identity import Identity
from dago_cli.deploy.manifest import Manifest, read_manifest
from dago_cli.deploy.pulled import Pulled, baseline
from dago_cli.deploy.risks import find_risks
from dago_cli.deploy.state import State

if TYPE_CHECKING:
    from dago_cli.mcp_servers.lock import ToolChange


@dataclass(frozen=True)
class SettingChange:
    key: str
    old: Any
    new: Any  # None clears the setting


@dataclass(frozen=True)
class FileChange:
    path: str
    old: bytes | None = field(repr=False)
    new: bytes | None = field(repr=False)

    @property
    def kind(self) -> Literal["add", "change", "remove"]:
        return "add" if self.old is None else "remove" if self.new is None else "change"


@dataclass(frozen=True)
class Drift:
    """What matches neither the last deploy nor the project: someone else's work."""

    files: tuple[str, ...] = ()
    settings: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.files or self.settings)


class Rules(NamedTuple):
    """What the workspace does not allow."""

    fixed: frozenset[str] = frozenset()
    required: frozenset[str] = frozenset()


@dataclass(frozen=True, kw_only=True)
class Plan:
    identity: Identity
    spec: AgentSpec
    agent: RemoteAgent | None
    manifest: Manifest | None = None
    settings: tuple[SettingChange, ...]
    files: tuple[FileChange, ...]
    markers: Settings = field(default_factory=dict)  # identity that the agent still lacks
    drift: Drift = Drift()
    notes: tuple[str, ...] = ()  # why dago's own records on the agent need writing
    keeps_record: bool = False  # the new manifest repeats the files and settings of the old one
    unmerged: tuple[str, ...] = ()  # for the new manifest
    risks: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    blockers: tuple[str, ...] = ()
    tool_changes: tuple[ToolChange, ...] = ()

    @property
    def name(self) -> str:
        return str(self.spec.settings.get("name", ""))

    @property
    def action(self) -> Literal["create", "update", "none"]:
        if self.agent is None:
            return "create"
        return "update" if self.settings or self.files or self.notes else "none"

    @property
    def changed(self) -> bool:
        return self.action != "none"


def make_plan(
    spec: AgentSpec, identity: Identity, agent: RemoteAgent | None, pulled: Pulled, rules: Rules
) -> Plan:
    if agent is None:
        plan = Plan(
            identity=identity,
            spec=spec,
            agent=None,
            settings=tuple(SettingChange(key, None, new) for key, new in spec.settings.items()),
            files=tuple(FileChange(path, None, spec.files[path]) for path in sorted(spec.files)),
        )
    else:
        plan = _plan_update(spec, identity, agent, pulled)
    risks = (*_risks(plan), *_undone_pulls(plan))
    return replace(plan, risks=risks, warnings=_warnings(plan), blockers=_blockers(plan, rules))


def check_safety(plan: Plan, *, overwrite: bool) -> None:
    """Raise unless the plan may be applied."""
    if plan.drift and not overwrite:
        raise drift_error(plan.drift, plan.identity)
    if plan.tool_changes:
        names = ", ".join(f"{change.name} ({change.kind})" for change in plan.tool_changes)
        raise RefusedError(
            f"These tools are not as tools.lock records them: {names}.",
            hint="Review them with `dago plan`, then run `dago mcp-servers lock` to accept them.",
            code="tools_changed",
        )
    if plan.blockers:
        raise DagoError("\n".join(plan.blockers), code="blocked")


def drift_error(drift: Drift, identity: Identity) -> DriftError:
    listed = [*(f"setting {key}" for key in drift.settings), *drift.files]
    return DriftError(
        "The agent was edited outside dago, and going on would overwrite:\n"
        + "\n".join(f"  {item}" for item in listed),
        hint=f"Run `dago pull{identity.flag}` to keep those edits, "
        "or add `--overwrite` to discard them.",
        details={"drift": {"files": drift.files, "settings": drift.settings}},
    )


def _plan_update(spec: AgentSpec, identity: Identity, agent: RemoteAgent, pulled: Pulled) -> Plan:
    manifest = read_manifest(agent.tree)
    base = baseline(agent, manifest, pulled)
    remote_files = state.managed_files(agent.tree)
    if base is None and state.was_tracked(agent):
        base = State()  # the record is lost, so any difference may be someone's work
    elif base is None:
        known = state.setting_digests(agent.settings, spec.settings)
        base = State(state.file_digests(remote_files), known)

    ours, theirs = state.file_digests(spec.files), state.remote_digests(agent.tree, base)
    paths = [
        path
        for path in sorted({*ours, *theirs})
        if ours.get(path) != theirs.get(path) and spec.files.get(path) != remote_files.get(path)
    ]
    keys = [
        key
        for key in dict.fromkeys([*spec.settings, *base.settings])
        if state.setting_digest(spec.settings, key) != state.setting_digest(agent.settings, key)
    ]
    markers = {key: mark for key, mark in identity.markers.items() if not agent.settings.get(key)}
    return Plan(
        identity=identity,
        spec=spec,
        agent=agent,
        manifest=manifest,
        settings=tuple(SettingChange(k, agent.settings.get(k), spec.settings.get(k)) for k in keys),
        files=tuple(FileChange(p, remote_files.get(p), spec.files.get(p)) for p in paths),
        markers=markers,
        drift=Drift(
            tuple(path for path in paths if theirs.get(path) != base.files.get(path)),
            tuple(key for key in keys if setting_was_edited(key, agent, base)),
        ),
        notes=_notes(agent, manifest, markers),
    )


def setting_was_edited(key: str, agent: RemoteAgent, base: State) -> bool:
    if key not in base.settings and state.server_may_choose(key):
        return False
    return state.setting_digest(agent.settings, key) != base.setting(key)


def _notes(agent: RemoteAgent, manifest: Manifest | None, markers: Settings) -> tuple[str, ...]:
    notes = []
    if manifest is None and state.was_tracked(agent):
        notes.append("The agent's dago-manifest.json is missing or damaged, and is written anew.")
    elif manifest is None:
        notes.append(
            "The agent has no dago-manifest.json, so edits made to it cannot be told apart. "
            f"This replaces revision {agent.revision} and adds one."
        )
    elif state.is_unfinished(agent, manifest):
        notes.append("The last deploy stopped before it wrote the settings. This one settles it.")
    if markers:
        notes.append(f"The agent gets dago's markers: {', '.join(markers)}.")
    return tuple(notes)


def _risks(plan: Plan) -> tuple[str, ...]:
    if plan.agent is None:
        return find_risks(None, plan.spec)
    old = AgentSpec(plan.agent.settings, state.managed_files(plan.agent.tree))
    settings = {**old.settings, **{change.key: change.new for change in plan.settings}}
    return find_risks(old, AgentSpec(settings, plan.spec.files))


def _undone_pulls(plan: Plan) -> tuple[str, ...]:
    """Dropping what a pull wrote, as `git stash` does, can leave dago.pulled to excuse its loss."""
    if plan.agent is None or plan.manifest is None:
        return ()
    last = state.deployed_state(plan.agent, plan.manifest)
    files = state.file_digests({c.path: c.new for c in plan.files if c.new is not None})
    settings = state.setting_digests(plan.spec.settings, (c.key for c in plan.settings))
    undone = [key for key, value in settings.items() if value == last.setting(key)]
    undone += [c.path for c in plan.files if files.get(c.path) == last.files.get(c.path)]
    drift = {*plan.drift.settings, *plan.drift.files}
    return tuple(
        f"Outside edit undone: {name} was pulled, but the project no longer has that edit."
        for name in undone
        if name not in drift
    )


def _warnings(plan: Plan) -> tuple[str, ...]:
    if plan.manifest is None or not (plan.files or plan.settings):
        return ()
    content = state.content_digest(plan.spec)
    last = next((d for d in plan.manifest.deploys if content in (d.content, d.undoes)), None)
    if last is None or last.undoes != content:  # never taken away, or put back since
        return ()
    return (f"This deploys exactly what was rolled back on {last.time:%Y-%m-%d at %H:%M} UTC.",)


def _blockers(plan: Plan, rules: Rules) -> tuple[str, ...]:
    missing = rules.required - plan.spec.settings.keys()
    if plan.agent is not None:
        missing &= {change.key for change in plan.settings}
    blockers = [f"This workspace needs `{key}`. Set it in agent.json." for key in sorted(missing)]
    if plan.agent is None:
        return tuple(blockers)
    for change in plan.settings:
        if change.key in rules.fixed:
            now = fields.effective(plan.agent.settings, change.key) or "unset"
            blockers.append(
                f"{change.key} is fixed when an agent is created, and is {now} on this one. "
                "Put it back, or make a new agent: change extras.dago_deployment_id and run "
                f"`dago deploy{plan.identity.flag} --reset`."
            )
    links = {state.link_over(path, plan.agent.tree.links) for path in plan.spec.files}
    blockers += [
        f"{link} is a linked skill on the agent, and dago does not touch those. "
        "Rename the project's skill, or remove the link in LangSmith."
        for link in sorted(filter(None, links))
    ]
    return tuple(blockers)
