"""Keeping all of a command's threads under a key's rate limit."""

from __future__ import annotations

import threading
from collections import deque
from time import monotonic, sleep

WINDOW_SECONDS = 60.0


class Pace:
    """A rate limiter: at most `per_minute` starts in any minute, and none during a pause."""

    def __init__(self, per_minute: int) -> None:
        self._lock = threading.Lock()
        self._paused_until = 0.0
        self._starts: deque[float] = deque(maxlen=per_minute)

    def pause(self, seconds: float) -> None:
        with self._lock:
            self._paused_until = max(self._paused_until, monotonic() + seconds)

    def wait(self) -> bool:
        """Return when a request may start, and say whether that took a wait."""
        paused = False
        while until := self._paused_until:
            paused = True
            sleep(max(0.0, until - monotonic()))
            with self._lock:
                if self._paused_until == until:  # no later 429 has made the pause longer
                    self._paused_until = 0.0
        with self._lock:
            now = monotonic()
            full = len(self._starts) == self._starts.maxlen
            start = max(now, self._starts[0] + WINDOW_SECONDS) if full else now
            self._starts.append(start)
        if start > now:
            sleep(start - now)
        return paused or start > now

    def rest(self, seconds: float) -> None:
        """Hold back this thread alone."""
        sleep(seconds)
