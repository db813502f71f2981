"""Holding a request against the types of the vendor's SDK."""

import collections.abc
import functools
import importlib
import types
import typing
from datetime import datetime

import typing_extensions as te

_HEADERS = {"betas", "workspace_id"}
_BOUNDS = {f"created_at[{bound}]": f"created_at_{bound}" for bound in ("gt", "gte", "lt", "lte")}


def faults(request, name, in_path=()):
    """What the request holds that the SDK's `name`, as in `agents.version_list`, cannot express."""
    hints, required = _fields(_params(name)) if name else ({}, set())
    hints = {key: hint for key, hint in hints.items() if key not in {*_HEADERS, *in_path}}
    query = {key: value for key, value in request.query.items() if key != "beta"}
    if request.method == "GET":
        named = {_BOUNDS.get(key, key.removesuffix("[]")): value for key, value in query.items()}
        document = {key: _typed(value, hints.get(key)) for key, value in named.items()}
    elif query:
        return [f"{key}: unknown query parameter" for key in query]
    else:
        document = {} if request.body is None else request.body
    if "files" in hints:
        hints["files"] = object  # the parts of a form, which have no JSON shape
    return _object_faults(document, hints, required - set(in_path), "")


@functools.cache
def _params(name):
    module = importlib.import_module(f"anthropic.types.beta.{name}_params")
    return getattr(module, name.rpartition(".")[2].title().replace("_", "") + "Params")


@functools.cache
def _fields(shape):
    marked = te.get_type_hints(shape, include_extras=True)
    required = {key for key, hint in marked.items() if te.get_origin(hint) is te.Required}
    return te.get_type_hints(shape), required


def _typed(text, hint):
    if int in (hint, *te.get_args(hint)) and str(text).isdigit():
        return int(text)
    return {"true": True, "false": False}.get(text, text) if hint is bool else text


def _object_faults(value, hints, required, where):
    if not isinstance(value, dict):
        return [f"{where}: must be an object"]
    found = [f"{where}.{key}: is required" for key in required - value.keys()]
    for key, item in value.items():
        place = f"{where}.{key}"
        found += _faults(item, hints[key], place) if key in hints else [f"{place}: unknown field"]
    return found


def _faults(value, hint, where):
    origin, arguments = te.get_origin(hint), te.get_args(hint)
    if te.is_typeddict(hint):
        return _object_faults(value, *_fields(hint), where)
    if origin in (typing.Union, types.UnionType):
        attempts = []
        for choice in arguments:
            attempts.append(_faults(value, choice, where))
            if not attempts[-1]:
                return []
        # The deepest complaint is about the choice that was meant.
        return max(attempts, key=lambda found: min(map(len, found)) / len(found))
    if origin in (typing.Literal, te.Literal):
        return [] if value in arguments else [f"{where}: must be one of {arguments}"]
    if origin in (dict, collections.abc.Mapping):
        if not isinstance(value, dict):
            return [f"{where}: must be an object"]
        return [f for key, v in value.items() for f in _faults(v, arguments[1], f"{where}.{key}")]
    if origin is not None:
        if not isinstance(value, list):
            return [f"{where}: must be a list"]
        return [f for n, v in enumerate(value) for f in _faults(v, arguments[0], f"{where}[{n}]")]
    fits = hint is object or type(value) is {datetime: str}.get(hint, hint)
    return [] if fits else [f"{where}: must be {hint.__name__}"]
