"""Taking an agent through one check, once."""

from __future__ import annotations

import math
import time
from collections.abc import Callable

from dago_cli.checks.grade import Grade, Grader
from dago_cli.checks.judge import Failure, bound_failures, not_judged, turn_failures, turn_notes
from dago_cli.checks.model import Check
from dago_cli.checks.results import CheckAttempt, whole_run
from dago_cli.core.errors import DagoError, MissingExtraError
from dago_cli.core.runs import RunResult, ToolCall
from dago_cli.core.usage import total_tokens
from dago_cli.ops.talk import Conversation

IsMocked = Callable[[ToolCall], bool]


def attempt_check(
    check: Check, talk: Conversation, is_mocked: IsMocked, grader: Grader | None, timeout: float
) -> CheckAttempt:
    """`timeout` is for the whole conversation. It ends at the first turn that fails."""
    turns: list[RunResult] = []
    said: list[str] = []
    failures: list[Failure] = []
    notes: list[str] = []
    grades: list[Grade] = []
    seconds = 0.0
    for number, turn in enumerate(check.turns, 1):
        started = time.monotonic()
        deadline = started + min(timeout, check.max_seconds or math.inf) - seconds
        talk.max_tokens = (check.max_tokens or math.inf) - total_tokens(whole_run(turns).usage)
        talk.hold_back(turn.never_calls)
        run = _work(talk, turn.prompt, is_mocked, deadline, notes)
        seconds += time.monotonic() - started
        turns.append(run)
        notes += [*turn_notes(turn, run), *_end_pause(talk, run)]
        failures += bound_failures(check, whole_run(turns), seconds)
        if not (failures and run.status == "timed_out"):  # the bound says why it was stopped
            failures += turn_failures(turn, run)
        if turn.rubric and grader and not failures:
            try:
                grade = grader.grade(turn.rubric, [*said, turn.prompt], whole_run(turns), timeout)
            except DagoError as error:
                failures.append(not_judged(error))
            else:
                grades.append(grade)
                if not grade.passed:
                    failures.append(Failure(f"The rubric is not met. {grade.reason}"))
        said += [turn.prompt, run.response]
        if failures:
            place = f"Turn {number}: " if len(check.turns) > 1 else ""
            failures = [failure._replace(text=place + failure.text) for failure in failures]
            break
    return CheckAttempt(
        tuple(turns), tuple(failures), tuple(dict.fromkeys(notes)), tuple(grades), seconds
    )


def _work(
    talk: Conversation, prompt: str, is_mocked: IsMocked, deadline: float, notes: list[str]
) -> RunResult:
    """One turn. A pause is approved only if every call that waits would go to a mock."""
    talk.timeout = _left(deadline)
    run = talk.say(prompt)
    while run.pending and all(map(is_mocked, run.pending)) and not run.error:
        notes += [f"The call to {call.name} was approved, as it is mocked." for call in run.pending]
        talk.timeout = _left(deadline)
        run = talk.decide(True)
    if isinstance(run.error, MissingExtraError):
        raise run.error
    return run


def _left(deadline: float) -> float:
    """Rounded up, so that the first turn's limit reads as it was given."""
    return max(math.ceil((deadline - time.monotonic()) * 10) / 10, 0.1)


def _end_pause(talk: Conversation, run: RunResult) -> list[str]:
    """Leave nothing that someone could approve later. Gives a note if that fails."""
    try:
        if run.status != "completed":
            talk.abandon()
    except DagoError as error:
        return [f"Thread {talk.thread_id} may still wait for an approval. {error.message}"]
    return []
