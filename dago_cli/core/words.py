"""Numbers and lists in a sentence, and what a name may hold."""

import re
from collections.abc import Sequence

# Also line breaks, halves of a character, and the marks that make text read backwards.
_CONTROL = r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"


def has_control_character(text: str) -> bool:
    """Unlike `str.isprintable`, this allows a no-break space, a joined emoji and a new letter."""
    return re.search(_CONTROL, text) is not None


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def first_few(names: Sequence[str], most: int = 5) -> str:
    """A list cut short, such as "a, b, c and 4 more"."""
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if names[most:] else "")
