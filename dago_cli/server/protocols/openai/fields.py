"""Reading a request's fields, and refusing those that dago cannot honour."""

from __future__ import annotations

import json
from collections.abc import Collection, Mapping
from dataclasses import replace
from hashlib import sha256
from typing import Any, TypeVar

from starlette.requests import Request

from dago_cli.core.documents import Json
from dago_cli.server.protocols.clients import caller_of
from dago_cli.server.protocols.openai.errors import FieldError, wrong_field
from dago_cli.service.applications.calls import Call, Calls

T = TypeVar("T")

# Chat front ends send these as a matter of course. The agent's own settings apply instead.
IGNORED = (
    *("temperature", "top_p", "frequency_penalty", "presence_penalty", "seed"),
    *("max_tokens", "max_completion_tokens"),
    *("store", "metadata", "include", "truncation", "parallel_tool_calls", "stream_options"),
    *("service_tier", "prompt_cache_key", "prompt_cache_options", "prompt_cache_retention"),
)
_SHARED = ("model", "stream", "user", "safety_identifier")
# Any other field is taken only if it is empty, or has one of these values, which ask for nothing.
_DEFAULTS: Mapping[str, tuple[Any, ...]] = {
    "n": (1,),
    "tool_choice": ("auto",),
    "logprobs": (False,),
    "top_logprobs": (0,),
    "modalities": (["text"],),
    "response_format": ({"type": "text"},),
    "text": ({"format": {"type": "text"}},),
}
_KINDS = {str: "a string", bool: "true or false", list: "a list", dict: "an object"}


class Fields:
    """A JSON object at a `place` in the request, which errors name. Null counts as missing."""

    def __init__(self, value: object, place: str = "") -> None:
        if not isinstance(value, dict):
            raise wrong_field(place, "must be an object")
        self.value: Json = value
        self.place = place

    def get(self, name: str, kind: type[T]) -> T | None:
        if (value := self.value.get(name)) is None or isinstance(value, kind):
            return value
        raise self.wrong(name, f"must be {_KINDS[kind]}")

    def need(self, name: str, kind: type[T]) -> T:
        if (value := self.get(name, kind)) is None:
            raise self.wrong(name, "is required")
        return value

    def child(self, name: str) -> Fields:
        return Fields(self.get(name, dict) or {}, self._place_of(name))

    def children(self, name: str) -> list[Fields]:
        place = self._place_of(name)
        return [Fields(each, f"{place}[{n}]") for n, each in enumerate(self.need(name, list))]

    def wrong(self, name: str, fault: str) -> FieldError:
        return wrong_field(self._place_of(name), fault)

    def unsupported(self, name: str, why: str) -> FieldError:
        fault = f"is not supported: {why}"
        return wrong_field(self._place_of(name), fault, "unsupported_parameter")

    def _place_of(self, name: str) -> str:
        return f"{self.place}.{name[:200]}".removeprefix(".")


def refuse_others(body: Fields, honoured: Collection[str]) -> None:
    for name, value in body.value.items():
        asks_nothing = _without_nulls(value) in (None, "", [], {}, *_DEFAULTS.get(name, ()))
        if not (asks_nothing or name in (*honoured, *_SHARED, *IGNORED)):
            raise body.unsupported(name, "an agent runs as it was deployed")


def _without_nulls(value: object) -> object:
    if isinstance(value, dict):
        return {name: each for name, each in value.items() if each is not None}
    return value


def calls_of(request: Request, body: Fields | None = None) -> Calls:
    users = [body.get(name, str) for name in ("safety_identifier", "user")] if body else []
    return Calls(request.app.state.workspace, caller_of(request, *users))


def as_sent(call: Call, request: Request, body: Fields) -> Call:
    """The call with what the headers say of it, and with what tells a repeat of it."""
    return replace(
        call,
        digest=sha256(json.dumps(body.value, sort_keys=True).encode()).hexdigest(),
        idempotency_key=request.headers.get("idempotency-key"),
        is_retry=request.headers.get("x-stainless-retry-count", "0") != "0",
        traceparent=request.headers.get("traceparent"),
    )
