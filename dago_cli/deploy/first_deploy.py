"""What a first deploy has to be told, because a wrong guess would start something live."""

from __future__ import annotations

from dago_cli.core.errors import RefusedError
from dago_cli.core.words import first_few
from dago_cli.deploy.plan import Plan
from dago_cli.project.files.environments import env_hint
from dago_cli.project.files.overlays import overlay_file
from dago_cli.project.model import Project


def first_deploy_refusal(project: Project, plan: Plan) -> RefusedError | None:
    if project.env is None:
        return _unguarded_create(project, plan)
    return _unchosen_schedules(project, project.env, plan)


def _unguarded_create(project: Project, plan: Plan) -> RefusedError | None:
    """An agent of no environment has production's settings and none of its guards."""
    policy = project.policy
    protected = [name for name, environment in policy.environments.items() if environment.protected]
    if plan.agent or not protected or policy.require_env:  # `require_env` refuses by itself
        return None
    return RefusedError(
        f"dago.toml protects {first_few(protected)}, so a deploy without --env creates no agent.",
        hint=f"{env_hint(project)} For an agent of your own, add [env.dev] to dago.toml.",
        code="env_required",
    )


def _unchosen_schedules(project: Project, env: str, plan: Plan) -> RefusedError | None:
    """Every environment shares schedules.toml, so each would do the same job once more."""
    starting = [change.name for change in plan.schedules if change.old is None]
    if project.chose_schedules or not starting or (plan.agent and plan.agent.schedules):
        return None
    return RefusedError(
        f"This deploy would start {env}'s first schedules: {first_few(starting)}.",
        hint=f'In {overlay_file(env)}, set "schedules": true to run them in {env}, or '
        '"schedules": false to deploy without them.',
        code="schedules_not_chosen",
    )
