"""A run's stream as LangSmith sends it: LangGraph's own frames, taken from the real harness."""

from __future__ import annotations

import asyncio
import json
import queue
from collections.abc import AsyncIterator, Collection, Iterator
from typing import Any, NamedTuple

from starlette.responses import StreamingResponse

from dago_cli.core.errors import WorkspaceError
from dago_cli.core.runs import Started
from dago_cli.runtime.reporter import Report, Reporter, as_json
from dago_cli.service.engine.attempt import Attempt
from dago_cli.service.engine.inline import InlineRun
from dago_cli.service.runs import RunService
from dago_cli.service.store.runs import RunRow
from dago_cli.wire.runs import RunRequest
from tests.support.langsmith.bodies import invalid
from tests.support.langsmith.calls import Call

Frame = tuple[str, Any]

_EVENT_OF_MODE = {"values": "values", "updates": "updates", "messages-tuple": "messages"}
_HEARTBEAT_SECONDS = 5.0


class EventChoice(NamedTuple):
    kinds: frozenset[str] = frozenset()
    subgraphs: bool = False

    @classmethod
    def of(cls, modes: Collection[str], *, subgraphs: bool) -> EventChoice:
        if not _EVENT_OF_MODE.keys() >= set(modes):
            raise invalid(f"stream_mode may hold {', '.join(_EVENT_OF_MODE)}.")
        return cls(frozenset(_EVENT_OF_MODE[mode] for mode in modes or ["values"]), subgraphs)


class _Tap(Reporter):
    """Passes LangGraph's stream on as frames, besides reporting it."""

    def __init__(self, frames: queue.SimpleQueue[Frame], choice: EventChoice) -> None:
        super().__init__(set(), replay=False)
        self._frames, self._choice = frames, choice

    def take(self, namespace: tuple[str, ...], mode: str, data: Any) -> Iterator[Report]:
        if mode in self._choice.kinds and (self._choice.subgraphs or not namespace):
            self._frames.put(("|".join([mode, *namespace]), as_json(data)))
        return super().take(namespace, mode, data)


class HostedRun(Attempt):
    """A run that starts at once. Making one waits until it has begun, and raises if it cannot."""

    def __init__(self, call: Call, request: RunRequest, choice: EventChoice) -> None:
        run, setup, held = RunService(call.workspace, call.caller).claim(request)
        super().__init__(call.workspace, run, setup, self._tell)
        self._frames: queue.SimpleQueue[Frame] = queue.SimpleQueue()
        self._reporter = _Tap(self._frames, choice)
        InlineRun(self, held)
        name, data = self._first = self._frames.get()
        if name == "error":
            status = 409 if data.get("code") == "cancelled" else 422
            raise WorkspaceError(data["message"], code=data.get("code"), status=status)

    def _tell(self, event: object) -> None:
        if isinstance(event, Started):
            about = {"run_id": self.run.id, "thread_id": self.run.thread_id, "attempt": 1}
            self._frames.put(("metadata", about))

    async def work(self) -> RunRow:
        last: Frame = "error", {"message": "Its thread was deleted."}
        try:
            run = await super().work()
            if run.status in ("completed", "paused"):
                last = "end", None
            elif run.error:
                last = "error", run.error
            return run
        finally:
            self._frames.put(last)

    def stream(self) -> StreamingResponse:
        fields = {"content-type": "text/event-stream", "cache-control": "no-store"}
        return StreamingResponse(self._events(), headers=fields)

    async def _events(self) -> AsyncIterator[bytes]:
        name, data = self._first
        while True:
            yield f"event: {name}\r\ndata: {json.dumps(data)}\r\n\r\n".encode()
            if name in ("end", "error"):
                return
            quiet = 0.0
            while self._frames.empty():
                await asyncio.sleep(0.005)
                if (quiet := quiet + 0.005) >= _HEARTBEAT_SECONDS:
                    quiet = 0.0
                    yield b": heartbeat\r\n\r\n"
            name, data = self._frames.get()
