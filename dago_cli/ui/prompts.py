"""Questions. Without a terminal none is asked: the error names the flag to pass."""

from __future__ import annotations

import sys
from typing import Literal

import click

from dago_cli.core.errors import RefusedError, UsageError
from dago_cli.ui.text import plain
from dago_cli.ui.wrapping import wrapped

_CHOICES = " [y/N]:"


def can_ask() -> bool:
    return sys.stdin is not None and sys.stdin.isatty() and sys.stderr.isatty()


def agrees(question: str) -> bool:
    """Ask a yes-or-no question. Only call it when `can_ask()`."""
    # The choices are wrapped with the question, and then left for click to print.
    text = wrapped(plain(question) + _CHOICES).removesuffix(_CHOICES.lstrip()).removesuffix(" ")
    return click.confirm(text, default=False, err=True)


def confirm(question: str, *, yes: bool) -> Literal[True]:
    """Return if the user agrees or passed --yes; raise RefusedError if not."""
    if yes:
        return True
    if not can_ask():
        raise RefusedError(
            f"This needs a confirmation, and there is no terminal to ask on: {question}",
            hint="Pass --yes to confirm.",
            code="confirmation_needed",
        )
    if not agrees(question):
        raise RefusedError("Cancelled. Nothing was changed.", code="declined")
    return True


def ask(label: str, *, otherwise: str, hidden: bool = False) -> str:
    """Ask for a value. `otherwise` says how to give it without a terminal."""
    if not can_ask():
        raise UsageError(f"{label} is missing, and there is no terminal to ask on.", hint=otherwise)
    return str(click.prompt(label, hide_input=hidden, err=True)).strip()
