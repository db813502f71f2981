"""What dago's own service accepts as an agent's settings, and as the record of a deploy."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Sequence
from typing import Any

from dago_cli.core import fields
from dago_cli.core.errors import WorkspaceError
from dago_cli.core.model_settings import PREFIX
from dago_cli.core.schedules import Schedule
from dago_cli.manifest.format import PATH, Manifest, read_manifest
from dago_cli.manifest.trees import Snapshot

MAX_SETTINGS_BYTES = 1024 * 1024  # every list of agents carries them

_Rule = tuple[str, Callable[[Any], bool]]


def _one_of(*values: str) -> _Rule:
    return f"one of {', '.join(values)}", lambda value: value in values


def _is_number(value: Any) -> bool:
    return type(value) in (int, float)


_TEXT: _Rule = "text", lambda value: isinstance(value, str)
_TEXTS: _Rule = "a list of texts", lambda v: type(v) is list and all(type(i) is str for i in v)
_WHOLE: _Rule = "a whole number", lambda value: type(value) is int and value >= 0
_POSITIVE: _Rule = "a whole number above 0", lambda value: type(value) is int and value > 0
_AMOUNT: _Rule = "above 0, up to a billion", lambda value: _is_number(value) and 0 < value <= 10**9
_RULES: dict[str, _Rule] = {
    "name": _TEXT,
    "description": _TEXT,
    "model": _TEXT,
    PREFIX + "temperature": ("a number from 0 to 2", lambda v: _is_number(v) and 0 <= v <= 2),
    PREFIX + "max_tokens": _POSITIVE,
    PREFIX + "reasoning_effort": _TEXT,
    PREFIX + "context_window": _POSITIVE,
    PREFIX + "timeout_seconds": ("above 0, up to 3600", lambda v: _is_number(v) and 0 < v <= 3600),
    PREFIX + "fallback": _TEXT,
    "limits.max_steps": _POSITIVE,
    **dict.fromkeys(("limits.max_seconds", "limits.max_cost", "limits.daily_cost"), _AMOUNT),
    "backend.type": _one_of("state", "sandbox", "computer_environment"),
    fields.SCOPE: _one_of("thread", "agent"),
    fields.SANDBOX + "snapshot_id": _TEXT,
    fields.SANDBOX + "policy_ids": _TEXTS,
    fields.SANDBOX + "idle_ttl_seconds": _WHOLE,
    fields.SANDBOX + "delete_after_stop_seconds": _WHOLE,
    "permissions.identity": _one_of("personal", "shared"),
    "permissions.visibility": _one_of("tenant", "user"),
    "permissions.tenant_access_level": _one_of("read", "run", "write"),
    **{fields.SHARED_USERS + access: _TEXTS for access in ("read", "run", "update")},
}


def check_settings(settings: fields.Settings) -> None:
    """Raise unless each is a setting of agent.json with a fitting value, or None."""
    for key, value in settings.items():
        if key in fields.MARKERS:
            raise invalid(f"{key} is set by a deploy, from its record.")
        if key not in fields.KNOWN and not key.startswith(fields.EXTRAS):
            raise invalid(f"{key[:200]!r} is not a setting of an agent.")
        if value is not None and key in _RULES and not _RULES[key][1](value):
            raise invalid(f"{key} must be {_RULES[key][0]}.")
    try:
        size = len(json.dumps(dict(settings), allow_nan=False, ensure_ascii=False).encode())
    except ValueError as cause:
        raise invalid("The settings hold a value that JSON cannot.") from cause
    if size > MAX_SETTINGS_BYTES:
        raise invalid(f"The settings take {size:,} bytes; the limit is {MAX_SETTINGS_BYTES:,}.")


def check_record(manifest: Manifest, schedules: Sequence[Schedule] = ()) -> None:
    """Raise unless the record could be read back, since a lost one turns every file into drift."""
    deploy = manifest.latest
    if not re.fullmatch(r"[\w-]{1,64}", deploy.id, re.ASCII):
        raise invalid("A deploy's id is 1 to 64 letters, digits, hyphens and underscores.")
    if any(older.id == deploy.id for older in manifest.deploys[1:]):
        raise invalid(f"The agent has a deploy {deploy.id} already.")
    if not manifest.deployment_id:
        raise invalid("A deploy needs a deployment_id.")
    if len({schedule.name for schedule in schedules}) < len(schedules):
        raise invalid("Two schedules have one name.")
    check_settings(deploy.settings)
    if read_manifest(Snapshot({PATH: manifest.encode()})) is None:
        raise invalid("The record of the deploy is not well formed.")


def invalid(message: str, *, code: str = "invalid_request") -> WorkspaceError:
    return WorkspaceError(message, code=code, status=422)
