"""Loading the code that runs need, before a replica takes any."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from importlib import import_module
from pathlib import Path

from dago_cli.config.variables import provider_keys
from dago_cli.core.errors import DagoError
from dago_cli.runtime.models.providers import PACKAGES, missing_for


def preload() -> None:
    """Load the harness, the MCP SDK, the prices, and the client of each provider that can be used.

    That takes seconds, which would otherwise count as the first run's and hold up other requests.
    """
    import_module("dago_cli.service.engine.attempt")
    keys: Mapping[str, str] = {}
    with suppress(DagoError):
        keys = provider_keys(Path.cwd(), warn=lambda message: None)
    usable = [package for name, package in PACKAGES.items() if not missing_for(f"{name}:any", keys)]
    for package in ("genai_prices", *usable):
        # A broken package fails only the runs that need it, and they report the cause.
        with suppress(Exception):
            import_module(package)
