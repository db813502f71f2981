"""Running a project's checks against its agent."""

from __future__ import annotations

import re
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from dago_cli.checks.file import Check, load_checks
from dago_cli.core.errors import MissingExtraError
from dago_cli.core.runs import RunResult
from dago_cli.ops.talk import Conversation
from dago_cli.system.tasks import each
from dago_cli.workspace.runs import Runs

__all__ = ["Check", "CheckResult", "judge", "load_checks", "run_checks"]

TIMEOUT = 300.0


@dataclass(frozen=True)
class CheckResult:
    """`notes` say what a check that passed could not cover."""

    name: str
    run: RunResult
    failures: tuple[str, ...]
    notes: tuple[str, ...] = ()
    seconds: float = 0.0

    @property
    def passed(self) -> bool:
        return not self.failures

    def as_json(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "passed": self.passed,
            "failures": list(self.failures),
            "notes": list(self.notes),
            "seconds": round(self.seconds, 3),
            **self.run.as_json(),
        }


def run_checks(
    runs: Runs, agent_id: str, checks: Sequence[Check], *, timeout: float = TIMEOUT
) -> tuple[CheckResult, ...]:
    """Run each check on a test thread of its own, several at once. No tool is ever approved.

    A run that fails is a failed check. An error is raised only if no run can be tried: the
    workspace gives no thread, or the `local` extra is missing.
    """

    def run(check: Check) -> CheckResult:
        started = time.monotonic()
        talk = Conversation.start(
            runs.for_project(check.folder), agent_id, test=True, timeout=timeout
        )
        result = talk.say(check.prompt)
        if isinstance(result.error, MissingExtraError):
            raise result.error
        return judge(check, result, time.monotonic() - started)

    return tuple(each(run, checks))


def judge(check: Check, run: RunResult, seconds: float = 0.0) -> CheckResult:
    if run.error:
        reason = " ".join(filter(None, [run.error.message, run.error.hint]))
        return CheckResult(check.name, run, (reason,), seconds=seconds)
    failures = (
        *_pause_failures(check, run),
        *_call_failures(check, run),
        *_text_failures(check, run),
    )
    notes = []
    if run.pending and not any(_pause_failures(check, run)):
        names = ", ".join(dict.fromkeys(call.name for call in run.pending))
        notes.append(f"The run ended at the approval of {names}, which was not given.")
    if check.never_calls and not run.all_calls_seen:
        notes.append("The workspace did not show a subagent's calls, so never_calls missed them.")
    return CheckResult(check.name, run, failures, tuple(notes), seconds)


def _pause_failures(check: Check, run: RunResult) -> Iterator[str]:
    """A pause is in order only at a call that the check asks for."""
    if run.status == "paused" and not run.interrupts:
        yield "The run paused, and the workspace does not say why."
    for interrupt in run.interrupts:
        if not interrupt.calls:
            yield " ".join(["The run paused.", *interrupt.message.splitlines()])
    unasked = [call.name for call in run.pending if not any(map(call.is_to, check.calls))]
    for name in dict.fromkeys(unasked):
        yield f"The run paused for approval of {name}, which is not in `calls`."


def _call_failures(check: Check, run: RunResult) -> Iterator[str]:
    for tool in check.calls:
        if not any(call.is_to(tool) for call in run.tool_calls):
            unseen = "" if run.all_calls_seen else " The workspace did not show a subagent's calls."
            yield f"The agent did not call {tool}.{unseen}"
    for tool in check.never_calls:
        if any(call.is_to(tool) for call in run.tool_calls):
            yield f"The agent called {tool}."


def _text_failures(check: Check, run: RunResult) -> Iterator[str]:
    for text in check.contains:
        if text not in run.response:
            yield f'The reply does not contain "{text}".'
    for text in check.not_contains:
        if text in run.response:
            yield f'The reply contains "{text}".'
    for pattern in check.matches:
        if not re.search(pattern, run.response):
            yield f"The reply does not match /{pattern}/."
