"""The values of options such as --limit 20."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress


def whole_number(least: int, most: int | None = None) -> Callable[[str], int]:
    """In place of click's range, which puts its own notation in the help and in errors."""
    wanted = f"of {least:,} or more" if most is None else f"from {least:,} to {most:,}"

    def number(text: str) -> int:
        with suppress(ValueError):
            if least <= (value := int(text)) and (most is None or value <= most):
                return value
        raise ValueError(f"{text!r} is not a whole number {wanted}.")

    return number
