"""The values of options such as --since 24h and --timeout 30."""

from __future__ import annotations

import math
import re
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
