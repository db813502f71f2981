"""An agent's tools, to the service's toolsets and back.

The service enables whatever a request does not mention. So a request mentions everything, and
a reply is read for its effect.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import chain, count
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from dago_cli.core.documents import Json
from dago_cli.core.mcp import shown_url
from dago_cli.core.tools import Tool

FILE_TOOLS = ("read", "write", "edit", "glob", "grep")
SHELL = "bash"
_BUILT_INS = (*FILE_TOOLS, SHELL, "web_fetch", "web_search")
_BUILT_IN_SET, _MCP_SET = "agent_toolset_20260401", "mcp_toolset"
_ALLOW, _ASK = "always_allow", "always_ask"


class Toolbox(NamedTuple):
    """An agent's tools, sorted. `oddities` are rules in force that a project cannot express."""

    tools: tuple[Tool, ...] = ()
    shell: bool = False
    shell_asks: bool = False
    oddities: tuple[str, ...] = ()
    gates_built_ins: bool = False  # a file tool or the shell may ask first


def write_toolbox(box: Toolbox) -> dict[str, Any]:
    """The fields `mcp_servers` and `tools`."""
    names = _server_names(sorted({tool.url for tool in box.tools}))
    enabled = {*FILE_TOOLS, *([SHELL] if box.shell else [])}
    unasked = enabled - {SHELL} if box.shell_asks else enabled
    built_ins = [_config(name, name in enabled, name not in unasked) for name in _BUILT_INS]
    toolsets = [_toolset(_BUILT_IN_SET, built_ins)]
    for url, server in names.items():
        configs = [_config(t.name, True, t.needs_approval) for t in box.tools if t.url == url]
        toolsets.append(_toolset(_MCP_SET, configs) | {"mcp_server_name": server})
    servers = [{"type": "url", "name": name, "url": url} for url, name in names.items()]
    return {"mcp_servers": servers, "tools": toolsets}


def read_toolbox(agent: Json) -> Toolbox:
    urls = {server["name"]: server["url"] for server in agent.get("mcp_servers") or ()}
    tools: list[Tool] = []
    built_ins: dict[str, str] = {}
    oddities = []
    for toolset in agent.get("tools") or ():
        if toolset["type"] == _BUILT_IN_SET:
            built_ins |= _policies(toolset, _ALLOW, _BUILT_INS)
        elif toolset["type"] == _MCP_SET:
            url, policies = urls[toolset["mcp_server_name"]], _policies(toolset, _ASK)
            # A policy that may ask is read as one that does, so that a pull fails closed.
            tools += [Tool(name, url, policy != _ALLOW) for name, policy in policies.items()]
            oddities += [
                f"{name} has the policy `{policy}`, which can run it unasked"
                for name, policy in policies.items()
                if policy not in (_ALLOW, _ASK)
            ]
            if (toolset.get("default_config") or {}).get("enabled") is not False:
                oddities.append(f"every tool of {shown_url(url)} is enabled, even one added later")
        else:
            oddities.append(f"it has the {toolset['type']} tool {toolset.get('name', '')}".strip())
    oddities += _built_in_oddities(built_ins)
    gated = any(built_ins.get(name, _ALLOW) != _ALLOW for name in (*FILE_TOOLS, SHELL))
    shell, asks = SHELL in built_ins, built_ins.get(SHELL) == _ASK
    return Toolbox(tuple(sorted(tools)), shell, asks, tuple(sorted(oddities)), gated)


def _toolset(kind: str, configs: list[dict[str, Any]]) -> dict[str, Any]:
    closed = {"enabled": False, "permission_policy": {"type": _ASK}}
    return {"type": kind, "default_config": closed, "configs": configs}


def _config(name: str, enabled: bool, asks: bool) -> dict[str, Any]:
    policy = {"type": _ASK if asks else _ALLOW}
    return {"name": name, "enabled": enabled, "permission_policy": policy}


def _server_names(urls: Sequence[str]) -> dict[str, str]:
    """A name for each server, made from its host alone, since a URL's path can hold a token."""
    names: dict[str, str] = {}
    for url in urls:
        host = re.sub(r"[^a-z0-9]+", "-", urlsplit(url).hostname or "server")[:48]
        choices = chain([host], (f"{host}-{number}" for number in count(2)))
        names[url] = next(name for name in choices if name not in names.values())
    return names


def _policies(toolset: Json, usual: str, known: Sequence[str] = ()) -> dict[str, str]:
    """The policy of each enabled tool that is `known` or that the toolset names."""
    default: dict[str, Any] = {"enabled": True, "permission_policy": {"type": usual}}
    default |= _given(toolset.get("default_config") or {})
    configs = dict.fromkeys(known, default)
    configs |= {each["name"]: default | _given(each) for each in toolset.get("configs") or ()}
    return {name: c["permission_policy"]["type"] for name, c in configs.items() if c["enabled"]}


def _given(config: Json) -> dict[str, Any]:
    return {key: value for key, value in config.items() if value is not None}


def _built_in_oddities(policies: dict[str, str]) -> Iterator[str]:
    if missing := [name for name in FILE_TOOLS if name not in policies]:
        yield f"it lacks the file tools {', '.join(missing)}"
    for name, policy in policies.items():
        if name not in (*FILE_TOOLS, SHELL):
            yield f"the built-in {name} is enabled, with the policy `{policy}`"
        elif policy != _ALLOW and (name, policy) != (SHELL, _ASK):
            yield f"the built-in {name} has the policy `{policy}`"
