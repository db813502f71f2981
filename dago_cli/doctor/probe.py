"""Trying a provider's assumptions on scratch agents, and removing those agents."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass

from dago_cli.config.paths import data_dir
from dago_cli.core.errors import NotFoundError, WorkspaceError
from dago_cli.deploy.interrupts import Shield
from dago_cli.providers.table import provider_of
from dago_cli.system.disk import write_atomic
from dago_cli.system.versioned import DamagedError, versioned
from dago_cli.workspace.base import Workspace
from dago_cli.workspace.probes import (
    PREFIX,
    Assumption,
    ProbeResult,
    Scratch,
    could_not_tell,
    is_scratch,
)

VERSION = 1


@dataclass(frozen=True)
class Tried:
    """An assumption, and whether it held."""

    assumption: Assumption
    outcome: ProbeResult

    @property
    def breaks_deploys(self) -> bool:
        return self.assumption.needed and self.outcome.result == "did_not_hold"


class Probe:
    """One run of `doctor --probe`. Nothing is written before `run`.

    `left` and `fault` are correct after Ctrl-C too.
    """

    def __init__(self, workspace: Workspace) -> None:
        self._sweeper = Sweeper(workspace)
        self.leftovers = self._sweeper.find()
        scratch = Scratch(self._sweeper.made)
        self.probes = provider_of(workspace.target).probes(workspace, scratch)
        self.left: list[str] = []  # the scratch agents that could not be removed
        self.fault: WorkspaceError | None = None  # why there may be more

    def run(self, progress: Callable[[Assumption], None]) -> list[Tried]:
        """Try each assumption. An interrupt is raised only after the clean-up."""
        shield = Shield()

        def try_all() -> list[Tried]:
            tried = []
            try:
                shield.hold(self)
                self._sweeper.remove()  # first, as a leftover can fill a one-agent plan
                for assumption in self.probes.assumptions:
                    if shield.stop.is_set():
                        break
                    progress(assumption)
                    tried.append(Tried(assumption, _outcome(assumption)))
            finally:
                try:
                    self._clean_up()
                finally:
                    shield.let_go(self)
            return tried

        return shield.run(try_all)

    def _clean_up(self) -> None:
        try:
            self._sweeper.find()  # a create whose reply was lost
        except WorkspaceError as error:
            self.fault = error
        self.left = self._sweeper.remove()
        try:
            self.probes.sweep()
        except WorkspaceError as error:
            self.fault = error


def _outcome(assumption: Assumption) -> ProbeResult:
    try:
        return assumption.attempt()
    except WorkspaceError as error:
        return could_not_tell(f"A request failed: {error_words(error)}.")


def error_words(error: WorkspaceError) -> str:
    """An error's code and status, without the server's words, which could name anything."""
    return error.code + (f", HTTP {error.status}" if error.status else "")


class Sweeper:
    """Finds and removes scratch agents, including those of a probe that was killed.

    A list finds most of them. A note on this machine finds those that no list shows.
    """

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
        """The ids of the scratch agents. Raises if the workspace cannot be asked."""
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
