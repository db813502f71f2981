"""The results of checks, for people."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from dago_cli.ui.output import Output
from dago_cli.ui.text import count, one_line

if TYPE_CHECKING:
    from dago_cli.checks.run import CheckResult


def show_checks(out: Output, results: Sequence[CheckResult]) -> None:
    for result in results:
        verdict = ("pass", "good") if result.passed else ("FAIL", "bad")
        out.line(verdict, f"  {one_line(result.name)}", (f"  {result.seconds:.1f} s", "dim"))
        for failure in result.failures:
            out.detail(one_line(failure))
        for note in result.notes:
            out.detail(one_line(note), "warn")
        if not result.passed:
            _show_run(out, result)
    failed = sum(not result.passed for result in results)
    total = count(len(results), "check")
    out.line((f"{failed} of {total} failed.", "bad") if failed else (f"{total} passed.", "good"))


def _show_run(out: Output, result: CheckResult) -> None:
    run = result.run
    if run.response.strip() or not run.error:
        out.line(("      Reply:", "dim"), "" if run.response.strip() else " none")
    for line in run.response.strip().splitlines():
        out.line(("      | ", "dim"), line)
    if run.tool_calls:
        out.line(("      Calls: ", "dim"), one_line(", ".join(c.name for c in run.tool_calls)))
    out.line((f"      Thread: {one_line(run.thread_id)}", "dim"))
