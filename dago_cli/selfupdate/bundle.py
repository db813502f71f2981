"""An artifact's two files, fetched and checked against what was signed."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from packaging.version import Version

from dago_cli.selfupdate.manifest import Artifact, Download
from dago_cli.selfupdate.requirements import PinnedPackage, parse_pins
from dago_cli.selfupdate.trust import check_download
from dago_cli.selfupdate.wheel import Wheel, check_wheel, read_wheel

# Takes a URL and a number of bytes, and gives up reading soon after that many.
Fetch = Callable[[str, int], bytes]


@dataclass(frozen=True)
class Bundle:
    wheel: Wheel
    pins: tuple[PinnedPackage, ...]


def fetch_bundle(artifact: Artifact, version: Version, fetch: Fetch) -> Bundle:
    def verified(file: Download) -> bytes:
        content = fetch(file.url, file.size)
        check_download(file, content)
        return content

    wheel = read_wheel(verified(artifact.wheel))
    check_wheel(wheel, artifact.distribution, version)
    return Bundle(wheel, parse_pins(verified(artifact.requirements)))
