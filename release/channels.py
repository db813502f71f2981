"""Which channels a tag is signed for. The workflow starts with no site, so tags are its memory."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress

from packaging.version import InvalidVersion, Version

from dago_cli.core.errors import DagoError


def channels_for(tag: str, tags: Iterable[str]) -> list[str]:
    """Those on which no other tag is higher: `beta` has every version, and `stable` the final."""
    try:
        version = Version(tag)
    except InvalidVersion:
        raise DagoError(f"The tag {tag} names no version, as v1.2.3 does.") from None
    higher = []
    for name in tags:
        with suppress(InvalidVersion):
            if (other := Version(name)) > version:
                higher.append(other)
    leads = {
        "beta": not higher,
        "stable": not version.is_prerelease and all(other.is_prerelease for other in higher),
    }
    return [channel for channel, is_highest in leads.items() if is_highest]
