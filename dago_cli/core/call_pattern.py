"""A description of tool calls, such as a check expects or forbids."""

from __future__ import annotations

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from dago_cli.core.runs import ToolCall

_SWITCHES = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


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
        return call.is_to(self.name) and _holds(call.args, self.args, converting=True)

    def as_json(self) -> dict[str, Any]:
        return {"name": self.name, "args": dict(self.args)}

    def __str__(self) -> str:
        args = json.dumps(self.args, ensure_ascii=False)
        return f"{self.name} with {args}" if self.args else self.name


def _holds(given: Any, wanted: Any, *, converting: bool = False) -> bool:
    """Whether the values are equal, except that an object at any depth may have more keys."""
    if converting and isinstance(given, str) != isinstance(wanted, str):
        given, wanted = _spelt_by(given), _spelt_by(wanted)
    holds = partial(_holds, converting=converting)
    if isinstance(wanted, Mapping):
        return isinstance(given, Mapping) and all(
            key in given and holds(given[key], value) for key, value in wanted.items()
        )
    if isinstance(wanted, list):
        same_length = isinstance(given, list) and len(given) == len(wanted)
        return same_length and all(map(holds, given, wanted))
    same_kind = isinstance(given, bool) == isinstance(wanted, bool)
    return bool(given == wanted) and (converting or same_kind)


def _spelt_by(value: Any) -> Any:
    """The number, boolean, list or object that a text spells. Anything else stays as it is."""
    if not isinstance(value, str):
        return value
    for read in (json.loads, int, float):
        with suppress(ValueError, RecursionError):
            return read(value)
    return _SWITCHES.get(value.strip().lower(), value)
