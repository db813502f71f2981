"""What every workspace can do with threads and runs."""

from __future__ import annotations

from collections.abc import Callable, Generator, Mapping, Sequence
from pathlib import Path
from typing import Protocol

from dago_cli.core.agent import AgentSpec
from dago_cli.core.call_pattern import CallPattern
from dago_cli.core.errors import UnsupportedError
from dago_cli.core.hints import suggest
from dago_cli.core.mocks import Mocks, RealNames
from dago_cli.core.runs import Decision, Ended, Thread, ToolCall, Update

Stream = Generator[Update | Ended, None, None]
Answers = Mapping[str, Sequence[Decision]]  # by interrupt id, one for each call in its place


class Runs(Protocol):
    """Starts threads, and runs agents on them.

    Safe to call from several threads.

    A stream is requested once and never again. It ends with `Ended`, or raises TimeLimitError after
    `timeout` seconds. Leaving it early stops a local run, and leaves a remote one going.

    `max_steps` bounds a run's model calls, subagents included. A service that has no such limit
    ignores it, and the reader of the stream counts `Stepped`.
    """

    def for_project(self, folder: Path, *, warn: Callable[[str], None] | None = None) -> Runs:
        """The same runs. Those made in this process look for provider keys from this folder."""
        return self

    def at(self, revision: str) -> Runs:
        """The same runs. New threads keep to this revision, where a service can do that."""
        return self

    def on_candidate(self, revision: str, tools: RealNames) -> Runs:
        """Runs whose new threads check this one of `Workspace.candidates`. They can mock."""
        raise UnsupportedError("This workspace has no candidates.", instead="Test a draft.")

    def keeps_limits(self) -> bool:
        """Whether a run ends by itself at the agent's `limits`, or at the default for steps."""
        return False

    def can_hold_back(self) -> bool:
        """Whether `holding_back` has any effect. Elsewhere only a gate stops a call."""
        return False

    def holding_back(self, calls: Sequence[CallPattern]) -> Runs:
        """The same runs. Each ends at such a call, a subagent's too, which is not made."""
        return self

    def can_mock(self) -> bool:
        """Whether `with_mocks` has any effect. A deployed agent calls its real tools."""
        return False

    def with_mocks(self, mocks: Mocks, *, only_mocks: bool = False) -> Runs:
        """Runs for one thread, whose mocked tools are answered without a call.

        With `only_mocks`, a call to any other MCP tool ends the run, and is not made.
        """
        return self

    def is_mocked(self, call: ToolCall) -> bool:
        """Whether a mock would answer this call, so that approving it is harmless."""
        return False

    def require_runnable(self, spec: AgentSpec) -> None:
        """Raise whatever is known beforehand to stop a run of such an agent. Most cannot tell."""
        return

    def create_thread(self, agent_id: str, *, test: bool = False) -> str:
        """The id of a new thread. `test` keeps it out of the workspace's inbox and usage."""

    def thread(self, thread_id: str) -> Thread:
        """Raises NotFoundError."""

    def send(
        self,
        thread_id: str,
        agent_id: str,
        prompt: str,
        *,
        timeout: float | None,
        max_steps: int | None = None,
    ) -> Stream:
        """Run the agent on a prompt."""

    def resume(
        self,
        thread_id: str,
        agent_id: str,
        answers: Answers,
        *,
        timeout: float | None,
        max_steps: int | None = None,
    ) -> Stream:
        """Continue a paused run."""

    def can_retry(self) -> bool:
        """Whether `retry` works here."""
        return False

    def retry(
        self, thread_id: str, agent_id: str, *, timeout: float | None, max_steps: int | None = None
    ) -> Stream:
        """Take a failed run on from its last checkpoint."""
        prompt = suggest("run --thread", thread_id, "Go on.")
        raise UnsupportedError(
            "This workspace cannot retry a failed run.", instead=f"Send a prompt:\n    {prompt}"
        )

    def discard(self, thread_id: str) -> bool:
        """Delete the thread if no prompt has reached it, and say whether it was. Most cannot."""
        return False

    def abandon(self, thread_id: str) -> None:
        """Stop the thread's run where the workspace can, and end its pause if it has one."""
