"""Pins: this machine's note of which agent a folder deploys to.

A pin is only a shortcut, so one that cannot be read or written never stops a deploy.
The format is shared with deepagents-cli and the Go dago, which ignore the fields added here.
"""

from __future__ import annotations

import json
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from dago_cli.config.paths import pins_dir
from dago_cli.core.errors import DagoError
from dago_cli.core.files import digest_json
from dago_cli.core.identity import go_hash
from dago_cli.core.target import Target
from dago_cli.project.model import ProjectRef
from dago_cli.system.disk import write_atomic
from dago_cli.system.versioned import versioned

VERSION = 1
_MAX_BYTES = 64 * 1024


class Pin(NamedTuple):
    project_root: str
    endpoint: str
    environment: str | None = None
    workspace_id: str | None = None
    agent_id: str | None = None
    revision: str | None = None
    last_deployed_at: str | None = None
    project_key: str | None = None
    content: str | None = None  # digest of the spec last deployed from here, or pulled whole
    approved_agent_id: str | None = None  # the agent_id in agent.json that the user confirmed
    # Set from just before a create until its agent is known to be the only one.
    create_nonce: str | None = None
    create_key: str | None = None
    project_identity: str | None = None

    @property
    def unconfirmed(self) -> bool:
        return bool(self.create_nonce or self.create_key)


class PinFile:
    """The pin of one folder, environment and workspace."""

    def __init__(self, ref: ProjectRef, target: Target, warn: Callable[[str], None]) -> None:
        self._warn = warn
        self._writable = True
        self.blank = Pin(
            project_root=str(ref.root),
            endpoint=target.endpoint,
            environment=ref.env,
            workspace_id=target.workspace_id,
        )
        place = {"endpoint": target.endpoint, "project_root": str(ref.root)}
        scope = {"environment": ref.env, "workspace_id": target.workspace_id}
        names = [digest_json(place | {key: value for key, value in scope.items() if value})]
        if ref.env is None:
            # The older tools leave the workspace id out, and each escapes a path in its own way.
            names += [digest_json(place), go_hash(place)]
        paths = [pins_dir() / f"{name}.json" for name in dict.fromkeys(names)]
        self.path = paths[0]
        self.pin = self._first(paths)

    def save(self, pin: Pin) -> None:
        if pin == self.pin:
            return
        self.pin = pin
        if not self._writable:
            return
        document = {key: value for key, value in pin._asdict().items() if value is not None}
        content = json.dumps({"schema_version": VERSION, **document}, indent=2) + "\n"
        try:
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.path.parent.chmod(0o700)
            if pin == self.blank:
                self.path.unlink(missing_ok=True)
            else:
                write_atomic(self.path, content.encode(), private=True)
        except OSError as error:
            self._writable = False
            self._warn(
                f"Could not write the pin {self.path}: {error.strerror or error}. "
                "dago will find the agent by its identity instead."
            )

    def _first(self, paths: list[Path]) -> Pin:
        for path in paths:
            try:
                return _read(path)
            except (FileNotFoundError, NotADirectoryError):
                continue
            except (OSError, DagoError) as error:
                self._warn(f"Ignored the pin {path}: {error}")
        return self.blank


def all_pins() -> list[tuple[Path, Pin | None]]:
    """Every pin on this machine; None for one that cannot be read."""
    found: list[tuple[Path, Pin | None]] = []
    for path in sorted(pins_dir().glob("*.json")):
        try:
            found.append((path, _read(path)))
        except (OSError, DagoError):
            found.append((path, None))
    return found


def _read(path: Path) -> Pin:
    with versioned(path, VERSION, name="it", limit=_MAX_BYTES) as document:
        values = {name: document[name] for name in Pin._fields if document.get(name)}
        if not all(isinstance(value, str) for value in values.values()):
            raise TypeError
        return Pin(**values)
