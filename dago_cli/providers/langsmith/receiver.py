"""Receiving a run's server-sent events, and joining them again where the server allows it."""

from __future__ import annotations

import threading
import time
from collections.abc import Mapping
from contextlib import AbstractContextManager, suppress
from typing import Any
from urllib.parse import urlencode

from dago_cli.core.errors import OutcomeUnknownError, UnreachableError, WorkspaceError
from dago_cli.core.urls import segment
from dago_cli.http.client import httpx
from dago_cli.providers.langsmith.session import Session
from dago_cli.system.feed import Feed
from dago_cli.system.tasks import Task
from dago_cli.wire.messages import RUN_HEADER, json_or_text
from dago_cli.wire.stream import DROPPED, Frame
from dago_cli.wire.values import FEATURE, PREFIX

SILENCE_SECONDS = 300.0  # servers send heartbeats, so a longer silence is a dead connection
SERVED_SILENCE_SECONDS = 45.0  # `dago serve` sends one every five seconds
REJOIN_SECONDS = 60.0

_MODES = ["values", "messages-tuple"]
_BROKEN = (httpx.RequestError, httpx.StreamError, OSError)


class Receiver:
    """Starts a run once, on a thread of its own, and puts the events of its stream in `frames`."""

    def __init__(self, session: Session, thread_id: str, run: Mapping[str, Any]) -> None:
        self.frames: Feed[Frame] = Feed()
        self._session = session
        self._over = threading.Event()
        self._run_id: str | None = None  # only `dago serve` names it
        self._last_id = "0"
        self._heard = time.monotonic()
        body = {**run, "stream_mode": _MODES, "stream_subgraphs": True}
        Task(lambda: self._receive(thread_id, body))

    def leave(self) -> None:
        self._over.set()

    def _receive(self, thread_id: str, body: Mapping[str, Any]) -> None:
        try:
            path, dropped = f"/threads/{segment(thread_id)}/runs/stream", False
            served = FEATURE in self._session.features
            silence = SERVED_SILENCE_SECONDS if served else SILENCE_SECONDS
            try:
                self._read(self._session.stream("POST", path, body=body, timeout=silence))
            except _BROKEN:
                dropped = True
            if self._run_id:
                self._rejoin(self._run_id)
                dropped = not self._over.is_set()
            if dropped:
                self.frames.put((DROPPED, None))
        except OutcomeUnknownError as error:
            self.frames.put((DROPPED, error.message))
        except Exception as error:
            self.frames.end(error)
        self.frames.end()

    def _rejoin(self, run_id: str) -> None:
        """Join the stream again until it has ended, or the server stays away or refuses."""
        url = f"{self._session.root}{PREFIX}/runs/{segment(run_id)}/stream"
        choice = urlencode({"stream_mode": ",".join(_MODES), "stream_subgraphs": "true"})
        with suppress(WorkspaceError):
            while not self._over.wait(0.2) and time.monotonic() - self._heard < REJOIN_SECONDS:
                place = f"{url}?{choice}&after={segment(self._last_id)}"
                with suppress(UnreachableError, *_BROKEN):
                    self._read(
                        self._session.http.stream("GET", place, timeout=SERVED_SILENCE_SECONDS)
                    )

    def _read(self, opening: AbstractContextManager[httpx.Response]) -> None:
        from httpx_sse import EventSource

        with opening as response:
            self._run_id = response.headers.get(RUN_HEADER, self._run_id)
            try:
                for event in EventSource(response).iter_sse():
                    if self._over.is_set():
                        return
                    if event.data or not self._run_id:  # else a heartbeat after a numbered event
                        self.frames.put((event.event, json_or_text(event.data)))
                        self._last_id = event.id or self._last_id
                    if event.event in ("end", "error"):
                        self._over.set()
            finally:
                self._heard = time.monotonic()
