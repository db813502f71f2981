"""One run of the Action: read the inputs, run the command, and tell GitHub about it."""

from __future__ import annotations

import os
from collections.abc import Iterable

from dago_cli.action import comment, runner
from dago_cli.action.annotations import (
    Annotation,
    of_agents,
    of_files,
    of_step,
    paragraph,
    within_limits,
)
from dago_cli.action.inputs import SECRETS, Inputs, parse_inputs, take_inputs
from dago_cli.action.job import Job, read_job
from dago_cli.action.outcome import Outcome, failure
from dago_cli.action.outputs import outputs_of
from dago_cli.action.perform import perform
from dago_cli.action.report import JobReport, report_on
from dago_cli.action.workspace import workspace_identity
from dago_cli.core.errors import DagoError
from dago_cli.core.vendors import owner_of


def main() -> int:
    given = take_inputs(os.environ)
    # A model's key comes in the step's own variables, and so may a workspace's.
    # Masking a stand-in such as "none" would garble the rest of the job's log.
    names = [name for name in os.environ if name.endswith("_API_KEY") or owner_of(name)]
    keys = [key for name in names if len(key := os.environ[name]) >= 8]
    for secret in (*map(given.get, SECRETS), *keys):
        runner.mask(secret or "")
    try:
        inputs, job = parse_inputs(given), read_job(os.environ)
        outcome = perform(inputs, job)
    except Exception as cause:
        outcome = failure("", _as_error(cause))
        runner.set_outputs(outputs_of(outcome))
        _publish(report_on(outcome, command="", folder=".", env=None, run_url=""))
        _annotate(of_step(outcome))
        return outcome.exit_code

    # First, so that nothing below can cost a later step the result of a deploy.
    runner.set_outputs(outputs_of(outcome))
    folder = job.path(inputs.folder)
    report = report_on(
        outcome, command=inputs.command, folder=folder, env=inputs.env, run_url=job.run_url
    )
    _publish(report)
    own = [*of_step(outcome), *_post(report, outcome, inputs, job)]
    if inputs.break_glass and inputs.command == "deploy":
        own.append(Annotation("warning", f"Run with break-glass: {inputs.break_glass}"))
    _annotate([*own, *of_agents(outcome), *of_files(outcome, inputs.folder, job)])
    return outcome.exit_code


def _as_error(cause: Exception) -> DagoError:
    if isinstance(cause, DagoError):
        return cause
    if isinstance(cause, OSError):
        return DagoError(str(cause), code="system")
    message = f"The Action hit a fault of its own: {type(cause).__name__}: {cause}"
    return DagoError(message, code="internal")


def _publish(report: JobReport) -> None:
    runner.log(report.text())
    runner.add_summary(report.markdown(runner.SUMMARY_BYTES))


def _post(report: JobReport, outcome: Outcome, inputs: Inputs, job: Job) -> list[Annotation]:
    """Comment on the pull request, if that is wanted. Returns a warning if it fails."""
    is_review = inputs.command == "plan" or inputs.draft
    if is_review and inputs.comment and job.pull_request is not None:
        place = (job.path(inputs.folder), inputs.env, inputs.command)
        marks = [comment.marker(*place)]
        # A plan has a comment for its workspace, which may take over one that names none.
        if inputs.command == "plan" and "skipped" not in outcome.document:
            marks.insert(0, comment.marker(*place, workspace_identity(inputs.connection)))
        body = report.markdown(comment.BODY_BYTES)
        try:
            comment.post(job, inputs.folder, inputs.github_token, marks, body)
        except DagoError as error:
            lead = "The result is in the summary, but could not be posted as a comment."
            return [Annotation("warning", paragraph(lead, error.message, error.hint))]
    return []


def _annotate(found: Iterable[Annotation]) -> None:
    for level, message, file, line in within_limits(found):
        runner.annotate(level, message, file=file, line=line)
