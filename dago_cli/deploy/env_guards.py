"""The guards that dago.toml puts on an environment. Each gives the reason to refuse, or None."""

from __future__ import annotations

from dago_cli.core.agent import Observed
from dago_cli.core.deploys import FAILED, PASSED
from dago_cli.core.errors import DagoError, OverwriteError, RefusedError
from dago_cli.core.hints import suggest
from dago_cli.core.words import first_few
from dago_cli.deploy.context import BREAK_GLASS, DeployContext
from dago_cli.deploy.find import find
from dago_cli.deploy.plan import drift_of
from dago_cli.deploy.undo_guards import lineage
from dago_cli.project.git.ancestry import FETCH_MORE, ancestry
from dago_cli.project.git.repository import provenance


def uncommitted(context: DeployContext) -> RefusedError | None:
    git = provenance(context.project, only_deployed=True)
    if git.commit is None:
        return _refusal(
            f"{context.ref.env} is protected, and git names no commit for this folder.",
            "Commit it. If another user owns the checkout, add it to git's safe.directory.",
            "uncommitted",
        )
    if not git.uncommitted:
        return None
    files = first_few(git.uncommitted)
    message = f"{context.ref.env} is protected, and these are not committed: {files}."
    return _refusal(message, "Commit them, or put them aside with `git stash`.", "uncommitted")


def behind(context: DeployContext, agent: Observed | None) -> RefusedError | None:
    """The refusal for a checkout that lacks the live commit, and so would undo it."""
    repository = context.ref.repository
    deploy = next(lineage(agent.deploys), None) if agent else None
    if deploy is None or repository is None:
        return None
    if (commit := deploy.git_commit) is None:
        # There is no commit to merge, so here `--overwrite` is the way on.
        return OverwriteError(
            f"{context.ref.env} is protected, and what it runs was deployed from no git commit.",
            hint=f"Check in `{suggest('plan')}` that nothing is lost, then add `--overwrite`.",
            code="uncommitted_live",
        )
    live = f"{context.ref.env} is protected, and runs commit {commit[:7]}"
    match ancestry(repository, commit):
        case "shallow":
            message = f"{live}. This clone is too shallow to tell whether it has that commit."
            return _refusal(message, FETCH_MORE, "shallow_clone")
        case "apart":
            message = f"{live}, which this checkout does not have in its history."
            return _refusal(message, "Pull or merge that commit first.", "behind_live")
        case _:
            return None  # where git does not answer, `uncommitted` has refused already


def unproven(context: DeployContext) -> RefusedError | None:
    """The refusal for content that is not live and verified in the earlier environment."""
    assert context.ref.environment is not None
    first = context.ref.environment.after
    start = f"{context.ref.env} comes after {first}"
    try:
        earlier = context.earlier()
        if earlier.ref.excluded:
            message = f'{start}, and "deploy": false keeps this project out of {first}.'
            hint = f"Let it deploy to {first}, or keep it out of {context.ref.env} too."
            return _refusal(message, hint, "not_promoted")
        agent = find(earlier, read_only=True).agent
    except DagoError as error:
        message = f"{start}, which cannot be read. {error.message}"
        return _refusal(message, error.hint or "", "not_promoted")
    latest = agent.latest if agent else None
    way_on = "deploy --verify"
    if agent is None or latest is None:
        reason = "the agent is not deployed there"
    elif latest.source and latest.source != context.project.source.digest:
        reason = "other content is live there"
        if agent.running:
            reason += f" until the rollout of {agent.running.revision} is promoted"
            way_on = "rollout promote"
    elif edited := drift_of(agent).names:
        reason = f"the agent there was edited outside dago ({', '.join(edited[:5])})"
    elif latest.verification == FAILED:
        reason = "this content failed its checks there"
    elif latest.verification != PASSED or not (latest.source and latest.checks_run):
        reason = "what is live there has not passed --verify with at least one check"
    else:
        return None
    command = suggest(way_on, env=first, workspace=earlier.workspace.target.name)
    return _refusal(f"{start}, and {reason}.", f"Run `{command}` first.", "not_promoted")


def _refusal(message: str, hint: str, code: str) -> RefusedError:
    return RefusedError(message, hint=f"{hint} {BREAK_GLASS}".strip(), code=code)
