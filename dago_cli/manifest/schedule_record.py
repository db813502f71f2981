"""dago's record of the schedules that it deployed, which is kept with the agent."""

from __future__ import annotations

import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict

from dago_cli.core.schedules import Schedule
from dago_cli.system.versioned import DamagedError, versioned

VERSION = 1
_TEXTS = ("name", "cron", "prompt", "timezone")


def encode_schedules(schedules: Iterable[Schedule]) -> bytes:
    document = {"schema_version": VERSION, "schedules": [*map(asdict, schedules)]}
    return (json.dumps(document, indent=1) + "\n").encode()


def decode_schedules(record: bytes) -> tuple[Schedule, ...]:
    """The recorded schedules. A damaged record holds none, so the live ones count as edits."""
    name = "this agent's record of schedules"
    with suppress(DamagedError), versioned(record, VERSION, name=name) as document:
        return tuple(
            Schedule(**{key: str(entry[key]) for key in _TEXTS}, enabled=bool(entry["enabled"]))
            for entry in document["schedules"]
        )
    return ()
