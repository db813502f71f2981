from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from dago_cli.commands.app import App, Command
from dago_cli.config.file import load_config
from dago_cli.core.errors import ConfigError, UsageError
from dago_cli.selfupdate.install import Install, describe_install

if TYPE_CHECKING:
    from dago_cli.selfupdate.updater import Mode, UpdateResult


@click.command(
    "update",
    cls=Command,
    examples=[
        "dago update --manifest-base https://example.com/dago --public-key dago.pub",
        "dago update beta --apply",
        "dago update --rollback",
    ],
)
@click.argument("channel", default="stable")
@click.argument("artifact", default="dago")
@click.option(
    "--manifest-base",
    metavar="URL",
    help="Where CHANNEL.json is (default: update.manifest_base in your config).",
)
@click.option(
    "--public-key",
    type=click.Path(readable=False),
    metavar="PATH",
    help="The file of trusted keys (default: update.public_key in your config).",
)
@click.option("--dry-run", is_flag=True, help="Download and verify, but install nothing.")
@click.option("--apply", is_flag=True, help="Install the release and make it the active one.")
@click.option("--rollback", is_flag=True, help="Return to the previous version, offline.")
def command(
    app: App,
    channel: str,
    artifact: str,
    manifest_base: str | None,
    public_key: str | None,
    dry_run: bool,
    apply: bool,
    rollback: bool,
) -> None:
    """Check for, install or undo a signed release of dago.

    Without --dry-run, --apply or --rollback it only checks. CHANNEL defaults to stable, and
    ARTIFACT to dago.
    """
    if dry_run + apply + rollback > 1:
        raise UsageError("Pass only one of --dry-run, --apply and --rollback.")
    install = describe_install()
    if rollback:
        return _roll_back(app, install)

    from dago_cli.selfupdate.download import download
    from dago_cli.selfupdate.keys import load_keys
    from dago_cli.selfupdate.trust import channel_at
    from dago_cli.selfupdate.updater import update

    base, key_file = _source(manifest_base, public_key)
    mode: Mode = "apply" if apply else "dry-run" if dry_run else "check"
    outcome = update(
        install,
        channel_at(base, channel),
        artifact,
        keys=load_keys(key_file),
        mode=mode,
        fetch=download,
        progress=app.out.note,
    )
    return _show(app, install, artifact, outcome)


def _source(base: str | None, key_file: str | None) -> tuple[str, Path]:
    base = load_config().update_manifest_base if base is None else base
    key_file = load_config().update_public_key if key_file is None else key_file
    if base is None or key_file is None:
        needed = {"--manifest-base": "update.manifest_base URL"} if base is None else {}
        needed |= {"--public-key": "update.public_key PATH"} if key_file is None else {}
        raise ConfigError(
            "dago has no built-in place to update from and no built-in key.",
            hint=f"Pass {' and '.join(needed)}, or set once:"
            + "".join(f"\n    dago config set {setting}" for setting in needed.values()),
        )
    return base, Path(key_file).expanduser()


def _show(app: App, install: Install, artifact: str, outcome: UpdateResult) -> None:
    release, running = outcome.release, install.version
    updated = outcome.status == "updated"
    app.out.data(
        {
            "status": outcome.status,
            "version": str(release.version) if updated else running,
            "previous_version": running if updated else None,
            "release": {
                "channel": release.channel,
                "artifact": artifact,
                "version": str(release.version),
                "published_at": release.published_at,
                "expires_at": release.expires_at,
            },
        }
    )
    offered = str(release.version) + "".join(f" with `{extra}`" for extra in outcome.new_extras)
    if updated:
        app.out.line(("Updated", "good"), f" dago from {running} to {offered}.")
        app.out.note("To go back, run `dago update --rollback`.")
    elif outcome.status == "up_to_date":
        app.out.line(f"dago {running} is up to date on the {release.channel} channel.")
    else:
        state = "is available" if outcome.status == "available" else "was downloaded and verified"
        app.out.line((f"dago {offered}", "strong"), f" {state}. You are running {running}.")
        app.out.note(
            "This dago runs from a checkout, so update it with git."
            if install.editable
            else "Nothing was installed. To install it, run this again with --apply."
        )


def _roll_back(app: App, install: Install) -> None:
    from dago_cli.selfupdate.store import roll_back

    left, active = roll_back(install)
    app.out.data(
        {"status": "rolled_back", "version": active, "previous_version": left, "release": None}
    )
    app.out.line(("Rolled back", "good"), f" from {left}" if left else "", f" to dago {active}.")
