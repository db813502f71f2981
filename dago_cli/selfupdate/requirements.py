"""A release's requirements file: exact pins with hashes, and markers for the extras."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from packaging.markers import Marker
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from dago_cli.core.errors import DagoError

_HASH = re.compile(r"\s--hash[= ]sha256:([0-9a-f]{64})\b")
# pip-compile copies these from its user's settings. The hashes say what is installed, and the
# machine that updates says from where, so such a line is passed over and reaches no installer.
_SETTING = re.compile(
    r"(-i|-f|--(extra-)?index-url|--find-links|--trusted-host|--only-binary)[ =]\s*\S+"
    r"|--no-index|--require-hashes"
)


@dataclass(frozen=True)
class PinnedPackage:
    name: str
    version: str
    marker: Marker | None
    hashes: tuple[str, ...]

    def __str__(self) -> str:
        head = f"{self.name}=={self.version}" + (f" ; {self.marker}" if self.marker else "")
        return " \\\n    ".join([head, *(f"--hash=sha256:{digest}" for digest in self.hashes)])


def parse_pins(content: bytes) -> tuple[PinnedPackage, ...]:
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as cause:
        raise _invalid("is not UTF-8 text") from cause
    text = "\n".join(re.sub(r"(^|\s)#.*", "", line).strip() for line in text.splitlines())
    lines = (line.strip() for line in text.replace("\\\n", " ").splitlines())
    return tuple(_pin(line) for line in lines if line and not _SETTING.fullmatch(line))


def render_pins(pins: Iterable[PinnedPackage]) -> str:
    return "".join(f"{pin}\n" for pin in pins)


def select_pins(pins: Iterable[PinnedPackage], extras: Collection[str]) -> list[PinnedPackage]:
    """What this machine needs. The markers are dropped, since an installer knows no `extra`."""
    return [
        PinnedPackage(p.name, p.version, None, p.hashes) for p in pins if applies(p.marker, extras)
    ]


def applies(marker: Marker | None, extras: Collection[str]) -> bool:
    return marker is None or any(marker.evaluate({"extra": extra}) for extra in ("", *extras))


def _pin(line: str) -> PinnedPackage:
    try:
        requirement = Requirement(_HASH.sub("", line).strip())
        (exact,) = requirement.specifier
    except ValueError as cause:
        # Only the first word: the rest of an index option may hold a password.
        word = re.split(r"[\s=:@]", line)[0][:60]
        raise _invalid(f"has a line that is not of the form name==version: {word}") from cause
    hashes = tuple(_HASH.findall(line))
    if exact.operator != "==" or "*" in exact.version:
        raise _invalid(f"does not lock {requirement.name} to one version")
    if not hashes:
        raise _invalid(f"gives no SHA-256 hash for {requirement.name}")
    return PinnedPackage(
        canonicalize_name(requirement.name), exact.version, requirement.marker, hashes
    )


def _invalid(problem: str) -> DagoError:
    return DagoError(f"The requirements file {problem}.", code="invalid_requirements")
