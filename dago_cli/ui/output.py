"""The terminal's output: results go to stdout, and everything else to stderr."""

from __future__ import annotations

import json
import os
import shutil
import sys
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any, TextIO

import click

from dago_cli.core.errors import DagoError, Problem, ProjectError
from dago_cli.core.secret import hide_api_keys
from dago_cli.ui.streams import discard
from dago_cli.ui.text import one_line, plain
from dago_cli.ui.wrapping import wrapped

SCHEMA_VERSION = 1
_INSET = 6

_STYLES: Mapping[str, Mapping[str, Any]] = {
    "good": {"fg": "green"},
    "bad": {"fg": "red"},
    "warn": {"fg": "yellow"},
    "accent": {"fg": "cyan"},
    "strong": {"bold": True},
    "dim": {"dim": True},
}

Span = str | tuple[str, str]  # text, or text and the name of a style


class Output:
    """A command states its result twice: as `data` for --json, and as lines for people.

    Only the one that was asked for is printed. All text is made safe here.

    A failed write never raises, so that `| head -1` cannot stop a deploy half way.
    """

    def __init__(
        self, *, as_json: bool = False, stdout: TextIO | None = None, stderr: TextIO | None = None
    ) -> None:
        self.stdout, self.stderr = stdout or sys.stdout, stderr or sys.stderr
        self.as_json, self.as_text = as_json, not as_json
        self._json_indent: int | None = 2
        self._lock = threading.RLock()
        self._status_width = 0
        self._warned: set[str] = set()
        self.failure: OSError | None = None  # why stdout takes no more text

    @property
    def is_terminal(self) -> bool:
        return self.stdout.isatty()

    def data(self, fields: Mapping[str, Any]) -> None:
        """The result under --json. Call it once."""
        if self.as_json:
            self.document({"schema_version": SCHEMA_VERSION, **fields})

    def document(self, value: Any) -> None:
        """Print JSON whether or not --json was given."""
        self._write(self.stdout, to_json(value, self._json_indent) + "\n")

    def next_result(self) -> None:
        """Begin one of a series of results. Each has its own warnings, and one line of JSON."""
        self._warned.clear()
        self._json_indent = None

    def line(self, *spans: Span, indent: int | None = None) -> None:
        """A line of the result for people. A terminal gets it `wrapped`."""
        self.piece(_fitted(self.stdout, spans, indent) + "\n")

    def verbatim(self, *spans: Span) -> None:
        """A line of the result that is there to be copied or compared, and is never wrapped."""
        self.piece(_styled(self.stdout, spans) + "\n")

    def piece(self, safe_text: str) -> None:
        """Part of a result, which the caller has made safe."""
        if self.as_text:
            self._write(self.stdout, safe_text)

    def raw(self, content: bytes) -> None:
        """A file as it is, for a pipe. A terminal must not be given it."""
        with self._lock:
            self._send(self.stdout, content)

    @contextmanager
    def folded(self, label: str, language: str = "text") -> Iterator[None]:
        """Marks a long part of the result, such as a diff, which a web page may fold away."""
        yield

    def require_reader(self) -> None:
        """For a command whose only work is to print: stop once nothing takes its output."""
        if self.failure:
            raise DagoError("Stopped, because nothing takes the output.", code="output_closed")

    def detail(self, message: str, style: str = "") -> None:
        """A line that is set in below the one that it explains."""
        self.line(" " * _INSET, (message, style), indent=_INSET)

    def fields(self, rows: Iterable[tuple[str, Span | None]]) -> None:
        """Labelled values, aligned. Rows without a value are left out."""
        shown = [(label, value) for label, value in rows if value]
        width = max((len(label) for label, _ in shown), default=0) + 1
        for label, value in shown:
            text, style = text_and_style(value)
            self.hanging((f"  {label + ':':<{width}} ", "dim"), (one_line(text), style))

    def hanging(self, label: tuple[str, str], value: tuple[str, str]) -> None:
        """A value beside its label, with its later lines below its first."""
        (text, style), indent = value, len(label[0])
        self.line(label, (text.replace("\n", "\n" + " " * indent), style), indent=indent)

    def table(self, headers: Sequence[str], rows: Iterable[Sequence[Span]]) -> None:
        """A table on a terminal; tab-separated rows with no header when piped."""
        if not self.as_text:
            return
        cells = [
            [(one_line(text), style) for text, style in map(text_and_style, row)] for row in rows
        ]
        if self.is_terminal:
            from dago_cli.ui.table import print_table

            print_table(self.stdout, headers, cells, colour=has_colour(self.stdout))
        else:
            for row in cells:
                self.verbatim("\t".join(text for text, _ in row))

    def overview(self, headers: Sequence[str], rows: Iterable[Sequence[Span]]) -> None:
        """The table that sums up a command on many agents."""
        self.table(headers, rows)

    def note(self, *spans: Span, indent: int | None = None) -> None:
        """Progress or advice."""
        self._write(self.stderr, _fitted(self.stderr, spans, indent) + "\n")

    def remark(self, *spans: Span) -> None:
        """A note on what the JSON shows by itself, so --json leaves it out."""
        if not self.as_json:
            self.note(*spans)

    def status(self, text: str) -> None:
        """A passing line on a terminal, which the next output replaces."""
        if not self.stderr.isatty():
            return
        text = one_line(text)[: shutil.get_terminal_size().columns - 1]
        with self._lock:
            self._send(self.stderr, f"\r{' ' * self._status_width}\r{text}")
            self._status_width = len(text)

    def warn(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            self.note(("Warning: ", "warn"), message)

    def hint(self, message: str) -> None:
        """Advice that is given once, however many agents it is true of."""
        if message not in self._warned:
            self._warned.add(message)
            self.note((message, "dim"))

    def problems(self, problems: Iterable[Problem], *, folder: str = "") -> None:
        for problem in problems:
            style = "bad" if problem.severity == "error" else "warn"
            place = one_line(f"{folder}/{problem.place}" if folder else problem.place)
            self.note((f"{place}: {problem.severity}: ", style), problem.message)
            self.note(("  fix: ", "dim"), problem.fix)

    def error(self, error: DagoError, *, folder: str = "") -> None:
        """Tell people about a failure. `error_fields` gives its JSON."""
        if isinstance(error, ProjectError):
            self.problems(error.problems, folder=folder)
        self.note((f"Error in {one_line(folder)}: " if folder else "Error: ", "bad"), str(error))
        if error.hint:
            self.note(error.hint)

    def _write(self, stream: TextIO, text: str) -> None:
        with self._lock:
            if self._status_width:
                self.status("")
            self._send(stream, text)

    def _send(self, stream: TextIO, text: str | bytes) -> None:
        try:
            click.echo(text, file=stream, nl=False, color=has_colour(stream))
        except OSError as error:
            discard(stream.fileno())
            if stream is self.stdout:
                self.failure = error


def error_fields(error: DagoError) -> dict[str, Any]:
    return {
        **error.details,
        "error": {"code": error.code, "message": error.message, "hint": error.hint},
    }


def to_json(value: Any, indent: int | None = 2) -> str:
    # JSON escapes controls itself. The other escape hides `##[command]` from CI runners.
    text = json.dumps(value, indent=indent, default=_encode)
    return hide_api_keys(text).replace("##[", "#\\u0023[")


def has_colour(stream: TextIO) -> bool:
    return stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def _encode(value: object) -> str:
    if isinstance(value, datetime):
        return value.isoformat()
    if isinstance(value, Path):
        return str(value)
    raise TypeError(f"{type(value).__name__} has no JSON form")


def text_and_style(span: Span) -> tuple[str, str]:
    return (span, "") if isinstance(span, str) else span


def _styled(stream: TextIO, spans: Sequence[Span]) -> str:
    pairs = [*map(text_and_style, spans)]
    if not has_colour(stream):
        # Joined first, so that no two harmless spans add up to a runner command.
        return plain("".join(text for text, _ in pairs))
    return "".join(
        click.style(plain(text), **_STYLES[style]) if style else plain(text)
        for text, style in pairs
    )


def _fitted(stream: TextIO, spans: Sequence[Span], indent: int | None) -> str:
    text = _styled(stream, spans)
    return wrapped(text, indent) if stream.isatty() else text
