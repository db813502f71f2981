"""The Python API. It asks nothing and logs its warnings. Each function loads only its own part."""

from __future__ import annotations

import logging
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, get_args

from dago_cli.core.errors import DagoError, Problem, ProjectError, UsageError
from dago_cli.core.hints import invocation
from dago_cli.core.urls import hide_url_secrets
from dago_cli.project.model import Project, ProjectRef

if TYPE_CHECKING:
    import httpx

    from dago_cli.core.runs import RunResult, ThreadStatus
    from dago_cli.core.threads import ThreadSummary, Transcript
    from dago_cli.deploy.plan import Plan
    from dago_cli.deploy.result import Deployed
    from dago_cli.deploy.workspaces import Opener
    from dago_cli.workspace.base import Workspace


def _log_warning(message: str) -> None:
    from dago_cli.core.leaks import mask_keys

    logging.getLogger("dago_cli").warning("%s", mask_keys(hide_url_secrets(message)))


def _log_problems(folder: Path, problems: Sequence[Problem]) -> None:
    for problem in problems:
        _log_warning(f"{folder / problem.place}: {problem.message} {problem.fix}")


def load_project(folder: str | os.PathLike[str] = ".", *, env: str | None = None) -> Project:
    """Read and validate a project, offline. Raises ProjectError with every problem."""
    from dago_cli.project.load import loader as load

    project = load.load_project(Path(folder), env=env)
    _log_problems(project.root, project.warnings)
    return project


def load_projects(folder: str | os.PathLike[str] = ".", *, env: str | None = None) -> list[Project]:
    """The projects that `--all` takes. Raises ProjectError for the first that is not valid."""
    from dago_cli.checks.validate import report_on_each
    from dago_cli.project.load.discover import find_projects

    reports = [r for r in report_on_each(find_projects(Path(folder)), env) if not r.excluded]
    if broken := next((report for report in reports if not report.valid), None):
        raise ProjectError(f"The project {broken.folder} is not valid.", broken.problems)
    for report in reports:
        _log_problems(report.folder, report.problems)
    return [report.project for report in reports if report.project]


def open_workspace(
    name: str | None = None,
    *,
    project: ProjectRef | None = None,
    transport: httpx.BaseTransport | None = None,
    warn: Callable[[str], None] = _log_warning,
) -> Workspace:
    """Open a workspace as `-w NAME` would.

    `project` supplies its environment's workspace and its .env file. `transport` replaces
    httpx's own. `warn` is told about settings that were ignored.
    """
    from dago_cli.config.resolve import Resolver
    from dago_cli.ops.lookup import find_workspace
    from dago_cli.providers.table import connect

    return connect(find_workspace(Resolver(), name, project, warn), transport=transport)


def plan_project(
    project: Project,
    workspace: Workspace,
    *,
    after: Workspace | None = None,
    warn: Callable[[str], None] = _log_warning,
) -> Plan:
    """What a deploy would do. Nothing is written."""
    from dago_cli.deploy import planner

    with _opening(workspace, after, warn) as opener, _suggesting(workspace, project):
        return planner.plan_project(opener.context(project, warn))


def plan_projects(
    projects: Sequence[Project],
    workspace: Workspace,
    *,
    after: Workspace | None = None,
    warn: Callable[[str], None] = _log_warning,
) -> list[Plan | DagoError]:
    """Each project's plan, or its error. One's failure does not stop the others."""
    from dago_cli.deploy.many import open_contexts
    from dago_cli.deploy.run import plan_each

    with _opening(workspace, after, warn, many=True) as opener, _suggesting(workspace):
        return plan_each(open_contexts(projects, opener, warn))


def deploy_project(
    project: Project,
    workspace: Workspace,
    *,
    plan: Plan | None = None,
    overwrite: bool = False,
    reset: bool = False,
    health: bool = True,
    verify: bool = False,
    canary: int | None = None,
    promote_after: int | None = None,
    wait: bool = False,
    break_glass: str | None = None,
    after: Workspace | None = None,
    review: Callable[[Plan], None] = lambda plan: None,
    confirm: Callable[[str], bool] = lambda question: False,
    warn: Callable[[str], None] = _log_warning,
) -> Deployed:
    """Create the agent, or bring it in line with the project.

    With `plan`, apply exactly that or raise RefusedError. `review` sees each plan before it is
    applied, and may raise to stop it. `confirm` is asked about an agent_id in agent.json.
    With `verify` or `canary`, a change that fails its checks raises ChecksFailedError and does not
    stay. With `wait`, so does a rollout that is aborted.
    """
    from dago_cli.core.rollouts import canary_of
    from dago_cli.deploy.apply import Options
    from dago_cli.deploy.follow import follow
    from dago_cli.deploy.run import deploy
    from dago_cli.deploy.saved_plan import SavedPlan

    saved = SavedPlan.of(plan) if plan else None
    terms = canary_of(canary, promote_after, wait)
    verify = verify or terms is not None
    options = Options(overwrite, reset, health, verify, saved, review, confirm, break_glass, terms)
    with _opening(workspace, after, warn) as opener, _suggesting(workspace, project):
        context = opener.context(project, warn)
        deployed = deploy(context, options)
        if wait:
            deployed = follow(context, deployed)
    if deployed.failure:
        raise deployed.failure
    return deployed


def deploy_projects(
    projects: Sequence[Project],
    workspace: Workspace,
    *,
    overwrite: bool = False,
    verify: bool = False,
    canary: int | None = None,
    promote_after: int | None = None,
    wait: bool = False,
    break_glass: str | None = None,
    after: Workspace | None = None,
    confirm: Callable[[str], bool] = lambda question: False,
    warn: Callable[[str], None] = _log_warning,
) -> list[Deployed | DagoError]:
    """Each project's result, or its error. One's failure does not stop the others."""
    from dago_cli.core.rollouts import canary_of
    from dago_cli.deploy.apply import Options
    from dago_cli.deploy.follow import follow_each
    from dago_cli.deploy.many import open_contexts
    from dago_cli.deploy.run import deploy_each

    terms = canary_of(canary, promote_after, wait)
    verify = verify or terms is not None
    with _opening(workspace, after, warn, many=True) as opener, _suggesting(workspace):
        contexts = open_contexts(projects, opener, warn)
        options = Options(
            overwrite, verify=verify, confirm=confirm, break_glass=break_glass, canary=terms
        )
        results = deploy_each(contexts, options)
        if wait:
            results = follow_each(contexts, results)
    return [r if isinstance(r, DagoError) else r.failure or r for r in results]


def prune_agents(
    folder: str | os.PathLike[str],
    workspace: Workspace,
    *,
    env: str | None = None,
    confirm: Callable[[str], bool] = lambda question: False,
    warn: Callable[[str], None] = _log_warning,
) -> dict[str, Path | DagoError]:
    """Retire the agents whose project is gone from the repository that holds the folder.

    Gives, by each agent's id, the folder that it was saved in or the reason that it is kept.
    """
    from dago_cli.deploy.all_projects import open_repository
    from dago_cli.deploy.prune import Pruning
    from dago_cli.project.load.loader import load_home

    home, load = load_home(Path(folder), env), partial(load_projects, folder, env=env)
    with _opening(workspace, workspace, warn, many=True) as opener, _suggesting(workspace, home):
        repository = open_repository(home, load, opener, warn, to_write=True)
        pruning = Pruning(home, repository.surveys, confirm, warn)
        return {orphan.agent.id: result for orphan, result in pruning.carry_out()}


def run_agent(
    project: Project,
    workspace: Workspace,
    prompt: str,
    *,
    thread_id: str | None = None,
    timeout: float | None = None,
) -> RunResult:
    """Send a prompt to the project's deployed agent, and wait. No tool is ever approved."""
    from dago_cli.deploy.find import require_agent
    from dago_cli.ops import conversation

    with _suggesting(workspace, project):
        agent = require_agent(project, workspace)
        return conversation.run_agent(
            workspace, agent.id, prompt, thread_id=thread_id, timeout=timeout, folder=project.root
        )


def list_threads(
    workspace: Workspace,
    *,
    agent: str | None = None,
    status: ThreadStatus | None = None,
    since: datetime | None = None,
    tests: bool = False,
    limit: int = 20,
) -> list[ThreadSummary]:
    """The newest threads of the agent with this id or name, or else of all agents."""
    from dago_cli.core.runs import ThreadStatus
    from dago_cli.core.threads import ThreadQuery
    from dago_cli.ops.lookup import find_agent
    from dago_cli.ops.threads import find_threads

    if status not in (None, *get_args(ThreadStatus)) or limit < 1:
        raise UsageError("`status` is running, paused, failed or idle, and `limit` is 1 or more.")
    if not isinstance(since, datetime | None):
        raise UsageError("`since` is a datetime.")
    with _suggesting(workspace):
        agent_id = None if agent is None else find_agent(workspace.agents, agent).id
        since = since and since.astimezone(UTC)
        query = ThreadQuery(agent_id=agent_id, status=status, since=since, tests=tests, limit=limit)
        return find_threads(workspace.threads, query)


def read_thread(workspace: Workspace, thread_id: str) -> Transcript:
    """All that has happened on a thread."""
    with _suggesting(workspace):
        return workspace.threads.transcript(thread_id)


def cancel_thread(workspace: Workspace, thread_id: str) -> bool:
    """Stop the thread's run or end its pause. False if it had neither."""
    with _suggesting(workspace):
        return workspace.threads.cancel(thread_id)


@contextmanager
def _opening(
    workspace: Workspace,
    after: Workspace | None,
    warn: Callable[[str], None],
    *,
    many: bool = False,
) -> Iterator[Opener]:
    """An Opener that sends every project to `workspace`.

    An earlier environment is in `after`, or else the one that dago.toml names, or else `workspace`.
    """
    from dago_cli.deploy.workspaces import Opener

    def open_for(name: str | None, ref: ProjectRef) -> Workspace:
        if isinstance(ref, Project):  # of an earlier environment, only the ref is loaded
            return workspace
        if after or not name:
            return after or workspace
        return opened.enter_context(open_workspace(name, project=ref, warn=warn))

    with ExitStack() as opened:
        yield Opener(open_for, None, many=many)


def _suggesting(
    workspace: Workspace, project: ProjectRef | None = None
) -> AbstractContextManager[None]:
    """Inside, a command that an error suggests is about this workspace and project."""
    folder, env = (project.root, project.env) if project else (None, None)
    return invocation(workspace=workspace.target.name, folder=folder, env=env)
