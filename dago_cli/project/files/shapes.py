"""Checking a value's keys and types against one of dago's schemas, in words that say the fix.

Rules that span keys (`not`, `if`, `anyOf`, `propertyNames`) are checked with each file.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any

from dago_cli.core.leaks import shortened
from dago_cli.project.files.schemas import PATTERN_MEANINGS, Schema
from dago_cli.project.findings import Flaw, Where, closest

_KINDS: dict[str, tuple[set[type], str]] = {
    "string": ({str}, "text in quotes"),
    "integer": ({int}, "a whole number"),
    "number": ({int, float}, "a number"),
    "boolean": ({bool}, "true or false"),
    "array": ({list}, "a list"),
    "object": ({dict}, "an object"),
    "null": ({type(None)}, "null"),
}


def check_shape(value: Any, schema: Schema, where: Where = ()) -> Iterator[Flaw]:
    kinds = schema.get("type", [])
    kinds = [kinds] if isinstance(kinds, str) else kinds
    if "enum" in schema and value not in schema["enum"]:
        choices = [choice for choice in schema["enum"] if choice]
        guess = closest(str(value), choices)
        fix = f'Did you mean "{guess}"?' if guess else f"Use one of: {', '.join(choices)}."
        yield Flaw(where, f"{_name(where)} cannot be {_shown(value)}.", fix)
    elif kinds and not any(type(value) in _KINDS[kind][0] for kind in kinds):
        yield _wrong(where, value, _KINDS[kinds[0]][1])
    elif isinstance(value, str) and not re.search(schema.get("pattern", ""), value):
        yield _wrong(where, value, PATTERN_MEANINGS[schema["pattern"]])
    elif isinstance(value, int | float) and value < schema.get("minimum", value):
        yield _wrong(where, value, f"{schema['minimum']} or more")
    elif isinstance(value, int | float) and value > schema.get("maximum", value):
        yield _wrong(where, value, f"{schema['maximum']} or less")
    elif isinstance(value, list) and "items" in schema:
        for index, item in enumerate(value):
            yield from check_shape(item, schema["items"], (*where, index))
    elif isinstance(value, dict):
        yield from _check_keys(value, schema, where)


def newer_version(document: dict[str, Any], known: int) -> Flaw | None:
    """The flaw of a file that a newer dago wrote, if it is one.

    Ask this first: the keys that a later format adds would all read as mistakes.
    """
    version = document.get("version")
    if not isinstance(version, int) or version <= known:
        return None
    message = f"This file is of version {version}, and this dago reads version {known}."
    return Flaw(("version",), message, "Run `dago update`.")


def _check_keys(value: dict[str, Any], schema: Schema, where: Where) -> Iterator[Flaw]:
    known, others = schema.get("properties", {}), schema.get("additionalProperties", True)
    guesses = set()
    for key, item in value.items():
        if key in known or isinstance(others, dict):
            yield from check_shape(item, known.get(key, others), (*where, key))
        elif not others:
            guesses.add(guess := closest(key, known))
            listed = ", ".join(name for name in known if name != "$schema")
            fix = f"Did you mean `{guess}`?" if guess else f"Remove it. Keys here: {listed}."
            yield Flaw((*where, key), f"Unknown key {_name((*where, key))}.", fix)
    for key in schema.get("required", ()):
        if key not in value and key not in guesses:
            yield Flaw(where, f"{_name((*where, key))} is missing.", f'Add "{key}".')


def _wrong(where: Where, value: Any, wanted: str) -> Flaw:
    fix = f"Write {wanted}{', without quotes' if wanted == 'true or false' else ''}."
    return Flaw(where, f"{_name(where)} cannot be {_shown(value)}.", fix)


def _name(where: Where) -> str:
    path = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in where)
    return f"`{shortened(path[1:])}`" if where else "The file's content"


def _shown(value: Any) -> str:
    if isinstance(value, dict | list):
        return "an object" if isinstance(value, dict) else "a list"
    return shortened(json.dumps(value, ensure_ascii=False, default=str))
