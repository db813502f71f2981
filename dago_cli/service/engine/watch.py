"""Noticing what other processes do to runs, with one query for all that this process follows."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from dago_cli.core.errors import WorkspaceError
from dago_cli.service.store.database import Database

INTERVAL = 0.1


class Progress(NamedTuple):
    """How far a run has come.

    `held` is False once the run has ended, and while it waits for a replica.
    """

    attempt: int
    frames: int
    ended: bool
    held: bool


class Stored(NamedTuple):
    """A batch of frames that this process has written, and whether its attempt ended with it."""

    number: int
    frames: list[Any]
    ended: bool


Listener = Callable[[Progress | Stored], None]


class Watch:
    """A listener is called on any thread: at each poll, and when this process has written."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._lock = threading.Lock()
        self._listeners: dict[Listener, str] = {}
        self._polling = False

    @contextmanager
    def on(self, run_id: str, listener: Listener) -> Iterator[None]:
        with self._lock:
            self._listeners[listener] = run_id
            if not self._polling:
                self._polling = True
                threading.Thread(target=self._poll, name="dago-watch", daemon=True).start()
        try:
            yield
        finally:
            with self._lock:
                del self._listeners[listener]

    def announce(self, run_id: str, stored: Stored) -> None:
        """This process has written to the run, and its readers need not wait for the next poll."""
        with self._lock:
            listeners = [each for each, its_run in self._listeners.items() if its_run == run_id]
        for listener in listeners:
            listener(stored)

    def _poll(self) -> None:
        while True:
            time.sleep(INTERVAL)
            with self._lock:
                if not (listeners := dict(self._listeners)):
                    self._polling = False
                    return
            with suppress(WorkspaceError):
                found = self._read(list(set(listeners.values())))
                for listener, run_id in listeners.items():
                    with suppress(RuntimeError):  # its event loop has closed
                        listener(found.get(run_id, Progress(0, 0, True, False)))

    def _read(self, run_ids: list[str]) -> dict[str, Progress]:
        with self._database.read() as db:
            rows = db.execute(
                "SELECT id, attempt, frames, ended_at IS NOT NULL,"
                " ended_at IS NULL AND (durable = 0 OR replica IS NOT NULL)"
                f" FROM runs WHERE id IN ({', '.join('?' * len(run_ids))})",
                run_ids,
            )
            return {run_id: Progress(*rest) for run_id, *rest in rows}
