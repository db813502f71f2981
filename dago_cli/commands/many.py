"""`--all`: plan, deploy and status for every project under a folder."""

from __future__ import annotations

import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from dago_cli.commands.batch import Batch, Member, Row
from dago_cli.core.errors import DagoError
from dago_cli.deploy import flow, rollout
from dago_cli.deploy.flow import Deployed
from dago_cli.deploy.plan import Plan
from dago_cli.deploy.preview import plan_project
from dago_cli.system.tasks import each
from dago_cli.ui import exits, prompts
from dago_cli.ui.deployed import deployed_fields, health_span, outcome, warn_of_health
from dago_cli.ui.plan import check_code, plan_fields, show_plan, summary
from dago_cli.ui.progress import progress
from dago_cli.ui.text import one_line

if TYPE_CHECKING:
    from dago_cli.checks.model import Check
    from dago_cli.deploy.verify import Verdict


def plan_all(batch: Batch, *, check: bool) -> int:
    out = batch.out

    def row(member: Member, plan: Plan) -> Row:
        if plan.changed or plan.tool_changes:
            show_plan(out, plan, diffs=True)
            out.line()
        url = plan.agent and member.survey.workspace.agents.link(plan.agent.id)
        code = check_code(plan)
        state = {exits.DONE: ("in sync", "good"), exits.CHANGES: ("changes", "warn")}.get(
            code, ("drifted" if plan.drift else "tools changed", "bad")
        )
        fields = plan_fields(plan, diffs=out.as_json) | {"url": url}
        return Row(fields, [state, summary(plan)], code if check else exits.DONE)

    plans = batch.map("Planning", lambda m: plan_project(m.project, m.survey, m.warn))
    return batch.report(["state", "plan"], plans, row)


def status_all(batch: Batch) -> int:
    from dago_cli.deploy.status import Status, read_status
    from dago_cli.ui.status import last_deploy, state_span, status_fields

    def row(member: Member, status: Status) -> Row:
        warn_of_health(batch.out, status.health, member.project.name)
        health = health_span(status.health) if status.plan.agent else ""
        return Row(status_fields(status), [state_span(status), health, last_deploy(status)])

    statuses = batch.map("Reading", lambda m: read_status(m.project, m.survey, m.warn))
    return batch.report(["state", "health", "deployed"], statuses, row)


def deploy_all(batch: Batch, *, overwrite: bool, health: bool, yes: bool, verify: bool) -> int:
    out, members = batch.out, batch.members
    checks = {m.project.root: batch.app.checks(m.project) for m in members if verify}
    asking = threading.Lock()

    def confirm(question: str) -> bool:
        with asking:
            out.status("")
            return prompts.confirm(question, yes=yes)

    options = flow.Options(overwrite=overwrite, health=health, confirm=confirm)
    ended: dict[int, Deployed | DagoError] = {}
    with progress(out, "Deploying", len(members)) as advance:

        def on_end(index: int, result: Deployed | DagoError) -> None:
            ended[index] = result
            advance(members[index].project.name)

        deploys = [
            (m.survey, flow.deploy_steps(m.project, m.survey, options, m.warn)) for m in members
        ]
        rollout.deploy_all(deploys, jobs=batch.jobs, on_end=on_end)
    results = [ended[index] for index in range(len(members))]
    verdicts = _verify_all(batch, results, checks) if verify else {}

    def row(member: Member, deployed: Deployed) -> Row:
        if deployed.changed:
            show_plan(out, deployed.plan, diffs=False)
            out.line()
        warn_of_health(out, deployed.health, member.project.name)
        fields = deployed_fields(deployed)
        if verify:
            from dago_cli.ui.verdict import show_verdict, verified_fields

            verdict = verdicts[member.project.root]
            if verdict.failure:
                out.line((one_line(f"Checks of {member.project.name}:"), "strong"))
                show_verdict(out, verdict)
            fields = verified_fields(deployed, verdict)
        state = (outcome(deployed), "good" if deployed.changed else "dim")
        return Row(
            fields, [state, health_span(deployed.health) if health else "", deployed.agent_id]
        )

    return batch.report(["result", "health", "id"], results, row)


def _verify_all(
    batch: Batch, results: Sequence[Deployed | DagoError], checks: Mapping[Path, Sequence[Check]]
) -> dict[Path, Verdict]:
    from dago_cli.deploy.verify import verify_deploy

    done = [(m, r) for m, r in zip(batch.members, results, strict=True) if isinstance(r, Deployed)]
    with progress(batch.out, "Verifying", len(done)) as advance:

        def run(pair: tuple[Member, Deployed]) -> tuple[Path, Verdict]:
            (member, deployed), root = pair, pair[0].project.root
            workspace = member.survey.workspace
            verdict = verify_deploy(
                member.project, deployed.applied, checks[root], workspace, member.warn
            )
            advance(member.project.name)
            return root, verdict

        return dict(each(run, done, jobs=batch.jobs))
