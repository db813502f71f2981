"""Restoring an earlier state of the agent, as a new deploy."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from dago_cli.core.agent import AgentSpec, Commit, RemoteAgent, Snapshot
from dago_cli.core.errors import DagoError, NoHistoryError, RefusedError, WorkspaceError
from dago_cli.deploy import state
from dago_cli.deploy.find import Finder, Warn
from dago_cli.deploy.flow import Deployed, read_health
from dago_cli.deploy.history import MAX_COMMITS, commit_events
from dago_cli.deploy.manifest import Deploy, Manifest, read_manifest
from dago_cli.deploy.plan import Plan, check_safety, make_plan
from dago_cli.deploy.preview import refuse_copies, require_usable_servers
from dago_cli.deploy.pulled import read_pulled
from dago_cli.deploy.record import origin_of
from dago_cli.deploy.survey import Survey
from dago_cli.deploy.update import Applied, Updater
from dago_cli.project.model import ProjectRef
from dago_cli.workspace.agents import Agents

_SHORTEST_PREFIX = 4


@dataclass(frozen=True)
class Earlier:
    """A state to go back to. `deploy` is None for a commit that dago did not make."""

    spec: AgentSpec
    deploy: Deploy | None
    commit: str | None = None
    unmerged: tuple[str, ...] = ()  # outside edits in it, which a pull must still offer


def roll_back(
    ref: ProjectRef,
    survey: Survey,
    revision: str | None,
    *,
    overwrite: bool,
    confirm: Callable[[Plan, Earlier], None],
    warn: Warn,
) -> tuple[Deployed, Earlier]:
    finder = Finder(ref, survey, warn)
    refuse_copies(ref, survey.copies_of(ref))
    agent = finder.require()
    earlier = _find_earlier(finder.agents, agent, revision)
    require_usable_servers(earlier.spec.files, survey)
    plan = _planner(finder, agent, earlier, overwrite)(agent)
    if plan.action != "none":
        confirm(plan, earlier)
        agent = finder.agents.get(agent.id)  # the question may have stood for a long time
    applied = restore(finder, plan.agent or agent, agent, earlier, overwrite=overwrite)
    health = read_health(finder.agents, agent.id, warn)
    return Deployed(applied, finder.agents.link(agent.id), health), earlier


def restore(
    finder: Finder, judged: RemoteAgent, agent: RemoteAgent, earlier: Earlier, *, overwrite: bool
) -> Applied:
    """Undo the deploy that was the latest on `judged`, and no later one."""
    restores = earlier.deploy.id if earlier.deploy else None
    return Updater(
        finder.agents,
        _planner(finder, judged, earlier, overwrite),
        lambda: origin_of(finder.ref, "rollback", restores),
        finder.warn,
        overwrite,
    ).apply(agent)


def _planner(
    finder: Finder, judged: RemoteAgent, earlier: Earlier, overwrite: bool
) -> Callable[[RemoteAgent], Plan]:
    pulled, rules = read_pulled(finder.ref.root), finder.survey.rules
    kept = {key: judged.settings[key] for key in rules.required if key in judged.settings}
    spec = AgentSpec({**kept, **earlier.spec.settings}, earlier.spec.files)

    def planner(agent: RemoteAgent) -> Plan:
        plan = make_plan(spec, finder.identity, agent, pulled, rules)
        if _latest_id(plan.manifest) != _latest_id(read_manifest(judged.tree)):
            raise RefusedError(
                "Someone else has deployed in the meantime, and that deploy was left in place.",
                hint="Run `dago history` to see it.",
                code="overtaken",
            )
        check_safety(plan, overwrite=overwrite)
        return replace(plan, unmerged=earlier.unmerged)

    return planner


def _latest_id(manifest: Manifest | None) -> str | None:
    return manifest.latest.id if manifest else None


def previous_deploy(manifest: Manifest) -> Deploy | None:
    """The deploy before the one in force. A rollback stands where the one it restored stood."""
    order = [deploy.id for deploy in manifest.deploys]
    position = 0
    while restored := manifest.deploys[position].restores:
        if restored not in order[position + 1 :]:
            return None
        position = order.index(restored, position + 1)
    # An adoption that only put the markers back repeats a record, and has no files of its own.
    older = [d for d in manifest.deploys[position + 1 :] if not (d.kind == "adopt" and d.restores)]
    return next((d for d in older if d.finished and d.content != manifest.latest.content), None)


def _find_earlier(agents: Agents, agent: RemoteAgent, revision: str | None) -> Earlier:
    manifest = read_manifest(agent.tree)
    deploy = previous_deploy(manifest) if manifest else None
    if revision is None and deploy is None:
        raise DagoError(
            "There is no earlier deploy to go back to.",
            hint="`dago rollback REVISION` restores any revision that `dago history` lists.",
            code="no_earlier_deploy",
        )
    try:
        commits = agents.commits(agent.id, limit=MAX_COMMITS)
        if revision is not None:
            hashes = [commit.hash for commit in commits if _is_named(commit.hash, revision)]
            if len(hashes) == 1:
                return _at_commit(agents.snapshot(agent.id, hashes[0]), agent, manifest)
            deploy = _named_deploy(manifest, agent, revision)
        assert deploy is not None
        tree = _files_of(deploy, agents, agent.id, commits)
    except WorkspaceError as error:
        raise NoHistoryError(
            f"The hub does not answer, and a rollback reads the old files from it. {error.message}",
            hint="Check out the earlier version in git and run `dago deploy`.",
            status=error.status,
        ) from error
    return Earlier(AgentSpec(deploy.settings, state.managed_files(tree)), deploy, tree.commit)


def _is_named(full: str | None, text: str) -> bool:
    return full == text or (len(text) >= _SHORTEST_PREFIX and (full or "").startswith(text))


def _named_deploy(manifest: Manifest | None, agent: RemoteAgent, text: str) -> Deploy:
    """By its id, its git commit, or the workspace's revision that it printed."""
    deploys = manifest.deploys if manifest else ()
    revisions = [agent.revision, *(newer.replaced_revision for newer, _ in pairwise(deploys))]
    named = [
        deploy
        for deploy, revision in zip(deploys, revisions, strict=False)
        if any(_is_named(name, text) for name in (deploy.id, deploy.git_commit, revision))
    ]
    if len({deploy.content for deploy in named}) != 1:
        raise DagoError(
            f"{text} names {'more than one' if named else 'no'} revision of this agent.",
            hint="Run `dago history`, and give a revision that it lists.",
            code="unknown_revision",
        )
    return named[0]


def _at_commit(tree: Snapshot, agent: RemoteAgent, current: Manifest | None) -> Earlier:
    """The commit's files, with the settings of the deploy in force then, or else today's."""
    files, then = state.managed_files(tree), read_manifest(tree)
    known = then or current
    settings = known.latest.settings if known else {"name": agent.name}
    deploy = then.latest if then and state.is_intact(tree, then) else None
    return Earlier(AgentSpec(settings, files), deploy, tree.commit)


def _files_of(deploy: Deploy, agents: Agents, agent_id: str, commits: Sequence[Commit]) -> Snapshot:
    def read(hashes: list[str]) -> Snapshot | None:
        for commit in hashes:
            tree = agents.snapshot(agent_id, commit)
            manifest = read_manifest(tree)
            if manifest and manifest.latest.id == deploy.id and state.is_intact(tree, manifest):
                return tree
        return None

    # The commit after the one it replaced; but on Fleet a deploy does not learn which that was.
    parents = (deploy.replaced_commit, deploy.replaced_revision)
    tree = read([commit.hash for commit in commits if commit.parent in parents])
    if tree is None:
        events = commit_events(agents, agent_id, commits)
        tree = read(
            [e.commit for e in events if e.commit and e.deploy and e.deploy.id == deploy.id]
        )
    if tree is None:
        raise DagoError(
            f"The files of the deploy {deploy.id} are not among the agent's last "
            f"{MAX_COMMITS:,} commits.",
            hint="Check out the earlier version in git and run `dago deploy`.",
            code="unknown_revision",
        )
    return tree
