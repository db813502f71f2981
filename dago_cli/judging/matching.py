"""Finding a text or a regular expression in a reply, as a person would read it."""

from __future__ import annotations

import html
import math
import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress

SECONDS = 2
MAX_REPEATS = 100_000

_LOOKALIKES = {
    **dict.fromkeys("\u2018\u2019\u201a\u201b\u02bc\u2032\u00b4", "'"),
    **dict.fromkeys("\u201c\u201d\u201e\u201f\u2033", '"'),
    **dict.fromkeys("\u2010\u2011\u2012\u2013\u2212", "-"),
    **dict.fromkeys("\ufe0e\ufe0f", ""),  # they only choose how an emoji is drawn
}
_MARKUP = re.compile(
    r"""
    (?<!\d)\*+ | \*+(?!\d)        # emphasis, but not a product such as 2*3
    | (?<![\w\\])_+ | _+(?!\w)    # emphasis, but not the underscore in a name
    | `+                          # code
    | ^(?:>[ ]?)+                 # a block quote
    | \\(?=[^\w\s]|_)             # the backslash of an escape
    """,
    re.VERBOSE | re.MULTILINE,
)
_LINK = re.compile(r"\[([^][]*)\]\([^][()\s]*\)")
_CHARACTER_ESCAPE = re.compile(r"\\[xuUN]")
_ESCAPE_OR_PLAIN_BRACE = re.compile(r"(\\N\{[^}]*\}|\\.)|\{(?!\d*,?\d*\})", re.DOTALL)
_LEAST_REPEATS = re.compile(r"(\)\s*)?\{(\d+)(?:,\d*)?\}")


def contains(reply: str, text: str) -> bool:
    """Whether the reply has the text, whatever its typography, line breaks and Markdown."""
    if text in reply:
        return True
    if not any(map(str.isalnum, text)):  # such a text is about those very characters
        return False
    wanted, seen = _one_line(_plain(text)), _plain(reply)
    rendered = _plain(html.unescape(_MARKUP.sub("", _LINK.sub(r"\1", seen))))
    return wanted in _one_line(seen) or wanted in _one_line(rendered)


def search(patterns: Sequence[str], reply: str) -> list[bool]:
    """Whether each pattern is found. The list ends before the first one that takes too long."""
    if not patterns:
        return []
    import regex  # unlike re, it takes a timeout

    plain = _plain(reply)
    found = []
    with suppress(TimeoutError):
        for pattern in patterns:
            text = reply if _names_typography(pattern) else plain
            match = regex.search(_with_plain_braces(pattern), text, timeout=SECONDS)
            found.append(match is not None)
    return found


def pattern_fault(pattern: str) -> str | None:
    """Why the pattern cannot be searched for, if there is a reason."""
    import regex

    try:
        re.compile(pattern)  # checks are written in Python's syntax, without the additions of regex
        if _repeats(pattern) > MAX_REPEATS:
            return f"it asks for more than {MAX_REPEATS:,} repeats"
        regex.compile(_with_plain_braces(pattern))
    except (re.error, regex.error, OverflowError, RecursionError) as error:
        return str(error)
    return None


def _with_plain_braces(pattern: str) -> str:
    """The pattern with text such as {id} escaped, which regex would take for a fuzzy match."""
    return _ESCAPE_OR_PLAIN_BRACE.sub(lambda found: found[1] or r"\{", pattern)


def _repeats(pattern: str) -> int:
    """A bound on the copies of one part that regex makes to compile it, which has no timeout."""
    counts = _LEAST_REPEATS.findall(pattern)
    of_groups = math.prod(max(int(count), 1) for group, count in counts if group)
    return of_groups * max([1, *(int(count) for group, count in counts if not group)])


def _names_typography(pattern: str) -> bool:
    """Whether the pattern may ask for a character that the plain reply no longer has."""
    return _plain(pattern) != pattern or _CHARACTER_ESCAPE.search(pattern) is not None


def _plain(text: str) -> str:
    """The text with one spelling for characters that look alike, and none that are invisible."""
    return unicodedata.normalize("NFC", "".join(map(_plain_character, text)))


def _plain_character(character: str) -> str:
    if character in _LOOKALIKES:
        return _LOOKALIKES[character]
    match unicodedata.category(character):
        case "Cf":
            return ""
        case "No":  # ten squared must not become 102
            return character
        case _:
            return unicodedata.normalize("NFKC", character)


def _one_line(text: str) -> str:
    return re.sub(r"\s+", " ", text)
