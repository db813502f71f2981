"""Stored keys, each bound to one workspace and one endpoint.

credentials.json lists every login, and holds the key itself only where the user chose that over
the keyring. A keyring cannot be listed and may block, so it is opened only for a listed login.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from dago_cli.config import keychain
from dago_cli.config.locks import locked
from dago_cli.config.paths import data_dir
from dago_cli.config.values import check_key, check_url, check_workspace_name, same_endpoint
from dago_cli.core.errors import ConfigError
from dago_cli.core.hints import suggest
from dago_cli.core.secret import Secret
from dago_cli.system.disk import write_atomic
from dago_cli.system.versioned import DamagedError, NewerFormatError, versioned

VERSION = 1
MAX_BYTES = 1024 * 1024


@dataclass(frozen=True)
class Login:
    """A stored key for one workspace and endpoint.

    `key` is None when the keyring has it. The default workspace has no name.
    """

    workspace: str | None
    endpoint: str
    key: Secret | None = None

    @property
    def kind(self) -> str:
        return "file" if self.key else "keyring"

    @property
    def place(self) -> str:
        return str(credentials_file()) if self.key else "the keyring"

    @property
    def account(self) -> str:
        """Its name in the keyring, which repeats the binding."""
        return f"{self.workspace}@{self.endpoint}" if self.workspace else self.endpoint

    def is_for(self, workspace: str | None, endpoint: str) -> bool:
        return self.workspace == workspace and same_endpoint(self.endpoint, endpoint)


def credentials_file() -> Path:
    # Not beside config.toml, whose folder people keep in git.
    return data_dir() / "credentials.json"


def load_logins() -> list[Login]:
    path = credentials_file()
    if not path.exists():
        return []
    hint = f"Move it away, then run `{suggest('auth login')}` again."
    try:
        with versioned(path, VERSION, key="version", limit=MAX_BYTES, hint=hint) as document:
            return [
                Login(
                    None if entry["workspace"] is None else _name(entry["workspace"], path),
                    check_url(entry["endpoint"], f"An endpoint in {path}"),
                    check_key(entry["key"], f"A key in {path}") if "key" in entry else None,
                )
                for entry in document["logins"]
            ]
    except OSError as error:
        hint = "Check that you may read it."
        raise ConfigError(f"{path} cannot be read: {error.strerror}.", hint=hint) from error
    except (DamagedError, NewerFormatError) as error:
        raise ConfigError(error.message, hint=error.hint) from None


def _name(text: str, path: Path) -> str:
    return check_workspace_name(text, f"A workspace's name in {path}")


def find_login(workspace: str | None, endpoint: str) -> Login | None:
    return next((login for login in load_logins() if login.is_for(workspace, endpoint)), None)


def key_of_login(login: Login) -> Secret:
    if login.key:
        return login.key
    stored = keychain.read(login.account)
    if not stored:
        raise ConfigError(
            f"The keyring no longer holds the key for {login.endpoint}.",
            hint=f"Store it again:\n    {suggest('auth login', workspace=login.workspace)}",
            code="missing_key",
        )
    return check_key(stored, "The key in the keyring")


def save_login(workspace: str | None, endpoint: str, key: Secret, *, in_file: bool) -> Login:
    with locked(credentials_file()):
        logins = load_logins()
        old = next((login for login in logins if login.is_for(workspace, endpoint)), None)
        # Keeping the old spelling of the endpoint replaces the old keyring entry.
        new = Login(workspace, old.endpoint if old else endpoint, key if in_file else None)
        if not in_file:
            keychain.write(new.account, key.value)
        _write([*(login for login in logins if login is not old), new])
    if in_file and old and not old.key:
        with suppress(keychain.KeyringError):  # a keyring that is out of reach may be why
            keychain.delete(old.account)
    return new


def remove_logins(chosen: Callable[[Login], bool]) -> list[Login]:
    if not any(map(chosen, load_logins())):
        return []
    with locked(credentials_file()):
        logins = load_logins()
        removed = [login for login in logins if chosen(login)]
        for login in removed:
            if not login.key:
                _delete_from_keyring(login)
        _write([login for login in logins if login not in removed])
    return removed


def _delete_from_keyring(login: Login) -> None:
    try:
        keychain.delete(login.account)
    except keychain.KeyringError as error:
        raise ConfigError(
            f"The key for {login.endpoint} is still stored. {error.message}",
            hint="Log out again where the keyring is there and unlocked, or revoke the key.",
            code=error.code,
        ) from error


def _write(logins: Sequence[Login]) -> None:
    entries = [
        {"workspace": login.workspace, "endpoint": login.endpoint}
        | ({"key": login.key.value} if login.key else {})
        for login in logins
    ]
    text = json.dumps({"version": VERSION, "logins": entries}, indent=2) + "\n"
    write_atomic(credentials_file(), text.encode(), private=True)
