"""The changes that a reviewer should look at twice."""

from __future__ import annotations

from collections.abc import Iterator

from dago_cli.core import fields
from dago_cli.core.agent import AgentSpec
from dago_cli.core.fields import Settings
from dago_cli.core.files import Files, as_text, normalised
from dago_cli.core.subagents import parse_subagent, subagent_name
from dago_cli.core.tools import Tool, read_tools
from dago_cli.core.urls import hide_url_secrets, url_key

# Each setting's values, from the narrowest to the widest.
_WIDTHS = {
    "permissions.visibility": ("user", "tenant"),
    "permissions.tenant_access_level": ("read", "run", "write"),
    "permissions.identity": ("personal", "shared"),
    "backend.type": ("state", "sandbox"),
}


def find_risks(old: AgentSpec | None, new: AgentSpec) -> tuple[str, ...]:
    """`old` is None for a new agent."""
    before = old or AgentSpec({}, {})
    models = _model_risks(old, new) if old else ()
    return (
        *_tool_risks(before.files, new.files),
        *_permission_risks(before.settings, new.settings),
        *models,
    )


def _tool_risks(old: Files, new: Files) -> Iterator[str]:
    known = _subagent_models(old)
    for owner in (None, *_subagent_models(new)):
        if owner and not _own_tools(new, owner) and not _own_tools(old, owner):
            continue  # it inherits, so the agent's own lines say it all
        had = _tools(old, owner) if owner is None or owner in known else {}
        whose = f" (subagent {owner})" if owner else ""
        for key, tool in _tools(new, owner).items():
            label = f"{tool.name} from {hide_url_secrets(tool.url)}{whose}"
            if key not in had:
                gate = "needs approval" if tool.needs_approval else "runs without approval"
                yield f"Tool added: {label}, which {gate}."
            elif had[key].needs_approval and not tool.needs_approval:
                yield f"Approval removed: {label} now runs unasked."


def _own_tools(files: Files, subagent: str | None) -> tuple[Tool, ...]:
    return read_tools(files.get(f"subagents/{subagent}/tools.json" if subagent else "tools.json"))


def _tools(files: Files, subagent: str | None) -> dict[tuple[str, str], Tool]:
    tools = _own_tools(files, subagent) or _own_tools(files, None)
    return {(url_key(tool.url), tool.name): tool for tool in tools}


def _permission_risks(old: Settings, new: Settings) -> Iterator[str]:
    for key, order in _WIDTHS.items():
        was, now = fields.effective(old, key), fields.effective(new, key)
        if was in order and now in order and order.index(now) > order.index(was):
            yield f"Wider permissions: {key} goes from {was} to {now}."
    for key in fields.KNOWN:
        if key.startswith(fields.SHARED_USERS):
            added = [str(user) for user in new.get(key) or () if user not in (old.get(key) or ())]
            if added:
                yield f"Wider permissions: {key} gains {', '.join(added)}."
    policies = fields.SANDBOX + "policy_ids"
    dropped = [str(p) for p in old.get(policies) or () if p not in (new.get(policies) or ())]
    if dropped and new.get("backend.type") == "sandbox":
        yield f"Wider permissions: {policies} loses {', '.join(dropped)}."


def _model_risks(old: AgentSpec, new: AgentSpec) -> Iterator[str]:
    was, now = old.settings.get("model"), new.settings.get("model")
    if was != now:
        yield f"New model: {now or 'the default'}, in place of {was or 'the default'}."
    before = _subagent_models(old.files)
    for name, model in _subagent_models(new.files).items():
        previous = before.get(name, "")
        if model != previous and (model or now) != (previous or was):
            yield f"New model: {model or now or 'the default'} (subagent {name})."


def _subagent_models(files: Files) -> dict[str, str]:
    return {
        name: parse_subagent(as_text(normalised(files[path])) or "").model
        for path in sorted(files)
        if (name := subagent_name(path))
    }
