"""From an agent's files to who may call what. The harness is built from this alone."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, count

from dago_cli.core.agent import AgentSpec
from dago_cli.core.errors import WorkspaceError
from dago_cli.core.fields import effective
from dago_cli.core.files import Files, normalised
from dago_cli.core.hints import suggest
from dago_cli.core.mcp import McpServer, server_at, shown_url
from dago_cli.core.subagents import parse_subagent, subagent_name
from dago_cli.core.target import LOCAL
from dago_cli.core.tools import (
    approval_matches,
    canonical_tools,
    is_tools_file,
    read_tools,
    split_approval_key,
)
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


@dataclass(frozen=True, kw_only=True)
class Role:
    """The agent or one subagent. `gated` holds the names, as the model knows them, to approve."""

    name: str = ""
    description: str = ""
    prompt: str
    model: str
    grants: tuple[Grant, ...]
    gated: frozenset[str]
    skills: str | None


@dataclass(frozen=True)
class Blueprint:
    """`files` are those that the agent may read."""

    agent: Role
    subagents: tuple[Role, ...]
    files: Files = field(repr=False)

    @property
    def roles(self) -> tuple[Role, ...]:
        return (self.agent, *self.subagents)


def make_blueprint(spec: AgentSpec) -> Blueprint:
    if (backend := effective(spec.settings, "backend.type")) != "state":
        raise cannot_run(
            f"The agent's backend is `{backend}`, and there is no sandbox on this machine: "
            "its commands would run on your own files.",
            hint='Set "backend": {"type": "state"} in agent.json, or use a LangSmith workspace.',
        )
    if not (model := spec.settings.get("model")):
        raise cannot_run(
            "The agent has no model, and there is no default on this machine.",
            hint='Add one to agent.json, such as "model": "openai:gpt-5.5".',
        )
    files = spec.files
    keys = _approval_keys(files, "tools.json")
    grants = grants_of(files, "tools.json")
    agent = Role(
        prompt=_text(files.get("AGENTS.md", b"")),
        model=model,
        grants=grants,
        gated=_gated(grants, keys),
        skills=_skills(files, "skills/"),
    )
    names = sorted(filter(None, map(subagent_name, files)))
    # A tools.json can hold a token in a URL.
    readable = {
        path: content
        for path, content in files.items()
        if path.startswith(("skills/", "subagents/")) and not is_tools_file(path)
    }
    return Blueprint(agent, tuple(_subagent(files, name, agent, keys) for name in names), readable)


def server_for(url: str, servers: Sequence[McpServer]) -> McpServer:
    if server := server_at(servers, url):
        return server
    if is_builtin(url):
        raise cannot_run(
            f"The agent uses LangSmith's built-in tools ({url}), which only run there.",
            hint="Take them out of tools.json, or use a LangSmith workspace.",
        )
    add = suggest("mcp-servers add", shown_url(url), workspace=LOCAL)
    raise cannot_run(
        f"The agent uses the MCP server at {shown_url(url)}, which is not registered.",
        hint=f"Register it with `{add}`.",
    )


def cannot_run(
    message: str, *, hint: str | None = None, code: str = "cannot_run"
) -> WorkspaceError:
    return WorkspaceError(message, hint=hint, code=code, status=422)


def _subagent(files: Files, name: str, parent: Role, parent_keys: Sequence[str]) -> Role:
    folder = f"subagents/{name}/"
    stored = parse_subagent(_text(files[f"{folder}AGENTS.md"]))
    tools_file = f"{folder}tools.json"
    grants = grants_of(files, tools_file) if tools_file in files else parent.grants
    return Role(
        name=name,
        description=stored.description,
        prompt=stored.prompt,
        model=stored.model or parent.model,
        grants=grants,
        # The parent's gates hold here too, or delegating would be a way around them.
        gated=_gated(grants, [*parent_keys, *_approval_keys(files, tools_file)]),
        skills=_skills(files, f"{folder}skills/"),
    )


def grants_of(files: Files, path: str) -> tuple[Grant, ...]:
    """Names are made unique, because the harness finds tools and gates by name alone."""
    tools = read_tools(normalised(files.get(path, b"")))
    listed = {tool.name for tool in tools}
    grants: dict[str, Grant] = {}
    for name, url in dict.fromkeys((tool.name, url_key(tool.url)) for tool in tools):
        numbered = (f"{name}__{number}" for number in count(2))
        aliases = chain([name], (alias for alias in numbered if alias not in listed))
        alias = next(a for a in aliases if a not in grants and a not in HARNESS_TOOLS)
        grants[alias] = Grant(alias, name, url)
    return tuple(grants.values())


def _approval_keys(files: Files, path: str) -> list[str]:
    if path not in files:
        return []
    content = normalised(files[path])
    if canonical_tools(content) is None:
        raise cannot_run(
            f"The agent's {path} is malformed, so nobody can tell which tools need approval.",
            hint="Deploy a valid one.",
        )
    rules: Mapping[str, object] = json.loads(content).get("interrupt_config") or {}
    return [spelling for key, rule in rules.items() if rule for spelling in _spellings(key)]


def _spellings(key: str) -> Iterator[str]:
    """The key, and what `URL::SERVER::TOOL` was meant to say. In doubt, ask."""
    yield key
    url, _ = split_approval_key(key)
    if url is not None:
        yield f"{url}::{key.rpartition('::')[2]}"


def _gated(grants: Sequence[Grant], keys: Sequence[str]) -> frozenset[str]:
    own = [Grant(name, name, BUILTIN_SERVER) for name in HARNESS_TOOLS]
    return frozenset(
        grant.alias
        for grant in (*grants, *own)
        if any(approval_matches(key, grant.name, grant.url) for key in keys)
    )


def _skills(files: Files, folder: str) -> str | None:
    return f"/{folder}" if any(path.startswith(folder) for path in files) else None


def _text(content: bytes) -> str:
    return normalised(content).decode(errors="replace")
