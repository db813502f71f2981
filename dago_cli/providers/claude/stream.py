"""Streaming one run of a session, from what is sent to a reply or a pause."""

from __future__ import annotations

import json
import threading
from collections.abc import Iterator, Sequence
from typing import Any

from dago_cli.core.documents import Json
from dago_cli.core.errors import OutcomeUnknownError
from dago_cli.core.runs import Answered, Called, Ended, Stepped, Text, ToolFailed, Update, Waiting
from dago_cli.http.client import httpx
from dago_cli.providers.claude import events as kinds
from dago_cli.providers.claude.api import Api, route
from dago_cli.providers.claude.events import Event, await_timeline, failure, last_turn, pauses
from dago_cli.system.feed import Feed
from dago_cli.system.tasks import Task
from dago_cli.workspace.runs import Stream

_SENT, _DROPPED = "dago.sent", "dago.dropped"


def follow(api: Api, session: Json, outgoing: Sequence[Json], timeout: float | None) -> Stream:
    frames: Feed[Json] = Feed()
    left = threading.Event()
    Task(lambda: _receive(api, session["id"], outgoing, frames, left))
    try:
        yield from _SessionReader(api, session, outgoing[0]["type"]).read(frames.read(timeout))
    finally:
        left.set()


def _receive(
    api: Api, session_id: str, outgoing: Sequence[Json], frames: Feed[Json], left: threading.Event
) -> None:
    """Send the events and pass on what follows. The stream replays nothing, so it opens first."""
    path = route("sessions", session_id, "events")
    try:
        from httpx_sse import EventSource

        with api.stream(path + "/stream", {"event_deltas[]": kinds.REPLY}) as response:
            if left.is_set():
                return
            frames.put({**api.post(path, {"events": outgoing}), "type": _SENT})
            for frame in EventSource(response).iter_sse():
                if left.is_set():
                    return
                if frame.event == "error":
                    break
                if frame.event != "ping" and frame.data:
                    frames.put({**json.loads(frame.data)})
    except OutcomeUnknownError as error:
        frames.put({"type": _DROPPED, "why": error.message})
    except (httpx.RequestError, httpx.StreamError, OSError, ValueError, TypeError):
        pass  # the reader ends unfinished, and its caller reads the session instead
    except Exception as error:
        frames.end(error)
    frames.end()


class _SessionReader:
    def __init__(self, api: Api, session: Json, opening: str) -> None:
        self._api, self._session = api, session
        self._answering = opening == kinds.ANSWER
        self._ours: set[Any] = set()  # the ids of what was sent
        self._streamed: dict[str, Event] = {}  # by id. The list of events may not have them yet
        self._turn: list[Event] = []
        self._listed = True  # whether the list had caught up when it was last read
        self._told: set[str] = set()
        self._names: dict[str | None, str] = {}  # of the calls
        self._previews: dict[str, str] = {}

    def read(self, frames: Iterator[Json]) -> Stream:
        model, begun = kinds.model_of(self._session), self._answering
        for frame in frames:
            event = Event(frame, model)
            if event.kind == _DROPPED:
                yield Ended(finished=False, why_dropped=frame["why"])
                return
            if event.kind == _SENT:
                sent = [Event(raw, model) for raw in frame.get("data") or ()]
                self._ours = {each.id for each in sent}
                self._streamed |= {each.id: each for each in sent}
            # An idle that comes before the prompt is taken up is about something earlier.
            begun |= event.id in self._ours or event.kind == "session.status_running"
            if frame.get("id") and (begun or event.asks):
                self._streamed[event.id] = event
            if event.asks or (event.kind == _SENT and self._answering):
                yield from self._catch_up(event if event.asks else None)
                if waiting := pauses(self._turn):
                    yield Ended(finished=True, interrupts=waiting, saw_subagents=self._listed)
                    return
            elif event.stop and (begun or event.stop == "terminated"):
                yield from self._catch_up(event)
                self._turn.append(event)
                if event.stop != "requires_action" or failure(self._turn):
                    yield self._ending()
                    return
            elif event.kind == kinds.RECEIVED:
                yield from self._catch_up(None)
            else:
                yield from self._tell(event)
        yield Ended(finished=False)

    def _catch_up(self, last: Event | None) -> Iterator[Update]:
        """Tell what the stream does not carry: what subagents do, and calls before a pause.

        Only the list has those, so the end of a run waits until it reaches the `last` event.
        """

        def is_whole(events: Sequence[Event]) -> bool:
            return last is None or "id" not in last.raw or any(e.id == last.id for e in events)

        listed = await_timeline(self._api, self._session, is_whole)
        self._listed, known = is_whole(listed), {event.id for event in listed}
        unlisted = [event for key, event in self._streamed.items() if key not in known]
        self._turn = list(last_turn([*listed, *unlisted]))
        if sum(event.kind == kinds.PROMPT for event in listed) < 2 and not self._answering:
            # A server can fail as the session starts, before its first prompt.
            for event in (event for event in listed if event.server_error):
                yield from self._tell(event)
        earlier = self._answering
        for event in self._turn:
            earlier &= event.id not in self._ours
            if not earlier:
                yield from self._tell(event)
            elif (call := event.call) and event.id not in self._told:
                self._told.add(event.id)
                self._names[call.id] = call.name
                yield Called(call, replayed=True)

    def _tell(self, event: Event) -> Iterator[Update]:
        if event.kind == "event_delta":
            key, delta = str(event.raw.get("event_id")), event.raw.get("delta") or {}
            if key not in self._told and (text := (delta.get("content") or {}).get("text")):
                yield Text(text, first=key not in self._previews)
                self._previews[key] = self._previews.get(key, "") + text
            return
        if event.id in self._told:
            return
        self._told.add(event.id)
        if call := event.call:
            self._names[call.id] = call.name
            yield Called(call)
        elif event.kind == kinds.REPLY and event.subagent is None:
            # Previews are best effort, and the message itself is what counts.
            shown = self._previews.get(event.id, "")
            begun = bool(shown) and event.text.startswith(shown)
            if rest := event.text.removeprefix(shown):
                yield Text(rest, first=not begun)
        elif event.kind in kinds.RESULTS and event.raw.get("is_error"):
            yield ToolFailed(self._names.get(event.call_id, "tool"), event.text, event.call_id)
        elif event.kind in kinds.RESULTS and event.call_id:
            yield Answered(event.call_id, event.text)
        elif error := event.server_error:
            yield error
        elif event.is_retried:
            yield Waiting(event.text, 0)
        elif event.kind == kinds.STEP:
            yield Stepped(event.tokens)

    def _ending(self) -> Ended:
        if any(event.kind == kinds.INTERRUPT for event in self._turn):
            return Ended(finished=True, error="it was cancelled.", error_code="cancelled")
        error, code = failure(self._turn), kinds.failure_code(self._turn)
        return Ended(finished=True, error=error, error_code=code, saw_subagents=self._listed)
