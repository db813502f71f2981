"""The agents that a repository deployed, and whose project is gone."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from dago_cli.core.agent import AgentSummary, Observed
from dago_cli.core.deploys import Deploy
from dago_cli.core.errors import DagoError
from dago_cli.core.hints import suggest
from dago_cli.deploy.plan import drift_of
from dago_cli.deploy.survey import Survey
from dago_cli.project.files.environments import overlay_names
from dago_cli.project.git import ancestry
from dago_cli.project.load.discover import find_projects
from dago_cli.project.load.loader import load_ref
from dago_cli.project.model import Policy, ProjectRef
from dago_cli.system.tasks import attempt, each
from dago_cli.workspace.agents import Warn
from dago_cli.workspace.base import Workspace


class Orphan(NamedTuple):
    """An agent whose project is gone.

    With a `doubt`, the agent is only mentioned, and never pruned.
    """

    agent: Observed
    workspace: Workspace
    doubt: str | None = None

    @property
    def label(self) -> str:
        """The agent's label, on one line so that no name can add a line to a question."""
        return " ".join(f"{self.agent.name} ({self.agent.id})".split())

    @property
    def last_deploy(self) -> Deploy | None:
        """The last deploy from a checkout. Rollbacks and adoptions do not count."""
        return next((deploy for deploy in self.agent.deploys if deploy.kind == "deploy"), None)

    def as_json(self) -> dict[str, Any]:
        mark, deploy = self.agent.mark, self.last_deploy
        return {
            "agent_id": self.agent.id,
            "name": self.agent.name,
            "deployment_id": mark and mark.deployment_id,
            "environment": mark and mark.environment,
            "path": deploy and deploy.path,
            "git_commit": deploy and deploy.git_commit,
            "drifted": bool(drift_of(self.agent)),
            "reason": self.doubt,
        }


Pruned = tuple[Orphan, Path | DagoError]  # where it was saved, or why it is kept


class Orphans(NamedTuple):
    prunable: Sequence[Orphan] = ()
    mentioned: Sequence[Orphan] = ()

    @property
    def ids(self) -> list[str]:
        """The ids of the agents that can be pruned."""
        return [orphan.agent.id for orphan in self.prunable]

    def as_json(self) -> dict[str, Any]:
        return {
            "orphans": [orphan.as_json() for orphan in self.prunable],
            "mentioned": [orphan.as_json() for orphan in self.mentioned],
        }


def find_orphans(home: ProjectRef, surveys: Sequence[Survey], warn: Warn) -> Orphans:
    """The agents whose project is gone.

    `home` gives the repository and the environment. The whole repository counts.
    """
    policy = home.policy
    if policy.repository is None or policy.folder is None:
        return Orphans()
    texts = b"\n".join(content for _, content in ancestry.agent_files(policy.folder))
    declared, found = declared_environments(policy), {}
    for survey in surveys:
        strays = [
            agent.id
            for agent in _marked(survey)
            if (mark := agent.mark)
            and mark.repository == policy.repository
            and (
                (mark.deployment_id or "").encode() not in texts
                if mark.environment == home.env
                else mark.environment not in declared
            )
        ]
        for agent in filter(None, each(survey.observe, strays)):
            found[agent.id] = Orphan(agent, survey.workspace)
    folders = _project_folders(home, found.values())
    judged = (o._replace(doubt=_doubt(o, home, folders.get(o.agent.id))) for o in found.values())
    orphans = sorted(judged, key=lambda orphan: orphan.label)
    mentioned = [orphan for orphan in orphans if orphan.doubt]
    for orphan in mentioned:
        said = f"{orphan.label} has no project here, and is kept. {orphan.doubt}"
        warn(" ".join(said.split()))  # the doubt quotes the server's text too
    return Orphans([orphan for orphan in orphans if not orphan.doubt], mentioned)


def was_emptied(home: ProjectRef) -> bool:
    """Whether the folder's last project is gone, which may have left an agent behind.

    A mistyped folder or environment has no projects either, and must not pass for that.
    """
    policy = home.policy
    if policy.repository is None or policy.folder is None or find_projects(home.root):
        return False
    was_used = home.repository and ancestry.ever_held_project(home.repository, home.root)
    return home.env in declared_environments(policy) and bool(
        was_used or not find_projects(policy.folder)
    )


def _marked(survey: Survey) -> Sequence[AgentSummary]:
    listed = survey.everyone()
    if not survey.workspace.agents.capabilities.hides_marks:
        return listed
    # Each unmarked agent costs a read, which is spent only where marks may be hidden.
    if any(agent.mark for agent in listed) and not survey.found_hidden_mark:
        return listed
    return [*listed, *survey.with_marks([agent for agent in listed if agent.mark is None])]


def declared_environments(policy: Policy) -> set[str | None]:
    assert policy.folder is not None
    projects = find_projects(policy.folder)
    overlays = overlay_names({path.name for root in projects for path in root.glob("agent.*.json")})
    return {None, *policy.environments, *overlays}


def _project_folders(home: ProjectRef, orphans: Collection[Orphan]) -> dict[str, str]:
    """By agent id, the folder of each project that seems only to have lost its id, as in a merge.

    An agent's name tells where its last deploy's path cannot: after a move, or outside git.
    """
    top = home.repository or home.policy.folder
    if not (orphans and top):
        return {}
    paths = {file.parent.relative_to(top).as_posix() for file, _ in ancestry.agent_files(top)}
    refs = (attempt(partial(load_ref, root, env=home.env)) for root in find_projects(top))
    by_name = {ref.name: ref.root for ref in refs if not isinstance(ref, DagoError)}
    folders = {}
    for orphan in orphans:
        agent, deploy = orphan.agent, orphan.last_deploy
        if deploy and deploy.path and deploy.path in paths:
            folders[agent.id] = deploy.path
        elif agent.name in by_name:
            folders[agent.id] = by_name[agent.name].relative_to(top).as_posix()
    return folders


def _doubt(orphan: Orphan, home: ProjectRef, folder: str | None) -> str | None:
    """Why the agent may still be someone's, although this checkout has no project for it."""
    mark, deploy = orphan.agent.mark, orphan.last_deploy
    if mark and mark.environment != home.env:
        return f"Its environment, {mark.environment}, is no longer declared."
    if mark and folder:
        return (
            f"{folder} still holds a project, which may have lost its id. "
            f"Put {mark.deployment_id} back in its agent.json, "
            f"or run `{suggest('agents delete', orphan.agent.id)}`."
        )
    commit = deploy.git_commit if deploy else None
    if home.repository is None and commit is None:
        return None
    if home.repository is None or deploy is None or commit is None:
        return "Its last deploy and this folder share no git history."
    match ancestry.ancestry(home.repository, commit):
        case "apart":
            return f"It was deployed from commit {commit[:7]}, which this checkout does not have."
        case "shallow":
            return (
                f"This clone is too shallow to tell whether it was removed. {ancestry.FETCH_MORE}"
            )
        case "unknown":
            return "git does not answer here, so dago cannot tell whether it was removed."
    deployment_id = (mark and mark.deployment_id) or ""
    if deploy.git_dirty and not ancestry.was_ever_committed(home.repository, deployment_id):
        return "Its project was never committed, so it may be in someone's working folder."
    return None
