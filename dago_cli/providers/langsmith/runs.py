"""Threads and runs over HTTP."""

from __future__ import annotations

import json
import logging
import threading
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from dago_cli.core.agent import AgentSpec
from dago_cli.core.errors import NotFoundError, OutcomeUnknownError, WorkspaceError
from dago_cli.core.runs import Ended, Thread
from dago_cli.http.client import httpx
from dago_cli.providers.common import run_wire as wire
from dago_cli.providers.common.run_stream import DROPPED, Frame, read_stream
from dago_cli.providers.langsmith.pauses import PauseNote
from dago_cli.providers.langsmith.routes import segment
from dago_cli.providers.langsmith.session import Session
from dago_cli.system.feed import Feed
from dago_cli.system.tasks import Task
from dago_cli.workspace.runs import Answers, Stream

SILENCE_SECONDS = 300.0  # servers send heartbeats, so a longer silence is a dead connection

_log = logging.getLogger(__name__)


class RemoteRuns:
    def __init__(self, session: Session) -> None:
        self._session = session

    def for_project(self, folder: Path, *, warn: Callable[[str], None] | None = None) -> RemoteRuns:
        return self

    def require_runnable(self, spec: AgentSpec) -> None:
        """A server does not tell what it lacks until a run is tried."""

    def create_thread(self, agent_id: str, *, test: bool = False) -> str:
        # Retried, since a new agent gives 502 for a moment and a spare empty thread does no harm.
        body = {"agent_id": agent_id, "options": {"test_run": test}}
        created = self._session.request("POST", "/threads", body=body, idempotent=True)
        if not (isinstance(created, dict) and isinstance(created.get("id"), str)):
            raise WorkspaceError("The workspace made a thread but did not give its id.")
        return str(created["id"])

    def thread(self, thread_id: str) -> Thread:
        try:
            document = self._session.request("GET", f"/threads/{segment(thread_id)}")
        except NotFoundError as cause:
            raise NotFoundError(f"The workspace has no thread {thread_id}.", status=404) from cause
        if not isinstance(document, dict):
            raise WorkspaceError(f"The workspace's answer for thread {thread_id} is not a thread.")
        if "values" not in document:
            document = {**document, **self._state(thread_id)}
        thread = wire.read_thread(thread_id, document)
        if thread.status == "interrupted" and not thread.waiting:
            # One is the usual number. The harness runs nothing if the number is wrong.
            return replace(thread, waiting=self._note(thread_id).read() or {"": 1})
        return thread

    def send(
        self,
        thread_id: str,
        agent_id: str,
        prompt: str,
        *,
        timeout: float | None,
        max_steps: int | None = None,
    ) -> Stream:
        run = {"agent_id": agent_id, "input": {"messages": [{"role": "user", "content": prompt}]}}
        return self._stream(thread_id, run, timeout)

    def resume(
        self,
        thread_id: str,
        agent_id: str,
        answers: Answers,
        *,
        timeout: float | None,
        max_steps: int | None = None,
    ) -> Stream:
        resume = wire.write_answers(answers)
        run: dict[str, Any] = {"agent_id": agent_id}
        # The documented form has no id. Subagents that pause side by side cannot do without.
        if len(resume) == 1:
            interrupt_id, resume = resume.popitem()
            if interrupt_id:
                run["metadata"] = {wire.MEANT_FOR: interrupt_id}
        return self._stream(thread_id, run | {"command": {"resume": resume}}, timeout)

    def abandon(self, thread_id: str) -> None:
        try:
            path = f"/threads/{segment(thread_id)}/resolve-interrupt"
            self._session.request("POST", path, idempotent=True)
        except WorkspaceError as error:
            if error.status != 409:  # it is not paused
                raise
        self._note(thread_id).forget()

    def _state(self, thread_id: str) -> Mapping[str, Any]:
        """The deepagents API reads only a status, but passes a search on to the runtime."""
        try:
            found = self._session.request("POST", "/threads/search", body={"ids": [thread_id]})
        except WorkspaceError as error:
            _log.debug("The thread search failed: %s", error.message)
            return {}
        for item in wire.objects(found):
            if thread_id in (item.get("thread_id"), item.get("id")):
                keys = ("status", "values", "interrupts", "error")
                return {key: item[key] for key in keys if key in item}
        return {}

    def _stream(self, thread_id: str, run: Mapping[str, Any], timeout: float | None) -> Stream:
        body = {**run, "stream_mode": ["values", "messages-tuple"], "stream_subgraphs": True}
        frames: Feed[Frame] = Feed()
        left = threading.Event()
        Task(
            lambda: self._receive(f"/threads/{segment(thread_id)}/runs/stream", body, frames, left)
        )
        try:
            for event in read_stream(frames.read(timeout), resumed="command" in run):
                if isinstance(event, Ended) and event.interrupts:
                    self._note(thread_id).write({i.id: len(i.calls) for i in event.interrupts})
                elif isinstance(event, Ended) and event.finished:
                    self._note(thread_id).forget()
                yield event
        finally:
            left.set()

    def _receive(self, path: str, body: Any, frames: Feed[Frame], left: threading.Event) -> None:
        try:
            from httpx_sse import EventSource

            with self._session.stream("POST", path, body=body, timeout=SILENCE_SECONDS) as response:
                for event in EventSource(response).iter_sse():
                    if left.is_set():
                        return
                    frames.put((event.event, _parsed(event.data)))
        except OutcomeUnknownError as error:
            frames.put((DROPPED, error.message))
        except (httpx.RequestError, httpx.StreamError, OSError):
            frames.put((DROPPED, None))
        except Exception as error:
            frames.end(error)
        frames.end()

    def _note(self, thread_id: str) -> PauseNote:
        return PauseNote(self._session.target.endpoint, thread_id)


def _parsed(data: str) -> Any:
    try:
        return json.loads(data)
    except (ValueError, RecursionError):
        return data
