"""Making a project's plan: the reads that it rests on, and the reasons to refuse it."""

from __future__ import annotations

import os
from dataclasses import replace
from typing import TYPE_CHECKING

from dago_cli.core.agent import AgentSpec, Observed
from dago_cli.core.errors import DagoError, OverwriteError, RefusedError
from dago_cli.core.files import Files
from dago_cli.core.hints import suggest
from dago_cli.core.rollouts import running_refusal
from dago_cli.core.schedules import FILE as SCHEDULES_FILE
from dago_cli.core.tools import tools_by_file
from dago_cli.core.words import first_few
from dago_cli.deploy.context import BREAK_GLASS, DeployContext, env_is_missing, excluded_refusal
from dago_cli.deploy.find import archived_refusal, locate
from dago_cli.deploy.plan import Plan, make_plan
from dago_cli.deploy.private_agents import unseen_refusal
from dago_cli.deploy.pulled import still_held
from dago_cli.deploy.schedules import with_schedules
from dago_cli.project.files.environments import env_hint
from dago_cli.project.files.overlays import overlay_file
from dago_cli.project.git.ancestry import ancestry
from dago_cli.project.git.incomplete import incomplete_checkout
from dago_cli.project.model import Project
from dago_cli.project.own_files import TOOLS_LOCK
from dago_cli.system.tasks import Task, attempt

if TYPE_CHECKING:
    from dago_cli.core.mcp import McpServer
    from dago_cli.mcp_servers.lock import ToolChange


def plan_project(
    context: DeployContext, *, break_glass: bool = False, verify: bool = False
) -> Plan:
    """What a deploy would do. It writes nothing, here or there."""
    plan = Planner(context, break_glass=break_glass, verify=verify).plan(locate(context))
    if plan.faults:
        raise plan.faults[0]
    return plan


class Planner:
    """Makes a project's plan, with every reason to refuse it.

    The checks that need no agent start at once, so they run while it is being found.
    """

    def __init__(
        self,
        context: DeployContext,
        *,
        break_glass: bool = False,
        verify: bool = False,
        reset: bool = False,
    ) -> None:
        self._context = context
        self._break_glass, self._verify, self._reset = break_glass, verify, reset
        self._copies = Task(lambda: attempt(lambda: refuse_copies(context)))
        self._tools = Task(lambda: attempt(self._check_tools))

    def plan(self, agent: Observed | None) -> Plan:
        context, tools = self._context, self._tools.result()
        plan = plan_for(context, context.project.spec, agent)
        if plan.is_rolling_out:
            plan = plan.without_changes()
        removed = [change.path for change in plan.files if change.new is None]
        if any(change.new is None for change in plan.schedules):
            removed.append(SCHEDULES_FILE)
        faults = (self._copies.result(), tools, incomplete_checkout(context.project, removed))
        guards = [
            self._rollout_refusal(plan),
            env_is_missing(context.ref) or excluded_refusal(context.ref),
            first_deploy_refusal(context.project, plan),
            *map(self._unless_broken, self._guards(plan)),
        ]
        if agent:
            guards.append(archived_refusal(context, agent))
        elif not self._reset:
            guards.append(unseen_refusal(context))
        protected = bool(context.ref.environment and context.ref.environment.protected)
        for warning in plan.warnings:
            context.warn(warning)
        return replace(
            plan,
            tool_changes=() if isinstance(tools, DagoError) else tools,
            faults=tuple(fault for fault in faults if isinstance(fault, DagoError)),
            guards=tuple(filter(None, guards)),
            undoes=self._undoes(plan),
            needs_confirmation=protected and bool(plan.risks) and not self._break_glass,
        )

    def _rollout_refusal(self, plan: Plan) -> RefusedError | None:
        """During a rollout only the candidate's content and the live content pass, as no change.

        A checkout that has reverted the candidate is refused, or what it took back could go on to
        be promoted after a deploy that seemed to succeed.
        """
        running = plan.agent.running if plan.agent else None
        if running is None or plan.is_rolling_out:
            return None
        repository, commit = self._context.ref.repository, running.git_commit
        if plan.changed or (repository and commit and ancestry(repository, commit) == "ancestor"):
            return running_refusal(running)
        self._context.warn(
            f"{plan.name} is as its live revision, so nothing is deployed or checked. The rollout "
            f"of {running.revision} goes on, unless you run `{suggest('rollout abort')}`."
        )
        return None

    def _guards(self, plan: Plan) -> list[DagoError]:
        """The refusals of dago.toml's guards. A plan that writes nothing passes them all."""
        context, environment = self._context, self._context.ref.environment
        if not (environment and (environment.protected or environment.after) and plan.changed):
            return []
        from dago_cli.deploy import env_guards

        found = []
        if environment.protected:
            found.append(env_guards.uncommitted(context))
        if environment.protected and not environment.any_branch:
            found.append(env_guards.behind(context, plan.agent))
        if environment.after and plan.changes_content:
            found.append(env_guards.unproven(context))
        return [refusal for refusal in found if refusal]

    def _undoes(self, plan: Plan) -> tuple[OverwriteError, ...]:
        if not (plan.agent and plan.changes_content):
            return ()
        from dago_cli.deploy import undo_guards

        found, environment = [], self._context.ref.environment
        # A protected environment has a stricter guard, which `--overwrite` does not pass.
        if not (environment and (environment.protected or environment.any_branch)):
            found.append(undo_guards.behind(self._context, plan.agent.deploys))
        if not (environment and environment.any_branch):
            found.append(undo_guards.uncommitted(self._context, plan))
        found.append(undo_guards.rolled_back(plan, verify=self._verify))
        return tuple(refusal for refusal in found if refusal)

    def _check_tools(self) -> tuple[ToolChange, ...]:
        context = self._context
        servers = require_usable_servers(context, context.project.spec.files)
        if servers is None or not os.path.lexists(context.ref.root / TOOLS_LOCK):
            return ()
        from dago_cli.mcp_servers.lock import check_lock

        try:
            return check_lock(context.project, context.workspace.registry, servers)
        except DagoError as error:
            if self._unless_broken(error) is None:
                return ()
            error.hint = f"{error.hint or ''} {BREAK_GLASS}".strip()
            raise

    def _unless_broken(self, refusal: DagoError) -> DagoError | None:
        if not self._break_glass:
            return refusal
        self._context.warn(f"--break-glass passes this: {refusal.message}")
        return None


def plan_for(
    context: DeployContext, spec: AgentSpec, agent: Observed | None, *, restoring: bool = False
) -> Plan:
    """The plan from the agent to this spec, as the workspace would hold it.

    The spec is the project's, unless it is an earlier state that a rollback is `restoring`.
    """
    agents = context.agents
    lowered = agents.lower(spec, agent)
    pulled = context.pulled
    if agent and not restoring:
        pulled = still_held(pulled, agent, lowered.spec, spec.files, context.ref.repository)
    plan = make_plan(lowered, context.identity, agent, pulled, agents.capabilities)
    return with_schedules(plan, context.workspace, pulled)


def require_usable_servers(context: DeployContext, files: Files) -> list[McpServer] | None:
    """The servers that the workspace can call, or None if there are no tools.

    Raises if a tool's server is not among them.
    """
    if not any(tools_by_file(files).values()):
        return None
    from dago_cli.mcp_servers.preflight import require_servers, unregistered

    servers, rules = context.survey.servers(), context.agents.capabilities
    require_servers(files, servers, rules)
    others = unregistered(files, servers, rules)
    for server in others:
        context.warn(
            f"{server.shown_url} has no token in this workspace, and is called without one. "
            "To settle that, run this, with --header if it needs one:\n"
            f"    {suggest('mcp-servers add', server.shown_url)}"
        )
    return [*servers, *others]


def refuse_copies(context: DeployContext) -> None:
    ref = context.ref
    if not (copies := context.survey.copies_of(ref)):
        return
    base = ref.repository or ref.root
    folders = sorted(path.relative_to(base).as_posix() for path in [ref.root, *copies])
    # dago cannot tell which folder is the original, so the command names none.
    raise RefusedError(
        f"These folders share one dago_deployment_id, and so would overwrite one agent: "
        f"{', '.join(folders)}.",
        hint="In the copy, remove extras.dago_deployment_id (and any agent_id) from agent.json. "
        f"Then give it a new id with `{suggest('adopt --dir COPY', folder=None)}`.",
        code="duplicate_id",
    )


def first_deploy_refusal(project: Project, plan: Plan) -> RefusedError | None:
    """The refusal of a first deploy where a wrong guess would start something live."""
    if project.env is None:
        return _unguarded_create(project, plan)
    return _unchosen_schedules(project, project.env, plan)


def _unguarded_create(project: Project, plan: Plan) -> RefusedError | None:
    """The refusal to create an agent without --env where an environment is protected.

    An agent of no environment has production's settings and none of its guards.
    """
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
    """The refusal to start an environment's first schedules unasked.

    Every environment shares schedules.toml, so each would do the same job once more.
    """
    starting = [change.name for change in plan.schedules if change.old is None]
    if project.chose_schedules or not starting or (plan.agent and plan.agent.schedules):
        return None
    return RefusedError(
        f"This deploy would start {env}'s first schedules: {first_few(starting)}.",
        hint=f'In {overlay_file(env)}, set "schedules": true to run them in {env}, or '
        '"schedules": false to deploy without them.',
        code="schedules_not_chosen",
    )
