"""Turning what the harness does into a run's events, and into records for whoever keeps them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from langchain_core.messages import AIMessage, BaseMessage
from langgraph.types import Interrupt
from pydantic_core import to_jsonable_python

from dago_cli.core.documents import Json, objects
from dago_cli.core.replies import whole_characters
from dago_cli.core.runs import Answered, Called, Stepped, Text, ToolFailed, Update, Waiting
from dago_cli.core.usage import Tokens, by_model
from dago_cli.wire import messages as wire

Namespace = tuple[str, ...]  # empty for the agent, and otherwise one call to a subagent


class Message(NamedTuple):
    """A whole message that is new to the thread, as LangChain's JSON."""

    id: str
    content: Json
    of_subagent: bool


class Spent(NamedTuple):
    """Some of the tokens of a model call. The harness's own summaries have these too."""

    reply_id: str
    tokens: Tokens


Report = Update | Message | Spent


@dataclass
class _Speaker:
    """The agent or one call to a subagent, and the reply that is coming from it in pieces."""

    has_state: bool = False
    last_reply: AIMessage | None = None
    message_id: str | None = None
    text: str = ""
    half: str = ""  # the first half of a character, which waits for the next piece
    spent: list[Tokens] = field(default_factory=list)


class Reporter:
    """Reads LangGraph's stream for one attempt, and reports each thing once.

    `known` has the ids of the messages that were reported before, and grows. With `replay`, the
    calls at which an earlier run stopped are told again. `pauses` gathers LangGraph's interrupts
    as JSON, by their ids.
    """

    def __init__(self, known: set[str], *, replay: bool) -> None:
        self.known = known
        self.pauses: dict[str, list[Json]] = {}
        self._replay = replay
        self._speakers: defaultdict[Namespace, _Speaker] = defaultdict(_Speaker)

    def take(self, namespace: Namespace, mode: str, data: Any) -> Iterator[Report]:
        speaker = self._speakers[namespace]
        if mode == "messages":
            yield from self._piece(speaker, *data, nested=bool(namespace))
        elif mode == "values":
            yield from self._state(speaker, data.get("messages", ()), nested=bool(namespace))
        elif mode == "updates":
            for interrupt in data.get(wire.INTERRUPT, ()):
                # A subagent's comes again from the agent, whose calls are others.
                self.pauses.setdefault(interrupt.id, [_with_call_ids(interrupt, speaker)])
        elif "waiting" in data:
            speaker.message_id, speaker.text, speaker.half = None, "", ""
            yield Waiting(**data["waiting"])

    def unfinished_steps(self) -> Iterator[Stepped]:
        """The replies that were paid for and never became a message."""
        for speaker in self._speakers.values():
            yield from map(Stepped, by_model(speaker.spent))

    def _piece(
        self, speaker: _Speaker, piece: BaseMessage, about: Json, *, nested: bool
    ) -> Iterator[Report]:
        if not isinstance(piece, AIMessage):
            return
        is_summary = about.get("lc_source") == "summarization"
        counts = {"usage_metadata": piece.usage_metadata}
        if tokens := wire.tokens_of_piece(counts, about):
            yield Spent(str(piece.id), tokens)
            if not is_summary:
                speaker.spent.append(tokens)
        if nested or is_summary or piece.id in self.known:
            return
        if piece.id not in (None, speaker.message_id):
            speaker.message_id, speaker.text, speaker.half = piece.id, "", ""
        text, speaker.half = speaker.half + wire.text_of({"content": piece.content}), ""
        if "\ud800" <= text[-1:] <= "\udbff":
            text, speaker.half = text[:-1], text[-1]
        if text := whole_characters(text):
            yield Text(text, first=not speaker.text, message_id=speaker.message_id)
            speaker.text += text

    def _state(
        self, speaker: _Speaker, messages: Sequence[BaseMessage], *, nested: bool
    ) -> Iterator[Report]:
        replies = (message for message in reversed(messages) if isinstance(message, AIMessage))
        speaker.last_reply = last = next(replies, None)
        if self._replay and not speaker.has_state and last and last.id in self.known:
            reply = as_json(last)
            for call in wire.calls_of(reply, wire.subagent_of(reply) if nested else None):
                if not _is_answered(call.id, messages):
                    yield Called(call, replayed=True)
        speaker.has_state |= bool(messages)
        for message in messages:
            if message.id and message.id not in self.known:
                self.known.add(message.id)
                content = as_json(message)
                yield Message(message.id, content, nested)
                if wire.role_of(content) == "ai":
                    yield from _reply(speaker, content, nested=nested)
                elif wire.role_of(content) == "tool":
                    yield _result(content)


def _reply(speaker: _Speaker, reply: Json, *, nested: bool) -> Iterator[Update]:
    text, said = wire.text_of(reply), speaker.text
    if not nested and text and text != said:  # a model need not stream
        rest = Text(text, first=True, message_id=reply["id"])
        if said and text.startswith(said):
            rest = replace(rest, text=text.removeprefix(said), first=False)
        yield rest
    speaker.message_id, speaker.text, speaker.half, speaker.spent = None, "", "", []
    yield Stepped(wire.tokens_of(reply))
    yield from map(Called, wire.calls_of(reply, wire.subagent_of(reply) if nested else None))


def _result(message: Json) -> Answered | ToolFailed:
    call_id, text = str(message["tool_call_id"]), wire.text_of(message)
    if message.get("status") == "error":
        return ToolFailed(str(message.get("name") or "tool"), text, call_id)
    return Answered(call_id, text)


def _is_answered(call_id: str | None, messages: Sequence[BaseMessage]) -> bool:
    """Whether a result for this call follows the last reply."""
    for message in reversed(messages):
        if isinstance(message, AIMessage):
            break
        if getattr(message, "tool_call_id", None) == call_id:
            return True
    return False


def _with_call_ids(interrupt: Interrupt, speaker: _Speaker) -> Json:
    """The harness lists the calls that wait in the order of the reply, but without their ids."""
    pause: Json = as_json(interrupt)
    calls = iter(as_json(speaker.last_reply.tool_calls) if speaker.last_reply else ())
    requests: Any = objects(pause["value"].get("action_requests"))
    for request in requests:
        same = (
            c["id"] for c in calls if (c["name"], c["args"]) == (request["name"], request["args"])
        )
        request["id"] = next(same, None)
    return pause


def as_json(value: Any) -> Any:
    """Any value of the harness's as JSON, with no half characters in its text."""
    if isinstance(value, str):
        return whole_characters(value)
    if value is None or isinstance(value, int | float):
        return value
    if isinstance(value, dict):
        return {whole_characters(str(key)): as_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [as_json(item) for item in value]
    if isinstance(value, BaseMessage):
        return as_json(value.model_dump())
    if isinstance(value, Interrupt):
        return {"id": value.id, "value": as_json(value.value)}
    return to_jsonable_python(value, serialize_unknown=True, bytes_mode="base64")
