"""The apply loop, and the steps that a deploy adds to it in `write_agent`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime
from functools import cache, partial
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from dago_cli.core.agent import Observed
from dago_cli.core.errors import DagoError, RefusedError, UsageError
from dago_cli.core.leaks import mask_keys
from dago_cli.core.rollouts import Canary
from dago_cli.core.subagents import subagent_name
from dago_cli.core.tools import is_tools_file
from dago_cli.deploy.context import DeployContext
from dago_cli.deploy.create import Creator
from dago_cli.deploy.interrupts import Shield
from dago_cli.deploy.plan import Plan
from dago_cli.deploy.planner import Planner
from dago_cli.deploy.write import Applied, Origin, Writer, origin_of
from dago_cli.deploy.write_schedules import write_schedules

if TYPE_CHECKING:
    from dago_cli.deploy.saved_plan import SavedPlan

MAX_REASON = 200
AgentT = TypeVar("AgentT", bound=Observed | None)


class Options(NamedTuple):
    """The flags of a deploy, and its ways to ask the user."""

    overwrite: bool = False
    reset: bool = False
    health: bool = True
    verify: bool = False
    saved: SavedPlan | None = None  # apply exactly this
    review: Callable[[Plan], None] = lambda plan: None  # sees each plan before it is applied
    confirm: Callable[[str], bool] = lambda question: False
    break_glass: str | None = None  # the reason for passing the guards of dago.toml
    canary: Canary | None = None  # it needs `verify`


def apply_loop(
    writer: Writer,
    agent: AgentT,
    *,
    observe: Callable[[], AgentT],
    make_plan: Callable[[AgentT], Plan],
    origin: Callable[[], Origin],
    creator: Creator | None = None,
) -> Applied:
    """Plan and write. After a conflict or a lost reply, observe the agent and start again.

    Every deploy, rollback and adoption goes through here. Only a deploy may have no agent yet,
    and so only a deploy has a `creator`.
    """
    while True:
        applied: Applied | None = None
        if agent is None:
            assert creator is not None
            creator.send(make_plan(agent), origin())
        elif creator and creator.has_made(agent):  # the last round created it
            applied = creator.confirm(agent)
        elif writer.has_reached(agent):  # a write that seemed to fail arrived
            applied = writer.confirm(agent)
        elif (plan := make_plan(agent)).changed:
            applied = writer.apply(plan, origin())
        else:
            applied = Applied(plan, agent, None)
        if applied:
            return applied
        agent = observe()


def converge(context: DeployContext, options: Options) -> Applied:
    """Write the agent, and then its schedules."""
    applied = write_agent(context, options, Writer(context, overwrite=options.overwrite))
    return write_schedules(context, applied, overwrite=options.overwrite)


def write_agent(
    context: DeployContext, options: Options, writer: Writer, shield: Shield | None = None
) -> Applied:
    """Create the agent, or bring its settings and files in line with the project."""
    creator, checked_plan = begin(context, options, shield)
    with context.survey.deploying():
        applied = apply_loop(
            writer,
            creator.observe(),
            observe=creator.observe,
            make_plan=checked_plan,
            origin=cache(partial(origin_for, context, options)),
            creator=creator,
        )
    save_pin(context, applied)
    return applied


def begin(
    context: DeployContext, options: Options, shield: Shield | None
) -> tuple[Creator, Callable[[Observed | None], Plan]]:
    """What finds a deploy's agent, and what gives its plan or raises why it may not be applied."""
    _check_options(context, options)
    options = options._replace(confirm=cache(options.confirm))  # each question is asked once
    planner = Planner(
        context, break_glass=bool(options.break_glass), verify=options.verify, reset=options.reset
    )
    if (pinned := context.pins.pin.agent_id) and _reads_health(context, options):
        context.ask_health(pinned)
    expect_agent = bool(options.saved and options.saved.agent)
    creator = Creator(context, reset=options.reset, expect_agent=expect_agent)

    def checked_plan(agent: Observed | None) -> Plan:
        _check_agent(context, agent, options, made_here=creator.is_pending)
        plan = _check_plan(planner.plan(agent), options)
        _ask_health_early(context, plan, options)
        if shield:
            shield.hold(context)  # from here on, Ctrl-C waits until the deploy has cleared up
        return plan

    return creator, checked_plan


def _check_options(context: DeployContext, options: Options) -> None:
    if options.reset and context.ref.agent_id:
        raise DagoError(
            "--reset makes a new agent, but agent.json names one in agent_id.",
            hint="Remove agent_id and change extras.dago_deployment_id first.",
            code="reset_refused",
        )
    if options.break_glass is not None and not options.break_glass.strip():
        raise UsageError("--break-glass needs a reason, which stays in the agent's history.")
    if options.saved:
        options.saved.require_same_target(context.identity)


def _check_agent(
    context: DeployContext, agent: Observed | None, options: Options, *, made_here: bool
) -> None:
    if agent and options.reset and not made_here:
        raise DagoError(
            f"--reset needs a new id first: the agent {agent.id} carries the present one.",
            hint="Change extras.dago_deployment_id in agent.json, or deploy without --reset.",
            code="reset_refused",
        )
    pins = context.pins
    if agent and context.ref.agent_id and pins.pin.approved_agent_id != agent.id:
        _confirm(
            options, f"Deploy to {agent.name} ({agent.id}), which agent.json names as agent_id?"
        )
        pins.save(pins.pin._replace(approved_agent_id=agent.id))


def _check_plan(plan: Plan, options: Options) -> Plan:
    """The plan to apply. Raises if it may not be."""
    if plan.faults:
        raise plan.faults[0]
    if options.saved:
        options.saved.require_same(plan)
    latest = plan.agent.latest if plan.agent and not plan.agent.running else None
    is_unrecorded = latest and latest.content != plan.spec.digest
    if options.verify and not plan.changed and is_unrecorded:
        # After a pull the agent matches the project, but no deploy in its log has this content.
        # A pass is recorded on a deploy, so one is needed.
        plan = replace(
            plan, notes=("The agent's content is recorded, so that it can be verified.",)
        )
    options.review(plan)
    plan.require_deployable(overwrite=options.overwrite)
    if plan.needs_confirmation:
        risks = "".join(f"\n  {risk}" for risk in plan.risks)
        env = plan.identity.environment
        _confirm(options, f"{env} is protected, and this changes {plan.name}:{risks}\nDeploy it?")
    return plan


def _confirm(options: Options, question: str) -> None:
    if not options.confirm(question):
        raise RefusedError(f"Not confirmed: {question}", code="confirmation_needed")


def origin_for(context: DeployContext, options: Options) -> Origin:
    origin = origin_of(context.ref, "deploy")
    reason = mask_keys(options.break_glass)[:MAX_REASON] if options.break_glass else None
    source = context.project.source.digest
    return origin._replace(awaits_checks=options.verify, source=source, reason=reason)


def _reads_health(context: DeployContext, options: Options) -> bool:
    """Whether to read the agent's health beside the other requests, which saves a round trip."""
    return options.health and not (options.verify or context.workspace.in_process)


def _ask_health_early(context: DeployContext, plan: Plan, options: Options) -> None:
    """Read health beside the write, unless that changes a setting, a tool or a subagent."""
    if plan.settings or any(is_tools_file(c.path) or subagent_name(c.path) for c in plan.files):
        context.forget_health()
    elif plan.agent and _reads_health(context, options):
        context.ask_health(plan.agent.id)


def save_pin(context: DeployContext, applied: Applied) -> None:
    earlier = context.pins.pin.last_deployed_at
    now = datetime.now(UTC).isoformat(timespec="seconds")
    context.pins.save(
        context.pins.blank._replace(
            agent_id=applied.agent.id,
            revision=applied.agent.revision,
            last_deployed_at=now if applied.deploy_id else earlier or now,
            project_key=context.identity.key,
            content=context.project.spec.digest,
            approved_agent_id=context.ref.agent_id,
        )
    )
