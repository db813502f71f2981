"""`--all`: every project under a folder, and the agents whose project is gone."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import NamedTuple

from dago_cli.core.errors import DagoError
from dago_cli.deploy.context import DeployContext
from dago_cli.deploy.flow import Options
from dago_cli.deploy.many import OnEnd, open_contexts
from dago_cli.deploy.orphans import Orphans, Pruned, was_emptied
from dago_cli.deploy.result import Deployed
from dago_cli.deploy.run import deploy_all, require_as_reviewed
from dago_cli.deploy.saved import SavedPlans
from dago_cli.deploy.survey import Survey
from dago_cli.deploy.workspaces import Opener
from dago_cli.project.model import Project, ProjectRef
from dago_cli.workspace.agents import Warn


class Repository(NamedTuple):
    home: ProjectRef  # the folder, its dago.toml and the environment
    contexts: Sequence[DeployContext]
    surveys: Sequence[Survey]
    warn: Warn


class Rollout(NamedTuple):
    results: Sequence[Deployed | DagoError]  # one for each context
    orphans: Orphans | None = None  # None unless it pruned
    pruned: Iterable[Pruned] = ()  # each is retired only as it is taken from here


def open_repository(
    home: ProjectRef, load: Callable[[], Sequence[Project]], opener: Opener, warn: Warn
) -> Repository:
    """`load` raises if there is no project, so it is left out once the last one is removed."""
    contexts = open_contexts([] if was_emptied(home) else load(), opener, warn)
    surveys = [*dict.fromkeys(context.survey for context in contexts)] or [opener.survey(home)]
    return Repository(home, contexts, surveys, warn)


def deploy_repository(
    repository: Repository,
    options: Options,
    *,
    saved: SavedPlans | None,
    prune: bool,
    jobs: int,
    on_end: OnEnd,
) -> Rollout:
    """The saved plan is checked, and pruning is agreed to, before the first write."""
    home, contexts, surveys, warn = repository
    if saved:
        require_as_reviewed(contexts, home.env, saved, options, jobs=jobs)
    deploy = partial(deploy_all, contexts, options, saved=saved, jobs=jobs, on_end=on_end)
    if not prune:
        return Rollout(deploy())
    from dago_cli.deploy.prune import Pruning  # it loads the pull and the threads

    pruning = Pruning(home, surveys, options.confirm, warn, saved)
    results = deploy()
    return Rollout(results, pruning.orphans, pruning.carry_out())
