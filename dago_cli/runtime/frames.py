"""What the harness streams, as JSON."""

from __future__ import annotations

from typing import Any

from langchain_core.messages import BaseMessage, BaseMessageChunk
from langgraph.types import Interrupt
from pydantic_core import to_jsonable_python

from dago_cli.core.replies import whole_characters


class Encoder:
    """For one run. Every state repeats the whole thread, so each message is encoded only once.

    Frames therefore share their messages, and nobody may change one.
    """

    def __init__(self) -> None:
        self._known: dict[str, tuple[BaseMessage, Any]] = {}
        self._halves: dict[str | None, str] = {}  # by the id of the message that they belong to

    def __call__(self, value: Any) -> Any:
        if isinstance(value, str):
            return whole_characters(value)
        if value is None or isinstance(value, int | float):
            return value
        if isinstance(value, dict):
            return {self(str(key)): self(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self(item) for item in value]
        if isinstance(value, BaseMessageChunk):
            return self._piece(value)
        if isinstance(value, BaseMessage):
            return self._message(value)
        if isinstance(value, Interrupt):
            return {"id": value.id, "value": self(value.value)}
        return to_jsonable_python(value, serialize_unknown=True, bytes_mode="base64")

    def _message(self, message: BaseMessage) -> Any:
        known = self._known.get(message.id or "")
        if known and known[0] is message:
            return known[1]
        encoded = self(message.model_dump())
        if message.id:
            self._known[message.id] = message, encoded
        return encoded

    def _piece(self, piece: BaseMessageChunk) -> Any:
        """If its text ends with the first half of a character, that waits for the next piece."""
        if (text := piece.text) and (piece.id in self._halves or _ends_in_half(text)):
            whole = self._halves.pop(piece.id, "") + text
            if _ends_in_half(whole):
                whole, self._halves[piece.id] = whole[:-1], whole[-1]
            piece = piece.model_copy(update={"content": whole})
        return self(piece.model_dump())


def _ends_in_half(text: str) -> bool:
    return "\ud800" <= text[-1] <= "\udbff"
