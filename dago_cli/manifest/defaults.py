"""What a project cannot help saying, and an agent may leave unsaid."""

from __future__ import annotations

from dataclasses import replace

from dago_cli.core.agent import AgentSpec, Observed
from dago_cli.core.fields import SCOPE


def without_implied(spec: AgentSpec, agent: Observed | None) -> AgentSpec:
    """A project always has an AGENTS.md, and its sandbox a scope. Their absence is no change."""
    if agent is None:
        return spec
    settings, files = dict(spec.settings), dict(spec.files)
    is_unscoped = agent.settings.get("backend.type") == "sandbox" and SCOPE not in agent.settings
    if is_unscoped and settings.get(SCOPE) == "thread":
        del settings[SCOPE]
    if "AGENTS.md" not in agent.files and files.get("AGENTS.md") == b"":
        del files["AGENTS.md"]
    return replace(spec, settings=settings, files=files)
