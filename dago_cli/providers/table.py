"""The kinds of service. Each is imported on first use."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, cast

from dago_cli.core.target import LOCAL, Target
from dago_cli.workspace.base import Workspace

if TYPE_CHECKING:
    import httpx

    from dago_cli.workspace.provider import Provider

PROVIDERS = {
    "langsmith": "dago_cli.providers.langsmith.provider",
    LOCAL: "dago_cli.providers.local.provider",
}


def provider_of(target: Target | None) -> Provider:
    """With no target, the default one."""
    name = LOCAL if target and target.is_local else "langsmith"
    return cast("Provider", import_module(PROVIDERS[name]))


def connect(target: Target, *, transport: httpx.BaseTransport | None = None) -> Workspace:
    return provider_of(target).connect(target, transport)
