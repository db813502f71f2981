"""Reading the JSON documents that dago stores, each of which says which version it has."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from dago_cli.core.errors import DagoError


class DamagedError(DagoError):
    code = "damaged_file"


class NewerFormatError(DagoError):
    code = "newer_format"


def refuse_newer(name: str, found: int, known: int) -> None:
    if found > known:
        raise NewerFormatError(
            f"A newer dago wrote {name}: it has version {found}, and this one reads {known}.",
            hint="Update dago.",
        )


@contextmanager
def versioned(
    source: Path | bytes,
    version: int,
    *,
    name: str | None = None,
    key: str = "schema_version",
    limit: int = 16 << 20,
    hint: str | None = None,
) -> Iterator[dict[str, Any]]:
    """The document without its `key`, to be picked apart inside the `with`.

    A field that is missing or of a wrong type there raises DamagedError with the `hint`, as bad
    JSON does. A version above `version` raises NewerFormatError. An OSError is the caller's.
    """
    name = name or str(source)
    try:
        if isinstance(source, Path):
            # Opening a pipe would wait for ever.
            if source.stat().st_size > limit or not source.is_file():
                raise ValueError(f"it is not a regular file of at most {limit >> 10:,} KiB")
            source = source.read_bytes()
        document = json.loads(source)
        found = document.pop(key)
        if type(found) is not int or found < 1:
            raise ValueError(f"its `{key}` is not a version")
        refuse_newer(name, found, version)
        yield document
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError) as e:
        cause = e if isinstance(e, ValueError) else "a field is missing or of a wrong type"
        raise DamagedError(f"{name} is damaged: {cause}.", hint=hint) from e
