"""Which tools an agent and each of its subagents really have, and which of them need approval."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from dago_cli.core.files import Files
from dago_cli.core.subagents import subagent_names
from dago_cli.core.tools import Tool, approval_rules, read_document, read_tools, split_approval_key
from dago_cli.core.urls import BUILTIN_SERVER, url_key

AGENT = ""  # stands for the agent itself, among the names of its subagents
EXECUTE = "execute"  # with a sandbox, the agent and every subagent have this tool


class Gate(NamedTuple):
    """An entry of `interrupt_config` that asks for approval."""

    key: str
    rule: Any


Gates = Mapping[tuple[str | None, str], Gate]  # by server and tool; None is any server


class Access(NamedTuple):
    """The tools of the agent or of one subagent. `needs_approval` counts inherited gates too."""

    tools: tuple[Tool, ...]
    gates: Gates

    def gate(self, name: str, url: str) -> Gate | None:
        """The gate on a tool, even on one that is not listed, such as a file tool."""
        return _gate(self.gates, name, url)

    @property
    def gates_commands(self) -> bool:
        return self.gate(EXECUTE, BUILTIN_SERVER) is not None


def tool_access(files: Files, *, inherit: bool = True) -> dict[str, Access]:
    """The access of the agent, under `AGENT`, and of each subagent, under its name.

    A subagent with no tools.json has the agent's tools. The agent's gates hold for every
    subagent, or delegating would be a way around them. `inherit=False` reads the files as a
    service does that passes on neither.
    """
    content = files.get(tools_path(AGENT))
    agent = _access(read_tools(content), _gates(content))
    inherited = agent if inherit else Access((), {})
    access = {AGENT: agent}
    for name in subagent_names(files):
        own = files.get(tools_path(name))
        tools = inherited.tools if own is None else read_tools(own)
        access[name] = _access(tools, {**inherited.gates, **_gates(own)})
    return access


def files_gating_commands(files: Files) -> list[str]:
    """Each tools.json with a gate that can only be meant for the sandbox's `execute`."""
    return [
        tools_path(owner)
        for owner, access in tool_access(files, inherit=False).items()
        if (None, EXECUTE) in access.gates and all(tool.name != EXECUTE for tool in access.tools)
    ]


def tools_path(owner: str) -> str:
    """The tools.json of the agent or of a subagent."""
    return "tools.json" if owner == AGENT else f"subagents/{owner}/tools.json"


def _access(tools: Iterable[Tool], gates: Gates) -> Access:
    resolved = (
        tool._replace(needs_approval=True, has_rule=True)
        if _gate(gates, tool.name, tool.url)
        else tool
        for tool in tools
    )
    return Access(tuple(resolved), gates)


def _gate(gates: Gates, name: str, url: str) -> Gate | None:
    return gates.get((url_key(url), name)) or gates.get((None, name))


def _gates(content: bytes | None) -> Gates:
    gates: dict[tuple[str | None, str], Gate] = {}
    for key, rule in approval_rules(read_document(content)).items():
        if not rule:
            continue
        url, name = split_approval_key(key)
        gates[None if url is None else url_key(url), name] = Gate(key, rule)
        if url is not None:
            # `URL::SERVER::TOOL` is a common slip for `URL::TOOL::SERVER`. In doubt, ask.
            last = key.rpartition("::")[2]
            gates.setdefault((url_key(url), last), Gate(f"{url}::{last}", rule))
    return gates
