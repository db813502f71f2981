"""Checking the JSON of a request against the shape that a route expects."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from dago_cli.server.routing import invalid

_NAMES = {
    str: "a string",
    int: "a whole number",
    bool: "true or false",
    list: "a list",
    dict: "an object",
}


@dataclass(frozen=True)
class MapOf:
    """An object whose keys are free. `nullable` lets a value be null."""

    values: Any
    nullable: bool = False


def checked(value: Any, shape: Any, where: str = "") -> Any:
    """The value without null or unknown fields. A wrong type raises the 400 that names it.

    A shape is a type, a tuple of allowed strings, `[item]`, `{field: shape}` or a MapOf.
    """
    if isinstance(shape, tuple):
        if value not in shape:
            raise invalid(f"{where} must be one of {', '.join(shape)}.")
        return value
    kind: Any = shape if isinstance(shape, type) else list if isinstance(shape, list) else dict
    if not isinstance(value, kind) or (kind is int and isinstance(value, bool)):
        raise invalid(f"{where or 'The body'} must be {_NAMES[kind]}.")
    if isinstance(shape, list):
        return [checked(item, shape[0], f"{where}[{index}]") for index, item in enumerate(value)]
    if isinstance(shape, MapOf):
        return {
            key: None
            if item is None and shape.nullable
            else checked(item, shape.values, f"{where}[{key[:200]!r}]")
            for key, item in value.items()
        }
    if isinstance(shape, dict):
        return {
            key: checked(value[key], field, f"{where}.{key}" if where else key)
            for key, field in shape.items()
            if value.get(key) is not None
        }
    return value
