"""Fitting a tool's JSON Schema to what providers take. One that they refuse fails every request.

A fitted schema may allow more than the server's own, which the server still enforces.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import count
from typing import Any
from urllib.parse import unquote

Schema = dict[str, Any]

_TYPES = ("string", "number", "integer", "boolean", "object", "array", "null")
_CHOICES = ("anyOf", "oneOf")
_SUBSCHEMAS = ("items", "additionalProperties", "propertyNames", "contains", "not")
_COUNTS = ("minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties")
_BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf")
_KINDS: dict[str, tuple[type, ...]] = {
    **dict.fromkeys(("description", "format", "pattern"), (str,)),
    **dict.fromkeys(("uniqueItems", "nullable", "deprecated"), (bool,)),
    **dict.fromkeys(("enum", "examples"), (list,)),
    **dict.fromkeys(("default", "const"), (str, int, float, bool, list, dict, type(None))),
    **dict.fromkeys(_COUNTS, (int,)),
    **dict.fromkeys(_BOUNDS, (int, float)),
}
_LEGAL_ARGUMENT = re.compile(r"[A-Za-z0-9_.-]{1,64}")  # Anthropic's rule, the strictest
_MAX_PARTS = 5000
_MAX_DEPTH = 24


def fit_schema(schema: Mapping[str, Any]) -> tuple[Schema, str]:
    """A plain object for any provider, and words for what such an object cannot say."""
    top = _without_references(schema)
    notes = []
    for key in _CHOICES:
        if choices := [_flattened(choice) for choice in top.get(key, ())]:
            forms = dict.fromkeys(", ".join(c["required"] or c["properties"]) for c in choices)
            if len(forms) > 1:
                notes.append(f"Give one of these sets of arguments: ({'), ('.join(forms)}).")
    flat = _flattened(top)
    fitted: Schema = {"type": "object", "properties": flat["properties"]}
    if required := [name for name in flat["required"] if _LEGAL_ARGUMENT.fullmatch(name)]:
        fitted["required"] = required
    if odd := [name for name in flat["properties"] if not _LEGAL_ARGUMENT.fullmatch(name)]:
        more = {
            "properties": {name: fitted["properties"].pop(name) for name in odd},
            "required": [name for name in odd if name in flat["required"]],
        }
        notes.append(f"It also takes these arguments: {json.dumps(more, ensure_ascii=False)}")
        fitted["additionalProperties"] = True
    elif "additionalProperties" in top:
        fitted["additionalProperties"] = top["additionalProperties"]
    return fitted, " ".join(notes)


def for_google(schema: Schema) -> Schema:
    """From a fitted schema. Google takes one type at a time, and only text in an `enum`."""
    choices = _alternatives(schema)
    real = [choice for choice in choices if choice.get("type") != "null"] or [{}]
    about = {"description": schema["description"]} if "description" in schema else {}
    if len(real) > 1:
        return {"anyOf": [for_google(choice) for choice in real], **about}
    (found,) = real
    values = [found["const"]] if "const" in found else found.get("enum", [])
    values = [value for value in values if value is not None]
    kind = found.get("type") or _implied_type(found, values)
    fitted: Schema = {"type": kind, "description": "", **about}
    if values and kind == "string" and all(isinstance(value, str) and value for value in values):
        fitted["enum"] = values
    elif values:
        fitted["description"] = f"{fitted['description']} One of {json.dumps(values)}.".strip()
    if lost := {k: found[k] for k in ("format", "pattern", "default", *_BOUNDS) if k in found}:
        fitted["description"] = f"{fitted['description']} {json.dumps(lost)}".strip()
    if kind == "array":
        fitted["items"] = items = for_google(found.get("items") or {})
        if forms := items.get("anyOf"):  # LangChain would keep only the last one's type
            fitted["items"] = min(forms, key=lambda form: form["type"] != "string")
            note = f"Each item has one of these forms: {json.dumps(forms)}"
            fitted["description"] = f"{fitted['description']} {note}".strip()
    if kind == "object":
        required = [
            name for name in found.get("required", ()) if name in found.get("properties", ())
        ]
        # LangChain requires a nested property that has no default, and makes a bare object text.
        properties = {
            name: for_google(value) | ({} if name in required else {"default": None})
            for name, value in found.get("properties", {}).items()
        }
        fitted |= {"properties": properties, "required": required, "additionalProperties": True}
    return fitted


def _alternatives(schema: Schema) -> list[Schema]:
    """Schemas of at most one type each, one of which a value must fit."""
    if "properties" in schema or "allOf" in schema:
        parts = [part for part in schema.get("allOf", ()) if "properties" not in part]
        flat = _flattened(schema)
        plain = {key: value for part in (*parts, schema) for key, value in part.items()}
        plain = {key: value for key, value in plain.items() if key != "allOf"}
        if flat["properties"]:
            return [flat | {"type": "object"}]
        schema = plain
    if choices := [choice for key in _CHOICES for choice in schema.get(key, ())]:
        rest = {key: value for key, value in schema.items() if key not in _CHOICES}
        return [found for choice in choices for found in _alternatives(rest | choice)]
    kinds = schema.get("type")
    return [schema | {"type": kind} for kind in kinds] if isinstance(kinds, list) else [schema]


def _implied_type(schema: Schema, values: Sequence[Any]) -> str:
    if "items" in schema:
        return "array"
    kinds = {bool: "boolean", int: "integer", float: "number"}
    return kinds.get(type(values[0]), "string") if values else "string"


def _flattened(schema: Schema) -> Schema:
    """The properties of an object and of all its parts, and those that it always requires."""
    parts = [_flattened(part) for part in schema.get("allOf", ())]
    required = [*schema.get("required", ()), *(n for part in parts for n in part["required"])]
    for key in _CHOICES:
        choices = [_flattened(choice) for choice in schema.get(key, ())]
        for first in choices[:1]:
            required += [n for n in first["required"] if all(n in c["required"] for c in choices)]
        parts += choices
    forms: dict[str, list[Schema]] = {}
    for part in parts:
        for name, form in part["properties"].items():
            if form not in forms.setdefault(name, []):
                forms[name].append(form)
    properties = {name: f[0] if len(f) == 1 else {"anyOf": f} for name, f in forms.items()}
    properties |= schema.get("properties", {})
    return {"properties": properties, "required": list(dict.fromkeys(required))}


class _TooLargeError(Exception):
    pass


def _without_references(root: Mapping[str, Any]) -> Schema:
    """Definitions that refer to each other multiply, so a large schema is followed less far."""
    for hops in (8, 4, 2, 1):
        try:
            return _Cleaner(root, hops).clean(root)
        except _TooLargeError:
            continue
    return _Cleaner(root, 0).clean(root)


class _Cleaner:
    """Copies the well-formed keywords of a schema, and follows up to `hops` references in a row."""

    def __init__(self, root: Mapping[str, Any], hops: int) -> None:
        self._root, self._hops = root, hops
        self._parts: Iterator[int] = count()

    def clean(self, schema: Any, followed: tuple[str, ...] = (), depth: int = 0) -> Schema:
        if self._hops and next(self._parts) > _MAX_PARTS:
            raise _TooLargeError
        if not isinstance(schema, Mapping) or depth > _MAX_DEPTH:
            return {}
        if isinstance(reference := schema.get("$ref"), str):
            target = self._find(reference)
            if reference in followed or len(followed) >= self._hops:
                target = {key: target[key] for key in ("type", "description") if key in target}
            own = {key: value for key, value in schema.items() if key != "$ref"}
            return self.clean({**target, **own}, (*followed, reference), depth)

        def inner(part: Any) -> Schema:
            return self.clean(part, followed, depth + 1)

        found = _plain_keywords(schema)
        for key in _SUBSCHEMAS:
            if isinstance(schema.get(key), Mapping):
                found[key] = inner(schema[key])
        for key in (*_CHOICES, "allOf", "prefixItems"):
            if schema.get(key) and isinstance(schema[key], list):
                found[key] = [inner(part) for part in schema[key]]
        if schema.get("items") and isinstance(schema["items"], list):  # a tuple, in older drafts
            found["prefixItems"] = [inner(part) for part in schema["items"]]
        if isinstance(properties := schema.get("properties"), Mapping):
            # LangChain takes a property of that name for a reference.
            kept = {n: p for n, p in properties.items() if p is not False and n != "$ref"}
            found["properties"] = {name: inner(part) for name, part in kept.items()}

        # Two defaults of JSON Schema that providers do not assume.
        kinds = found.get("type", ())
        if "array" in kinds:
            found.setdefault(
                "items", {"anyOf": found["prefixItems"]} if "prefixItems" in found else {}
            )
        if "object" in kinds and depth and not found.get("properties"):
            found.setdefault("additionalProperties", True)
        return found

    def _find(self, reference: str) -> Mapping[str, Any]:
        """What a reference within the schema points at. Any other allows every value."""
        start, *steps = unquote(reference).split("/")
        found: Any = self._root if start == "#" else None
        for step in steps:
            if isinstance(found, list):
                found = {str(index): item for index, item in enumerate(found)}
            key = step.replace("~1", "/").replace("~0", "~")
            found = found.get(key) if isinstance(found, Mapping) else None
        return found if isinstance(found, Mapping) else {}


def _plain_keywords(schema: Mapping[str, Any]) -> Schema:
    """Those that hold no schema, if they are well formed."""
    found = {
        key: value
        for key, value in schema.items()
        if type(value) in _KINDS.get(key, ()) and '"$ref"' not in json.dumps(value)
    }
    named = schema["type"] if isinstance(schema.get("type"), list) else [schema.get("type")]
    if kinds := list(dict.fromkeys(k for k in (str(n).lower() for n in named) if k in _TYPES)):
        found["type"] = kinds[0] if len(kinds) == 1 else kinds
    if isinstance(required := schema.get("required"), list):
        found["required"] = list(dict.fromkeys(n for n in required if isinstance(n, str)))
    if isinstance(schema.get("additionalProperties"), bool):
        found["additionalProperties"] = schema["additionalProperties"]
    senseless = [key for key in _COUNTS if found.get(key, 0) < 0]
    senseless += ["multipleOf"] if found.get("multipleOf", 1) <= 0 else []
    senseless += [] if _is_pattern(found.get("pattern", "")) else ["pattern"]
    return {key: value for key, value in found.items() if key not in senseless}


def _is_pattern(pattern: str) -> bool:
    try:
        re.compile(pattern)
    except (re.error, OverflowError, RecursionError):
        return False
    return True
