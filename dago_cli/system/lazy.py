"""Values that are read only if someone looks at them, and then only once."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class Once(Generic[T]):
    """A function that is called at most once with success, and whose result is kept.

    Threads that ask at the same time share one call. A call that failed is made again.
    """

    def __init__(self, read: Callable[[], T]) -> None:
        self._read, self._lock = read, threading.Lock()
        self._value: tuple[T] | None = None

    def __call__(self) -> T:
        with self._lock:
            self._value = self._value or (self._read(),)
            return self._value[0]


class LazyMapping(Mapping[str, T]):
    def __init__(self, read: Callable[[], Mapping[str, T]]) -> None:
        self._items = Once(read)

    def __getitem__(self, key: str) -> T:
        return self._items()[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._items())

    def __len__(self) -> int:
        return len(self._items())


class LazySequence(Sequence[T]):
    """A sequence whose first item is known. `read` gives all of it, when more is asked for."""

    def __init__(self, first: T, read: Callable[[], Sequence[T]]) -> None:
        self._first, self._items = first, Once(read)

    def __getitem__(self, index: Any) -> Any:
        return self._first if index == 0 else self._items()[index]

    def __len__(self) -> int:
        return len(self._items())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)

    def __bool__(self) -> bool:
        return True
