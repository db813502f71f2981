"""A subagent as a workspace stores it: one AGENTS.md with frontmatter."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable
from typing import NamedTuple

from dago_cli.core.model_settings import ModelSettings

_SUBAGENT_FILE = re.compile(r"subagents/([^/]+)/AGENTS\.md")
_FRONTMATTER = re.compile(r"---[ \t]*\n(.*?)^---[ \t]*(?:\n|\Z)\n?", re.DOTALL | re.MULTILINE)


class Subagent(NamedTuple):
    description: str
    model: str
    prompt: str
    model_settings: ModelSettings = ModelSettings()


def subagent_name(path: str) -> str | None:
    """The subagent that this path defines, if it is a subagent's AGENTS.md."""
    match = _SUBAGENT_FILE.fullmatch(path)
    return match[1] if match else None


def subagent_names(paths: Iterable[str]) -> list[str]:
    return sorted(filter(None, map(subagent_name, paths)))


def render_subagent(subagent: Subagent) -> str:
    values = {
        "description": subagent.description,
        "model_id": subagent.model,
        "model_settings": subagent.model_settings.as_json(),
    }
    head = "\n".join(f"{key}: {json.dumps(value)}" for key, value in values.items() if value)
    return f"---\n{head}\n---\n\n{subagent.prompt}"


def parse_subagent(text: str) -> Subagent:
    match = _FRONTMATTER.match(text)
    if not match:
        return Subagent("", "", text)
    head = match[1]
    prompt = text[match.end() :]
    return Subagent(_value(head, "description"), _value(head, "model_id"), prompt, _settings(head))


def _settings(head: str) -> ModelSettings:
    """dago writes them as one line of JSON. Anything else there sets nothing."""
    try:
        return ModelSettings.read(json.loads(_value(head, "model_settings")))
    except (ValueError, AttributeError, RecursionError):
        return ModelSettings()


def _value(head: str, key: str) -> str:
    """Clients write JSON strings. Servers write bare text, which need not be valid YAML."""
    match = re.search(rf"^{key}:[ \t]*(.*(?:\n+[ \t]+.*)*)", head, re.MULTILINE)
    value = match[1].strip() if match else ""
    if not value.startswith(('"', "'", "|", ">")) and "\n" not in value:
        return value
    try:
        return str(json.loads(value))
    except ValueError:
        import yaml

        try:
            return str(yaml.load(f"key: {value}", Loader=yaml.BaseLoader)["key"])
        except yaml.YAMLError:
            return value
