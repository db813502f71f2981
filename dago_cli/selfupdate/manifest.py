"""A channel's signed manifest: from bytes to a Release, checking the signature first."""

from __future__ import annotations

import base64
import json
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from packaging.version import Version

from dago_cli.core.errors import DagoError

SCHEMA_VERSION = 1
MAX_MANIFEST_BYTES = 1024 * 1024
MAX_FILE_BYTES = 64 * 1024 * 1024


@dataclass(frozen=True)
class Download:
    url: str
    sha256: str
    size: int


@dataclass(frozen=True)
class Artifact:
    name: str
    distribution: str
    wheel: Download
    requirements: Download


@dataclass(frozen=True)
class Release:
    channel: str
    version: Version
    published_at: datetime
    expires_at: datetime
    artifacts: tuple[Artifact, ...]


def open_manifest(content: bytes, keys: Sequence[Ed25519PublicKey]) -> Release:
    envelope = _document(content, "manifest", "payload", "signature")
    payload, signature = (_base64(envelope, name) for name in ("payload", "signature"))
    for key in keys:
        with suppress(InvalidSignature):
            key.verify(signature, payload)
            return _release(payload)
    raise DagoError(
        "The manifest's signature matches no key in the key file.",
        hint="If the publisher has a new key, get it by a route that you trust and add it.",
        code="bad_signature",
    )


def timestamp(time: datetime) -> str:
    return time.astimezone(UTC).isoformat().replace("+00:00", "Z")


def _release(payload: bytes) -> Release:
    names = ("channel", "version", "published_at", "expires_at", "artifacts")
    fields = _document(payload, "payload", *names)
    if not isinstance(fields["artifacts"], list):
        raise _invalid("`artifacts` is not a list")
    artifacts = tuple(map(_artifact, fields["artifacts"]))
    if len({artifact.name for artifact in artifacts}) < len(artifacts):
        raise _invalid("two artifacts have the same name")
    try:
        version = Version(_text(fields, "version"))
    except ValueError as cause:
        raise _invalid("`version` is not a PEP 440 version") from cause
    published_at, expires_at = _time(fields, "published_at"), _time(fields, "expires_at")
    return Release(_text(fields, "channel"), version, published_at, expires_at, artifacts)


def _artifact(value: object) -> Artifact:
    file = ("url", "sha256", "size")
    fields = _exactly(value, "an artifact", "name", "distribution", "requirements", *file)
    requirements = _download(_exactly(fields["requirements"], "`requirements`", *file))
    name, distribution = _text(fields, "name"), _text(fields, "distribution")
    return Artifact(name, distribution, _download(fields), requirements)


def _download(fields: dict[str, Any]) -> Download:
    if not re.fullmatch("[0-9a-fA-F]{64}", _text(fields, "sha256")):
        raise _invalid("`sha256` is not 64 hex digits")
    if type(fields["size"]) is not int or not 0 <= fields["size"] <= MAX_FILE_BYTES:
        raise _invalid(f"`size` is not a whole number from 0 to {MAX_FILE_BYTES}")
    return Download(_text(fields, "url"), fields["sha256"].lower(), fields["size"])


def _document(content: bytes, what: str, *names: str) -> dict[str, Any]:
    try:
        value = json.loads(content.decode("utf-8-sig"), object_pairs_hook=_without_duplicates)
    except (ValueError, RecursionError) as cause:
        raise _invalid(f"the {what} is not JSON in UTF-8") from cause
    # Before the fields, which a later format is free to change.
    schema = value.get("schema_version") if isinstance(value, dict) else None
    if type(schema) is int and schema > SCHEMA_VERSION:
        raise DagoError(
            f"The {what} has schema version {schema}, and this dago reads {SCHEMA_VERSION}.",
            hint="Install a newer dago the way you installed this one.",
            code="newer_format",
        )
    fields = _exactly(value, f"the {what}", "schema_version", *names)
    if type(schema) is not int or schema != SCHEMA_VERSION:
        raise _invalid(f"the {what}'s `schema_version` is not {SCHEMA_VERSION}")
    return fields


def _without_duplicates(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for name, value in pairs:
        if name in fields:
            raise _invalid(f"it has a duplicate field {name[:40]!r}")
        fields[name] = value
    return fields


def _exactly(value: object, what: str, *names: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise _invalid(f"{what} is not an object")
    if unknown := value.keys() - set(names):
        raise _invalid(f"{what} has an unknown field {min(unknown)[:40]!r}")
    if missing := set(names) - value.keys():
        raise _invalid(f"{what} lacks the field {min(missing)!r}")
    return value


def _text(fields: dict[str, Any], name: str) -> str:
    value = fields[name]
    if not isinstance(value, str) or not value:
        raise _invalid(f"`{name}` is empty or not a string")
    return value


def _base64(fields: dict[str, Any], name: str) -> bytes:
    text = _text(fields, name)
    with suppress(ValueError):
        raw = base64.b64decode(text)
        # Decoders skip stray characters and spare bits, so several texts give the same bytes.
        if base64.b64encode(raw).decode() == text:
            return raw
    raise _invalid(f"`{name}` is not standard base64")


def _time(fields: dict[str, Any], name: str) -> datetime:
    with suppress(ValueError, OverflowError):
        time = datetime.fromisoformat(_text(fields, name))
        if time.tzinfo is not None:
            return time.astimezone(UTC)
    raise _invalid(f"`{name}` is not a time with a zone, such as 2026-08-17T12:00:00Z")


def _invalid(problem: str) -> DagoError:
    return DagoError(f"The manifest is not valid: {problem}.", code="invalid_manifest")
