"""From a workspace to the provider that speaks to it. Each provider is imported on use."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, cast

from dago_cli.core.target import Target
from dago_cli.core.vendors import DAGO, DEFAULT, SERVICES, Vendor

if TYPE_CHECKING:
    import httpx

    from dago_cli.workspace.base import Workspace
    from dago_cli.workspace.provider import Provider


def vendor_of(target: Target) -> Vendor:
    if target.is_local:
        return DAGO
    return SERVICES[target.provider] if target.provider else DEFAULT


def id_variable(target: Target) -> str | None:
    """The variable that gives the workspace's id, if it can have one."""
    return None if target.is_local else vendor_of(target).workspace_id_variable


def provider_named(name: str) -> Provider:
    return cast("Provider", import_module(f"dago_cli.providers.{name}.provider"))


def provider_of(target: Target) -> Provider:
    return provider_named(vendor_of(target).name)


def connect(target: Target, *, transport: httpx.BaseTransport | None = None) -> Workspace:
    return provider_of(target).connect(target, transport)
