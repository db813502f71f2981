"""Running independent reads at the same time."""

from __future__ import annotations

import contextvars
import math
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable
from typing import Generic, TypeVar

from dago_cli.core.errors import DagoError

A = TypeVar("A")
T = TypeVar("T")


class Task(Generic[T]):
    """A call that starts at once, on a daemon thread so that Ctrl-C never waits for it."""

    _value: T

    def __init__(self, call: Callable[[], T]) -> None:
        self._error: BaseException | None = None
        # The context holds the options that a suggested command carries.
        run = contextvars.copy_context().run
        self._thread = threading.Thread(target=run, args=(self._run, call), daemon=True)
        self._thread.start()

    def _run(self, call: Callable[[], T]) -> None:
        try:
            self._value = call()
        except BaseException as error:
            self._error = error

    def result(self, seconds: float = math.inf) -> T:
        """Wait for the call, then return its value or raise its error."""
        deadline = time.monotonic() + seconds
        while self._thread.is_alive():
            if (left := deadline - time.monotonic()) <= 0:
                raise TimeoutError(f"not finished after {seconds:.0f} s")
            self._thread.join(min(left, 0.2))  # On Windows a long join cannot be interrupted.
        if self._error is not None:
            raise self._error
        return self._value


def within(seconds: float, call: Callable[[], T]) -> T:
    """Return the call's result, or raise TimeoutError and leave the call behind."""
    return Task(call).result(seconds)


def attempt(call: Callable[[], T]) -> T | DagoError:
    """The call's result, or its error as a value."""
    try:
        return call()
    except DagoError as error:
        return error


def each(call: Callable[[A], T], items: Iterable[A], *, jobs: int = 8) -> list[T]:
    """Call on every item, `jobs` at a time. Results keep the items' order."""
    waiting = deque(enumerate(items))
    results: dict[int, T] = {}

    def work() -> None:
        while True:
            try:
                index, item = waiting.popleft()
            except IndexError:
                return
            results[index] = call(item)

    try:
        for worker in [Task(work) for _ in range(min(jobs, len(waiting)))]:
            worker.result()
    finally:
        waiting.clear()  # after an error or Ctrl-C, start nothing new
    return [results[index] for index in sorted(results)]
