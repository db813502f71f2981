"""One run of the Action: read the inputs, run the command, and tell GitHub about it."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path

from dago_cli.action import comment, runner
from dago_cli.action.drive import Document, Outcome, failure, perform
from dago_cli.action.inputs import SECRETS, Inputs, parse_inputs, take_inputs
from dago_cli.action.job import Job, read_job
from dago_cli.action.markdown import size
from dago_cli.action.outputs import VALUE_BYTES, outputs_of
from dago_cli.action.report import JobReport, report_on
from dago_cli.core.errors import DagoError
from dago_cli.providers.table import VENDORS

_MAX_ANNOTATIONS = 50  # as many as GitHub shows for a job


def main() -> int:
    given = take_inputs(os.environ)
    keys = [os.environ.get(name) for vendor in VENDORS.values() for name in vendor.key_variables]
    for secret in (*map(given.get, SECRETS), *keys):
        runner.mask(secret or "")
    try:
        inputs, job = parse_inputs(given), read_job(os.environ)
        outcome = perform(inputs, in_pull_request=job.pull_request is not None)
    except Exception as cause:
        outcome = failure("", _as_error(cause))
        runner.set_outputs(outputs_of(outcome))
        _publish(outcome, report_on(outcome, command="", folder=".", env=None, run_url=""))
        return outcome.exit_code

    # First, so that nothing below can cost a later step the result of a deploy.
    runner.set_outputs(outputs_of(outcome))
    folder = job.path(inputs.folder)
    report = report_on(
        outcome, command=inputs.command, folder=folder, env=inputs.env, run_url=job.run_url
    )
    _publish(outcome, report)
    _annotate_problems(outcome, inputs, job)
    if inputs.command == "plan" and inputs.comment and job.pull_request is not None:
        try:
            mark = comment.marker(folder, inputs.env)
            comment.post(job, inputs.github_token, mark, report.markdown(comment.BODY_BYTES))
        except DagoError as error:
            lead = "The plan is in the summary, but could not be posted as a comment."
            runner.annotate("warning", _paragraph(lead, error.message, error.hint))
    return outcome.exit_code


def _as_error(cause: Exception) -> DagoError:
    if isinstance(cause, DagoError):
        return cause
    if isinstance(cause, OSError):
        return DagoError(str(cause), code="system")
    message = f"The Action hit a fault of its own: {type(cause).__name__}: {cause}"
    return DagoError(message, code="internal")


def _publish(outcome: Outcome, report: JobReport) -> None:
    runner.log(report.text())
    runner.add_summary(report.markdown(runner.SUMMARY_BYTES))
    error = outcome.document.get("error", {})
    if gist := _paragraph(error.get("message"), outcome.advice or error.get("hint")):
        runner.annotate("error" if outcome.exit_code else "warning", gist)
    if size(outcome.document.get("response", "")) > VALUE_BYTES:
        runner.annotate("warning", f"The output `response` was cut at {VALUE_BYTES:,} bytes.")


def _annotate_problems(outcome: Outcome, inputs: Inputs, job: Job) -> None:
    found = dict.fromkeys(
        (p["severity"], job.path(folder / p["path"]), p["line"], f"{p['message']}\n{p['fix']}")
        for folder, p in _problems(outcome, inputs)
    )
    errors_first = sorted(found, key=lambda problem: problem[0] != "error")
    for severity, file, line, message in errors_first[:_MAX_ANNOTATIONS]:
        runner.annotate(severity, message, file=file, line=line)


def _problems(outcome: Outcome, inputs: Inputs) -> Iterator[tuple[Path, Document]]:
    for entry in (*outcome.entries, *(outcome.validation or {}).get("projects", ())):
        for problem in entry.get("problems", ()):
            yield Path(entry.get("dir", inputs.folder)), problem


def _paragraph(*sentences: str | None) -> str:
    return "\n".join(filter(None, sentences))
