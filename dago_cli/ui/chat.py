"""The questions of `dago run`: a prompt, the next line of a chat, an approval."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import TextIO

import click

from dago_cli.core.errors import UsageError
from dago_cli.core.runs import Decision, Interrupt, Remark, ToolCall
from dago_cli.ui.output import Output
from dago_cli.ui.prompts import agrees, confirm
from dago_cli.ui.text import one_line
from dago_cli.ui.transcript import show_waiting

MAX_PROMPT_BYTES = 4 * 1024 * 1024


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
    """Offers only what the pause allows. None if the person takes none of it."""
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
    """A "yes" that was typed before the call was shown is no approval of it."""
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
