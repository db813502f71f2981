"""Keyring backends that tests choose with PYTHON_KEYRING_BACKEND."""

import json
import os
import threading
from pathlib import Path

from keyring.backend import KeyringBackend
from keyring.errors import KeyringLocked, PasswordDeleteError


def use_keyring(monkeypatch, backend):
    monkeypatch.setenv("PYTHON_KEYRING_BACKEND", f"{__name__}.{backend.__name__}")


class FileKeyring(KeyringBackend):
    """A working keyring in the scratch HOME."""

    priority = 0

    @staticmethod
    def path():
        return Path(os.environ["HOME"]) / "test-keyring.json"

    @classmethod
    def entries(cls):
        return json.loads(cls.path().read_text()) if cls.path().exists() else {}

    def get_password(self, service, username):
        return self.entries().get(f"{service} {username}")

    def set_password(self, service, username, password):
        self.path().write_text(json.dumps(self.entries() | {f"{service} {username}": password}))

    def delete_password(self, service, username):
        entries = self.entries()
        if entries.pop(f"{service} {username}", None) is None:
            raise PasswordDeleteError("no such entry")
        self.path().write_text(json.dumps(entries))


class LockedKeyring(FileKeyring):
    def get_password(self, *args):
        raise KeyringLocked("the collection is locked")

    set_password = delete_password = get_password


class ForgetfulKeyring(FileKeyring):
    def set_password(self, service, username, password):
        pass


class StuckKeyring(FileKeyring):
    def get_password(self, service, username):
        threading.Event().wait()
