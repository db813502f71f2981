"""Breaking text at spaces, so that a terminal does not break it within a word."""

from __future__ import annotations

import re
import shutil
import textwrap


class _Wrapper(textwrap.TextWrapper):
    # A quoted command counts as one word, so that it can be copied from one line.
    wordsep_simple_re = re.compile(r"(\s+|(?<!\S)`[^`]{1,70}`\S*)")


def wrapped(text: str) -> str:
    """A line that is set in by four is a command or a quotation, and is left whole."""
    return "\n".join(
        line if line.startswith("    ") else fill(line, " " * (len(line) - len(line.lstrip()) + 2))
        for line in text.split("\n")
    )


def fill(line: str, indent: str = "", *, margin: int = 0) -> str:
    """`indent` starts each later line. `margin` is how many columns the caller keeps."""
    return _Wrapper(
        max(shutil.get_terminal_size().columns - margin, 20),
        subsequent_indent=indent,
        break_long_words=False,
        break_on_hyphens=False,
    ).fill(line)
