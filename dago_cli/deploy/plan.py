"""The plan: a pure function of the project, the remote agent and what dago last left there."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Literal

from dago_cli.core import fields
from dago_cli.core.agent import AgentSpec, Observed, model_settings_by_file
from dago_cli.core.change import Drift, FileChange, Lowered, ScheduleChange, SettingChange
from dago_cli.core.errors import DagoError, DriftError, OverwriteError, RefusedError
from dago_cli.core.files import Files, as_text, digest, normalised, read_files
from dago_cli.core.gates import AGENT, tool_access, tools_path
from dago_cli.core.hints import suggest
from dago_cli.core.identity import Identity
from dago_cli.core.limits import Limits, raised_limits
from dago_cli.core.requirements import is_requirements_file, packages_of
from dago_cli.core.schedules import schedule_digest
from dago_cli.core.state import State, file_digests, part_digest, setting_digest, setting_digests
from dago_cli.core.subagents import parse_subagent, subagent_name
from dago_cli.core.urls import hide_url_secrets
from dago_cli.deploy.pulled import Pulled, baseline
from dago_cli.workspace.agents import Capabilities

if TYPE_CHECKING:
    from dago_cli.mcp_servers.lock import ToolChange

Verdict = Literal["in_sync", "changes", "drifted", "refused", "blocked"]


@dataclass(frozen=True, kw_only=True)
class Plan:
    """What a deploy would change, and all that would stop it."""

    identity: Identity
    spec: AgentSpec
    agent: Observed | None
    settings: tuple[SettingChange, ...] = ()
    files: tuple[FileChange, ...] = ()
    schedules: tuple[ScheduleChange, ...] = ()
    drift: Drift = field(default_factory=Drift)
    notes: tuple[str, ...] = ()  # why dago's own records on the agent need writing
    unmerged: tuple[str, ...] = ()  # for the new baseline
    risks: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    blockers: tuple[str, ...] = ()  # what the workspace would refuse
    tool_changes: tuple[ToolChange, ...] = ()
    faults: tuple[DagoError, ...] = ()  # what is so wrong that even `dago plan` fails
    guards: tuple[DagoError, ...] = ()  # why dago.toml forbids this deploy
    undoes: tuple[OverwriteError, ...] = ()  # another machine's deploy, or a rollback
    needs_confirmation: bool = False  # it has risks, in a protected environment

    @property
    def name(self) -> str:
        return str(self.spec.settings.get("name", ""))

    @property
    def changes_content(self) -> bool:
        """Whether it writes more than dago's own records."""
        return bool(self.settings or self.files or self.schedules)

    @property
    def action(self) -> Literal["create", "update", "none"]:
        if self.agent is None:
            return "create"
        return "update" if self.changes_content or self.notes else "none"

    @property
    def changed(self) -> bool:
        return self.action != "none"

    @property
    def is_rolling_out(self) -> bool:
        """Whether this very content is the candidate of a rollout that is running."""
        running = self.agent.running if self.agent else None
        return running is not None and running.content == self.spec.digest

    def without_changes(self) -> Plan:
        return Plan(identity=self.identity, spec=self.spec, agent=self.agent)

    def parts(self, side: Literal["old", "new"]) -> dict[str, str]:
        """The `part_digest` of all that it changes, before or after, by the names in `Drift`."""
        values: dict[str, str | None] = {
            c.key: setting_digest({c.key: getattr(c, side)}, c.key) for c in self.settings
        }
        for file in self.files:
            content = getattr(file, side)
            values[file.path] = None if content is None else digest(file.path, content)
        values |= {c.label: schedule_digest(c.name, getattr(c, side)) for c in self.schedules}
        return {name: part_digest(name, value) for name, value in values.items()}

    @property
    def refusals(self) -> list[DagoError]:
        """All that stops a deploy of this plan. A deploy fails with the first."""
        found = [*self.faults, *self.guards, *([self.drift.error()] if self.drift else [])]
        found += self.undoes
        if names := ", ".join(f"{change.name} ({change.kind})" for change in self.tool_changes):
            found.append(
                RefusedError(
                    f"These tools are not as tools.lock records them: {names}.",
                    hint=f"Review them with `{suggest('plan')}`, "
                    f"then run `{suggest('mcp-servers lock')}` to accept them.",
                    code="tools_changed",
                )
            )
        if self.blockers:
            found.append(DagoError("\n".join(self.blockers), code="blocked"))
        return found

    @property
    def verdict(self) -> Verdict:
        """What a deploy would do. Everything that reports on a plan asks this."""
        return self._verdict(self.refusals)

    @property
    def verdict_with_overwrite(self) -> Verdict:
        return self._verdict([r for r in self.refusals if not isinstance(r, OverwriteError)])

    def _verdict(self, refusals: list[DagoError]) -> Verdict:
        match refusals:
            case []:
                return "changes" if self.changed else "in_sync"
            case [DriftError(), *_]:
                return "drifted"
            case [RefusedError(), *_]:
                return "refused"
            case _:
                return "blocked"

    def require_deployable(self, *, overwrite: bool) -> None:
        for refusal in self.refusals:
            if not isinstance(refusal, OverwriteError):
                raise refusal
            if not overwrite:
                # `--overwrite` passes them all, so whoever is told to add it must hear of each.
                others = [other.message for other in self.undoes if other is not refusal]
                message = "\n".join([refusal.message, *others])
                raise type(refusal)(
                    message, hint=refusal.hint, code=refusal.code, details=refusal.details
                )


def make_plan(
    lowered: Lowered,
    identity: Identity,
    agent: Observed | None,
    pulled: Pulled,
    rules: Capabilities,
) -> Plan:
    spec = lowered.spec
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
    return replace(
        plan,
        risks=(*_risks(plan, rules), *_package_risks(plan), *lowered.risks),
        warnings=lowered.warnings,
        blockers=(*_blockers(plan, rules), *lowered.blockers),
    )


def differences(spec: AgentSpec, agent: Observed, base: State) -> tuple[list[str], list[str]]:
    """The files and the settings in which the agent is not as the spec has it."""
    ours, theirs = file_digests(spec.files), agent.digests(base)
    paths = [path for path in sorted({*ours, *theirs}) if ours.get(path) != theirs.get(path)]
    old, new = read_files(agent.files, paths), read_files(spec.files, paths)
    paths = [path for path in paths if old.get(path) != new.get(path)]
    keys = [
        key
        for key in dict.fromkeys([*spec.settings, *base.settings])
        if setting_digest(spec.settings, key) != setting_digest(agent.settings, key)
    ]
    return paths, keys


def _plan_update(spec: AgentSpec, identity: Identity, agent: Observed, pulled: Pulled) -> Plan:
    # An agent that dago has never written to has no edits to tell apart.
    base = baseline(agent, pulled) or State(
        file_digests(agent.files), setting_digests(agent.settings, spec.settings)
    )
    paths, keys = differences(spec, agent, base)
    theirs = agent.digests(base)
    return Plan(
        identity=identity,
        spec=spec,
        agent=agent,
        settings=tuple(SettingChange(k, agent.settings.get(k), spec.settings.get(k)) for k in keys),
        files=tuple(FileChange(p, agent.files.get(p), spec.files.get(p)) for p in paths),
        drift=Drift(
            tuple(path for path in paths if theirs.get(path) != base.files.get(path)),
            tuple(key for key in keys if agent.was_edited(key, base)),
        ),
        notes=(*agent.notes, *_marking(identity, agent)),
    )


def _marking(identity: Identity, agent: Observed) -> tuple[str, ...]:
    if identity.repository in (None, agent.mark.repository if agent.mark else None):
        return ()
    return (f"The agent is marked as deployed by the repository {identity.repository}.",)


def drift_of(agent: Observed) -> Drift:
    """Where the agent has left its baseline, whatever any project says."""
    if (base := agent.baseline) is None:
        return Drift()
    files = agent.digests(base)
    return Drift(
        tuple(p for p in sorted({*files, *base.files}) if files.get(p) != base.files.get(p)),
        tuple(key for key in base.settings if agent.was_edited(key, base)),
    )


def _risks(plan: Plan, rules: Capabilities) -> tuple[str, ...]:
    if plan.agent is None:
        return find_risks(None, plan.spec, inherit=rules.subagents_inherit)
    if not plan.changes_content:
        return ()
    old = AgentSpec(plan.agent.settings, plan.agent.files)
    settings = {**old.settings, **{change.key: change.new for change in plan.settings}}
    return find_risks(old, AgentSpec(settings, plan.spec.files), inherit=rules.subagents_inherit)


def _package_risks(plan: Plan) -> Iterator[str]:
    """Packages are code from outside the repository, which commands will run."""
    if plan.spec.settings.get("backend.type") != "sandbox":
        return
    changes = {change.path: change for change in plan.files}
    had_sandbox = plan.agent is not None and plan.agent.settings.get("backend.type") == "sandbox"
    for path in sorted(filter(is_requirements_file, {*plan.spec.files, *changes})):
        if had_sandbox and path not in changes:
            continue
        old = {*packages_of({path: changes[path].old or b""})} if had_sandbox else set()
        new = {*packages_of({path: plan.spec.files.get(path, b"")})}
        sides = (("gains", new - old), ("loses", old - new))
        if said := [f"{verb} {', '.join(sorted(names))}" for verb, names in sides if names]:
            yield f"Sandbox packages: {path} {' and '.join(said)}."


def _blockers(plan: Plan, rules: Capabilities) -> tuple[str, ...]:
    missing = rules.required - plan.spec.settings.keys()
    if plan.agent is not None:
        missing &= {change.key for change in plan.settings}
    blockers = [f"This workspace needs `{key}`. Set it in agent.json." for key in sorted(missing)]
    for change in plan.settings:
        if plan.agent and change.key in rules.fixed:
            now = fields.effective(plan.agent.settings, change.key) or "unset"
            blockers.append(
                f"{change.key} is fixed when an agent is created, and is {now} on this one. "
                "Put it back, or make a new agent: change extras.dago_deployment_id and run "
                f"`{suggest('deploy --reset')}`."
            )
    return tuple(blockers)


def find_risks(old: AgentSpec | None, new: AgentSpec, *, inherit: bool = True) -> tuple[str, ...]:
    """A sentence for each change that a reviewer should look at twice.

    `old` is None for a new agent. `inherit` is `Capabilities.subagents_inherit`.
    """
    models = _model_risks(old, new) if old else ()
    limits = raised_limits(Limits.read(old.settings), Limits.read(new.settings)) if old else ()
    commands = _command_risks(old, new, inherit) if old else ()
    tools = _tool_risks(old.files if old else {}, new.files, inherit)
    return (*tools, *commands, *models, *limits)


def _command_risks(old: AgentSpec, new: AgentSpec, inherit: bool) -> Iterator[str]:
    if new.settings.get("backend.type") != "sandbox":
        return
    before = tool_access(old.files, inherit=inherit)
    for owner, access in tool_access(new.files, inherit=inherit).items():
        if owner in before and before[owner].gates_commands and not access.gates_commands:
            whose = "" if owner == AGENT else f" (subagent {owner})"
            yield f"Approval removed: execute{whose} now runs unasked."


def _tool_risks(old: Files, new: Files, inherit: bool) -> Iterator[str]:
    before = tool_access(old, inherit=inherit)
    for owner, access in tool_access(new, inherit=inherit).items():
        if tools_path(owner) not in new and tools_path(owner) not in old:
            continue  # it has the agent's tools or none, so the agent's own lines say it all
        had = {tool.key: tool for tool in before[owner].tools} if owner in before else {}
        whose = "" if owner == AGENT else f" (subagent {owner})"
        for key, tool in {tool.key: tool for tool in access.tools}.items():
            label = f"{tool.name} from {hide_url_secrets(tool.url)}{whose}"
            if key not in had:
                gate = "needs approval" if tool.needs_approval else "runs without approval"
                yield f"Tool added: {label}, which {gate}."
            elif had[key].needs_approval and not tool.needs_approval:
                yield f"Approval removed: {label} now runs unasked."


def _model_risks(old: AgentSpec, new: AgentSpec) -> Iterator[str]:
    was, now = old.settings.get("model"), new.settings.get("model")
    if was != now:
        yield f"New model: {now or 'the default'}, in place of {was or 'the default'}."
    before = _subagent_models(old.files)
    for name, model in _subagent_models(new.files).items():
        previous = before.get(name, "")
        if model != previous and (model or now) != (previous or was):
            yield f"New model: {model or now or 'the default'} (subagent {name})."
    had = {path: each.fallback for path, each in model_settings_by_file(old).items()}
    for path, settings in model_settings_by_file(new).items():
        if settings.fallback not in (None, had.get(path)):
            yield f"New model: {settings.fallback}, as the fallback in {path}."


def _subagent_models(files: Files) -> dict[str, str]:
    return {
        name: parse_subagent(as_text(normalised(files[path])) or "").model
        for path in sorted(files)
        if (name := subagent_name(path))
    }
