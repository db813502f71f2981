"""Finding and removing the agents that probes have made, a killed probe's too."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Collection
from contextlib import suppress

from dago_cli.config.paths import data_dir
from dago_cli.core.errors import NotFoundError, WorkspaceError
from dago_cli.system.disk import write_atomic
from dago_cli.system.versioned import DamagedError, versioned
from dago_cli.workspace.base import Workspace
from dago_cli.workspace.probes import PREFIX, is_scratch

VERSION = 1


class Sweeper:
    """A list finds most scratch agents. A note on this machine finds those that no list shows."""

    def __init__(self, workspace: Workspace) -> None:
        self._agents = workspace.agents
        key = json.dumps([workspace.target.endpoint, workspace.target.workspace_id])
        self._note = data_dir() / "probes" / f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.json"
        self._made: set[str] = set()  # by this run, so they need no second look
        self._noted: set[str] = set()
        with suppress(OSError, DamagedError), versioned(self._note, VERSION) as note:
            self._noted = set(map(str, note["agents"]))

    def made(self, agent_id: str) -> None:
        self._made.add(agent_id)
        self._save(self._noted | self._made)

    def find(self) -> set[str]:
        """Raises if the workspace cannot be asked."""
        found = {agent.id for agent in self._agents.list(name=PREFIX) if is_scratch(agent)}
        for agent_id in self._noted - found:
            with suppress(NotFoundError):
                agent = self._agents.summary(agent_id)
                # Someone may have renamed it and put it to use.
                if is_scratch(agent) and not agent.archived:
                    found.add(agent_id)
        self._noted = set(found)
        return found

    def remove(self) -> list[str]:
        """Retire all that are known. Returns those that are left."""
        left = []
        for agent_id in sorted(self._noted | self._made):
            try:
                self._agents.retire(agent_id)
            except WorkspaceError:
                left.append(agent_id)
        self._made, self._noted = set(), set(left)
        self._save(left)
        return left

    def _save(self, agents: Collection[str]) -> None:
        note = {"schema_version": VERSION, "agents": sorted(agents)}
        with suppress(OSError):  # a read-only home is no reason to leave an agent behind
            if agents:
                write_atomic(self._note, json.dumps(note).encode() + b"\n", private=True)
            else:
                self._note.unlink()
