"""A time limit for a call that has none of its own, such as a name lookup."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from typing import TypeVar

from dago_cli.core.tasks import Task

T = TypeVar("T")


def within(seconds: float, call: Callable[[], T]) -> T:
    """The call's result, or TimeoutError. A call that is late is abandoned, not stopped."""
    done = threading.Event()

    def run() -> T:
        try:
            return call()
        finally:
            done.set()

    task, deadline = Task(run), time.monotonic() + seconds
    # Short waits, because Windows cannot interrupt a long one.
    while not done.wait(min(0.2, seconds)):
        if time.monotonic() >= deadline:
            raise TimeoutError
    return task.result()
