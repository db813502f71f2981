"""A project of the first `deepagents deploy`, whose settings are in deepagents.toml."""

from __future__ import annotations

from typing import Any

from dago_cli.core.documents import dig
from dago_cli.core.subagents import Subagent
from dago_cli.project.importers.conversion import Conversion
from dago_cli.project.importers.skills_and_servers import take_servers, take_skills
from dago_cli.system.tomlfile import read_toml

MARKER = "deepagents.toml"

_DEFAULT_MODEL = "anthropic:claude-sonnet-4-6"  # what that tool takes where none is named


def convert(new: Conversion) -> None:
    config = _config(new, MARKER)
    agent = _agent(new, "", config)
    new.settings = {
        "name": _take(config, "agent", "name") or new.root.name,
        "description": agent.description or None,
        "model": agent.model or _DEFAULT_MODEL,
    }
    # Another provider's sandbox has its own limits, which LangSmith's would not keep.
    if dig(config, "sandbox", "provider") == "langsmith":
        del config["sandbox"]["provider"]
        scope = "agent" if _take(config, "sandbox", "scope") == "assistant" else "thread"
        new.settings["backend"] = {"type": "sandbox", "sandbox_config": {"scope": scope}}
    if "auth" in config:
        new.settings["permissions"] = {"visibility": "user"}
        new.notes.append("[auth] chose who may use the agent, so it starts as visible only to you.")
    new.files["AGENTS.md"] = agent.prompt.encode()
    _take_rest(new, "", "", config)
    for name in new.names("subagents"):
        _take_subagent(new, name)
    if new.find("user"):
        new.leave("user/", "no counterpart: an agent's users share one memory")


def _take_subagent(new: Conversion, name: str) -> None:
    base = f"subagents/{name}/"
    if not new.find(base + MARKER):
        new.leave(f"subagents/{name}", f"it has no {MARKER}")
        return
    config = _config(new, base + MARKER)
    name = _take(config, "agent", "name") or name
    if home := new.add_subagent(base, name, _agent(new, base, config), {"tools": []}):
        _take_rest(new, base, f"{home}/", config)


def _agent(new: Conversion, base: str, config: dict[str, Any]) -> Subagent:
    older = (_take(config, "model", key) for key in ("provider", "name"))
    model = _take(config, "agent", "model") or ":".join(filter(None, older))
    parts = (_take(config, "agent", "system_prompt"), new.text(f"{base}AGENTS.md"))
    return Subagent(_take(config, "agent", "description"), model, "\n\n".join(filter(None, parts)))


def _take_rest(new: Conversion, base: str, home: str, config: dict[str, Any]) -> None:
    """The skills and servers. Whatever is still in `config` has no counterpart."""
    take_skills(new, f"{base}skills", f"{home}skills")
    for name in ("mcp.json", ".mcp.json"):
        take_servers(new, base + name)
    for table, values in config.items():
        keys = [f"{table}.{key}" for key in values] if isinstance(values, dict) else [table]
        if keys:
            new.leave(f"{base}{MARKER}: {', '.join(keys)}", "no counterpart")


def _config(new: Conversion, path: str) -> dict[str, Any]:
    real = new.find(path)
    return read_toml(real) if real else {}


def _take(config: dict[str, Any], table: str, key: str) -> str:
    return str(config[table].pop(key)) if isinstance(dig(config, table, key), str) else ""
