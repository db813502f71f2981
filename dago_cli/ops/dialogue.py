"""Holding a conversation for a person: answering its pauses, and saying how to go on from one."""

from __future__ import annotations

from typing import Protocol

from dago_cli.core import limits
from dago_cli.core.errors import (
    DagoError,
    LimitError,
    RefusedError,
    RunPausedError,
    StepLimitError,
    TimeLimitError,
)
from dago_cli.core.hints import suggest
from dago_cli.core.runs import FAILED, Decision, RunResult, Thread, ToolCall, kind_of
from dago_cli.core.words import count
from dago_cli.ops.conversation import Conversation
from dago_cli.workspace.operations import Threads
from dago_cli.workspace.runs import Answers

_FLAGS = {"approve": ("--approve",), "reject": ("--reject",), "respond": ("--respond", "TEXT")}
# After these the thread is still good, and the person can try again.
_PASSING = (*FAILED, "unreadable_thread", "step_limit", "cancelled", *limits.NAMES)


def answer_command(thread_id: str, pause_id: str, kind: str) -> str:
    """The command that gives this kind of decision to this pause, and to no other."""
    return suggest("run --thread", thread_id, "--pause", pause_id, *_FLAGS[kind])


def require_first_pause(threads: Threads, thread: Thread, decision: Decision) -> None:
    """Refuse an answer that names no pause, unless the thread has had only one."""
    if threads.transcript(thread.id).is_at_first_pause:
        return
    calls = ", ".join(call.name for each in thread.interrupts for call in each.calls)
    raise RefusedError(
        f"Thread {thread.id} may have paused before, so an answer must name its pause.",
        hint=f"To answer {calls or 'the pause that this machine saw last'}, run:\n    "
        + answer_command(thread.id, str(thread.pause_id), kind_of(decision)),
        code="pause_needed",
    )


class Person(Protocol):
    def decide(self, call: ToolCall, allowed: tuple[str, ...]) -> Decision | None:
        """None leaves the thread paused."""

    def next_prompt(self) -> str | None:
        """None ends the chat."""

    def hear(self, result: RunResult) -> None:
        """A turn is over, well or not."""

    def mind(self, error: DagoError) -> None:
        """A turn failed, and the chat goes on."""


class Dialogue:
    """A conversation with a person, who answers its pauses.

    A draft's thread has no id and ends with this process, so no hint leads back to it.
    """

    def __init__(self, talk: Conversation, person: Person) -> None:
        self._talk = talk
        self._person = person
        self._lasts = bool(talk.thread_id)

    def finish(self, result: RunResult) -> RunResult:
        """See a turn through its pauses. Unless it completes, raise with the result as details."""
        while answers := self._answers(result):
            result = self._talk.answer(answers)
        self._person.hear(result)
        if error := self._error(result):
            error.details |= result.as_json()
            raise error
        return result

    def chat(self, result: RunResult | None) -> None:
        """`result` is the turn that the thread is at, if it has one."""
        while True:
            try:
                if result:
                    self.finish(result)
            except DagoError as error:
                if error.code not in _PASSING:
                    raise
                self._person.mind(error)
            if (prompt := self._person.next_prompt()) is None:
                return
            result = self._talk.say(prompt)

    def interrupted(self, *, goes_on: bool) -> DagoError:
        """What to tell someone who pressed Ctrl-C."""
        thread = self._talk.thread_id
        hint = f"To come back to the thread, run:\n    {suggest('run --thread', thread)}"
        if goes_on := goes_on and self._talk.working:
            hint += f"\nTo stop the run:\n    {suggest('threads cancel', thread, agent=None)}"
        return DagoError(
            "Interrupted. The run goes on in the workspace." if goes_on else "Interrupted.",
            hint=hint if self._lasts else None,
            code="interrupted",
            details={"thread_id": thread or None},
        )

    def _answers(self, result: RunResult) -> Answers:
        """A decision for every call that waits, or none at all."""
        answers: dict[str, list[Decision]] = {}
        if result.error or not all(pause.calls for pause in result.interrupts):
            return {}
        for pause in result.interrupts:
            for call in pause.calls:
                if (decision := self._person.decide(call, pause.allows(call))) is None:
                    return {}
                answers.setdefault(pause.id, []).append(decision)
        return answers

    def _error(self, result: RunResult) -> DagoError | None:
        thread, error = result.thread_id, result.error
        if result.status == "paused":
            return self._pause_error(result)
        retry = suggest("run --thread", thread, "--retry")
        if isinstance(error, StepLimitError | LimitError):
            error.hint = "Allow more with --max-steps."
            if isinstance(error, LimitError):
                error.hint = f"To allow more, raise `{limits.PREFIX}{error.code}` in agent.json."
            if self._lasts and self._talk.can_retry and result.tool_calls:
                error.hint += f" To go on without repeating a call, use:\n    {retry}"
        elif not (error and self._lasts):
            return error
        elif isinstance(error, TimeLimitError) or error.code == "stream_lost":
            error.hint = f"To see what became of it, run:\n    {suggest('run --thread', thread)}"
        elif error.code in FAILED and self._talk.can_retry:
            error.hint = f"To go on from where it failed, run:\n    {retry}"
        elif error.code in FAILED:
            error.hint = f"The thread is {thread}."
        return error

    def _pause_error(self, result: RunResult) -> RunPausedError:
        thread = f"Thread {result.thread_id}" if self._lasts else "The draft"
        start = f"{result.error.message} {thread}" if result.error else thread
        if other := [pause.message for pause in result.interrupts if not pause.calls]:
            return RunPausedError(
                "\n".join([f"{start} is paused.", *other]),
                hint="dago cannot go on from this pause. "
                "Once it is settled, send the prompt on a new thread.",
            )
        allowed = [pause.allows(call) for pause in result.interrupts for call in pause.calls]
        wish = "approval of" if all("approve" in kinds for kinds in allowed) else "an answer to"
        calls = count(len(allowed), "call")
        return RunPausedError(
            f"{start} is waiting for {wish} "
            f"{calls if allowed else 'a call that the workspace does not show'}.",
            hint=self._ways_on(result.thread_id, result.pause_id, allowed),
        )

    def _ways_on(self, thread: str, pause_id: str | None, allowed: list[tuple[str, ...]]) -> str:
        if not self._lasts:
            return "A draft's thread is not kept. To answer, run the prompt on a terminal."
        if pause_id is None:
            return "Answer in the workspace, or with the command that was printed at the pause."
        if not all(_FLAGS.keys() & set(kinds) for kinds in allowed):
            return "dago cannot give the decision that it takes. Answer it in the workspace."
        shared = [kind for kind in _FLAGS if all(kind in each for each in allowed)]
        commands = [answer_command(thread, pause_id, kind) for kind in shared]
        if not commands:
            return f"To answer each call, run on a terminal:\n    {suggest('run --thread', thread)}"
        return "\n    ".join([f"To go on, run{' one of these' * (len(commands) > 1)}:", *commands])
