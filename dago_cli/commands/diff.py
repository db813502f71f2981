from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from dago_cli.commands import app as shared
from dago_cli.commands.app import App, Command
from dago_cli.commands.choices import environments
from dago_cli.core.agent import Observed
from dago_cli.core.change import FileChange, SettingChange
from dago_cli.core.deploys import from_live
from dago_cli.core.hints import invocation
from dago_cli.core.schedules import by_name
from dago_cli.core.state import State, file_digests, remote_digests, setting_digest
from dago_cli.deploy.context import DeployContext
from dago_cli.deploy.find import require
from dago_cli.deploy.schedules import Live
from dago_cli.project.load.loader import load_ref
from dago_cli.ui.deployed import describe_deploy, record_fields
from dago_cli.ui.plan import change_fields, show_changes, show_diffs
from dago_cli.ui.text import one_line


@click.command("diff", cls=Command, examples=["dago diff production staging"])
@click.argument("old", metavar="OLD_ENV", shell_complete=environments)
@click.argument("new", metavar="NEW_ENV", shell_complete=environments)
@shared.stat_option
@shared.dir_option
@shared.workspace_option
def command(app: App, old: str, new: str, stat: bool, folder: Path, workspace: str | None) -> None:
    """Compare the agent that is live in one environment with the one in another.

    The project only finds the two agents. Lines marked + are NEW_ENV's.
    """
    out = app.out
    before, after = (_live(app, folder, env, workspace) for env in (old, new))
    settings, files = differences(before, after)
    schedules = Live(by_name(before.schedules)).changes_to(after.schedules)
    changed = bool(settings or files or schedules)
    out.fields([(old, _describe(before)), (new, _describe(after))])
    out.line()
    if not changed:
        out.line(one_line(f"{old} and {new} hold the same."))
    show_changes(out, settings, files, schedules)
    if not stat:
        show_diffs(out, files, schedules)
    sides = {"old": _fields(old, before), "new": _fields(new, after)}
    changes = change_fields(settings, files, schedules, diffs=out.as_json and not stat)
    out.data({**sides, "changed": changed, **changes})


def _live(app: App, folder: Path, env: str, workspace: str | None) -> Observed:
    with invocation(env=env):
        ref = load_ref(folder, env=env)
        return require(DeployContext(ref, app.workspace(workspace, ref), app.out.warn))


def _describe(agent: Observed) -> str:
    if agent.latest is None:
        return agent.name
    return f"{agent.name}, {describe_deploy(agent.latest, from_live(agent.deploys)[0])}"


def _fields(env: str, agent: Observed) -> dict[str, Any]:
    return {
        "environment": env,
        "name": agent.name,
        "agent_id": agent.id,
        "revision": agent.live_revision,
        "last_deploy": record_fields(agent.latest) if agent.latest else None,
    }


def differences(old: Observed, new: Observed) -> tuple[list[SettingChange], list[FileChange]]:
    ours = file_digests(old.files)
    theirs = remote_digests(new.files, State(ours))
    settings = [
        SettingChange(key, old.settings.get(key), new.settings.get(key))
        for key in dict.fromkeys([*old.settings, *new.settings])
        if setting_digest(old.settings, key) != setting_digest(new.settings, key)
        and not (key == "name" and _plain_name(old) == _plain_name(new))
    ]
    files = [
        FileChange(path, old.files.get(path), new.files.get(path))
        for path in sorted({*ours, *theirs})
        if ours.get(path) != theirs.get(path)
    ]
    return settings, files


def _plain_name(agent: Observed) -> str:
    """An environment's agent is named after it, which is no difference worth showing."""
    return agent.name.removesuffix(f"-{agent.mark.environment}") if agent.mark else agent.name
