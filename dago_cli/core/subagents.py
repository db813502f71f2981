"""A subagent as a workspace stores it: one AGENTS.md with frontmatter."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable
from typing import NamedTuple

from dago_cli.core.frontmatter import Frontmatter, find_frontmatter
from dago_cli.core.model_settings import ModelSettings

_SUBAGENT_FILE = re.compile(r"subagents/([^/]+)/AGENTS\.md")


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
    found = find_frontmatter(text)
    if found is None:
        return Subagent("", "", text)
    return Subagent(found.text("description"), found.text("model_id"), found.body, _settings(found))


def _settings(frontmatter: Frontmatter) -> ModelSettings:
    """The model settings, which dago writes as one line of JSON. Anything else sets nothing."""
    try:
        return ModelSettings.read(json.loads(frontmatter.text("model_settings")))
    except (ValueError, AttributeError, RecursionError):
        return ModelSettings()
