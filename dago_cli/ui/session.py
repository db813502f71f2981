"""A person's side of `dago run`: showing turns, asking about pauses, and saying how to go on."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING

import click

from dago_cli.core.errors import DagoError, RunPausedError, TimeLimitError
from dago_cli.core.hints import suggest
from dago_cli.core.runs import Event, RunResult
from dago_cli.ui import exits
from dago_cli.ui.chat import ask_approvals, next_line
from dago_cli.ui.output import Output, error_fields
from dago_cli.ui.prompts import can_ask
from dago_cli.ui.text import count, one_line
from dago_cli.ui.transcript import Transcript, show_waiting

if TYPE_CHECKING:
    from dago_cli.ops.talk import Conversation


class Session:
    def __init__(self, out: Output, *, quiet: bool) -> None:
        self._out = out
        self._quiet = quiet
        self._transcript = Transcript(out)

    def show(self, event: Event) -> None:
        if not self._quiet:
            self._transcript.show(event)

    def hold(
        self, talk: Conversation, prompt: str | None, decision: bool | None, *, joined: bool
    ) -> int | None:
        try:
            if decision is not None:
                self._finish(talk, talk.decide(decision))
            elif prompt is not None:
                self._finish(talk, talk.say(prompt))
            elif can_ask() and not self._out.as_json:
                self._chat(talk, joined=joined)
            else:
                self._finish(talk, talk.catch_up())
        except (KeyboardInterrupt, click.Abort):
            self._transcript.end_line()
            if sys.stderr.isatty():
                self._out.note()  # leaves the line with the ^C
            hint = (
                f"To come back to the thread, run:\n    {suggest('run --thread', talk.thread_id)}"
            )
            details = {"thread_id": talk.thread_id}
            error = DagoError("Interrupted.", hint=hint, code="interrupted", details=details)
            self._out.error(error)
            self._out.data(error_fields(error))
            return exits.INTERRUPTED
        except DagoError as error:
            error.details.setdefault("thread_id", talk.thread_id)
            raise
        if not (self._quiet or self._out.as_json):
            self._out.note((f"Thread: {one_line(talk.thread_id)}", "dim"))
        return None

    def _chat(self, talk: Conversation, *, joined: bool) -> None:
        self._out.note(("Type /exit or press Ctrl-D to leave.", "dim"))
        result = talk.catch_up() if joined else None
        while True:
            try:
                if result:
                    self._finish(talk, result)
            except DagoError as error:
                # The thread is still good after a model's error, and the user can try again.
                if error.code not in ("run_failed", "unreadable_thread"):
                    raise
                self._out.error(error)
            if (prompt := next_line()) is None:
                return
            result = talk.say(prompt)

    def _finish(self, talk: Conversation, result: RunResult) -> None:
        self._transcript.end_line()
        while _asks_approval(result) and not result.error and can_ask():
            result = talk.answer(ask_approvals(self._out, result.interrupts))
            self._transcript.end_line()
        if result.status == "paused":
            show_waiting(self._out, result.pending)
        if error := self._error(result):
            error.details |= result.as_json()
            raise error
        if self._quiet:
            self._out.line(result.response.replace("\r\n", "\n").rstrip("\n"))
        self._out.data(result.as_json())

    def _error(self, result: RunResult) -> DagoError | None:
        thread, error = result.thread_id, result.error
        if result.status == "paused":
            start = f"{error.message} " if error else ""
            if other := [each.message for each in result.interrupts if not each.calls]:
                return RunPausedError(
                    "\n".join([f"{start}Thread {thread} is paused.", *other]),
                    hint="dago cannot go on from this pause. "
                    "Once it is settled, send the prompt on a new thread.",
                )
            unseen = "a call that the workspace does not show"
            calls = count(len(result.pending), "call") if result.pending else unseen
            commands = (suggest("run --thread", thread, flag) for flag in ("--approve", "--reject"))
            return RunPausedError(
                f"{start}Thread {thread} is waiting for approval of {calls}.",
                hint="\n    ".join(["To go on, run one of these:", *commands]),
            )
        if error and (isinstance(error, TimeLimitError) or error.code == "stream_lost"):
            error.hint = f"To see what became of it, run:\n    {suggest('run --thread', thread)}"
        elif error and error.code == "run_failed":
            error.hint = f"The thread is {thread}."
        return error


def _asks_approval(result: RunResult) -> bool:
    return bool(result.interrupts) and all(interrupt.calls for interrupt in result.interrupts)
