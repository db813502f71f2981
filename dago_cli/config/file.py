"""The user's config.toml: its keys, and reading it."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dago_cli.config import values
from dago_cli.config.paths import config_file
from dago_cli.config.values import Sourced
from dago_cli.core.errors import ConfigError
from dago_cli.system.tomlfile import TomlError, read_toml

VERSION = 1

Check = Callable[[str, str], str]

DEFAULT_KEYS: Mapping[str, Check] = {
    "provider": values.check_default_provider,
    "endpoint": values.check_url,
    "workspace_id": values.check_workspace_id,
    "api": values.check_api,
}
UPDATE_KEYS: Mapping[str, Check] = {
    "update.manifest_base": values.check_url,
    "update.public_key": values.check_path,
}
WORKSPACE_KEYS: Mapping[str, Check] = {
    **DEFAULT_KEYS,
    "provider": values.check_provider,
    "api_key_env": values.check_variable_name,
}


def key_of(workspace: str | None, key: str) -> str:
    return f"workspaces.{workspace}.{key}" if workspace else key


def check_for(key: str) -> Check | None:
    """The check of a key's value, or None if there is no such key."""
    match key.split("."):
        case ["workspaces", _, last]:
            return WORKSPACE_KEYS.get(last)
        case _:
            return DEFAULT_KEYS.get(key) or UPDATE_KEYS.get(key)


@dataclass(frozen=True, eq=False, repr=False)
class Config:
    """The contents of config.toml.

    A value is checked when it is asked for, so that one bad value blocks nothing else.
    """

    path: Path
    entries: Mapping[str, object] = field(default_factory=dict)
    workspaces: tuple[str, ...] = ()

    def get(self, key: str) -> Sourced | None:
        value, check = self.entries.get(key), check_for(key)
        if value is None or check is None:
            return None
        label = f"{key} in {self.path}"
        if not isinstance(value, str):
            raise ConfigError(f"{label} must be text.", hint="Put the value in double quotes.")
        return Sourced(check(value.strip(), label), str(self.path))

    @property
    def update_manifest_base(self) -> str | None:
        found = self.get("update.manifest_base")
        return found.value if found else None

    @property
    def update_public_key(self) -> str | None:
        """The path of the key that verifies updates.

        A relative path starts at the config file, never at the project that dago runs in.
        """
        found = self.get("update.public_key")
        return str(self.path.parent / os.path.expanduser(found.value)) if found else None  # noqa: PTH111

    @property
    def unknown_keys(self) -> list[str]:
        return [key for key in self.entries if check_for(key) is None]

    def refuse_unknown_keys(self, workspace: str | None) -> None:
        """Raise if the workspace has a config key that dago does not know.

        A misspelled key may have been meant to send this workspace's requests elsewhere.
        """
        for key in self.unknown_keys:
            if workspace:
                is_its_own = key.startswith(key_of(workspace, ""))
            else:
                is_its_own = not key.startswith(("workspaces.", "update."))
            if is_its_own:
                known = ", ".join(WORKSPACE_KEYS if workspace else DEFAULT_KEYS)
                raise ConfigError(
                    f"{self.path} sets {key}, and dago has no such config key.",
                    hint=f"Correct or remove that line. This workspace takes {known}.",
                )

    def warn_of_unknown_keys(self, warn: Callable[[str], None]) -> None:
        if unknown := self.unknown_keys:
            warn(f"Ignored {', '.join(unknown)} in {self.path}: dago has no such config key.")


def load_config() -> Config:
    path = config_file()
    if not path.exists():
        return Config(path)
    try:
        document = read_toml(path)
    except TomlError as error:
        raise ConfigError(error.message, hint=error.hint) from error
    _check_version(document.pop("version", VERSION), path)
    tables = document.get("workspaces", {})
    if not isinstance(tables, dict) or not all(isinstance(t, dict) for t in tables.values()):
        raise ConfigError(
            f"{path}: `workspaces` must hold one table for each workspace.",
            hint="Start each with a line such as [workspaces.staging].",
        )
    return Config(path, entries_of(document), tuple(tables))


def _check_version(found: object, path: Path) -> None:
    if type(found) is not int or found < 1:
        raise ConfigError(
            f"{path}: `version` must be a whole number.", hint=f"Set it to {VERSION}, unquoted."
        )
    if found > VERSION:
        raise ConfigError(
            f"{path} is from a newer dago: it has version {found}, and this one reads {VERSION}.",
            hint="Update dago.",
        )


def entries_of(document: Mapping[str, Any]) -> dict[str, object]:
    """The document's values by dotted key."""
    return dict(_flattened(document))


def _flattened(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, object]]:
    for name, value in table.items():
        key = prefix + (f'"{name}"' if "." in name else name)
        if isinstance(value, dict) and check_for(key) is None and key.count(".") < 3:
            yield from _flattened(value, f"{key}.")
        else:
            yield key, value
