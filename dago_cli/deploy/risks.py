"""The changes that a reviewer should look at twice."""

from __future__ import annotations

from collections.abc import Iterator

from dago_cli.core.agent import AgentSpec, model_settings_by_file
from dago_cli.core.files import Files, as_text, normalised
from dago_cli.core.gates import AGENT, tool_access, tools_path
from dago_cli.core.subagents import parse_subagent, subagent_name
from dago_cli.core.urls import hide_url_secrets


def find_risks(old: AgentSpec | None, new: AgentSpec, *, inherit: bool = True) -> tuple[str, ...]:
    """`old` is None for a new agent. `inherit` is `Capabilities.subagents_inherit`."""
    models = _model_risks(old, new) if old else ()
    return (*_tool_risks(old.files if old else {}, new.files, inherit), *models)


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
