"""The JSON of requests and replies, and the limits on a request."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from itertools import accumulate
from typing import Annotated, Any

from pydantic import AfterValidator, AwareDatetime, BaseModel, ConfigDict, Field
from starlette.requests import Request
from starlette.responses import JSONResponse

from dago_cli.core.errors import WorkspaceError
from dago_cli.wire.values import dump

# Room for the largest agent, whose text JSON escapes can make three times as long.
MAX_BODY_BYTES = 100 * 1024 * 1024
MAX_VALUES = 200_000
MAX_DEPTH = 100

_NOT_STRUCTURE = bytes(set(range(256)) - set(b"[]{},"))
_STEPS = {ord("["): 1, ord("{"): 1, ord("]"): -1, ord("}"): -1, ord(","): 0}
_FAULTS = {
    "missing": "is required",
    "string_type": "must be a string",
    "int_type": "must be a whole number",
    "bool_type": "must be true or false",
    "list_type": "must be a list",
    "dict_type": "must be an object",
    "model_type": "must be an object",
    "model_attributes_type": "must be an object",
    "extra_forbidden": "is not a known field",
}


def _without_nul(text: str) -> str:
    if "\0" in text:
        raise ValueError("it holds a NUL character")
    return text


# For a name or an id. PostgreSQL can neither store nor compare text that has a NUL in it.
Name = Annotated[str, AfterValidator(_without_nul)]
# A time with its zone, far enough from the ends of the calendar to be given in any other.
Time = Annotated[
    AwareDatetime,
    Field(strict=False, gt=datetime(1, 1, 3, tzinfo=UTC), lt=datetime(9999, 1, 1, tzinfo=UTC)),
]


class Body(BaseModel):
    """The base of every request's model. An unknown field or a value of another type is refused."""

    model_config = ConfigDict(strict=True, extra="forbid", protected_namespaces=())


class Reply(JSONResponse):
    """JSON, in which a dataclass is an object with its fields."""

    def render(self, content: Any) -> bytes:
        # A model's text may hold a lone surrogate, which comes out as its JSON escape.
        text = json.dumps(content, ensure_ascii=False, separators=(",", ":"), default=dump)
        return text.encode(errors="backslashreplace")


def invalid(message: str, *, status: int = 400, code: str = "invalid_request") -> WorkspaceError:
    """The error to raise for a request that is wrong."""
    return WorkspaceError(message, code=code, status=status)


def invalid_field(path: Sequence[int | str], finding: Mapping[str, Any]) -> WorkspaceError:
    """The error for one of pydantic's findings. The value is not quoted: it may be a secret."""
    place = "".join(f"[{p}]" if isinstance(p, int) else f".{p[:200]}" for p in path)
    reason = finding["msg"].removeprefix("Value error, ").rstrip(".")
    fault = _FAULTS.get(finding["type"], f"is wrong: {reason}")
    return invalid(f"{place[1:] or 'The body'} {fault}.")


async def receive_body(request: Request) -> bytes:
    """Raises the 413 as soon as the body is known to be too large."""
    too_large = invalid(f"The body is over {MAX_BODY_BYTES >> 20} MiB.", status=413)
    if int(request.headers.get("content-length", 0)) > MAX_BODY_BYTES:
        raise too_large
    content = bytearray()
    async for chunk in request.stream():
        content += chunk
        if len(content) > MAX_BODY_BYTES:
            raise too_large
    return bytes(content)


def read_json(content: bytes) -> Any:
    """Only JSON that can be stored and sent back. Raises ValueError."""
    _check_structure(content)
    value = json.loads(content.decode("utf-8-sig"))
    # Raises for a number that is not finite, and for half of a surrogate pair.
    json.dumps(value, allow_nan=False, ensure_ascii=False).encode()
    return value


def _check_structure(content: bytes) -> None:
    """Done on the bytes, since parsing takes about 70 bytes of memory for each `{}`."""
    too_many = ValueError(f"it holds more than {MAX_VALUES:,} values")
    unescaped = content.replace(b"\\\\", b"").replace(b'\\"', b"")
    if unescaped.count(b'"') > 4 * MAX_VALUES:  # a value and its key have two each
        raise too_many
    marks = b"".join(unescaped.split(b'"')[::2]).translate(None, _NOT_STRUCTURE)
    if len(marks) > 3 * MAX_VALUES or marks.count(b",") >= MAX_VALUES:
        raise too_many
    if max(accumulate(map(_STEPS.__getitem__, marks)), default=0) > MAX_DEPTH:
        raise ValueError(f"it is nested more than {MAX_DEPTH} levels deep")
