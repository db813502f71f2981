"""The commands of `python -m release`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from dago_cli.core.errors import DagoError
from dago_cli.selfupdate.keys import load_keys
from dago_cli.selfupdate.manifest import Release, timestamp
from dago_cli.selfupdate.trust import channel_at
from release import dependencies, site
from release.build import REQUIREMENTS, build_release
from release.channels import channels_for
from release.keys import KEY_VARIABLE, load_private_key, make_key_pair

_FILE = click.Path(dir_okay=False, path_type=Path)
_FOLDER = click.Path(file_okay=False, path_type=Path)

_source = click.option("--source", type=_FOLDER, default=".", help="The checkout.")
_dist = click.option("--dist", type=_FOLDER, default="dist", help="The built files.")
_site = click.option("--site", "folder", type=_FOLDER, default="build/site", help="What is served.")
_base = click.option(
    "--manifest-base", required=True, metavar="URL", help="Where the site is served."
)
_key = click.option("--key", type=_FILE, help=f"The private key. Without it: ${KEY_VARIABLE}.")
_days = click.option(
    "--days", type=click.IntRange(1, 3650), default=90, help="How long the manifest is valid."
)
_channel = click.argument("channel", default="stable")


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except DagoError as error:
            raise click.ClickException(f"{error}\n{error.hint or ''}".strip()) from error
        except OSError as error:
            text = f"{error.filename}: {error.strerror}" if error.filename else str(error)
            raise click.ClickException(text) from error


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "show_default": True}
)
def main() -> None:
    """Make the signed releases that `dago update` installs."""


@main.command()
@click.argument("path", type=_FILE)
def keygen(path: Path) -> None:
    """Make a key pair: PATH, and PATH.pub for users."""
    public = make_key_pair(path)
    click.echo(f"Private key, to keep secret: {path}\nPublic key, to give to users: {public}")


@main.command()
@_source
def lock(source: Path) -> None:
    """Lock and hash the dependencies again, at the tested versions."""
    dependencies.lock(source)
    click.echo(f"Wrote {source / dependencies.RUNTIME} and {source / dependencies.TOOLS}")


@main.command()
@_source
@_dist
@click.option("--tag", help="Fail unless this tag, such as v1.2.3, names the source's version.")
def build(source: Path, dist: Path, tag: str | None) -> None:
    """Build the wheel and its hashed requirements."""
    click.echo(f"Built {build_release(source, dist, tag=tag)} and {dist / REQUIREMENTS}")


@main.command("channels")
@click.argument("tag")
@click.argument("tags", nargs=-1)
def list_channels(tag: str, tags: tuple[str, ...]) -> None:
    """Print the channels on which TAG is the highest of TAGS."""
    click.echo(" ".join(channels_for(tag, tags)))


@main.command()
@_channel
@_base
@_key
@_dist
@_site
@_days
def sign(
    channel: str, manifest_base: str, key: Path | None, dist: Path, folder: Path, days: int
) -> None:
    """Sign the built files into the site as CHANNEL's release."""
    where = channel_at(manifest_base, channel)
    _report("Signed", site.sign(dist, folder, where, load_private_key(key), days))


@main.command()
@click.argument("channels", nargs=-1)
@_base
@click.option("--public-key", type=_FILE, required=True, help="The key file that users have.")
@_site
def verify(channels: tuple[str, ...], manifest_base: str, public_key: Path, folder: Path) -> None:
    """Check CHANNELS, or all of the site, as `dago update` would."""
    names = channels or sorted(path.stem for path in folder.glob("*.json"))
    if not names:
        raise DagoError(f"{folder} holds no manifest.")
    keys = load_keys(public_key)
    for name in names:
        try:
            _report("Verified", site.verify(folder, channel_at(manifest_base, name), keys))
        except DagoError as error:
            raise DagoError(f"{name}: {error}", hint=error.hint) from error


@main.command()
@_channel
@_key
@click.option("--public-key", type=_FILE, help="A key file, if another key signed it last.")
@_site
@_days
def renew(channel: str, key: Path | None, public_key: Path | None, folder: Path, days: int) -> None:
    """Sign CHANNEL's release again, with a new expiry."""
    trusted = load_keys(public_key) if public_key else []
    _report("Renewed", site.renew(folder / f"{channel}.json", load_private_key(key), trusted, days))


def _report(done: str, release: Release) -> None:
    until = timestamp(release.expires_at)
    click.echo(f"{done} dago {release.version} on {release.channel}, valid until {until}.")
