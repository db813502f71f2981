"""Threads, their files and runs on a dago server."""

from __future__ import annotations

import base64
import json
import threading
import time
from collections.abc import Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from typing import Any

from dago_cli.core.errors import OutcomeUnknownError, UnreachableError, WorkspaceError
from dago_cli.core.runs import Ended, Thread, Update
from dago_cli.core.thread_files import ThreadFile
from dago_cli.core.threads import ThreadPage, ThreadQuery, Transcript
from dago_cli.http.client import httpx
from dago_cli.providers.dago.session import Session
from dago_cli.system.feed import Feed
from dago_cli.system.tasks import Task
from dago_cli.wire.messages import write_decision
from dago_cli.wire.operations import FileContent
from dago_cli.wire.runs import RUN_HEADER, RunRequest, ServiceRuns, read_event
from dago_cli.wire.values import dump
from dago_cli.workspace.runs import Stream

SILENCE_SECONDS = 45.0  # the server sends a heartbeat every five
REJOIN_SECONDS = 60.0

_BROKEN = (httpx.RequestError, httpx.StreamError, OSError, json.JSONDecodeError)


@dataclass(frozen=True)
class RemoteThreads:
    session: Session

    note = None

    def list(self, query: ThreadQuery) -> ThreadPage:
        page: ThreadPage = self.session.request(
            "GET", "threads", gives=ThreadPage, params=dump(query)
        )
        return page

    def transcript(self, thread_id: str) -> Transcript:
        route = ("threads", thread_id, "transcript")
        transcript: Transcript = self.session.request("GET", *route, gives=Transcript)
        return transcript

    def cancel(self, thread_id: str) -> bool:
        reply = self.session.request("POST", "threads", thread_id, "cancel", idempotent=True)
        return bool(reply["cancelled"])

    def delete(self, thread_id: str) -> None:
        self.session.request("DELETE", "threads", thread_id)


class RemoteRuns(ServiceRuns):
    def __init__(self, session: Session) -> None:
        self._session = session

    def create_thread(self, agent_id: str, *, test: bool = False) -> str:
        # Retried, since a spare empty thread does no harm.
        body = {"agent_id": agent_id, "test": test}
        if self._candidate:
            body |= {"candidate": self._candidate, "mocking": dump(self._mocking)}
        return str(self._session.request("POST", "threads", body=body, idempotent=True)["id"])

    def thread(self, thread_id: str) -> Thread:
        thread: Thread = self._session.request("GET", "threads", thread_id, gives=Thread)
        return thread

    def discard(self, thread_id: str) -> bool:
        return bool(self._session.request("POST", "threads", thread_id, "discard")["deleted"])

    def abandon(self, thread_id: str) -> None:
        RemoteThreads(self._session).cancel(thread_id)

    def _events(self, request: RunRequest, timeout: float | None) -> Stream:
        receiver = Receiver(self._session, request)
        try:
            yield from receiver.events.read(timeout)
        finally:
            receiver.leave()


class Receiver:
    """Starts a run once, on a thread of its own, and puts its events in `events`.

    When the connection or the replica is lost, it joins the stream again where it broke.
    """

    def __init__(self, session: Session, request: RunRequest) -> None:
        self.events: Feed[Update | Ended] = Feed()
        self.run_id: str | None = None
        self._session = session
        self._over = threading.Event()
        self._last_id = "0"
        self._heard = time.monotonic()
        Task(lambda: self._receive(request))

    def leave(self) -> None:
        self._over.set()

    def _receive(self, request: RunRequest) -> None:
        action, body = _route_and_body(request)
        route = ("threads", request.thread_id, action)
        try:
            with suppress(*_BROKEN):
                self._read(self._session.stream("POST", *route, body=body, timeout=SILENCE_SECONDS))
            if self.run_id and not self._over.is_set():
                self._rejoin(self.run_id)
            if not self._over.is_set():
                self.events.put(Ended(finished=False))
        except OutcomeUnknownError as error:
            self.events.put(Ended(finished=False, why_dropped=error.message))
        except Exception as error:
            self.events.end(error)
        self.events.end()

    def _rejoin(self, run_id: str) -> None:
        """Join the stream again until it has ended, or the server stays away or refuses."""
        with suppress(WorkspaceError):
            while not self._over.wait(0.2) and time.monotonic() - self._heard < REJOIN_SECONDS:
                url = f"{self._session.url('runs', run_id, 'events')}?after={int(self._last_id)}"
                with suppress(UnreachableError, *_BROKEN):
                    self._read(self._session.http.stream("GET", url, timeout=SILENCE_SECONDS))

    def _read(self, opening: AbstractContextManager[httpx.Response]) -> None:
        from httpx_sse import EventSource

        with opening as response:
            self.run_id = response.headers.get(RUN_HEADER, self.run_id)
            try:
                for sent in EventSource(response).iter_sse():
                    if self._over.is_set():
                        return
                    if not sent.data:  # a heartbeat
                        continue
                    if event := read_event(json.loads(sent.data)):
                        self.events.put(event)
                    self._last_id = sent.id
                    if isinstance(event, Ended):
                        self._over.set()
            finally:
                self._heard = time.monotonic()


def _route_and_body(request: RunRequest) -> tuple[str, dict[str, Any]]:
    options = {
        "stream": True,
        "agent_id": request.agent_id,
        "max_steps": request.max_steps,
        "never_calls": [pattern.as_json() for pattern in request.never_calls],
    }
    if request.retry:
        return "retry", options
    if request.decisions is None:
        return "runs", options | {"prompt": request.prompt}
    decisions = list(map(write_decision, request.decisions))
    return "answer", options | {"pause_id": request.pause_id or "", "decisions": decisions}


@dataclass(frozen=True)
class RemoteThreadFiles:
    session: Session

    def list(self, thread_id: str) -> Sequence[ThreadFile]:
        route = ("threads", thread_id, "files")
        return tuple(self.session.request("GET", *route, gives=tuple[ThreadFile, ...]))

    def read(self, thread_id: str, path: str) -> bytes:
        route = ("threads", thread_id, "files", "content")
        content = self.session.request("GET", *route, gives=FileContent, params={"path": path})
        return base64.b64decode(content.base64)

    def put(self, thread_id: str, path: str, content: bytes) -> ThreadFile:
        body = {"path": path, "base64": base64.b64encode(content).decode()}
        file: ThreadFile = self.session.request(
            "POST", "threads", thread_id, "files", gives=ThreadFile, body=body, idempotent=True
        )
        return file
