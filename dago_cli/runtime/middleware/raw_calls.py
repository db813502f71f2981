"""Reading a model's tool calls from the raw text of their arguments."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import ToolCallChunk
from pydantic_core import from_json

_MAX_DEPTH = 64  # a checkpoint holds a few times as much


@dataclass
class RawCall:
    """A call as the model wrote it."""

    id: str
    name: str
    arguments: str


def join_pieces(pieces: Iterable[ToolCallChunk]) -> list[RawCall]:
    """The calls in a stream. Some servers give all of them one index, or one id, or none."""
    calls: list[RawCall] = []
    by_index: dict[int | None, list[RawCall]] = {}
    for piece in pieces:
        new = RawCall(piece.get("id") or "", piece.get("name") or "", piece.get("args") or "")
        begun = by_index.setdefault(piece.get("index"), [])
        if call := _continued_by(new, begun):
            call.id = call.id or new.id
            call.name += new.name if new.name != call.name else ""
            call.arguments += new.arguments
        else:
            begun.append(new)
            calls.append(new)
    return calls


def _continued_by(piece: RawCall, begun: list[RawCall]) -> RawCall | None:
    if not begun:
        return None
    call = next((c for c in reversed(begun) if piece.id and c.id == piece.id), begun[-1])
    if not piece.name:
        return call
    if piece.id and call.id not in ("", piece.id):
        return None
    # A name is repeated in every piece by some servers, and starts the next call on others.
    if piece.name == call.name and not piece.arguments and piece.id:
        return call
    return None if call.arguments.rstrip().endswith("}") and not is_cut(call.arguments) else call


def is_cut(arguments: str) -> bool:
    """Whether the text is only the start of some JSON."""
    try:
        from_json(arguments.encode(errors="replace"))
    except ValueError as error:
        return str(error).startswith("EOF")
    return False


def read_arguments(text: str) -> dict[str, Any]:
    """Raises ValueError, with a reason for the model, unless the text is one whole JSON object."""
    # A stream may split a character between two pieces.
    text = text.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")
    try:
        arguments = json.loads(text, object_pairs_hook=_object)
    except json.JSONDecodeError as error:
        raise ValueError(f"are not valid JSON ({error})") from None
    except RecursionError:
        raise ValueError("are nested too deeply") from None
    if not isinstance(arguments, dict):
        raise ValueError("are not a JSON object")
    _require_sendable(arguments)
    return arguments


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if any(found[key] != value for key, value in pairs if found[key] is not value):
        raise ValueError("give one key two values")
    return found


def _require_sendable(value: Any, depth: int = 0) -> None:
    if depth > _MAX_DEPTH:
        raise ValueError("are nested too deeply")
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError("hold a number that is not finite")
    if isinstance(value, str) and re.search("[\ud800-\udfff]", value):
        raise ValueError("hold half of a character (a lone surrogate)")
    if isinstance(value, dict | list):
        for item in [*value, *value.values()] if isinstance(value, dict) else value:
            _require_sendable(item, depth + 1)
