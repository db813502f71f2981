"""What happened to an agent: its deploys, and the edits made outside dago."""

from __future__ import annotations

from itertools import takewhile

from dago_cli.core.agent import Observed
from dago_cli.core.deploys import HistoryEntry, with_failures
from dago_cli.core.errors import WorkspaceError
from dago_cli.deploy.plan import drift_of
from dago_cli.workspace.agents import Warn
from dago_cli.workspace.base import Workspace


def read_history(
    workspace: Workspace, agent: Observed, warn: Warn, *, limit: int | None = None
) -> list[HistoryEntry]:
    """Newest first."""
    try:
        entries = workspace.history.entries(agent, limit=limit)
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
    shown = {key for e in takewhile(lambda e: e.deploy is None, entries) for key in e.settings}
    edited = tuple(key for key in drift_of(agent).settings if key not in shown)
    return [HistoryEntry(time=agent.updated_at, settings=edited)] if edited else []
