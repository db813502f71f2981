"""The `History` protocol on an agent's commits, each of which holds the manifest of its time."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Protocol

from dago_cli.core.agent import AgentSpec, Observed
from dago_cli.core.change import EarlierVersion
from dago_cli.core.deploys import Commit, Deploy, HistoryEntry, is_named
from dago_cli.core.errors import DagoError
from dago_cli.core.fields import Settings
from dago_cli.core.hints import suggest
from dago_cli.core.schedules import FILE as SCHEDULES_FILE
from dago_cli.core.state import file_digests, setting_digest
from dago_cli.manifest.format import read_manifest
from dago_cli.manifest.markers import without_markers
from dago_cli.manifest.trees import Snapshot
from dago_cli.manifest.view import is_intact
from dago_cli.system.tasks import each

MAX_COMMITS = 1000
_READ_ALL_BELOW = 32


@dataclass(frozen=True)
class _CommitSummary:
    """A commit without its contents. Recording a verification makes no difference to it."""

    deploy_id: str | None
    files: Mapping[str, str]
    intact: bool = False  # the files are the ones that the deploy recorded
    deploy: Deploy | None = field(default=None, compare=False)
    settings: Settings | None = None  # where commits keep them


class Commits(Protocol):
    """The part of `Trees` that a history reads."""

    def snapshot(self, agent_id: str, commit: str | None = None) -> Snapshot: ...

    def commits(self, agent_id: str, *, limit: int) -> Sequence[Commit]: ...


class CommitHistory:
    def __init__(self, trees: Commits) -> None:
        self._trees = trees

    def entries(self, agent: Observed, *, limit: int | None = None) -> list[HistoryEntry]:
        """Deploys and outside edits, newest first. With a limit, only the newest are read."""
        summaries: dict[str, _CommitSummary] = {}
        size = min(limit + 1, MAX_COMMITS) if limit else MAX_COMMITS
        while True:
            commits = self._trees.commits(agent.id, limit=size)
            entries = _entries(commits, self._turning_points(agent.id, commits, summaries))
            if len(entries) >= (limit or 0) or len(commits) < size or size == MAX_COMMITS:
                return entries
            size = min(size * 2, MAX_COMMITS)

    def of_deploy(self, agent: Observed, deploy: Deploy) -> EarlierVersion:
        # It is the commit after the one that it replaced, but on Fleet that is not recorded.
        parent = deploy.replaced_commit or deploy.replaced_revision or ""
        commits = self._trees.commits(agent.id, limit=MAX_COMMITS)
        after = [c.hash for c in commits if not c.parent or (parent and is_named(c.parent, parent))]
        tree = self._tree_of(agent, deploy, after)
        if tree is None:
            made = (
                e.revision for e in self.entries(agent) if e.deploy and e.deploy.id == deploy.id
            )
            tree = self._tree_of(agent, deploy, [*filter(None, made)])
        if tree is None:
            raise DagoError(
                f"The files of the deploy {deploy.id} are not among the agent's last "
                f"{MAX_COMMITS:,} commits.",
                hint=f"Check out the earlier version in git and run `{suggest('deploy')}`.",
                code="unknown_revision",
            )
        return _earlier(deploy.settings, tree, deploy)

    def at(self, agent: Observed, revision: str) -> EarlierVersion | None:
        """The commit's files and settings.

        Where commits keep no settings, those of the deploy in force then stand in, or else today's.
        """
        commits = self._trees.commits(agent.id, limit=MAX_COMMITS)
        hashes = [commit.hash for commit in commits if is_named(commit.hash, revision)]
        if len(hashes) != 1:
            return None
        tree = self._trees.snapshot(agent.id, hashes[0])
        then = read_manifest(tree)
        known = then.latest if then else agent.latest
        settings = known.settings if known else {"name": agent.name}
        deploy = then.latest if then and is_intact(tree, then) else None
        if tree.settings is not None:
            held = without_markers(tree.settings)
            if _differing(settings, held):
                settings, deploy = held, None
        return _earlier(settings, tree, deploy)

    def _tree_of(self, agent: Observed, deploy: Deploy, hashes: list[str]) -> Snapshot | None:
        for commit in hashes:
            tree = self._trees.snapshot(agent.id, commit)
            manifest = read_manifest(tree)
            if manifest and manifest.latest.id == deploy.id and is_intact(tree, manifest):
                return tree
        return None

    def _turning_points(
        self, agent_id: str, commits: Sequence[Commit], known: dict[str, _CommitSummary]
    ) -> dict[int, _CommitSummary]:
        """Summaries of the commits around each change, by their place in the list.

        A running agent commits memories all day, so stretches that end as they began are skipped.
        """

        def read(index: int) -> _CommitSummary:
            commit = commits[index].hash
            if commit not in known:
                known[commit] = _summarise(self._trees.snapshot(agent_id, commit))
            return known[commit]

        summaries: dict[int, _CommitSummary] = {}
        wanted = sorted({0, len(commits) - 1}) if commits else []
        while wanted:
            summaries |= zip(wanted, each(read, wanted), strict=True)
            wanted = [
                (low + high) // 2
                for low, high in pairwise(sorted(summaries))
                if high - low > 1
                and (summaries[low] != summaries[high] or len(commits) < _READ_ALL_BELOW)
            ]
        return summaries


def _earlier(settings: Settings, tree: Snapshot, deploy: Deploy | None) -> EarlierVersion:
    spec = AgentSpec(settings, tree.managed, schedules=tree.schedules, revision=tree.commit)
    return EarlierVersion(spec, deploy, tree.commit)


def _summarise(tree: Snapshot) -> _CommitSummary:
    files, manifest = file_digests(tree.managed), read_manifest(tree)
    if schedules := tree.schedules:
        files[SCHEDULES_FILE] = AgentSpec({}, {}, schedules=schedules).digest
    settings = None if tree.settings is None else without_markers(tree.settings)
    if manifest is None:
        return _CommitSummary(None, files, settings=settings)
    latest = manifest.latest
    return _CommitSummary(latest.id, files, is_intact(tree, manifest), latest, settings)


def _differing(old: Settings | None, new: Settings | None) -> tuple[str, ...]:
    if old is None or new is None:
        return ()
    keys = sorted({*old, *new})
    return tuple(key for key in keys if setting_digest(old, key) != setting_digest(new, key))


def _entries(commits: Sequence[Commit], summaries: dict[int, _CommitSummary]) -> list[HistoryEntry]:
    """The commits that deployed, or changed a managed file or a setting, newest first."""
    if commits and commits[-1].parent is None:
        summaries[len(commits)] = _CommitSummary(
            None, {}
        )  # before the first commit there was nothing
    # A later commit's copy of a deploy also says how its checks ended.
    deploys = {
        summaries[index].deploy_id: summaries[index].deploy
        for index in sorted(summaries, reverse=True)
    }
    entries = []
    for index, older in pairwise(_without_first_halves(summaries)):
        commit, now, was = commits[index], summaries[index], summaries[older]
        paths = tuple(
            sorted(p for p in {*now.files, *was.files} if now.files.get(p) != was.files.get(p))
        )
        keys = _differing(was.settings, now.settings)
        if (deploy := deploys[now.deploy_id]) and was.deploy_id != deploy.id:
            entries.append(HistoryEntry.of(deploy, commit.hash, paths)._replace(key=commit.key))
        elif paths or keys:
            time, by, key = commit.created_at, commit.author, commit.key
            entries.append(
                HistoryEntry(
                    revision=commit.hash, time=time, by=by, key=key, files=paths, settings=keys
                )
            )
    return entries


def _without_first_halves(summaries: Mapping[int, _CommitSummary]) -> list[int]:
    """The commits' places, without the first commit of a deploy that made two.

    Some servers remove files only on a second request.
    """
    order = sorted(summaries)
    halves = {
        index
        for newer, index, older in zip(order, order[1:], order[2:], strict=False)
        if summaries[newer].deploy_id == summaries[index].deploy_id != summaries[older].deploy_id
        and summaries[newer].intact
        and not summaries[index].intact
    }
    return [index for index in order if index not in halves]
