"""This machine's random id, by which it knows its own deploys in an agent's log."""

from __future__ import annotations

import json
import os
import threading
from contextlib import suppress

from dago_cli.config.paths import shared_dir
from dago_cli.system.disk import write_atomic
from dago_cli.system.versioned import DamagedError, NewerFormatError, versioned

VERSION = 1
_MAKING = threading.Lock()  # under --all, every deploy must get the same id


def is_runner() -> bool:
    """Whether this is a CI job. A runner deploys everyone's commits, so none of them is its own."""
    return bool(os.environ.get("GITHUB_ACTIONS") or os.environ.get("GITLAB_CI"))


def machine_id(*, create: bool = False) -> str | None:
    """This machine's id, or None if it has none and cannot keep one.

    Without an id, the machine's deploys count as another machine's.
    """
    if is_runner():
        return None
    # Not in the data folder, which people may share for the local workspace in it.
    path = shared_dir() / "dago-machine.json"
    with _MAKING, suppress(OSError, NewerFormatError):
        with suppress(FileNotFoundError, DamagedError), versioned(path, VERSION) as document:
            return str(document["id"])
        if create:
            made = os.urandom(6).hex()
            text = json.dumps({"schema_version": VERSION, "id": made})
            write_atomic(path, f"{text}\n".encode(), private=True)
            return made
    return None
