"""An update from start to finish: check, download, install, activate."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from packaging.version import Version

from dago_cli import pointer
from dago_cli.core.errors import DagoError
from dago_cli.selfupdate import replay, trust
from dago_cli.selfupdate.bundle import Bundle, Fetch, fetch_bundle
from dago_cli.selfupdate.environment import build_environment, check_start
from dago_cli.selfupdate.extras import installed_extras, missing_packages
from dago_cli.selfupdate.install import DISTRIBUTION, Install
from dago_cli.selfupdate.manifest import MAX_MANIFEST_BYTES, Release, open_manifest
from dago_cli.selfupdate.store import activate

Mode = Literal["check", "dry-run", "apply"]


@dataclass(frozen=True)
class UpdateResult:
    status: Literal["up_to_date", "available", "verified", "updated"]
    release: Release
    new_extras: Collection[str] = ()


def update(
    install: Install,
    channel: trust.Channel,
    artifact_name: str,
    *,
    keys: Sequence[Ed25519PublicKey],
    mode: Mode,
    fetch: Fetch,
    progress: Callable[[str], None],
) -> UpdateResult:
    if mode == "apply" and install.editable:
        raise DagoError(
            f"This dago runs from a source checkout or an editable install, "
            f"{install.package.parent}, which an update cannot replace.",
            hint="Update the checkout with git, or install dago with pip, pipx or uv tool.",
            code="editable_install",
        )
    release = fetch_release(channel, keys, fetch)
    replay.refuse_replay(channel, release)
    running = Version(install.version)
    trust.refuse_downgrade(release, running)
    artifact = trust.find_artifact(release, artifact_name)

    # An extra added to the outer install after an update takes a rebuild of the same version.
    site = Path(pointer.this_package()).parent
    own_extras = installed_extras(site)
    extras = own_extras | installed_extras(install.package.parent)
    new_extras = [extra for extra in sorted(extras - own_extras) if missing_packages(site, [extra])]
    wanted = release.version > running or bool(new_extras)
    if mode == "check" or (mode == "apply" and not wanted):
        replay.remember(channel, release)
        return UpdateResult("available" if wanted else "up_to_date", release, new_extras)

    progress(f"Downloading dago {release.version}...")
    bundle = fetch_bundle(artifact, release.version, fetch)
    replay.remember(channel, release)
    if mode == "dry-run":
        return UpdateResult("verified" if wanted else "up_to_date", release, new_extras)
    _apply(install, bundle, extras, progress)
    return UpdateResult("updated", release, new_extras)


def fetch_release(
    channel: trust.Channel, keys: Sequence[Ed25519PublicKey], fetch: Fetch
) -> Release:
    content = fetch(channel.url, MAX_MANIFEST_BYTES)
    if len(content) > MAX_MANIFEST_BYTES:
        raise DagoError(
            f"{channel.url} is too large: a manifest is at most 1 MiB.", code="too_large"
        )
    release = open_manifest(content, keys)
    trust.accept(release, channel, datetime.now(UTC))
    return release


def _apply(
    install: Install, bundle: Bundle, extras: Collection[str], progress: Callable[[str], None]
) -> None:
    if bundle.wheel.name != DISTRIBUTION:
        raise DagoError(
            f"The artifact is {bundle.wheel.name}, and only {DISTRIBUTION} can be applied.",
            code="wrong_name",
        )

    def build(folder: Path) -> None:
        named = f" with {' and '.join(f'`{extra}`' for extra in sorted(extras))}" if extras else ""
        progress(f"Installing it{named} in an environment of its own...")
        try:
            build_environment(folder, bundle, extras, prefer_uv=install.by_uv)
            check_start(folder, bundle.wheel.version)
        except DagoError as error:
            error.hint = error.hint or f"dago {install.version} is still the active version."
            raise

    activate(install, bundle.wheel.version, build)
