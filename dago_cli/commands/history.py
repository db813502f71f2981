from __future__ import annotations

from itertools import takewhile
from pathlib import Path
from typing import Any

import click

from dago_cli.commands.app import App, Command
from dago_cli.commands.option_types import whole_number
from dago_cli.commands.which_agent import deployed_agent, place_options
from dago_cli.core.agent import Observed
from dago_cli.core.deploys import HistoryEntry, with_failures
from dago_cli.core.errors import WorkspaceError
from dago_cli.core.words import count
from dago_cli.deploy.plan import drift_of
from dago_cli.ui.deployed import (
    EDIT_FIELDS,
    git_label,
    record_fields,
    rollout_fields,
    short_revision,
    verification_span,
)
from dago_cli.ui.output import Span
from dago_cli.ui.text import when
from dago_cli.workspace.agents import Warn
from dago_cli.workspace.base import Workspace


@click.command(
    "history", cls=Command, examples=["dago history", "dago history --agent triage --limit 20"]
)
@click.option("--limit", type=whole_number(1), metavar="N", help="List only the newest N.")
@place_options
def command(
    app: App,
    limit: int | None,
    agent: str | None,
    folder: Path,
    env: str | None,
    workspace: str | None,
) -> None:
    """List the agent's deploys and outside edits, newest first.

    `dago rollback` takes any REVISION that was live. A + after a git commit means that the project
    had uncommitted changes.
    """
    opened, found, _ = deployed_agent(app, agent, folder, env, workspace)
    entries = read_history(opened, found, app.out.warn, limit=limit)
    checked = any(entry.deploy and entry.deploy.verification for entry in entries)
    headers = ["revision", "when", "what", "by", "git", "changes", "checks"][: 7 if checked else 6]
    app.out.table(headers, (_row(entry)[: len(headers)] for entry in entries))
    app.out.data({"agent_id": found.id, "history": [_fields(entry) for entry in entries]})


def _revision(entry: HistoryEntry) -> str | None:
    return entry.deploy.id if entry.deploy else entry.revision


def _fields(entry: HistoryEntry) -> dict[str, Any]:
    known = record_fields(entry.deploy) if entry.deploy else EDIT_FIELDS
    return {
        "revision": _revision(entry),
        "workspace_revision": entry.revision,
        **known,
        "time": entry.time,
        "by": entry.by,
        "key": entry.key,
        "files": entry.files,
        "settings": entry.settings,
        "rollout": rollout_fields(entry.rollout),
    }


def _who(entry: HistoryEntry) -> str:
    if entry.key is None:
        return entry.by or "-"
    return f"key {entry.key}" if entry.by in (None, entry.key) else f"{entry.by} (key {entry.key})"


def _kind(entry: HistoryEntry) -> Span:
    if entry.rollout is None:
        return entry.deploy.kind if entry.deploy else ("outside edit", "warn")
    if entry.rollout.started_at is None:
        return "not deployed", "dim"
    return f"canary, {entry.rollout.state}", "bad" if entry.rollout.state == "aborted" else ""


def _row(entry: HistoryEntry) -> list[Span]:
    deploy = entry.deploy
    number = len(entry.files) or (deploy.changed_files if deploy else 0)
    # An outside edit is what someone may have to go and find, so its files are named.
    files = entry.files if 0 < len(entry.files) <= (1 if deploy else 3) else ()
    if number and not files:
        files = (count(number, "file"),)
    changes = [*files, *entry.settings]
    what = "created" if deploy and deploy.replaced_revision is None else ", ".join(changes) or "-"
    if deploy and deploy.reason:
        what += f" (break-glass: {deploy.reason})"
    if entry.rollout and entry.rollout.started_at and entry.rollout.reason:
        what += f" ({entry.rollout.reason})"
    return [
        short_revision(_revision(entry) or "-"),
        when(entry.time),
        _kind(entry),
        _who(entry),
        (deploy and git_label(deploy)) or "-",
        what,
        verification_span(deploy) if deploy and deploy.verification else "-",
    ]


def read_history(
    workspace: Workspace, agent: Observed, warn: Warn, *, limit: int | None = None
) -> list[HistoryEntry]:
    """The agent's deploys and the edits made outside dago, newest first."""
    try:
        entries = [*workspace.history.entries(agent, limit=limit)]
    except WorkspaceError as error:
        warn(f"Outside edits of files are not shown. {error}")
        entries = []
    # The agent's own log is the newest word on each deploy in it.
    log = {deploy.id: deploy for deploy in agent.deploys}
    entries = [
        e._replace(deploy=log.pop(e.deploy.id, e.deploy)) if e.deploy else e for e in entries
    ]
    entries += map(HistoryEntry.of, log.values())
    judged = with_failures(entry.deploy for entry in entries if entry.deploy)
    entries = [e._replace(deploy=next(judged)) if e.deploy else e for e in entries]
    return [*_setting_edits(agent, entries), *entries][:limit]


def _setting_edits(agent: Observed, entries: list[HistoryEntry]) -> list[HistoryEntry]:
    """Where settings have no history, only an edit since the last deploy can be seen."""
    live = (entry for entry in entries if entry.was_live)
    shown = {key for e in takewhile(lambda e: e.deploy is None, live) for key in e.settings}
    edited = tuple(key for key in drift_of(agent).settings if key not in shown)
    return [HistoryEntry(time=agent.updated_at, settings=edited)] if edited else []
