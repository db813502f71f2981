"""`--all`: every project under a folder, and the agents whose project is gone."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import NamedTuple

from dago_cli.core.errors import DagoError
from dago_cli.deploy.apply import Options
from dago_cli.deploy.context import DeployContext, env_is_missing
from dago_cli.deploy.many import OnEnd, open_contexts
from dago_cli.deploy.orphans import Orphans, Pruned, was_emptied
from dago_cli.deploy.result import Deployed
from dago_cli.deploy.run import deploy_each, require_as_reviewed
from dago_cli.deploy.saved_plan import SavedPlans
from dago_cli.deploy.survey import Survey
from dago_cli.deploy.workspaces import Opener
from dago_cli.project.model import Project, ProjectRef
from dago_cli.workspace.agents import Warn


class Repository(NamedTuple):
    """The projects under a folder, with their workspaces open."""

    home: ProjectRef  # the folder, its dago.toml and the environment
    contexts: Sequence[DeployContext]
    surveys: Sequence[Survey]
    warn: Warn


class DeployedAll(NamedTuple):
    """The result of `deploy --all`."""

    results: Sequence[Deployed | DagoError]  # one for each project
    orphans: Orphans | None = None  # None unless it pruned
    pruned: Iterable[Pruned] = ()  # each is retired only as it is taken from here


def open_repository(
    home: ProjectRef,
    load: Callable[[], Sequence[Project]],
    opener: Opener,
    warn: Warn,
    *,
    to_write: bool = False,
) -> Repository:
    """The projects that `load` gives, each in its workspace.

    `load` may raise if there is no project, so it is not called once the last one is removed.
    """
    if to_write and (refusal := env_is_missing(home)):
        raise refusal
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
) -> DeployedAll:
    """Deploy every project, and then prune if that is asked for.

    The saved plan is checked, and pruning is agreed to, before the first write.
    """
    home, contexts, surveys, warn = repository
    if saved:
        require_as_reviewed(contexts, home.env, saved, options, jobs=jobs)
    deploy = partial(deploy_each, contexts, options, saved=saved, jobs=jobs, on_end=on_end)
    if not prune:
        return DeployedAll(deploy())
    from dago_cli.deploy.prune import Pruning  # it loads the pull and the threads

    pruning = Pruning(home, surveys, options.confirm, warn, saved)
    results = deploy()
    return DeployedAll(results, pruning.orphans, pruning.carry_out())
