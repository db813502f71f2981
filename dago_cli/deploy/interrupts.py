"""Keeping Ctrl-C from leaving unchecked content live."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from dago_cli.system.tasks import Task

T = TypeVar("T")
RESTORE_SECONDS = 120


class Shield:
    """A guard that holds Ctrl-C back until each deploy has been checked or restored.

    The deploys run on another thread, where no signal can cut a write short. An interrupt sets
    `stop`, and is raised once every deploy that holds the shield has let go.
    """

    def __init__(self) -> None:
        self.stop = threading.Event()
        self._holders: set[object] = set()

    def run(self, deploys: Callable[[], T]) -> T:
        try:
            return Task(deploys).result()
        except KeyboardInterrupt:
            self.stop.set()
            deadline = time.monotonic() + RESTORE_SECONDS
            while self._holders and time.monotonic() < deadline:
                with suppress(KeyboardInterrupt):  # a cancelled CI job sends several signals
                    time.sleep(0.05)
            raise

    def hold(self, holder: object) -> None:
        """Call it before writing. After an interrupt, a deploy that has not begun is stopped."""
        if holder not in self._holders:
            self._holders.add(holder)
            if self.stop.is_set():
                raise KeyboardInterrupt

    def let_go(self, holder: object) -> None:
        self._holders.discard(holder)
