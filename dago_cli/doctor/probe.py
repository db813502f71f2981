"""Trying a provider's assumptions on scratch agents."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from dago_cli.core.errors import WorkspaceError
from dago_cli.deploy.interrupts import Shield
from dago_cli.doctor.scratch import Sweeper
from dago_cli.providers.table import provider_of
from dago_cli.workspace.base import Workspace
from dago_cli.workspace.probes import Assumption, ProbeResult, Scratch, could_not_tell


@dataclass(frozen=True)
class Tried:
    assumption: Assumption
    outcome: ProbeResult

    @property
    def breaks_deploys(self) -> bool:
        return self.assumption.needed and self.outcome.result == "did_not_hold"


class Probe:
    """Making one only reads. `left` and `fault` are true to the workspace after Ctrl-C too."""

    def __init__(self, workspace: Workspace) -> None:
        self._sweeper = Sweeper(workspace)
        self.leftovers = self._sweeper.find()
        scratch = Scratch(self._sweeper.made)
        self.probes = provider_of(workspace.target).probes(workspace, scratch)
        self.left: list[str] = []  # the scratch agents that could not be removed
        self.fault: WorkspaceError | None = None  # why there may be more

    def run(self, progress: Callable[[Assumption], None]) -> list[Tried]:
        """An interrupt lets the request under way end, and is raised after the clean-up."""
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
    """The server's own words are left out, because they could name anything."""
    return error.code + (f", HTTP {error.status}" if error.status else "")
