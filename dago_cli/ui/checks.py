"""The results of checks, for people."""

from __future__ import annotations

from collections.abc import Sequence

from dago_cli.checks.results import CheckAttempt, CheckResult, summary, usage_of
from dago_cli.ui.output import Output
from dago_cli.ui.text import one_line
from dago_cli.ui.usage import usage_text


def show_checks(out: Output, results: Sequence[CheckResult]) -> None:
    for result in results:
        _show_check(out, result)
    failed = any(result.failed for result in results) or not any(r.passed for r in results)
    out.line((summary(results), "bad" if failed else "good"))
    if used := usage_text(usage_of(results)):
        out.line((f"Usage: {used}", "dim"))


def show_reply(out: Output, label: str, reply: str) -> None:
    out.line((f"      {one_line(label)}:", "dim"), "" if reply.strip() else " none")
    for line in reply.strip().splitlines():
        out.line(("      | ", "dim"), line, indent=8)


def _show_check(out: Output, result: CheckResult) -> None:
    verdict = ("FAIL", "bad") if result.failed else ("pass", "good")
    repeats = len(result.attempts)
    out.line(
        ("skip", "warn") if result.skipped else verdict,
        f"  {one_line(result.name)}",
        f"  {result.passes} of {repeats}" if repeats > 1 else "",
        (f"  {result.seconds / repeats:.1f} s" if repeats else "", "dim"),
    )
    for failure in dict.fromkeys(f for attempt in result.attempts for f in attempt.reasons):
        out.detail(one_line(failure))
    for grade in result.typical.grades:
        if grade.passed:
            out.detail(one_line(f"Grader: {grade.reason}"), "dim")
    for note in result.typical.notes:
        out.detail(one_line(note), "warn")
    if result.failed and result.typical.turns:
        with out.folded(f"reply to {result.name}"):
            _show_run(out, result.typical)


def _show_run(out: Output, attempt: CheckAttempt) -> None:
    run = attempt.run
    if run.response.strip() or not run.error:
        show_reply(out, "Reply", run.response)
    if run.tool_calls:
        calls = (f"{call.name} (failed)" if call.failed else call.name for call in run.tool_calls)
        out.line(("      Calls: ", "dim"), one_line(", ".join(calls)), indent=8)
    if run.thread_id:
        out.line((f"      Thread: {one_line(run.thread_id)}", "dim"))
