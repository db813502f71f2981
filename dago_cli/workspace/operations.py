"""The optional parts of a workspace, for operating agents that are deployed.

All are safe to call from several threads. A method that a service lacks raises UnsupportedError.
A part's `note` is a sentence to show with its results, such as that they are only the caller's.
"""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Protocol, runtime_checkable

from dago_cli.core.owners import ANYONE, OPERATORS, Owner, OwnerPart

if TYPE_CHECKING:  # every deploy loads this module, and needs none of these
    from dago_cli.core.change import ScheduleChange
    from dago_cli.core.memory import MemoryFile
    from dago_cli.core.schedules import LiveSchedule, Schedule
    from dago_cli.core.threads import ThreadPage, ThreadQuery, Transcript
    from dago_cli.core.usage import UsageRow


class Threads(Protocol):
    @property
    def note(self) -> str | None: ...

    def list(self, query: ThreadQuery) -> ThreadPage: ...

    def transcript(self, thread_id: str) -> Transcript:
        """Raises NotFoundError."""

    def cancel(self, thread_id: str) -> bool:
        """Stop its run or end its pause, and leave the thread usable. False if it had neither.

        Raises NotFoundError.
        """

    def delete(self, thread_id: str) -> None:
        """Cancel its run and delete the thread, if it exists."""


class Pausing(Protocol):
    def pause(self, agent_id: str) -> Sequence[str]:
        """Refuse new runs, and cancel those that are going. Returns the ids of their threads."""

    def resume(self, agent_id: str) -> None: ...

    def is_paused(self, agent_id: str) -> bool: ...


class Usage(Protocol):
    @property
    def note(self) -> str | None: ...

    def rows(
        self,
        agent_id: str | None,
        *,
        since: datetime,
        owner: Owner = ANYONE,
        by: OwnerPart | None = None,
    ) -> Sequence[UsageRow]:
        """The usage of one agent, or of all. Test runs count, since they cost the same.

        `owner` filters the runs, and `by` gives each application or user rows of its own.
        """


class Memory(Protocol):
    def list(self, agent_id: str, owner: Owner = OPERATORS) -> Sequence[MemoryFile]:
        """The operators' files, or those of all the users that `owner` takes, in order."""

    def read(self, agent_id: str, path: str, owner: Owner = OPERATORS) -> bytes:
        """`path` is as `list` gives it. Raises NotFoundError."""

    def delete(self, agent_id: str, path: str, owner: Owner = OPERATORS) -> None:
        """Raises NotFoundError."""


class Schedules(Protocol):
    @property
    def note(self) -> str | None: ...

    def check(self, schedule: Schedule) -> None:
        """Raise UnsupportedError if the service cannot express it. Nothing is sent."""

    def list(self, agent_id: str) -> Sequence[LiveSchedule]:
        """The agent's schedules, including those that dago did not make."""

    def put(self, agent_id: str, schedule: Schedule) -> None:
        """Create or replace the managed schedule of that name."""

    def remove(self, agent_id: str, name: str) -> None:
        """Remove the managed schedule of that name, if it exists."""

    def fire(self, agent_id: str, name: str) -> str:
        """Start a run now, and return its thread's id. Raises NotFoundError.

        A run that would end with this process is waited for.
        """


@runtime_checkable
class PausingSchedules(Schedules, Protocol):
    """Schedules that the service pauses when they fail."""

    def check_restart(self, agent_id: str, name: str) -> None:
        """Raise UnsupportedError if only a person can mend it. Nothing is written."""


@runtime_checkable
class GuardedSchedules(Schedules, Protocol):
    def swap(self, agent_id: str, change: ScheduleChange) -> None:
        """Make the change if `old` is what is live, and `new` what the agent's record asks for.

        Otherwise raise ConflictError.
        """
