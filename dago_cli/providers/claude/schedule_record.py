"""dago's record of the schedules that it deployed, compressed into an agent's spare metadata."""

from __future__ import annotations

import base64
import zlib
from collections.abc import Mapping, Sequence

from dago_cli.core.schedules import Schedule
from dago_cli.manifest.schedule_record import decode_schedules, encode_schedules
from dago_cli.providers.claude.stamp import SCHEDULES, VALUE_LENGTH


def write_record(schedules: Sequence[Schedule]) -> dict[str, str]:
    if not schedules:
        return {}
    text = base64.b64encode(zlib.compress(encode_schedules(schedules), 9)).decode()
    starts = range(0, len(text), VALUE_LENGTH)
    return {f"{SCHEDULES}{n}": text[at : at + VALUE_LENGTH] for n, at in enumerate(starts, 1)}


def record_in(metadata: Mapping[str, str]) -> dict[str, str]:
    return {key: metadata[key] for key in sorted(metadata) if key.startswith(SCHEDULES)}


def read_record(metadata: Mapping[str, str]) -> tuple[Schedule, ...]:
    """A damaged record holds none."""
    text = "".join(record_in(metadata).values())
    try:
        return decode_schedules(zlib.decompress(base64.b64decode(text))) if text else ()
    except (zlib.error, ValueError):
        return ()
