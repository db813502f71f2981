"""Values as the JSON of dago's own routes: a dataclass is an object with its fields."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from datetime import date, datetime
from functools import cache
from types import UnionType
from typing import Any, get_args, get_origin, get_type_hints

PREFIX = "/v1/dago"

_hints = cache(get_type_hints)


def dump(value: Any) -> Any:
    if is_dataclass(value):
        return {field.name: dump(getattr(value, field.name)) for field in fields(value)}
    if isinstance(value, list | tuple):
        return [dump(item) for item in value]
    if isinstance(value, Mapping):
        return dict(value)
    return value.isoformat() if isinstance(value, date) else value


def load(kind: Any, data: Any) -> Any:
    """A value of this type from its JSON. Fields that a newer server has added are left out."""
    if data is None:
        return None
    if isinstance(kind, UnionType):  # always `X | None`
        return load(get_args(kind)[0], data)
    if get_origin(kind) is tuple:
        return tuple(load(get_args(kind)[0], item) for item in data)
    if isinstance(kind, type) and is_dataclass(kind):
        known = _hints(kind).items()
        return kind(**{name: load(hint, data[name]) for name, hint in known if name in data})
    return kind.fromisoformat(data) if kind in (date, datetime) else data
