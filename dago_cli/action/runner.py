"""Everything that the Action says to the runner: the log, annotations, outputs and the summary."""

from __future__ import annotations

import os
import secrets
import sys
from collections.abc import Mapping
from pathlib import Path

from dago_cli.core.secret import api_key
from dago_cli.ui.text import plain

SUMMARY_BYTES = 1_000_000  # GitHub drops a summary of more than 1 MiB
_ANNOTATION_CHARACTERS = 4_000


def mask(secret: str) -> None:
    """Hide it in all of dago's text, and in the rest of the job's log."""
    for line in filter(None, map(str.strip, secret.splitlines())):
        api_key(line)
        _write(f"::add-mask::{_escaped(line)}")


def log(text: str) -> None:
    if text.strip():
        _write(plain(text.rstrip("\n")))


def annotate(level: str, message: str, *, file: str | None = None, line: int | None = None) -> None:
    place = {"file": file, "line": line and str(line), "title": "dago"}
    properties = ",".join(
        f"{name}={_escaped(plain(value)).replace(':', '%3A').replace(',', '%2C')}"
        for name, value in place.items()
        if value
    )
    _write(f"::{level} {properties}::{_escaped(plain(message)[:_ANNOTATION_CHARACTERS])}")


def set_outputs(outputs: Mapping[str, str]) -> None:
    end = f"dago-{secrets.token_hex(16)}"  # no value can guess it, and so none can end early
    _append("GITHUB_OUTPUT", "".join(f"{n}<<{end}\n{v}\n{end}\n" for n, v in outputs.items()))


def add_summary(markdown: str) -> None:
    _append("GITHUB_STEP_SUMMARY", markdown)


def _append(variable: str, text: str) -> None:
    if path := os.environ.get(variable):
        with Path(path).open("ab") as file:
            file.write(text.encode(errors="replace"))


def _escaped(text: str) -> str:
    return text.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A")


def _write(line: str) -> None:
    sys.stdout.write(line + "\n")
    sys.stdout.flush()
