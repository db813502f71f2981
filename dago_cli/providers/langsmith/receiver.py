"""Receiving a run's stream on a thread of its own, so that its reader can stop waiting."""

from __future__ import annotations

import threading
from collections.abc import Mapping
from typing import Any

from dago_cli.core.errors import OutcomeUnknownError
from dago_cli.core.urls import segment
from dago_cli.http.client import httpx
from dago_cli.providers.langsmith.session import Session
from dago_cli.providers.langsmith.stream import DROPPED, Frame
from dago_cli.system.feed import Feed
from dago_cli.system.tasks import Task
from dago_cli.wire.messages import json_or_text

SILENCE_SECONDS = 300.0  # servers send heartbeats, so a longer silence is a dead connection

_BROKEN = (httpx.RequestError, httpx.StreamError, OSError)


class Receiver:
    """Starts a run once, and puts the events of its stream in `frames`."""

    def __init__(self, session: Session, thread_id: str, run: Mapping[str, Any]) -> None:
        self.frames: Feed[Frame] = Feed()
        self._session = session
        self._left = threading.Event()
        body = {**run, "stream_mode": ["values", "messages-tuple"], "stream_subgraphs": True}
        Task(lambda: self._receive(f"/threads/{segment(thread_id)}/runs/stream", body))

    def leave(self) -> None:
        self._left.set()

    def _receive(self, path: str, body: Mapping[str, Any]) -> None:
        from httpx_sse import EventSource

        try:
            with self._session.stream("POST", path, body=body, timeout=SILENCE_SECONDS) as response:
                for event in EventSource(response).iter_sse():
                    if self._left.is_set():
                        break
                    self.frames.put((event.event, json_or_text(event.data)))
        except _BROKEN:
            self.frames.put((DROPPED, None))
        except OutcomeUnknownError as error:
            self.frames.put((DROPPED, error.message))
        except Exception as error:
            self.frames.end(error)
        self.frames.end()
