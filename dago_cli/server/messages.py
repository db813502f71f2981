"""Between the bytes of HTTP and the router's requests and responses."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import parse_qs

from dago_cli.server.routing import Response

# Room for the largest agent, whose text JSON escapes can make three times as long.
MAX_BODY_BYTES = 100 * 1024 * 1024
MAX_DEPTH = 100


@dataclass(frozen=True)
class Unreadable:
    """Stands in for a body that cannot be used, so that the router can check the key first."""

    status: int
    detail: str


TOO_LARGE = Unreadable(413, f"The body is over {MAX_BODY_BYTES >> 20} MiB.")


def read_query(raw: bytes) -> dict[str, str]:
    query = parse_qs(raw.decode(errors="replace"), keep_blank_values=True)
    return {name: ",".join(values) for name, values in query.items()}


def read_body(content: bytes) -> Any:
    try:
        return read_json(content) if content else None
    except ValueError as cause:
        return Unreadable(400, f"The body is not usable JSON: {cause}")


def read_json(content: bytes) -> Any:
    """Only JSON that can be stored and sent back. Raises ValueError."""
    too_deep = ValueError(f"it is nested more than {MAX_DEPTH} levels deep")
    try:
        value = json.loads(content.decode("utf-8-sig"))
    except RecursionError:
        raise too_deep from None
    level = [value]
    for _ in range(MAX_DEPTH):
        level = [child for item in level for child in _children(item)]
        if not level:
            return value
    raise too_deep


def encode(response: Response) -> tuple[Mapping[str, str], bytes]:
    """The headers of a response, and its body unless that is a stream."""
    given = {name.lower(): value for name, value in response.headers.items()}
    if response.stream is not None:
        return {"content-type": "text/event-stream", "cache-control": "no-store"} | given, b""
    if response.body is None or isinstance(response.body, bytes):
        content, kind = response.body or b"", "text/plain; charset=utf-8"
    else:
        # A lone surrogate comes out as its JSON escape.
        text = json.dumps(response.body, ensure_ascii=False, separators=(",", ":"))
        content, kind = text.encode(errors="backslashreplace"), "application/json"
    if response.status == 204:
        return given, b""
    return {"content-type": kind, "content-length": str(len(content))} | given, content


def _children(item: Any) -> list[Any]:
    if isinstance(item, dict):
        return [*item, *item.values()]
    if isinstance(item, list):
        return item
    if isinstance(item, float) and not math.isfinite(item):
        raise ValueError("it holds a number that is not finite")
    if isinstance(item, str) and not item.isascii():
        item.encode()  # raises for half of a surrogate pair
    return []
