"""What a release must satisfy beyond its signature. Nothing here touches disk or network."""

from __future__ import annotations

import hashlib
import re
from dataclasses import dataclass
from datetime import datetime
from urllib.parse import urlsplit

from packaging.version import Version

from dago_cli.core.errors import DagoError, UsageError
from dago_cli.core.urls import hide_url_secrets
from dago_cli.selfupdate.manifest import Artifact, Download, Release, timestamp


@dataclass(frozen=True)
class Channel:
    """A channel's name and URL. Make one with `channel_at`, which checks both."""

    base: str
    name: str

    @property
    def url(self) -> str:
        return f"{self.base}/{self.name}.json"


def channel_at(base: str, name: str) -> Channel:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}", name):
        raise UsageError(
            f"{name!r} is not a channel's name.",
            hint="A name is up to 64 letters, digits, dots, dashes and underscores.",
        )
    origin = _origin(base, "The manifest base")
    if "?" in base or "#" in base:
        raise DagoError("The manifest base cannot have a query or a fragment.", code="bad_url")
    return Channel(origin + urlsplit(base).path.rstrip("/"), name)


def accept(release: Release, channel: Channel, now: datetime) -> None:
    """Check a release's time and place, since a signature stays valid for ever and anywhere."""
    if release.channel != channel.name:
        raise DagoError(
            f"The manifest was signed for the channel {release.channel!r}, not {channel.name!r}.",
            code="wrong_channel",
        )
    if release.expires_at <= now:
        raise DagoError(
            f"The manifest expired at {timestamp(release.expires_at)}.",
            hint="Check this machine's clock. If it is right, the publisher has to renew it.",
            code="expired",
        )
    home = _origin(channel.base, "The manifest base")
    for artifact in release.artifacts:
        for file in (artifact.wheel, artifact.requirements):
            if (origin := _origin(file.url, "An artifact's URL")) != home:
                raise DagoError(
                    f"The manifest on {home} names a file on another origin, {origin}.",
                    code="other_origin",
                )


def refuse_downgrade(release: Release, running: Version) -> None:
    if release.version < running:
        raise DagoError(
            f"The {release.channel} channel offers {release.version}, "
            f"a lower version than the running {running}.",
            hint="An update never downgrades. To undo the last one:\n    dago update --rollback",
            code="downgrade",
        )


def find_artifact(release: Release, name: str) -> Artifact:
    for artifact in release.artifacts:
        if artifact.name == name:
            return artifact
    names = ", ".join(artifact.name for artifact in release.artifacts) or "none"
    raise DagoError(
        f"Release {release.version} has no artifact {name!r}. It has: {names}.", code="no_artifact"
    )


def check_download(file: Download, content: bytes) -> None:
    url = hide_url_secrets(file.url)
    if len(content) != file.size:
        found = "more" if len(content) > file.size else len(content)
        raise DagoError(
            f"{url} has the wrong size: {file.size} bytes were signed, and {found} came.",
            code="wrong_size",
        )
    if hashlib.sha256(content).hexdigest() != file.sha256:
        raise DagoError(f"{url} does not have the signed SHA-256 digest.", code="wrong_digest")


def _origin(url: str, what: str) -> str:
    try:
        parts = urlsplit(url)
        host, port = parts.hostname, parts.port
    except ValueError as cause:
        raise DagoError(f"{what} is not a valid URL.", code="bad_url") from cause
    if parts.scheme != "https":
        plain = ", not plain HTTP" if parts.scheme == "http" else ""
        raise DagoError(f"{what} must use HTTPS{plain}: start it with https://.", code="not_https")
    # Parsers disagree about where the host ends once these characters appear.
    if not host or re.search(r"[\x00-\x20\x7f\\]", url):
        raise DagoError(f"{what} is not a valid URL.", code="bad_url")
    if "@" in parts.netloc:
        raise DagoError(f"{what} cannot hold a user name or a password.", code="bad_url")
    host = f"[{host}]" if ":" in host else host
    return f"https://{host}" if port in (None, 443) else f"https://{host}:{port}"
