"""How often, and how patiently, a deploy tries again."""

from __future__ import annotations

import random
from time import sleep

ATTEMPTS = 8


def pause(attempt: int) -> None:
    """Wait before the next try. The jitter keeps competing deployers from meeting again."""
    sleep(min(0.25 * 2**attempt, 5.0) * random.uniform(0.5, 1.0))
