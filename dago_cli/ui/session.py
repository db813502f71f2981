"""A person's side of `dago run`: what they are shown, and what they are asked."""

from __future__ import annotations

from dago_cli.core.errors import DagoError
from dago_cli.core.runs import Decision, Event, RunResult, Text, ToolCall
from dago_cli.core.usage import Tokens, by_model
from dago_cli.ui.chat import ask_decision, next_line
from dago_cli.ui.output import Output, error_fields
from dago_cli.ui.prompts import can_ask
from dago_cli.ui.text import one_line
from dago_cli.ui.transcript import LiveTranscript, show_waiting
from dago_cli.ui.usage import usage_text


class Screen:
    """`usage` is that of all the turns that it has heard."""

    def __init__(self, out: Output, *, quiet: bool) -> None:
        self._out = out
        self._quiet = quiet
        self._transcript = LiveTranscript(out)
        self.usage: tuple[Tokens, ...] = ()

    def show(self, event: Event) -> None:
        if not self._quiet:
            self._transcript.show(event)

    def decide(self, call: ToolCall, allowed: tuple[str, ...]) -> Decision | None:
        self._transcript.end_line()
        return ask_decision(self._out, call, allowed) if can_ask() else None

    def next_prompt(self) -> str | None:
        return next_line()

    def hear(self, result: RunResult) -> None:
        self._transcript.end_line()
        self.usage = by_model([*self.usage, *result.usage])
        for pause in result.interrupts:
            for call in pause.calls:
                show_waiting(self._out, call, pause.allows(call))
        if self._quiet and result.status == "completed":
            self._transcript.show(Text(result.response.rstrip("\r\n") + "\n", True))

    def mind(self, error: DagoError) -> None:
        self._out.error(error)

    def interrupted(self, error: DagoError) -> None:
        self._transcript.end_line()
        if self._out.stderr.isatty():
            self._out.note()  # leaves the line with the ^C
        self._out.error(error)
        self._out.data(error_fields(error))

    def close(self, thread_id: str | None) -> None:
        if self._quiet or self._out.as_json:
            return
        if used := usage_text(self.usage):
            self._out.note((f"Usage: {used}", "dim"))
        if thread_id:
            self._out.note((f"Thread: {one_line(thread_id)}", "dim"))
