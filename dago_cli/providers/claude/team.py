"""An agent and its subagents as Claude holds them, from a project's files and back.

A subagent inherits nothing here. Going there and back gives one spelling for each effect, and
plans compare those spellings.
"""

from __future__ import annotations

import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from dago_cli.core import fields
from dago_cli.core.agent import AgentSpec
from dago_cli.core.fields import SCOPE, Settings
from dago_cli.core.files import Files
from dago_cli.core.gates import AGENT, EXECUTE, Access, tool_access
from dago_cli.core.subagents import Subagent, parse_subagent, render_subagent, subagent_names
from dago_cli.core.tools import Tool
from dago_cli.core.urls import url_key
from dago_cli.providers.claude.tools import Toolbox

MODEL_PREFIX = "anthropic:"
# The settings that dago looks after on every agent, whether or not the project has them.
MANAGED = ("name", "model", "backend.type", SCOPE)
_LEAD_KEY, _SUBAGENT_KEY = fields.SERVICE + "agent", fields.SERVICE + "subagents."

Skills = Mapping[str, Files]  # by name, each with paths below its own folder


@dataclass(frozen=True)
class Role:
    """One agent, apart from its skills and subagents. `model` is as a project writes it."""

    name: str
    description: str
    prompt: str = field(repr=False)
    model: str
    toolbox: Toolbox = field(repr=False)


@dataclass(frozen=True)
class Member:
    """An agent or a subagent, with its skills."""

    role: Role
    skills: Skills = field(repr=False)
    oddities: tuple[str, ...] = ()  # beyond those of its tools


@dataclass(frozen=True)
class Team:
    """An agent with its subagents."""

    lead: Member
    subagents: Mapping[str, Member]  # by folder

    @property
    def members(self) -> dict[str, Member]:
        """The agent and its subagents, by the prefix of their paths in a project."""
        return {"": self.lead} | {f"subagents/{name}/": m for name, m in self.subagents.items()}


def team_of(spec: AgentSpec) -> Team:
    settings, files = spec.settings, spec.files
    access = tool_access(files)
    shell = fields.effective(settings, "backend.type") == "sandbox"
    lead = Role(
        settings.get("name", ""),
        settings.get("description", ""),
        files.get("AGENTS.md", b"").decode(errors="replace"),
        settings.get("model", ""),
        _toolbox(access[AGENT], shell),
    )
    subagents = {}
    for name in subagent_names(files):
        folder = f"subagents/{name}/"
        stored = parse_subagent(files[folder + "AGENTS.md"].decode(errors="replace"))
        toolbox = _toolbox(access[name], shell)
        role = Role(name, stored.description, stored.prompt, stored.model or lead.model, toolbox)
        subagents[name] = Member(role, _skills(files, folder))
    return Team(Member(lead, _skills(files, "")), subagents)


def _toolbox(access: Access, shell: bool) -> Toolbox:
    return Toolbox(_distinct(access.tools), shell, shell and access.gates_commands)


def settings_of(role: Role) -> dict[str, str]:
    settings = {"name": role.name, "description": role.description, "model": role.model}
    sandbox = {"backend.type": "sandbox", SCOPE: "thread"} if role.toolbox.shell else {}
    return {key: value for key, value in settings.items() if value} | sandbox


def files_of(team: Team, heir_of: Role | None = None) -> dict[str, bytes]:
    """The team as a project's files.

    Subagents leave out what they inherit from `heir_of`, by default the team's own lead.
    """
    lead = team.lead.role
    files = {"AGENTS.md": lead.prompt.encode(), **_skill_files(team.lead, "")}
    if lead.toolbox.tools or lead.toolbox.shell_asks:
        files["tools.json"] = _tools_file(lead.toolbox.tools, lead.toolbox.shell_asks)
    for name, member in team.subagents.items():
        files |= _subagent_files(name, member, heir_of or lead)
    return files


def _subagent_files(name: str, member: Member, lead: Role) -> dict[str, bytes]:
    role, folder = member.role, f"subagents/{name}/"
    model = "" if role.model == lead.model else role.model
    prompt = render_subagent(Subagent(role.description, model, role.prompt))
    files = {folder + "AGENTS.md": prompt.encode(), **_skill_files(member, folder)}
    tools = _distinct(role.toolbox.tools, _gated(lead))
    own_gate = role.toolbox.shell_asks and not lead.toolbox.shell_asks
    if own_gate or _effect(tools) != _effect(lead.toolbox.tools):
        files[folder + "tools.json"] = _tools_file(tools, own_gate)
    return files


def oddities_of(team: Team, heir_of: Role | None = None) -> Settings:
    """What is set on the service and cannot be written in a project, as settings."""
    lead = heir_of or team.lead.role
    found = {_LEAD_KEY: [*team.lead.role.toolbox.oddities, *team.lead.oddities]}
    for name, member in team.subagents.items():
        found[_SUBAGENT_KEY + name] = list(_subagent_oddities(name, member, lead))
    return {key: sentences for key, sentences in found.items() if sentences}


def safeguards_of(team: Team) -> set[str]:
    """The keys among `oddities_of` whose end would let a built-in tool run unasked."""
    boxes = {_SUBAGENT_KEY + name: member.role.toolbox for name, member in team.subagents.items()}
    boxes[_LEAD_KEY] = lead = team.lead.role.toolbox
    return {key for key, box in boxes.items() if box.gates_built_ins or box.shell < lead.shell}


def without_command_gates(team: Team) -> Team:
    def ungated(member: Member) -> Member:
        toolbox = member.role.toolbox._replace(shell_asks=False)
        return replace(member, role=replace(member.role, toolbox=toolbox))

    return Team(ungated(team.lead), {name: ungated(m) for name, m in team.subagents.items()})


def _subagent_oddities(name: str, member: Member, lead: Role) -> Iterator[str]:
    toolbox = member.role.toolbox
    yield from (*toolbox.oddities, *member.oddities)
    if member.role.name != name:
        yield f"it is named {member.role.name!r}"
    if toolbox.shell != lead.toolbox.shell:
        yield f"unlike the main agent, it has {'a' if toolbox.shell else 'no'} shell"
    if toolbox.shell and lead.toolbox.shell_asks and not toolbox.shell_asks:
        yield "it runs commands unasked, although the main agent asks"
    for tool in toolbox.tools:
        if not tool.needs_approval and tool.key in _gated(lead):
            yield f"it calls {tool.name} unasked, although the main agent asks"


def _distinct(tools: Sequence[Tool], gated: Collection[object] = ()) -> tuple[Tool, ...]:
    """Each tool once, each server in one spelling, and with these gates added."""
    urls = {url_key(tool.url): tool.url for tool in reversed(tools)}
    plain = {Tool(t.name, urls[url_key(t.url)], t.needs_approval or t.key in gated) for t in tools}
    return tuple(sorted(plain))


def _effect(tools: Sequence[Tool]) -> set[object]:
    return {(tool.key, tool.needs_approval) for tool in tools}


def _gated(role: Role) -> set[tuple[str, str]]:
    return {tool.key for tool in role.toolbox.tools if tool.needs_approval}


def _tools_file(tools: Sequence[Tool], shell_asks: bool) -> bytes:
    gates = [f"{tool.url}::{tool.name}" for tool in tools if tool.needs_approval]
    document = {
        "tools": [{"name": tool.name, "mcp_server_url": tool.url} for tool in tools],
        "interrupt_config": dict.fromkeys([*gates, EXECUTE] if shell_asks else gates, True),
    }
    return (json.dumps(document, indent=2, ensure_ascii=False) + "\n").encode()


def _skills(files: Files, prefix: str) -> Skills:
    skills: dict[str, dict[str, bytes]] = {}
    for path in sorted(files):
        if path.startswith(prefix + "skills/"):
            name, _, inside = path.removeprefix(prefix + "skills/").partition("/")
            skills.setdefault(name, {})[inside] = files[path]
    return skills


def _skill_files(member: Member, prefix: str) -> dict[str, bytes]:
    return {
        f"{prefix}skills/{name}/{path}": content
        for name, files in member.skills.items()
        for path, content in files.items()
    }
