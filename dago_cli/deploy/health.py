"""An agent's health: what its workspace reports, and what dago can see for itself."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from dago_cli.core.agent import Health, Observed
from dago_cli.workspace.base import Workspace


def complete_health(
    reported: Health | None, agent: Observed, workspace: Workspace, folder: Path
) -> Health | None:
    """Add a misspelt provider, which LangSmith does not report, and hints for this machine."""
    from dago_cli.runtime.model_providers import misspelt_provider

    # A service may know more providers than dago does, so only a near miss counts.
    typo = misspelt_provider(str(agent.settings.get("model") or ""))
    if typo and not (reported and reported.problems):
        return Health(False, reported.servers if reported else (), (f"{typo.message} {typo.hint}",))
    if reported is None:
        return None
    return replace(reported, hints=workspace.missing_here(agent.id, folder))
