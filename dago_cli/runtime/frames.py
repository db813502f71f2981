"""What the harness streams, as JSON."""

from __future__ import annotations

from typing import Any

from langchain_core.messages import BaseMessage, BaseMessageChunk
from langgraph.types import Interrupt
from pydantic_core import to_jsonable_python


class Encoder:
    """For one run. Every state repeats the whole thread, so each message is encoded only once.

    Frames therefore share their messages, and nobody may change one.
    """

    def __init__(self) -> None:
        self._known: dict[str, tuple[BaseMessage, Any]] = {}

    def __call__(self, value: Any) -> Any:
        if value is None or isinstance(value, str | int | float):
            return value
        if isinstance(value, dict):
            return {str(key): self(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self(item) for item in value]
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
        if message.id and not isinstance(message, BaseMessageChunk):
            self._known[message.id] = message, encoded
        return encoded
