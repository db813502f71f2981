"""The JSON of a request: its limits, and checking it against a model."""

from __future__ import annotations

import json
from itertools import accumulate
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator
from starlette.requests import Request

from dago_cli.core.errors import WorkspaceError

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
}


class Body(BaseModel):
    """A null counts as a field that was not sent, and unknown fields are ignored."""

    model_config = ConfigDict(strict=True, defer_build=True, protected_namespaces=())

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        return {key: item for key, item in value.items() if item is not None}

    def sent(self) -> dict[str, Any]:
        return self.model_dump(exclude_unset=True)


B = TypeVar("B", bound=Body)


def invalid(detail: str, *, status: int = 400, code: str = "invalid_request") -> WorkspaceError:
    """The error to raise for a request that is wrong."""
    return WorkspaceError(detail, code=code, status=status)


def checked(model: type[B], value: object) -> B:
    """A wrong value raises the 400 that names its place. It is not quoted: it may be a secret."""
    try:
        return model.model_validate(value)
    except ValidationError as error:
        first = error.errors()[0]
    place = "".join(f"[{p}]" if isinstance(p, int) else f".{p[:200]}" for p in first["loc"])
    fault = _FAULTS.get(first["type"], f"is wrong: {first['msg']}")
    raise invalid(f"{place[1:] or 'The body'} {fault}.")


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
