"""Parsers for the values of options such as --since 24h, --timeout 30 and --limit 20."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_LONGEST = timedelta(days=36_500)


def duration(text: str) -> timedelta:
    if match := re.fullmatch(r"([0-9]{1,8})([smhdw])", text):
        if (length := timedelta(**{_UNITS[match[2]]: int(match[1])})) > _LONGEST:
            raise ValueError(f"{text!r} is more than 100 years.")
        return length
    raise ValueError(f"{text!r} is not a length of time, such as 30s, 15m, 24h, 90d or 2w.")


def seconds(text: str) -> float:
    with suppress(ValueError):
        if 0 < float(text) < math.inf:
            return float(text)
    raise ValueError(f"{text!r} is not a number of seconds above 0.")


def whole_number(least: int, most: int | None = None) -> Callable[[str], int]:
    """A parser for a number in a range. click's own puts its notation in help and errors."""
    wanted = f"of {least:,} or more" if most is None else f"from {least:,} to {most:,}"

    def number(text: str) -> int:
        with suppress(ValueError):
            if least <= (value := int(text)) and (most is None or value <= most):
                return value
        raise ValueError(f"{text!r} is not a whole number {wanted}.")

    return number
