from __future__ import annotations

from pathlib import Path

import click

from dago_cli.commands.app import App, Group
from dago_cli.config.edit import checked_value, require_key, set_key
from dago_cli.config.effective import ConfigValue, all_values, value_of
from dago_cli.config.file import Config, load_config
from dago_cli.config.logins import load_logins
from dago_cli.config.paths import config_file
from dago_cli.config.variables import Variables
from dago_cli.core.errors import ConfigError
from dago_cli.core.hints import suggest


@click.group(
    "config",
    cls=Group,
    examples=["dago config list", "dago config set workspaces.staging.api fleet"],
)
def command() -> None:
    """Read and change named workspaces and the rest of the config."""


@command.command("list", examples=["dago config list"])
def list_(app: App) -> None:
    """Show each key's effective value and its source."""
    config = load_config()
    config.warn_of_unknown_keys(app.out.warn)
    found = all_values(Variables(Path.cwd(), warn=app.out.warn), config)
    shown = [entry for entry in found if entry.value is not None]
    app.out.table(
        ["KEY", "VALUE", "SOURCE"],
        [[s.key, s.value or "", (_short(s.source, config), "dim")] for s in shown],
    )
    result = {"path": config.path, "settings": [entry.as_json() for entry in shown]}
    if errors := {s.error.message: s.error.hint or "" for s in found if s.error}:
        raise ConfigError("\n".join(errors), hint="\n".join(errors.values()), details=result)
    app.out.data(result)


def _short(source: str | None, config: Config) -> str:
    return config.path.name if source == str(config.path) else source or ""


@command.command("get", examples=["dago config get endpoint"])
@click.argument("key")
def get(app: App, key: str) -> None:
    """Print one effective value. Its source goes to standard error."""
    if key != "workspace":
        require_key(key)
    entry = _effective(app, key)
    if entry.error:
        raise entry.error
    if entry.value is None:
        raise ConfigError(f"{key} is not set.", hint="See `dago config list`.", code="not_set")
    app.out.data(entry.as_json())
    app.out.verbatim(entry.value)
    app.out.remark((f"Source: {entry.source}", "dim"))


@command.command(
    "set",
    examples=[
        "dago config set api fleet",
        "dago config set workspaces.ci.endpoint https://eu.api.smith.langchain.com",
        "dago config set workspaces.ci.api_key_env CI_API_KEY",
    ],
)
@click.argument("key")
@click.argument("value")
def set_(app: App, key: str, value: str) -> None:
    """Check a value and write it to the config file.

    For the default workspace, KEY is provider, endpoint, workspace_id or api.

    For a named one, it is workspaces.NAME.FIELD, where FIELD is one of those or api_key_env.

    For `dago update`, it is update.manifest_base or update.public_key.
    """
    value = checked_value(key, value)
    if set_key(key, value, app.out.warn) and key.endswith("endpoint"):
        login = suggest("auth login", workspace=key.split(".")[1] if "." in key else None)
        app.out.note(f"A stored key stays with the old endpoint. For the new one:\n    {login}")
    app.out.data({"key": key, "value": value, "path": config_file()})
    app.out.line(f"Set {key} to {value}.")
    now = _effective(app, key)
    if now.value not in (None, value):
        app.out.warn(f"For now it is {now.value} (source: {now.source}).")


@command.command("unset", examples=["dago config unset api", "dago config unset workspaces.old"])
@click.argument("key")
def unset(app: App, key: str) -> None:
    """Remove a key, or with workspaces.NAME a whole workspace."""
    config = load_config()
    table, _, name = key.partition(".")
    is_workspace = table == "workspaces" and "." not in name
    present = key in config.entries or (is_workspace and name in config.workspaces)
    if present:
        logged_in = is_workspace and any(login.workspace == name for login in load_logins())
        set_key(key, None, app.out.warn)
        if logged_in:
            logout = suggest("auth logout", workspace=name)
            app.out.note(f"Its key is still stored. To remove it:\n    {logout}")
    else:
        require_key(f"{key}.endpoint" if is_workspace else key)
    app.out.data({"key": key, "removed": present, "path": config.path})
    app.out.line(f"Removed {key}." if present else f"{key} is not in the config file.")


@command.command("path", examples=["dago config path"])
def path(app: App) -> None:
    """Print where the config file is, or would be."""
    app.out.data({"path": config_file(), "exists": config_file().exists()})
    app.out.verbatim(str(config_file()))


def _effective(app: App, key: str) -> ConfigValue:
    return value_of(key, Variables(Path.cwd(), warn=app.out.warn), load_config())
