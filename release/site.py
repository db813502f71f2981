"""The folder that a static host serves: signing a channel into it, verifying it, renewing it."""

from __future__ import annotations

import base64
import hashlib
import json
import re
from collections.abc import Sequence
from dataclasses import asdict, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from urllib.parse import quote, unquote

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from packaging.version import Version

from dago_cli.core.errors import DagoError
from dago_cli.selfupdate.bundle import fetch_bundle
from dago_cli.selfupdate.manifest import (
    SCHEMA_VERSION,
    Artifact,
    Download,
    Release,
    open_manifest,
    timestamp,
)
from dago_cli.selfupdate.requirements import parse_pins
from dago_cli.selfupdate.trust import Channel
from dago_cli.selfupdate.updater import fetch_release
from dago_cli.selfupdate.wheel import read_wheel
from dago_cli.system.disk import write_atomic
from release.build import REQUIREMENTS


def sign(dist: Path, site: Path, channel: Channel, key: Ed25519PrivateKey, days: int) -> Release:
    wheels = sorted(dist.glob("*.whl"))
    if len(wheels) != 1:
        raise DagoError(
            f"{dist} must hold one wheel, and it holds {len(wheels)}.",
            hint="Make it with `python -m release build`.",
        )
    wheel = read_wheel(wheels[0].read_bytes())
    requirements = (dist / REQUIREMENTS).read_bytes()
    parse_pins(requirements)  # refuse now what every client would refuse
    manifest = site / f"{channel.name}.json"
    _refuse_lower(manifest, wheel.version)

    # The files of a GitHub release lie side by side, with no folders.
    is_release = re.search("/releases/(latest/download|download/[^/]+)$", channel.base)
    folder = "" if is_release else f"{wheel.version}/"
    files = {folder + wheels[0].name: wheel.content, folder + REQUIREMENTS: requirements}
    for name, content in files.items():
        if (site / name).exists() and (site / name).read_bytes() != content:
            raise DagoError(
                f"{site / name} exists with other content, and a manifest may have signed it.",
                hint="Give the release a new version.",
            )
    for name, content in files.items():
        write_atomic(site / name, content)
    downloads = [
        Download(f"{channel.base}/{quote(name)}", hashlib.sha256(content).hexdigest(), len(content))
        for name, content in files.items()
    ]
    artifact = Artifact("dago", wheel.name, *downloads)
    release = Release(channel.name, wheel.version, *_validity(days), (artifact,))
    write_atomic(manifest, encode_manifest(release, key))
    return release


def _refuse_lower(manifest: Path, version: Version) -> None:
    """Clients take a lower version to mean that theirs was withdrawn."""
    if not manifest.exists():
        return
    # Unverified, since an earlier key may have signed it, and it can only cause a refusal.
    try:
        payload = base64.b64decode(json.loads(manifest.read_bytes())["payload"])
        current = Version(json.loads(payload)["version"])
    except (ValueError, LookupError, TypeError) as cause:
        raise DagoError(
            f"{manifest} is not a manifest, so the channel's version is not known.",
            hint="Put the served one in its place, or move it away.",
        ) from cause
    if version < current:
        raise DagoError(
            f"{manifest} offers dago {current}. Signing {version} over it would tell its users "
            "to roll back.",
            hint="Give a backport a channel of its own. To withdraw a bad release, publish the "
            "good code under a higher version, or move that file away first.",
        )


def verify(site: Path, channel: Channel, keys: Sequence[Ed25519PublicKey]) -> Release:
    """Run the client's checks, with the folder standing in for the host."""

    def fetch(url: str, limit: int) -> bytes:
        if not url.startswith(f"{channel.base}/"):
            raise DagoError(f"{url} is not under {channel.base}, so {site} cannot hold it.")
        with (site / unquote(url.removeprefix(f"{channel.base}/"))).open("rb") as file:
            return file.read(limit + 1)

    release = fetch_release(channel, keys, fetch)
    for artifact in release.artifacts:
        fetch_bundle(artifact, release.version, fetch)
    return release


def renew(
    manifest: Path, key: Ed25519PrivateKey, trusted: Sequence[Ed25519PublicKey], days: int
) -> Release:
    """The old signature is checked, so that nothing planted in the folder gets a good one."""
    try:
        old = open_manifest(manifest.read_bytes(), [key.public_key(), *trusted])
    except DagoError as error:
        if error.code != "bad_signature":
            raise
        raise DagoError(
            f"{manifest} was not signed with this key{' or a trusted one' if trusted else ''}.",
            hint="If an earlier key of yours signed it, name its key file with --public-key.",
        ) from error
    now, expires_at = _validity(days)
    release = replace(old, published_at=max(now, old.published_at), expires_at=expires_at)
    write_atomic(manifest, encode_manifest(release, key))
    return release


def encode_manifest(release: Release, key: Ed25519PrivateKey) -> bytes:
    fields = {
        "schema_version": SCHEMA_VERSION,
        "channel": release.channel,
        "version": str(release.version),
        "published_at": timestamp(release.published_at),
        "expires_at": timestamp(release.expires_at),
        "artifacts": [
            {
                "name": artifact.name,
                "distribution": artifact.distribution,
                **asdict(artifact.wheel),
                "requirements": asdict(artifact.requirements),
            }
            for artifact in release.artifacts
        ],
    }
    payload = json.dumps(fields).encode()
    envelope = {
        "schema_version": SCHEMA_VERSION,
        "payload": base64.b64encode(payload).decode(),
        "signature": base64.b64encode(key.sign(payload)).decode(),
    }
    return json.dumps(envelope, indent=2).encode() + b"\n"


def _validity(days: int) -> tuple[datetime, datetime]:
    now = datetime.now(UTC).replace(microsecond=0)
    return now, now + timedelta(days=days)
