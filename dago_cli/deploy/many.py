"""Many projects at once. One's failure neither stops nor hides the others."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import TypeVar

from dago_cli.config.envfile import nearest_env_file
from dago_cli.core.errors import DagoError
from dago_cli.core.hints import invocation, suggest
from dago_cli.core.target import Target
from dago_cli.deploy.site import Site
from dago_cli.deploy.survey import Survey
from dago_cli.project.model import Project
from dago_cli.system.paths import shown_path
from dago_cli.system.tasks import attempt, each
from dago_cli.workspace.agents import Warn
from dago_cli.workspace.base import Workspace

T = TypeVar("T")
JOBS = 16
OnEnd = Callable[[str], None]  # told the name of each project that is done


def open_sites(
    projects: Sequence[Project], open_workspace: Callable[[Project], Workspace], warn: Warn
) -> list[Site]:
    """Projects that go to one workspace share its reads. A wrong workspace stops them all."""
    if lacking := [shown_path(p.root) for p in projects if p.deployment_id is None]:
        raise DagoError(
            f"These projects have no extras.dago_deployment_id: {', '.join(lacking)}.",
            hint=f"Run `{suggest('adopt --dir DIR', folder=None)}` for each, "
            "and commit its agent.json.",
            code="no_deployment_id",
        )
    by_source: dict[object, Survey] = {}
    by_target: dict[Target, Survey] = {}
    sites = []
    for project in projects:
        # A project goes where it would go alone, and its .env can give it a key of its own.
        named = project.environment and project.environment.workspace
        if (source := (named, nearest_env_file(project.root))) not in by_source:
            opened = open_workspace(project)
            by_source[source] = by_target.setdefault(opened.target, Survey(opened, many=True))
        about = partial(_warn_about, warn, shown_path(project.root))
        sites.append(Site(project, by_source[source], about))
    for survey in by_target.values():
        survey.list_ahead()
    return sites


def for_each(
    sites: Sequence[Site],
    work: Callable[[Site], T],
    *,
    jobs: int = JOBS,
    on_end: OnEnd = lambda name: None,
) -> list[T | DagoError]:
    def run(site: Site) -> T | DagoError:
        with suggesting(site):
            result = attempt(lambda: work(site))
        on_end(site.ref.name)
        return result

    return each(run, sites, jobs=jobs)


def suggesting(site: Site) -> AbstractContextManager[None]:
    """Inside, a suggested command is about this one project."""
    ref = site.ref
    named = ref.environment.workspace if ref.environment else None
    return invocation(folder=shown_path(ref.root), env=ref.env, env_workspace=named)


def _warn_about(warn: Warn, folder: str, message: str) -> None:
    warn(f"{folder}: {message}")
