"""Every config key's effective value and its source."""

from __future__ import annotations

from dataclasses import dataclass

from dago_cli.config import profiles
from dago_cli.config.file import DEFAULT_KEYS, UPDATE_KEYS, WORKSPACE_KEYS, Config, key_of
from dago_cli.config.values import Sourced
from dago_cli.config.variables import Variables
from dago_cli.core.errors import ConfigError

_DEFAULT_WORKSPACE = {
    "endpoint": profiles.default_endpoint,
    "workspace_id": profiles.default_workspace_id,
    "api": profiles.default_api,
}


@dataclass(frozen=True)
class ConfigValue:
    """A config key with its effective value and where that came from.

    `value` is None if it is unset, or if it is wrong, in which case `error` says how.
    """

    key: str
    value: str | None = None
    source: str | None = None
    error: ConfigError | None = None

    def as_json(self) -> dict[str, str | None]:
        return {"key": self.key, "value": self.value, "source": self.source}


def all_values(variables: Variables, config: Config) -> list[ConfigValue]:
    named = [key_of(name, key) for name in config.workspaces for key in WORKSPACE_KEYS]
    keys = ["workspace", *DEFAULT_KEYS, *named, *UPDATE_KEYS]
    return [value_of(key, variables, config) for key in keys]


def value_of(key: str, variables: Variables, config: Config) -> ConfigValue:
    try:
        found = _lookup(key, variables, config)
    except ConfigError as error:
        return ConfigValue(key, error=error)
    return ConfigValue(key, found.value, found.source) if found else ConfigValue(key)


def _lookup(key: str, variables: Variables, config: Config) -> Sourced | None:
    match key.split("."):
        case ["workspace"]:
            return profiles.default_name(variables)
        case ["provider"]:
            return profiles.default_provider(variables, config)
        case ["endpoint" | "workspace_id" | "api"]:
            vendor = profiles.default_vendor(variables, config)
            return _DEFAULT_WORKSPACE[key](variables, config, vendor)
        case ["workspaces", name, "api"] if name in config.workspaces:
            return profiles.chosen_api(variables, config.get(key))
        case _:
            return config.get(key)
