"""From an agent's files to who may call what. The harness is built from this alone."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain, count

from dago_cli.core.agent import AgentSpec
from dago_cli.core.errors import cannot_run
from dago_cli.core.fields import SANDBOX, SCOPE, effective
from dago_cli.core.files import Files, normalised
from dago_cli.core.gates import AGENT, Access, tool_access, tools_path
from dago_cli.core.hints import suggest
from dago_cli.core.limits import Limits
from dago_cli.core.mcp import McpServer, server_at, shown_url
from dago_cli.core.model_settings import PREFIX, ModelSettings
from dago_cli.core.requirements import RULE, packages_of, read_requirements
from dago_cli.core.stdio import how_to_register, is_stdio
from dago_cli.core.subagents import parse_subagent
from dago_cli.core.tools import Tool, canonical_tools, is_tools_file
from dago_cli.core.urls import BUILTIN_SERVER, is_builtin, url_key

GENERAL_PURPOSE = "general-purpose"

FILE_TOOLS = ("ls", "read_file", "write_file", "edit_file", "delete", "glob", "grep")
# The harness treats these names specially, `execute` even when it offers no shell.
HARNESS_TOOLS = (*FILE_TOOLS, "execute", "task", "write_todos")


@dataclass(frozen=True)
class Grant:
    """An MCP tool that a role may call. The model knows it as `alias`."""

    alias: str
    name: str
    url: str = field(repr=False)
    optional: bool = False  # a run may start while its server is down


EXECUTE = Grant("execute", "execute", BUILTIN_SERVER)  # every role has it, given a sandbox


@dataclass(frozen=True, kw_only=True)
class Role:
    """The agent or one subagent. `gated` holds the names, as the model knows them, to approve."""

    name: str = ""
    description: str = ""
    prompt: str
    model: str
    model_settings: ModelSettings
    grants: tuple[Grant, ...]
    gated: frozenset[str]
    skills: str | None


@dataclass(frozen=True)
class Blueprint:
    """An agent and its subagents, as the harness needs them.

    `files` are those that the agent may read, and `packages` those of its sandbox.
    """

    agent: Role
    subagents: tuple[Role, ...]
    files: Files = field(repr=False)
    limits: Limits = field(default_factory=Limits, kw_only=True)

    @property
    def models(self) -> list[str]:
        """Every model that a run may call."""
        named = (m for role in self.roles for m in (role.model, role.model_settings.fallback))
        return list(dict.fromkeys(filter(None, named)))

    sandboxed: bool = False
    packages: tuple[str, ...] = ()

    @property
    def roles(self) -> tuple[Role, ...]:
        return (self.agent, *self.subagents)


def make_blueprint(spec: AgentSpec) -> Blueprint:
    sandboxed = _has_sandbox(spec)
    if not (model := spec.settings.get("model")):
        raise cannot_run(
            "The agent has no model, and there is no default on this machine.",
            hint='Add one to agent.json, such as "model": "openai:gpt-5.5".',
        )
    files = spec.files
    access = tool_access(files)
    for owner in access:
        _require_well_formed(files, tools_path(owner))
    agent = Role(
        prompt=_text(files.get("AGENTS.md", b"")),
        model=model,
        model_settings=ModelSettings.read(spec.settings, PREFIX),
        grants=grants_of(access[AGENT].tools),
        gated=_gated(access[AGENT]),
        skills=_skills(files, "skills/"),
    )
    subagents = [_subagent(files, name, agent, access[name]) for name in access if name != AGENT]
    # A tools.json can hold a token in a URL.
    readable = {
        path: content
        for path, content in files.items()
        if path.startswith(("skills/", "subagents/")) and not is_tools_file(path)
    }
    packages = packages_of(files) if sandboxed else ()
    return Blueprint(
        agent, tuple(subagents), readable, sandboxed, packages, limits=Limits.read(spec.settings)
    )


def server_for(url: str, servers: Sequence[McpServer]) -> McpServer:
    if server := server_at(servers, url):
        return server
    if is_builtin(url):
        raise cannot_run(
            f"The agent uses LangSmith's built-in tools ({url}), which only run there.",
            hint="Take them out of tools.json, or use a LangSmith workspace.",
        )
    add = suggest("mcp-servers add", shown_url(url))
    raise cannot_run(
        f"The agent uses the MCP server at {shown_url(url)}, which is not registered.",
        hint=how_to_register(url) if is_stdio(url) else f"Register it with `{add}`.",
    )


def _has_sandbox(spec: AgentSpec) -> bool:
    """Raises for a backend that would not do here what its settings say."""
    backend = effective(spec.settings, "backend.type")
    if backend == "state":
        return False
    unmet = [] if backend == "sandbox" else [f"the backend `{backend}`"]
    if spec.settings.get(SCOPE) not in (None, "thread"):
        unmet.append("a sandbox that threads share")
    unmet += [
        f"`{key}`" for key in ("snapshot_id", "policy_ids") if spec.settings.get(SANDBOX + key)
    ]
    if unmet:
        raise cannot_run(
            f"The agent asks for {unmet[0]}, which only LangSmith has.",
            hint='Set "backend": {"type": "sandbox"} in agent.json, or use a LangSmith workspace.',
        )
    for line in read_requirements(spec.files):
        if line.package is None:
            raise cannot_run(f"Line {line.number} of {line.path} names no package.", hint=RULE)
    return True


def _subagent(files: Files, name: str, parent: Role, access: Access) -> Role:
    folder = f"subagents/{name}/"
    stored = parse_subagent(_text(files[f"{folder}AGENTS.md"]))
    # What suits one model need not suit another, so the settings come only with the model.
    inherited = {} if stored.model else parent.model_settings.as_json()
    return Role(
        name=name,
        description=stored.description,
        prompt=stored.prompt,
        model=stored.model or parent.model,
        model_settings=ModelSettings.read(inherited | stored.model_settings.as_json()),
        grants=grants_of(access.tools),
        gated=_gated(access),
        skills=_skills(files, f"{folder}skills/"),
    )


def grants_of(tools: Sequence[Tool]) -> tuple[Grant, ...]:
    """The tools under unique names, because the harness finds tools and gates by name alone."""
    listed = {tool.name for tool in tools}
    required = {tool.key for tool in tools if not tool.optional}
    grants: dict[str, Grant] = {}
    for name, url in dict.fromkeys((tool.name, url_key(tool.url)) for tool in tools):
        numbered = (f"{name}__{number}" for number in count(2))
        aliases = chain([name], (alias for alias in numbered if alias not in listed))
        alias = next(a for a in aliases if a not in grants and a not in HARNESS_TOOLS)
        grants[alias] = Grant(alias, name, url, optional=(url, name) not in required)
    return tuple(grants.values())


def _require_well_formed(files: Files, path: str) -> None:
    if path in files and canonical_tools(files[path]) is None:
        raise cannot_run(
            f"The agent's {path} is malformed, so nobody can tell which tools need approval.",
            hint="Deploy a valid one.",
        )


def _gated(access: Access) -> frozenset[str]:
    own = [Grant(name, name, BUILTIN_SERVER) for name in HARNESS_TOOLS]
    grants = (*grants_of(access.tools), *own)
    return frozenset(grant.alias for grant in grants if access.gate(grant.name, grant.url))


def _skills(files: Files, folder: str) -> str | None:
    return f"/{folder}" if any(path.startswith(folder) for path in files) else None


def _text(content: bytes) -> str:
    return normalised(content).decode(errors="replace")
