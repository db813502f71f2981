"""The operating system's keyring, with a time limit on every call."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

from dago_cli.core.errors import ConfigError

if TYPE_CHECKING:
    from keyring.backend import KeyringBackend

T = TypeVar("T")

SERVICE = "dago"
UNATTENDED_SECONDS = 10.0
ATTENDED_SECONDS = 120.0  # long enough to type the password that unlocks it


class KeyringError(ConfigError):
    """There is no keyring, or it is locked or does not answer."""

    code = "no_keyring"

    def __init__(self, reason: str, *, locked: bool = False) -> None:
        problem = "The keyring is locked" if locked else "There is no usable keyring"
        remedy = "Unlock it and try again" if locked else "Unlock or set up your system's keyring"
        super().__init__(
            f"{problem}: {reason}.",
            hint=f"{remedy}, or keep the key in a variable.\n"
            "To store it unencrypted, in a file that only you can read, "
            "log in with --insecure-storage.",
        )


def backend_name() -> str:
    """The keyring in use, found without unlocking it."""
    return _call(lambda backend: f"{type(backend).__module__}.{type(backend).__name__}")


def read(account: str) -> str | None:
    return _call(lambda backend: backend.get_password(SERVICE, account))


def write(account: str, key: str) -> None:
    _call(lambda backend: backend.set_password(SERVICE, account, key))
    if read(account) != key:
        raise KeyringError("it accepted the key but did not keep it")


def delete(account: str) -> None:
    if read(account) is not None:
        _call(lambda backend: backend.delete_password(SERVICE, account))


def _call(use: Callable[[KeyringBackend], T]) -> T:
    from keyring.errors import KeyringLocked

    from dago_cli.system.tasks import within

    attended = sys.stderr is not None and sys.stderr.isatty()
    seconds = ATTENDED_SECONDS if attended else UNATTENDED_SECONDS
    try:
        return within(seconds, lambda: use(_backend()))
    except KeyringError:
        raise
    except KeyringLocked as error:
        raise KeyringError(str(error).rstrip(".! ") or "it did not open", locked=True) from error
    except TimeoutError:
        raise KeyringError(f"it did not answer within {seconds:g} s") from None
    except Exception as error:  # each backend raises its platform's own errors
        raise KeyringError(f"{type(error).__name__}: {error}".rstrip(". ")) from error


def _backend() -> KeyringBackend:
    import keyring.core
    from keyring.backends import fail, null

    # keyring remembers its first choice, and a host program may have changed the variable since.
    backend = keyring.core.load_env() or keyring.get_keyring()
    if isinstance(backend, fail.Keyring | null.Keyring):
        raise KeyringError("this system has none, or it is switched off")
    return backend
