"""Finding a text or a regular expression in a reply, as a person would read it."""

from __future__ import annotations

import html
import json
import re
import subprocess
import sys
import unicodedata
from collections.abc import Sequence

SECONDS = 2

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

# `re` cannot be interrupted, and other engines read some patterns differently. So it runs in a
# process of its own, whose watchdog ends it even if dago is killed first.
_SEARCH = """
import faulthandler, json, re, sys
searches, seconds = json.load(sys.stdin)
for pattern, text in searches:
    faulthandler.dump_traceback_later(seconds, exit=True)
    print(int(re.search(pattern, text) is not None), flush=True)
"""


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
    plain = _plain(reply)
    searches = [(pattern, reply if _names_typography(pattern) else plain) for pattern in patterns]
    done = subprocess.run(
        [sys.executable, "-I", "-S", "-c", _SEARCH],
        input=json.dumps([searches, SECONDS]).encode(),
        capture_output=True,
    )
    return [answer == b"1" for answer in done.stdout.split()]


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
