"""What happened to an agent: deploys from its manifest, and other edits from its commits."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import pairwise

from dago_cli.core.agent import Commit, RemoteAgent
from dago_cli.core.errors import WorkspaceError
from dago_cli.deploy import state
from dago_cli.deploy.find import Warn
from dago_cli.deploy.manifest import Deploy, Manifest, read_manifest
from dago_cli.deploy.plan import setting_was_edited
from dago_cli.system.tasks import each
from dago_cli.workspace.agents import Agents

MAX_COMMITS = 1000
_READ_ALL_BELOW = 32


@dataclass(frozen=True, kw_only=True)
class Event:
    """A deploy, or else an outside edit. `commit` is None where the hub has none for it."""

    deploy: Deploy | None = None
    commit: str | None = None
    time: datetime | None
    by: str | None = None
    files: tuple[str, ...] = ()
    settings: tuple[str, ...] = ()


@dataclass(frozen=True)
class _Seen:
    """A commit without its contents."""

    deploy: Deploy | None
    files: Mapping[str, str]
    intact: bool = False  # the files are the ones that the deploy recorded


def read_history(agent: RemoteAgent, agents: Agents, warn: Warn) -> list[Event]:
    """Newest first."""
    manifest = read_manifest(agent.tree)
    try:
        events = commit_events(agents, agent.id, agents.commits(agent.id, limit=MAX_COMMITS))
    except WorkspaceError as error:
        warn(f"The hub does not answer, so outside edits of files are not shown. {error.message}")
        events = []
    if manifest is None:
        return events
    shown = {event.deploy.id for event in events if event.deploy}
    events += [_deploy_event(deploy) for deploy in manifest.deploys if deploy.id not in shown]
    return [*_setting_edits(agent, manifest), *events]


def commit_events(agents: Agents, agent_id: str, commits: Sequence[Commit]) -> list[Event]:
    """The commits that deployed or changed a managed file, newest first."""
    seen = _read_turning_points(agents, agent_id, commits)
    if commits and commits[-1].parent is None:
        seen[len(commits)] = _Seen(None, {})  # before the first commit there was nothing
    events = []
    for index, older in pairwise(_without_first_halves(seen)):
        commit, now, was = commits[index], seen[index], seen[older]
        paths = sorted(p for p in {*now.files, *was.files} if now.files.get(p) != was.files.get(p))
        if now.deploy and (was.deploy is None or was.deploy.id != now.deploy.id):
            events.append(_deploy_event(now.deploy, commit.hash, tuple(paths)))
        elif paths:
            events.append(
                Event(
                    commit=commit.hash, time=commit.created_at, by=commit.author, files=tuple(paths)
                )
            )
    return events


def _without_first_halves(seen: Mapping[int, _Seen]) -> list[int]:
    """Some servers remove files only on a second request, so one deploy makes two commits."""
    order = sorted(seen)
    halves = {
        index
        for newer, index, older in zip(order, order[1:], order[2:], strict=False)
        if seen[newer].deploy == seen[index].deploy != seen[older].deploy
        and seen[newer].intact > seen[index].intact
    }
    return [index for index in order if index not in halves]


def _read_turning_points(
    agents: Agents, agent_id: str, commits: Sequence[Commit]
) -> dict[int, _Seen]:
    """A running agent commits memories all day, so skip long stretches that end as they began."""

    def read(index: int) -> _Seen:
        tree = agents.snapshot(agent_id, commits[index].hash)
        manifest = read_manifest(tree)
        deploy = manifest.latest if manifest else None
        intact = manifest is not None and state.is_intact(tree, manifest)
        return _Seen(deploy, state.file_digests(state.managed_files(tree)), intact)

    seen: dict[int, _Seen] = {}
    wanted = sorted({0, len(commits) - 1}) if commits else []
    while wanted:
        seen |= zip(wanted, each(read, wanted), strict=True)
        wanted = [
            (low + high) // 2
            for low, high in pairwise(sorted(seen))
            if high - low > 1 and (seen[low] != seen[high] or len(commits) < _READ_ALL_BELOW)
        ]
    return seen


def _deploy_event(deploy: Deploy, commit: str | None = None, files: tuple[str, ...] = ()) -> Event:
    return Event(
        deploy=deploy,
        commit=commit,
        time=deploy.time,
        by=deploy.by,
        files=files,
        settings=deploy.changed_settings,
    )


def _setting_edits(agent: RemoteAgent, manifest: Manifest) -> list[Event]:
    """Settings have no history, so only an edit since the last deploy can be seen."""
    base = state.deployed_state(agent, manifest)
    edited = tuple(key for key in base.settings if setting_was_edited(key, agent, base))
    return [Event(time=agent.updated_at, settings=edited)] if edited else []
