"""The value of a --timeout option."""

from __future__ import annotations

import math
from contextlib import suppress


def seconds(text: str) -> float:
    with suppress(ValueError):
        if 0 < float(text) < math.inf:
            return float(text)
    raise ValueError(f"{text!r} is not a number of seconds above 0.")
