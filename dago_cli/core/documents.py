"""Reading JSON in which any level may be missing, null or of another type."""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

Json = Mapping[str, Any]


def dig(value: Any, *keys: str) -> Any:
    """The value under these keys, or None."""
    for key in keys:
        if not isinstance(value, dict):
            return None
        value = value.get(key)
    return value


def section(value: Any, *keys: str) -> Json:
    """The object under these keys, or an empty one."""
    found = dig(value, *keys)
    return found if isinstance(found, dict) else {}


def objects(value: Any) -> list[Json]:
    """The objects in what should be a list of them."""
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def read_time(value: Any) -> datetime | None:
    try:
        moment = datetime.fromisoformat(value)
    except (TypeError, ValueError):
        return None
    if moment.year == 1:  # how Go writes a time that is not set
        return None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
