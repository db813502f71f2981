"""An open workspace."""

from __future__ import annotations

from abc import ABC, abstractmethod
from pathlib import Path
from typing import TYPE_CHECKING, Self

from dago_cli.core.agent import Listing
from dago_cli.core.errors import UnsupportedError
from dago_cli.core.hints import suggest
from dago_cli.core.target import Target

if TYPE_CHECKING:
    from dago_cli.workspace.agents import Agents, History
    from dago_cli.workspace.candidates import Candidates
    from dago_cli.workspace.operations import Memory, Pausing, Schedules, Threads, Usage
    from dago_cli.workspace.registry import Registry
    from dago_cli.workspace.rollouts import Rollouts
    from dago_cli.workspace.runs import Runs
    from dago_cli.workspace.thread_files import ThreadFiles


class Workspace(ABC):
    """An open workspace, whose parts are imported on first use. Close it, or use it in `with`."""

    target: Target
    in_process = False  # if so, a read costs no round trip, and a run ends with the command

    @property
    @abstractmethod
    def api(self) -> str:
        """`local`, `fleet`, `deepagents` or `claude`."""

    @property
    @abstractmethod
    def agents(self) -> Agents: ...

    @property
    @abstractmethod
    def registry(self) -> Registry: ...

    @property
    @abstractmethod
    def runs(self) -> Runs: ...

    @property
    def history(self) -> History:
        raise UnsupportedError(
            "This workspace keeps no earlier versions of an agent.",
            instead=f"Check out the earlier version in git and run `{suggest('deploy')}`.",
        )

    @property
    def candidates(self) -> Candidates:
        raise UnsupportedError(
            "This workspace cannot give a new revision a share of the threads.",
            instead="Try it in a staging environment first, and set `after` in dago.toml.",
        )

    @property
    def threads(self) -> Threads:
        raise UnsupportedError(
            "This workspace cannot list, show or cancel threads.",
            instead="The workspace's web pages show them.",
        )

    @property
    def thread_files(self) -> ThreadFiles:
        raise UnsupportedError(
            "This workspace cannot give a thread files, or hand over those that it made.",
            instead="Put the text in the prompt, or use dago's own workspace.",
        )

    @property
    def pausing(self) -> Pausing:
        raise UnsupportedError(
            "This workspace cannot pause an agent.",
            instead=f"`{suggest('threads cancel')}` stops the runs that it has now.",
        )

    @property
    def usage(self) -> Usage:
        raise UnsupportedError(
            "This workspace does not report usage.",
            instead=f"`{suggest('threads show ID')}` has one thread's tokens. "
            "The workspace's web pages have the rest.",
        )

    @property
    def memory(self) -> Memory:
        raise UnsupportedError(
            "This workspace does not show an agent's memory.",
            instead=f"Ask the agent with `{suggest('run')}`.",
        )

    @property
    def schedules(self) -> Schedules:
        raise UnsupportedError(
            "This workspace has no schedules that dago can manage.",
            instead=f"Call `{suggest('run')}` from cron or from a scheduled CI job.",
        )

    @property
    def rollouts(self) -> Rollouts:
        raise UnsupportedError(
            "This workspace cannot give a revision a share of the threads.",
            instead="Try a change in a staging environment first, or use dago's own workspace.",
        )

    def private_agents(self, name: str | None = None) -> Listing:
        """Other people's agents, which `agents.list` omits. Incomplete if the key may not ask."""
        return Listing()

    def confirm_api(self) -> bool:
        """Make sure that the lists came from the right API, before an agent counts as missing.

        True if they must be read again. Raises RefusedError if that cannot be told.
        """
        return False

    def thread_note(self, thread_id: str) -> str | None:
        """What else a user needs in order to start such a thread without dago."""
        return None

    def missing_here(self, agent_id: str, folder: Path) -> tuple[str, ...]:
        """What this machine lacks to run the agent, if it runs here. `folder` may hold a .env."""
        return ()

    @abstractmethod
    def close(self) -> None: ...

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
