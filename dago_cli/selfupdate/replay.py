"""Refusing a replayed manifest, by noting when each channel's newest one was published."""

from __future__ import annotations

import json
from datetime import UTC, datetime
from pathlib import Path

from filelock import FileLock

from dago_cli.core.errors import DagoError
from dago_cli.pointer import updates_dir
from dago_cli.selfupdate.manifest import Release, timestamp
from dago_cli.selfupdate.trust import Channel
from dago_cli.system.disk import write_atomic
from dago_cli.system.versioned import versioned

_SCHEMA_VERSION = 1


def seen_file() -> Path:
    return Path(updates_dir(), "seen.json")


def refuse_replay(channel: Channel, release: Release) -> None:
    newest = read_seen(seen_file()).get(channel.url)
    if newest is not None and release.published_at < newest:
        raise DagoError(
            f"The manifest, published at {timestamp(release.published_at)}, is older than the "
            f"newest seen on the {channel.name} channel, from {timestamp(newest)}.",
            hint="A cache may be stale, or someone is replaying it. If the publisher really "
            f"went back, remove the channel from {seen_file()}.",
            code="replayed",
        )


def remember(channel: Channel, release: Release) -> None:
    path = seen_file()
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with FileLock(path.with_suffix(".lock"), timeout=30):
        seen = read_seen(path)
        if channel.url not in seen or seen[channel.url] < release.published_at:
            seen[channel.url] = release.published_at
            channels = {url: timestamp(time) for url, time in seen.items()}
            document = {"schema_version": _SCHEMA_VERSION, "channels": channels}
            write_atomic(path, json.dumps(document, indent=2).encode() + b"\n")


def read_seen(path: Path) -> dict[str, datetime]:
    hint = "Delete it to go on. dago then forgets which manifests it has seen."
    if not path.exists():
        return {}
    with versioned(path, _SCHEMA_VERSION, hint=hint) as document:
        times = document["channels"].items()
        return {url: datetime.fromisoformat(time).astimezone(UTC) for url, time in times}
