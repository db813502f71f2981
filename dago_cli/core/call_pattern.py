"""A description of tool calls, such as a check expects or forbids."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from dago_cli.core.runs import ToolCall


@dataclass(frozen=True)
class CallPattern:
    """The calls to a tool that have at least these arguments.

    `times` is the exact number of such calls that a check expects, if it gives one.
    """

    name: str
    args: Mapping[str, Any] = field(default_factory=dict)
    times: int | None = None

    def fits(self, call: ToolCall) -> bool:
        return call.is_to(self.name) and _holds(call.args, self.args)

    def may_fit(self, call: ToolCall) -> bool:
        """Whether it fits once a server has converted the values, as many take "9" for 9."""
        return call.is_to(self.name) and _holds(_converted(call.args), _converted(self.args))

    def as_json(self) -> dict[str, Any]:
        return {"name": self.name, "args": dict(self.args)}

    def __str__(self) -> str:
        args = json.dumps(self.args, ensure_ascii=False)
        return f"{self.name} with {args}" if self.args else self.name


def _converted(value: Any) -> Any:
    """The value with each number, boolean, list or object that a text spells, at any depth."""
    if isinstance(value, str):
        text = value.strip()
        with suppress(ValueError, RecursionError):
            return _converted(json.loads(text.lower() if text.isalpha() else text))
        return int(text) if re.fullmatch(r"[+-]?\d{1,100}", text) else value
    if isinstance(value, Mapping):
        return {key: _converted(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_converted(each) for each in value]
    return int(value) if isinstance(value, bool) else value


def _holds(given: Any, wanted: Any) -> bool:
    """Whether the values are equal, except that an object at any depth may have more keys."""
    if isinstance(wanted, Mapping):
        return isinstance(given, Mapping) and all(
            key in given and _holds(given[key], value) for key, value in wanted.items()
        )
    if isinstance(wanted, list):
        same_length = isinstance(given, list) and len(given) == len(wanted)
        return same_length and all(map(_holds, given, wanted))
    return bool(given == wanted) and isinstance(given, bool) == isinstance(wanted, bool)
