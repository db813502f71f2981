"""Replies that follow a run. They wait without a thread, so that hundreds can be open."""

from __future__ import annotations

import json
from collections.abc import AsyncIterator, Collection, Mapping
from contextlib import aclosing
from typing import NamedTuple

from starlette.responses import Response, StreamingResponse
from starlette.types import Receive, Scope, Send

from dago_cli.service.engine.streams import HEARTBEAT, follow
from dago_cli.service.runs import start_failure
from dago_cli.wire.messages import RUN_HEADER
from dago_cli.wire.stream import Frame
from tests.support.langsmith.bodies import invalid
from tests.support.langsmith.calls import Call, Reply

_EVENT_OF_MODE = {"values": "values", "updates": "updates", "messages-tuple": "messages"}


class EventChoice(NamedTuple):
    kinds: frozenset[str]
    subgraphs: bool

    @classmethod
    def of(cls, modes: Collection[str], *, subgraphs: bool) -> EventChoice:
        if not _EVENT_OF_MODE.keys() >= set(modes):
            raise invalid(f"stream_mode may hold {', '.join(_EVENT_OF_MODE)}.")
        chosen = [_EVENT_OF_MODE[mode] for mode in modes or ["values"]]
        return cls(frozenset(["metadata", "waiting", "error", "end", *chosen]), subgraphs)

    def takes(self, name: str) -> bool:
        kind, _, namespace = name.partition("|")
        return kind in self.kinds and (self.subgraphs or not namespace)


class RunStarted(Response):
    def __init__(self, call: Call, run_id: str, record: Mapping[str, str]) -> None:
        self._frames = follow(call.workspace.database, call.workspace.watch, run_id)
        self._record = record

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async with aclosing(self._frames):
            name, _ = await _first(self._frames)
        status = "pending" if name == HEARTBEAT else "running"
        await Reply({**self._record, "status": status})(scope, receive, send)


class RunStream(Response):
    """Server-sent events, numbered so that a client can ask again for those `after` one."""

    def __init__(self, call: Call, run_id: str, choice: EventChoice, after: int | None = None):
        self._frames = follow(call.workspace.database, call.workspace.watch, run_id)
        self._choice, self._after, self._numbered = choice, after, not call.strict
        self._fields = {"content-type": "text/event-stream", "cache-control": "no-store"}
        if self._numbered:  # a proxy that gathers a reply would hold the text back
            self._fields |= {RUN_HEADER: run_id, "x-accel-buffering": "no"}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async with aclosing(self._frames):
            first = await (_first(self._frames) if self._after is None else anext(self._frames))
            events = StreamingResponse(self._events(first), headers=self._fields)
            await events(scope, receive, send)

    async def _events(self, frame: Frame | None) -> AsyncIterator[bytes]:
        number = 0
        while frame is not None:
            name, data = frame
            number += name != HEARTBEAT
            if name == HEARTBEAT:
                yield b": heartbeat\r\n\r\n"
            elif self._choice.takes(name) and number > (self._after or 0):
                label = f"id: {number}\r\n" if self._numbered else ""
                yield f"event: {name}\r\n{label}data: {json.dumps(data)}\r\n\r\n".encode()
            frame = await anext(self._frames, None)


async def _first(frames: AsyncIterator[Frame]) -> Frame:
    """Wait until the run begins or is known to be queued, so that a failed start is an error."""
    async for frame in frames:
        if error := start_failure(frame):
            raise error
        if frame != (HEARTBEAT, "running"):
            return frame
    return HEARTBEAT, None
