"""The terminal's side of `dago run`: showing a run, and asking for prompts and approvals."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import TextIO

import click

from dago_cli.core.errors import DagoError, UsageError
from dago_cli.core.runs import Decision, Event, Interrupt, Remark, RunResult, Text, ToolCall
from dago_cli.core.usage import Tokens, by_model
from dago_cli.ui.output import Output, error_fields
from dago_cli.ui.prompts import agrees, can_ask, confirm
from dago_cli.ui.text import one_line
from dago_cli.ui.transcript import LiveTranscript, show_waiting
from dago_cli.ui.usage import usage_text

MAX_PROMPT_BYTES = 4 * 1024 * 1024


class Screen:
    """Shows a conversation and asks its questions. `usage` is the sum over its turns."""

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


def piped_prompt(stdin: TextIO | None) -> str:
    """What standard input holds; nothing if it is closed or a terminal."""
    if stdin is None or stdin.isatty():
        return ""
    content = getattr(stdin, "buffer", stdin).read(MAX_PROMPT_BYTES + 1)
    if len(content) > MAX_PROMPT_BYTES:
        raise UsageError(f"The prompt is larger than {MAX_PROMPT_BYTES >> 20} MiB.")
    text = content if isinstance(content, str) else content.decode("utf-8-sig", "surrogateescape")
    return text.replace("\r\n", "\n").rstrip("\n")


def checked(prompt: str) -> str:
    if "\0" in prompt or prompt.encode(errors="ignore").decode() != prompt:
        raise UsageError(
            "The prompt is not UTF-8 text.",
            hint="Save it as UTF-8. Windows PowerShell's `>` writes UTF-16.",
        )
    return prompt


def next_line() -> str | None:
    """The next thing that the user says, or None when they leave."""
    if sys.platform != "win32" and sys.stdin is sys.__stdin__ and sys.stdout.isatty():
        with suppress(ImportError):
            import readline  # gives input() editing and history

            if "libedit" not in (readline.__doc__ or ""):
                # Otherwise each line of a paste is sent as a prompt of its own.
                readline.parse_and_bind("set enable-bracketed-paste on")
    while True:
        try:
            if sys.stdout.isatty():
                line = input("\nyou> ")
            else:
                click.echo("\nyou> ", nl=False, err=True)
                line = input()
        except EOFError:
            click.echo(err=True)
            return None
        if line.strip() in ("/exit", "/quit"):
            return None
        if line.strip():
            return checked(line)


def ask_decision(out: Output, call: ToolCall, allowed: tuple[str, ...]) -> Decision | None:
    """Ask for one of the answers that the pause allows. None if the person gives none."""
    name = one_line(call.name)
    _discard_typed_ahead()
    show_waiting(out, call, allowed)
    if "approve" in allowed and agrees(f"Run {name}?"):
        return True
    if "respond" in allowed:
        label = f"Your answer (none {'rejects' if 'reject' in allowed else 'leaves'} it)"
        if answer := click.prompt(label, default="", show_default=False, err=True).strip():
            return Remark("respond", checked(answer))
    declined = "approve" in allowed or "respond" in allowed
    return False if "reject" in allowed and (declined or agrees(f"Reject {name}?")) else None


def confirm_calls(out: Output, interrupts: Sequence[Interrupt]) -> None:
    """Show every call that waits, and return only if the person approves them all."""
    waiting = [(call, each.allows(call)) for each in interrupts for call in each.calls]
    _discard_typed_ahead()
    for call, allowed in waiting:
        show_waiting(out, call, allowed)
    confirm(f"Run {', '.join(one_line(call.name) for call, _ in waiting)}?", yes=False)


def _discard_typed_ahead() -> None:
    """Drop waiting input, since a "yes" typed before the call was shown does not approve it."""
    try:
        descriptor = sys.stdin.fileno()
    except OSError:  # a stand-in for a terminal
        return
    if sys.platform == "win32":
        import msvcrt

        while msvcrt.kbhit():
            msvcrt.getwch()
    else:
        import termios

        with suppress(termios.error):
            termios.tcflush(descriptor, termios.TCIFLUSH)
