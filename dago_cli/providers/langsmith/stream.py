"""Reading LangGraph's frames, in which LangSmith streams a run, as events.

A stream tells of a message twice: in pieces, and then as part of the whole state. Either may
be missing, so both are read and each thing is reported once.
"""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from dago_cli.core.documents import Json, objects, section
from dago_cli.core.errors import DagoError
from dago_cli.core.replies import unfinished
from dago_cli.core.runs import (
    NO_REPLY,
    Answered,
    Called,
    Ended,
    Interrupt,
    Stepped,
    Text,
    ToolFailed,
    Update,
)
from dago_cli.core.usage import Tokens, by_model
from dago_cli.wire import messages as wire

Frame = tuple[str, Any]

DROPPED = "dago:dropped"  # a frame of our own: the connection broke, with the reason if known


def no_answer(last: Json) -> DagoError | None:
    """Why a turn's last message is no answer, although a hosted harness ends its run there."""
    if wire.role_of(last) != "ai" or last.get("tool_calls"):
        return None
    failure = unfinished(section(last, "response_metadata"))
    if not failure and last.get("invalid_tool_calls"):
        return DagoError(
            "The model's last call was unreadable, and was not made.", code="run_failed"
        )
    return failure


def read_stream(frames: Iterable[Frame], *, resumed: bool) -> Iterator[Update | Ended]:
    reader = _Reader(resumed)
    for name, data in frames:
        yield from reader.take(name, data)
        if name in ("end", "error", DROPPED):
            break
    yield from reader.finish()


@dataclass
class _Voice:
    """The stream's state for one speaker: the agent, or one call to a subagent."""

    subagent: str | None = None
    settled: set[str] = field(default_factory=set)  # the messages that are reported or old
    has_state: bool = False
    message_id: str | None = None  # of the message that is coming in pieces
    text: str = ""
    shown: str = ""  # what a lost attempt had said of the message that is being made again
    drafts: list[dict[str, Any]] = field(default_factory=list)  # calls seen only in pieces
    spent: list[Tokens] = field(default_factory=list)  # on a message that is not whole yet

    def start_again(self) -> None:
        """The message that was coming is given up, and the model will be asked for it anew."""
        self.shown, self.text, self.drafts = self.shown or self.text, "", []


class _Reader:
    def __init__(self, resumed: bool) -> None:
        self._resumed = resumed
        self._voices: defaultdict[str, _Voice] = defaultdict(lambda: _Voice("subagent"))
        self._voices[""] = _Voice()
        self._interrupts: dict[str, Interrupt] = {}
        self._response = ""
        self._error: str | None = None
        self._error_code = "run_failed"
        self._no_answer: DagoError | None = None
        self._finished = self._dropped = False
        self._why_dropped = ""

    def take(self, name: str, data: Any) -> Iterator[Update]:
        mode, _, namespace = name.partition("|")
        if mode == "error":
            self._error, self._error_code = wire.error_text(data), wire.error_code(data)
        elif mode == "metadata":
            for voice in self._voices.values():
                voice.start_again()
        elif mode == "messages" and (pair := objects(data)):
            yield from self._piece(namespace, pair[0], pair[-1])
        elif mode in ("values", "updates") and isinstance(data, dict):
            for interrupt in wire.read_interrupts(data.get(wire.INTERRUPT)):
                self._interrupts[interrupt.id] = interrupt
            voice = self._voices[namespace]
            if mode == "values":
                yield from self._state(voice, objects(data.get("messages")))
            elif not voice.has_state:
                for update in objects(list(data.values())):
                    yield from self._update(voice, objects(update.get("messages")))
        self._finished |= name == "end"
        if name == DROPPED:
            self._dropped, self._why_dropped = True, data or ""

    def finish(self) -> Iterator[Update | Ended]:
        if self._no_answer and self._error is None:
            self._error, self._error_code = self._no_answer.message, self._no_answer.code
        for voice in self._voices.values():
            if self._error_code in NO_REPLY:
                # The reply was paid for, and none of its calls was made.
                yield from map(Stepped, by_model(voice.spent))
                continue
            for draft in voice.drafts:
                if draft["name"]:
                    args = wire.json_or_text(draft["args"])
                    yield Called(wire.read_call(draft | {"args": args}, voice.subagent))
        # A broken stream may have shown only the first of several pauses.
        finished = self._finished or (bool(self._interrupts) and not self._dropped)
        yield Ended(
            finished,
            self._response,
            tuple(self._interrupts.values()),
            self._error,
            saw_subagents=len(self._voices) > 1,
            why_dropped=self._why_dropped,
            error_code=self._error_code,
        )

    def _piece(self, namespace: str, message: Json, metadata: Json) -> Iterator[Update]:
        # Without subgraph events, only the metadata tells that a piece is a subagent's.
        place = str(metadata.get("langgraph_checkpoint_ns") or "")
        voice = self._voices[namespace or place.rpartition("|")[0]]
        if metadata.get("lc_source") == "summarization" or str(message.get("id")) in voice.settled:
            return  # what the harness writes for itself, or a message that is sent again
        if wire.role_of(message) == "tool":
            voice.text = ""
        if wire.role_of(message) != "ai":
            return
        if message.get("id") not in (None, voice.message_id):
            voice.message_id, voice.text = message["id"], ""
        _draft_calls(voice, message)
        if tokens := wire.tokens_of_piece(message, metadata):
            voice.spent.append(tokens)
        if voice.subagent is None and (text := wire.text_of(message)):
            self._finished = False
            yield from _unsaid(voice, voice.text + text)
            self._response = voice.text = voice.text + text
        if voice.subagent is None and message.get("chunk_position") == "last":
            self._finished = bool(voice.text) and not voice.drafts

    def _state(self, voice: _Voice, messages: list[Json]) -> Iterator[Update]:
        if not messages:
            return
        start, replayed = wire.turn_start(messages), None
        if self._resumed and not voice.has_state:
            # All before the message that paused is old, and of that one only the calls are told.
            asking = [i for i in range(start, len(messages)) if messages[i].get("tool_calls")]
            start = replayed = asking[-1] if asking else start
        voice.has_state = True
        for index, message in enumerate(messages):
            key = str(message.get("id") or index)
            if key not in voice.settled and index >= start:
                yield from self._whole(voice, message, replayed=index == replayed)
            voice.settled.add(key)
        self._note_last(voice, messages[-1])

    def _update(self, voice: _Voice, messages: list[Json]) -> Iterator[Update]:
        """For a server that sends each step's messages in place of the state."""
        for message in messages[wire.turn_start(messages) :]:
            # Without an id it could not be told from its copy in a later state.
            if message.get("id") and str(message["id"]) not in voice.settled:
                yield from self._whole(voice, message, replayed=self._resumed and not voice.settled)
                voice.settled.add(str(message["id"]))
                self._note_last(voice, message)

    def _note_last(self, voice: _Voice, last: Json) -> None:
        if voice.subagent is None:
            self._finished = wire.role_of(last) == "ai" and not last.get("tool_calls")
            self._no_answer = no_answer(last)

    def _whole(self, voice: _Voice, message: Json, *, replayed: bool) -> Iterator[Update]:
        role, text = wire.role_of(message), wire.text_of(message)
        if role == "tool" and message.get("status") == "error":
            call_id = str(message.get("tool_call_id") or "") or None
            yield ToolFailed(str(message.get("name") or "tool"), text, call_id)
        elif role == "tool" and message.get("tool_call_id"):
            yield Answered(str(message["tool_call_id"]), text)
        if role != "ai":
            return
        if voice.subagent is not None:
            voice.subagent = str(message.get("name") or voice.subagent)
        if not replayed:
            yield Stepped(wire.tokens_of(message))
        calls = wire.calls_of(message, voice.subagent)
        if voice.subagent is None and text and not (replayed and calls):
            if text.startswith(voice.text) and text != voice.text:
                yield from _unsaid(voice, text)
            if voice.shown not in ("", text):  # it ends sooner than what was given up
                yield Text(text, first=True)
            self._response, voice.text = text, ""
        voice.shown, voice.spent = "", []
        # By id where there is one, since a piece has the name that the model's provider knows.
        told = {call.id or call.name for call in calls}
        voice.drafts = [d for d in voice.drafts if (d["id"] or d["name"]) not in told]
        if message.get("id") == voice.message_id and calls:
            voice.drafts = []  # some of which had no id
        for call in calls:
            yield Called(call, replayed)


def _unsaid(voice: _Voice, whole: str) -> Iterator[Text]:
    """What the message so far adds. One that a second attempt words differently starts afresh."""
    said = voice.shown or voice.text
    if not said.startswith(whole):
        voice.shown, goes_on = "", bool(said) and whole.startswith(said)
        yield Text(whole.removeprefix(said) if goes_on else whole, first=not goes_on)


def _draft_calls(voice: _Voice, message: Json) -> None:
    pieces = objects(message.get("tool_call_chunks"))
    for piece in pieces:
        key = (voice.message_id, piece.get("index"))
        draft = next((d for d in reversed(voice.drafts) if d["key"] == key), None)
        if draft is None or piece.get("id") not in (None, "", draft["id"]):
            draft = {"key": key, "id": piece.get("id") or None, "name": "", "args": ""}
            voice.drafts.append(draft)
        draft["name"] = draft["name"] or piece.get("name") or ""
        draft["args"] += str(piece.get("args") or "")
    for call in [] if pieces else wire.calls_of(message):
        if all((d["id"], d["name"]) != (call.id, call.name) for d in voice.drafts):
            args = json.dumps(call.args)
            voice.drafts.append({"key": None, "id": call.id, "name": call.name, "args": args})
