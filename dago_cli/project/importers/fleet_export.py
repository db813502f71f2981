"""Importing a Fleet export."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from dago_cli.core.agent import AgentSpec
from dago_cli.core.documents import dig
from dago_cli.core.errors import DagoError
from dago_cli.core.files import as_text, is_managed, normalised
from dago_cli.core.subagent_tools import empty_tools_files
from dago_cli.core.tool_urls import public_urls, secret_urls
from dago_cli.core.tools import Tool, canonical_tools, is_tools_file, read_tools, split_approval_key
from dago_cli.core.urls import hide_url_secrets, is_builtin
from dago_cli.project.files.agent import check_agent, settings_of
from dago_cli.project.files.jsonfile import dump_json, parse_json
from dago_cli.project.files.mcp_urls import map_urls
from dago_cli.project.files.skills import is_skill_file, with_quoted_values
from dago_cli.project.files.tools import dead_approvals
from dago_cli.project.ignore.rules import unwanted
from dago_cli.project.model import LeftOut

_CONFIG = "config.json"


@dataclass(frozen=True)
class Export:
    """An imported agent, and what was left out of it.

    `repairs` say what was changed so that the project validates.
    """

    spec: AgentSpec
    left_out: tuple[LeftOut, ...]
    repairs: tuple[str, ...]


def read_export(entries: Mapping[str, bytes]) -> Export:
    prefix = _wrapping_folder(entries)
    files, left_out, repairs = {}, [], []
    for entry, content in sorted(entries.items()):
        path = entry.removeprefix(prefix)
        reason = next(filter(None, map(unwanted, path.split("/"))), None)
        if entry == prefix + _CONFIG:
            continue
        if reason or not entry.startswith(prefix) or not is_managed(path):
            left_out.append(LeftOut(path, reason or "not one of a project's files"))
            continue
        files[path] = normalised(content)
        for repaired, note in _repairs(path, files[path]):
            files[path] = repaired
            repairs.append(f"{path}: {note}")
    for path, content in empty_tools_files(files).items():
        files[path] = content
        repairs.append(f"{path}: added an empty list, as the subagent has no tools on Fleet.")
    # The ids in the URLs of Fleet's own servers look like keys, and are none.
    urls = [u for u in secret_urls(files) if not (is_builtin(u) or "/managed-tools/" in u)]
    public = public_urls(urls, {}, ())
    for path in filter(is_tools_file, files):
        if (masked := map_urls(files[path], public)) != files[path]:
            files[path] = masked
            repairs.append(f"{path}: masked what may be a secret in a URL. The registry keeps it.")
    settings = _settings(parse_json(_CONFIG, entries[prefix + _CONFIG]))
    return Export(AgentSpec(settings, files), tuple(left_out), tuple(repairs))


def _wrapping_folder(entries: Mapping[str, bytes]) -> str:
    """Nothing for an export as it is downloaded; a folder if it was unpacked and zipped again."""
    if _CONFIG in entries:
        return ""
    found = [path for path in entries if path.partition("/")[2] == _CONFIG]
    if len(found) != 1:
        raise DagoError(
            f"There is nothing here to import: no {_CONFIG} of a Fleet export, "
            "and no other tool's project. Nothing was written.",
            hint="Give the zip that Fleet exported or the folder that it unpacks to, or a folder "
            "with a CLAUDE.md, a .claude or a deepagents.toml.",
            code="invalid_export",
        )
    return found[0].removesuffix(_CONFIG)


def _settings(config: Any) -> dict[str, Any]:
    """The export's `metadata` names whoever exported it, so it is not kept."""
    options = _at(config, "config", "configurable")
    document = {
        "name": _at(config, "name"),
        "description": _at(config, "description"),
        "model": _at(options, "llm_model_config", "modelId"),
        "backend": {"type": _at(options, "backend_type")},
        "permissions": {
            "visibility": _at(options, "visibility_scope"),
            "identity": _identity(config),
        },
    }
    if flaw := next(check_agent(document), None):
        raise DagoError(
            f"The export's {_CONFIG} has a value that a project cannot hold: {flaw.message}",
            hint=f"Unpack the export, correct {_CONFIG}, and import the folder. {flaw.fix}",
            code="invalid_export",
        )
    return settings_of(document)


def _repairs(path: str, content: bytes) -> Iterator[tuple[bytes, str]]:
    """Mend what Fleet tolerates and dago does not, without changing what the agent does."""
    text = as_text(content) if is_skill_file(path) else None
    if text is not None and (quoted := with_quoted_values(text)) != text:
        yield quoted.encode(), "put quotes around a frontmatter value that was not valid YAML."
    if is_tools_file(path) and canonical_tools(content) is not None:
        yield from _repair_approvals(parse_json(path, content), read_tools(content))


def _repair_approvals(document: Any, tools: Sequence[Tool]) -> Iterator[tuple[bytes, str]]:
    """Fleet's exporter goes by the tool's name, so a key with another URL still asks there."""
    rules, moved, removed = document.get("interrupt_config"), [], []
    for key in dead_approvals(document):
        rule, name = rules.pop(key), split_approval_key(key)[1]
        targets = [f"{tool.url}::{name}" for tool in tools if tool.name == name]
        for target in targets:
            rules[target] = rules.get(target) or rule  # where two become one, the gate stays
        moved += [f"{key} to {target}" for target in targets]
        removed += [] if targets else [key]
    for keys, what in (
        (moved, "rewrote approval keys to their tools' URLs"),
        (removed, "removed approval keys that match no tool"),
    ):
        if keys:
            yield dump_json(document), f"{what}: {hide_url_secrets(' and '.join(keys))}"


def _identity(section: Any) -> str | None:
    """The field's name and place are not published, so it is known by its name and its value."""
    for key, value in section.items() if isinstance(section, dict) else ():
        if "identity" in key.lower() and isinstance(mode := _at(value, "mode") or value, str):
            if mode.lower() in ("personal", "shared"):
                return mode.lower()
        elif found := _identity(value):
            return found
    return None


def _at(value: Any, *keys: str) -> Any:
    return dig(value, *keys) or None
