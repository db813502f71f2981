"""A run as it happens: the agent's words on stdout, and its tool calls on stderr."""

from __future__ import annotations

import json
import math
import re
import shutil
import sys

from dago_cli.core.runs import Called, Event, Text, ToolCall, Waiting
from dago_cli.ui.output import Output
from dago_cli.ui.text import cut_to, one_line, plain
from dago_cli.ui.wrapping import Rows, margin_of, width

_WORD = "\r" + "".join(map(chr, range(0x21, 0x7F)))
_BULLET = re.compile(r" *([-*+]|\d+\.)(?= |$)")


class SafeText:
    """Does to a stream of pieces what `plain` does to the whole text.

    A runner command or a key can be split between pieces, but not between words. So the last
    word is held back until it is complete.
    """

    def __init__(self) -> None:
        self._held = ""
        self._mid_line = False

    def feed(self, piece: str) -> str:
        whole = piece.rstrip(_WORD)
        if not whole:
            self._held += piece
            return ""
        ready, self._held = self._held + whole, piece[len(whole) :]
        return self._safe(ready)

    def flush(self) -> str:
        ready, self._held = self._held, ""
        return self._safe(ready)

    def _safe(self, text: str) -> str:
        start = "x" if self._mid_line else " "  # tells `plain` where in its line the text begins
        safe = plain(f"{start} " + text.replace("\r\n", "\n"))
        self._mid_line = bool(safe.rpartition("\n")[2].strip())
        return safe[2:]


class FlowingText:
    """Wraps a reply as it streams. A block of code is left as it is, so that it can be copied."""

    def __init__(self) -> None:
        self._held = ""  # the last word, which may go on, and the gap before it
        self._rows: Rows | None = None  # of the line that has begun
        self._in_code = False

    def feed(self, piece: str) -> str:
        *ended, rest = (self._held + piece).split("\n")
        text = "".join(self._end_line(line) + "\n" for line in ended)
        # Scripts with wide characters need no spaces, and a row can end after any character.
        ready = rest if width(rest[-1:]) == 2 else rest.rpartition(" ")[0].rstrip(" ")
        self._held = rest[len(ready) :]
        return text + (self._add(ready) if ready else "")

    def flush(self) -> str:
        held, self._held = self._held, ""
        return self._end_line(held)

    def _end_line(self, words: str) -> str:
        text, self._rows = self._add(words), None
        return text

    def _add(self, words: str) -> str:
        if self._rows is None:
            self._in_code ^= words.lstrip().startswith("```")
            bullet = _BULLET.match(words)
            self._rows = Rows(bullet.end() + 1 if bullet else margin_of(words))
        return words if self._in_code else self._rows.add(words)


class LiveTranscript:
    def __init__(self, out: Output) -> None:
        self._out = out
        self._text, self._flow = SafeText(), FlowingText()
        self._open_line = False

    def show(self, event: Event) -> None:
        self._out.require_reader()
        if isinstance(event, Text):
            if event.first:
                self.end_line()
            self._write(self._flowing(self._text.feed(event.text)))
            return
        if isinstance(event, Waiting):
            # The reply may go on where it broke off, so a pipe gets no line break in it.
            if self._open_line and self._out.is_terminal:
                self._write("\n")
            again = f" Trying again in {math.ceil(event.seconds)} s." if event.seconds else ""
            self._out.note((f"{one_line(event.reason)}{again}", "warn"))
            return
        self.end_line()
        if isinstance(event, Called):
            call = event.call
            who = f"{call.subagent}: " if call.subagent else ""
            args = json.dumps(call.args, ensure_ascii=False)
            self._out.note((_fitted(f"> {who}{call.name} {args}"), "dim"))
        else:
            self._out.note((_fitted(f"! {event.name}: {event.reason}"), "warn"))

    def end_line(self) -> None:
        self._write(self._flowing(self._text.flush()) + self._flow.flush())
        if self._open_line:
            self._write("\n")
        self._text, self._flow = SafeText(), FlowingText()

    def _flowing(self, text: str) -> str:
        return self._flow.feed(text) if self._out.is_terminal else text

    def _write(self, text: str) -> None:
        if text and not self._out.as_json:
            self._out.piece(text)
            self._open_line = not text.endswith("\n")


def show_waiting(out: Output, call: ToolCall, allowed: tuple[str, ...]) -> None:
    """Print a call that waits, with its arguments in full, since a person approves those."""
    need = " needs approval" if "approve" in allowed else " needs an answer"
    out.note((one_line(call.name), "strong"), need, ":" if call.args else ".")
    for name, value in call.args.items():
        shown = json.dumps(value, ensure_ascii=False, indent=2).replace("\n", "\n  ")
        out.note((f"  {one_line(name)}: ", "dim"), shown, indent=6)


def _fitted(text: str) -> str:
    room = max(shutil.get_terminal_size().columns, 40) if sys.stderr.isatty() else 300
    return cut_to(room, text)
