"""Items made on one thread and read on another, so that the reader can stop waiting."""

from __future__ import annotations

import math
import queue
import time
from collections.abc import Iterator
from typing import Generic, TypeVar

from dago_cli.core.errors import TimeLimitError

T = TypeVar("T")


class Feed(Generic[T]):
    """A queue from one thread to another, which ends normally or with an error."""

    def __init__(self) -> None:
        self._items: queue.SimpleQueue[tuple[T] | BaseException | None] = queue.SimpleQueue()

    def put(self, item: T) -> None:
        self._items.put((item,))

    def end(self, error: BaseException | None = None) -> None:
        """Nothing more will come. The reader gets `error` after the items."""
        self._items.put(error)

    def read(self, timeout: float | None = None) -> Iterator[T]:
        """Yield the items as they come. Raises TimeLimitError if the time runs out."""
        deadline = math.inf if timeout is None else time.monotonic() + timeout
        while (left := deadline - time.monotonic()) > 0:
            try:
                # On Windows an unbounded wait cannot be interrupted.
                entry = self._items.get(timeout=min(left, 0.2))
            except queue.Empty:
                continue
            if entry is None:
                return
            if isinstance(entry, BaseException):
                raise entry
            yield entry[0]
        raise TimeLimitError(f"The agent did not finish within {timeout:g} s.")
