"""Changing config.toml, keeping its comments, its order and what dago does not know."""

from __future__ import annotations

import difflib
import os
import re
import tomllib
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import tomlkit

from dago_cli.config import file as config
from dago_cli.config import values
from dago_cli.config.envfile import Warn
from dago_cli.config.locks import locked
from dago_cli.config.paths import config_file
from dago_cli.core.errors import ConfigError, UsageError
from dago_cli.core.hints import suggest
from dago_cli.core.vendors import DEFAULT
from dago_cli.system.disk import write_atomic
from dago_cli.system.textfile import read_text
from dago_cli.system.tomlfile import MAX_BYTES, TomlError, check_limits

_SECRET_NAME = re.compile(r"(?i)((?<!public.)key|token|secret|password)$")

# tomlkit keeps the layout, at many times the cost of reading.
_MAX_CHARACTERS, _MAX_KEY_PARTS, _MAX_ITEMS = 64 * 1024, 4, 1_000


def require_key(key: str) -> config.Check:
    """The check for the key's values. Raises if dago has no such key."""
    parts = key.split(".")
    if values.looks_secret(key) or _SECRET_NAME.search(key):
        raise _no_secrets()
    if key == "workspace":
        raise UsageError(
            "The config file does not choose the workspace.",
            hint="Pass -w NAME, or set DAGO_WORKSPACE in your shell or in ~/.deepagents/.env.",
        )
    workspace = parts[1] if len(parts) > 1 and parts[0] in ("workspace", "workspaces") else None
    if workspace is not None:
        values.check_workspace_name(workspace)
    if check := config.check_for(key):
        return check
    named = [config.key_of(workspace or "NAME", last) for last in config.WORKSPACE_KEYS]
    keys = [*config.DEFAULT_KEYS, *named, *config.UPDATE_KEYS]
    close = difflib.get_close_matches(key, keys, n=1, cutoff=0.75)
    if "=" in key:
        raise UsageError("A key has no `=` in it.", hint="Give the key and its value as two words.")
    raise UsageError(
        f"There is no config key named {key}.",
        hint=f"Did you mean {close[0]}?" if close else f"The keys are {', '.join(keys)}.",
    )


def checked_value(key: str, text: str) -> str:
    check = require_key(key)
    if values.looks_secret(text):
        raise _no_secrets()
    value = check(text.strip(), f"The value for {key}")
    if check is values.check_path:
        value = os.path.abspath(os.path.expanduser(value))  # noqa: PTH100, PTH111 (never raise)
        if not Path(value).is_file():
            raise ConfigError(
                f"The value for {key} names no file.", hint="Give the path of the key's file."
            )
    return value


def set_key(key: str, value: str | None, warn: Warn) -> bool:
    """Set a config key, or remove it if `value` is None.

    Returns whether that moved its workspace away from an endpoint or a provider.
    """
    entries = config.load_config().entries
    old, changes = entries.get(key), {key: value}
    if key.endswith("endpoint"):
        moves = isinstance(old, str) and not values.same_endpoint(old, value or "")
    else:
        provider = entries.get(key, DEFAULT.name)
        moves = key.endswith("provider") and provider != (value or DEFAULT.name)
    if moves and (variable := key.rpartition(".")[0] + ".api_key_env") in entries:
        warn(f"Unsetting {variable} too, since it names the old endpoint's key.")
        changes[variable] = None
    change_config(changes)
    return moves


def change_config(changes: Mapping[str, str | None]) -> None:
    """Set these keys in one write. None removes a key, or a whole table."""
    # Write through a link: people keep this file in a dotfiles repository.
    path = config_file().resolve()
    with locked(path):
        config.load_config()  # refuses a damaged or newer file
        before = read_text(path, limit=MAX_BYTES) if path.exists() else ""
        _check_editable(path, before)
        after = _changed(before.replace("\r\n", "\n"), changes)
        write_atomic(path, (after.replace("\n", "\r\n") if "\r\n" in before else after).encode())


def _check_editable(path: Path, text: str) -> None:
    hint = "dago reads such a file but does not change it. Make this change in an editor."
    if len(text) > _MAX_CHARACTERS:
        raise ConfigError(f"{path}: The file is over {_MAX_CHARACTERS >> 10} KiB.", hint=hint)
    try:
        check_limits(path, text, _MAX_KEY_PARTS, _MAX_ITEMS)
    except TomlError as error:
        raise ConfigError(error.message, hint=hint) from error


def _changed(text: str, changes: Mapping[str, str | None]) -> str:
    # Among dotted keys, a new [header] would capture the lines below it; an inline table fits.
    for new_table in (tomlkit.table, tomlkit.inline_table):
        with suppress(ValueError):
            document = tomlkit.parse(text)
            document.setdefault("version", config.VERSION)
            for key, value in changes.items():
                _change(document, key.split("."), value, new_table)
            result = tomlkit.dumps(document)
            if config.entries_of(tomllib.loads(result)) == config.entries_of(document.unwrap()):
                return result
    raise _needs_an_editor()


def _change(table: Any, parts: list[str], value: str | None, new_table: Callable[[], Any]) -> None:
    name, *rest = parts
    if not isinstance(table, dict):
        raise _needs_an_editor()
    if not rest and value is not None:
        table[name] = value
    elif not rest:
        table.pop(name, None)
    elif name in table:
        _change(table[name], rest, value, new_table)
    elif value is not None:
        child = new_table()
        _change(child, rest, value, new_table)
        table[name] = child


def _needs_an_editor() -> ConfigError:
    return ConfigError(
        f"{config_file()} is laid out in a way that dago cannot change safely, so it was left.",
        hint="Make this change in an editor.",
    )


def _no_secrets() -> ConfigError:
    return ConfigError(
        "The config file holds no keys or other secrets.",
        hint=f"Store a key with `{suggest('auth login')}`, or name the variable that holds it "
        "in workspaces.NAME.api_key_env.",
        code="secret_refused",
    )
