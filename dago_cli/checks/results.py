"""What became of a check."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from dago_cli.checks.model import Check
from dago_cli.core.runs import RunResult
from dago_cli.core.usage import Tokens, by_model
from dago_cli.core.words import count
from dago_cli.judging.grade import Grade
from dago_cli.judging.judge import Failure
from dago_cli.ops.prices import usage_fields

_NO_RUN = RunResult(thread_id="", status="failed")


@dataclass(frozen=True)
class CheckAttempt:
    """One repeat of a check. `turns` has a run for each turn up to the first that failed.

    `seconds` is the agent's time, not the grader's.
    """

    turns: tuple[RunResult, ...] = ()
    failures: tuple[Failure, ...] = ()
    notes: tuple[str, ...] = ()
    grades: tuple[Grade, ...] = ()
    seconds: float = 0.0

    @property
    def passed(self) -> bool:
        return not self.failures

    @property
    def judged(self) -> bool:
        """False if it failed only because something could not be judged."""
        return self.passed or any(failure.judged for failure in self.failures)

    @property
    def reasons(self) -> list[str]:
        return [failure.text for failure in self.failures]

    @property
    def run(self) -> RunResult:
        return whole_run(self.turns)

    def as_json(self) -> dict[str, Any]:
        return {
            "passed": self.passed,
            "judged": self.judged,
            "failures": self.reasons,
            "notes": list(self.notes),
            "seconds": round(self.seconds, 3),
            **self.run.as_json(),
            "usage": usage_fields(self.run.usage),
            "replies": [turn.response for turn in self.turns],
            "grades": [grade._asdict() for grade in self.grades],
        }


@dataclass(frozen=True)
class CheckResult:
    """A check with its attempts.

    A check without attempts was skipped, and has neither passed nor failed.
    """

    check: Check
    attempts: tuple[CheckAttempt, ...] = ()

    @property
    def name(self) -> str:
        return self.check.name

    @property
    def skipped(self) -> bool:
        return not self.attempts

    @property
    def passes(self) -> int:
        return sum(attempt.passed for attempt in self.attempts)

    @property
    def passed(self) -> bool:
        return not self.skipped and self.passes / len(self.attempts) >= self.check.pass_rate

    @property
    def failed(self) -> bool:
        return not (self.skipped or self.passed)

    @property
    def judged(self) -> bool:
        """False if it was skipped, or if the attempts that were not judged could make it pass."""
        if self.skipped:
            return False
        unknown = sum(not attempt.judged for attempt in self.attempts)
        return self.passed or (self.passes + unknown) / len(self.attempts) < self.check.pass_rate

    @property
    def typical(self) -> CheckAttempt:
        """The attempt that stands for all: the first that went as the check did."""
        skipped = CheckAttempt(notes=("It has mocks, which only a draft can use.",))
        alike = (a for a in self.attempts if (a.passed, a.judged) == (self.passed, self.judged))
        return next(alike, skipped)

    @property
    def seconds(self) -> float:
        return sum(attempt.seconds for attempt in self.attempts)

    def as_json(self) -> dict[str, Any]:
        return {
            "name": self.name,
            **self.typical.as_json(),
            **({"status": "skipped"} if self.skipped else {}),
            "passed": self.passed,
            "judged": self.judged,
            "skipped": self.skipped,
            "passes": self.passes,
            "repeats": len(self.attempts),
            "pass_rate": self.check.pass_rate,
            "attempts": [attempt.as_json() for attempt in self.attempts],
        }


def whole_run(turns: Sequence[RunResult]) -> RunResult:
    """The last turn, with the calls, the servers' errors, any outage and the usage of all."""
    return replace(
        turns[-1] if turns else _NO_RUN,
        tool_calls=tuple(call for turn in turns for call in turn.tool_calls),
        server_errors=tuple(error for turn in turns for error in turn.server_errors),
        outage=next((turn.outage for turn in turns if turn.outage), None),
        usage=by_model(tokens for turn in turns for tokens in turn.usage),
    )


def usage_of(results: Iterable[CheckResult]) -> tuple[Tokens, ...]:
    attempts = (attempt for result in results for attempt in result.attempts)
    return by_model(tokens for attempt in attempts for tokens in attempt.run.usage)


def summary(results: Sequence[CheckResult]) -> str:
    ran = [result for result in results if not result.skipped]
    unjudged = sum(not result.judged for result in ran)
    failed = sum(result.failed for result in ran) - unjudged
    total = count(len(ran), "check")
    if failed:
        parts = [f"{failed:,} of {total} failed"]
        if unjudged:
            parts.append(f"{unjudged:,} could not be judged")
    elif unjudged:
        parts = [f"{unjudged:,} of {total} could not be judged"]
    else:
        parts = [f"{total} passed"]
    if skipped := len(results) - len(ran):
        parts.append(f"{skipped:,} skipped")
    return ", ".join(parts) + "."


def verdict_on(name: str, results: Sequence[CheckResult]) -> str | None:
    """A sentence on why the agent with this name did not pass, or None if no check failed."""
    failed = [result for result in results if result.failed]
    if any(result.judged for result in failed):
        return f"{name} failed its checks."
    return f"{name} did not pass, because a check could not be judged." if failed else None
