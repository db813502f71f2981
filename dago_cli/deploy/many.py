"""Many projects at once. One's failure neither stops nor hides the others."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path
from typing import TypeVar

from dago_cli.core.errors import DagoError
from dago_cli.core.hints import invocation, suggest
from dago_cli.deploy.context import DeployContext
from dago_cli.deploy.lost_id import committed_id
from dago_cli.deploy.workspaces import Opener
from dago_cli.project.model import Project
from dago_cli.system.paths import shown_path
from dago_cli.system.tasks import attempt, each
from dago_cli.workspace.agents import Warn

T = TypeVar("T")
JOBS = 16
OnEnd = Callable[[str], None]  # told the name of each project that is done


def require_ids(projects: Sequence[Project]) -> None:
    if lacking := [_with_old_id(p) for p in projects if p.deployment_id is None]:
        raise DagoError(
            f"These projects have no extras.dago_deployment_id: {', '.join(lacking)}.",
            hint=f"Run `{suggest('adopt --dir DIR', folder=None)}` for each, "
            "and commit its agent.json.",
            code="no_deployment_id",
        )


def _with_old_id(project: Project) -> str:
    old = committed_id(project)
    return shown_path(project.root) + (f" (an earlier commit has {old})" if old else "")


def open_contexts(projects: Sequence[Project], opener: Opener, warn: Warn) -> list[DeployContext]:
    """A context for each project.

    Projects that go to one workspace share its reads. A wrong workspace stops them all.
    """
    require_ids(projects)
    contexts = [opener.context(p, partial(_warn_about, warn, p.root)) for p in projects]
    for survey in {context.survey for context in contexts}:
        survey.list_ahead()
    return contexts


def for_each(
    contexts: Sequence[DeployContext],
    work: Callable[[DeployContext], T],
    *,
    jobs: int = JOBS,
    on_end: OnEnd = lambda name: None,
) -> list[T | DagoError]:
    def run(context: DeployContext) -> T | DagoError:
        with suggesting(context):
            result = attempt(lambda: work(context))
        on_end(context.ref.name)
        return result

    return each(run, contexts, jobs=jobs)


def suggesting(context: DeployContext) -> AbstractContextManager[None]:
    """A block in which a suggested command is about this one project."""
    ref = context.ref
    return invocation(folder=context.folder, env=ref.env, env_workspace=ref.workspace)


def _warn_about(warn: Warn, folder: Path, message: str) -> None:
    warn(f"{shown_path(folder)}: {message}")
