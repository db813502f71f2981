"""Holding one turn of a run against what a check or a monitor expects."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from dago_cli.core.call_pattern import CallPattern
from dago_cli.core.errors import DagoError, StepLimitError, TimeLimitError, UnfinishedReplyError
from dago_cli.core.expectations import Bounds, Expectations
from dago_cli.core.leaks import shortened
from dago_cli.core.mocks import NOT_MOCKED
from dago_cli.core.runs import RunResult, ToolCall
from dago_cli.core.usage import total_tokens
from dago_cli.core.words import count
from dago_cli.judging import matching

_OWN_DOING = (
    *(NOT_MOCKED, UnfinishedReplyError.CUT_OFF, UnfinishedReplyError.REFUSAL),
    *(StepLimitError.code, "max_steps", "max_cost"),
)
_UNSEEN = "The workspace did not show a subagent's calls"


class Failure(NamedTuple):
    """One reason why a check did not pass. Unless it is `judged`, the agent may have done right."""

    text: str
    judged: bool = True


def not_judged(reason: str | DagoError) -> Failure:
    return Failure(f"Could not judge. {_sentences(reason)}", judged=False)


def turn_failures(turn: Expectations, run: RunResult) -> list[Failure]:
    """Why the turn fails. The rubric is left out, because it takes a model."""
    forbidden = _forbidden_calls(turn, run)
    if run.error:  # a forbidden call that is held back ends its run
        return forbidden or [_run_failure(run, run.error)]
    return [
        *_pause_failures(turn, run),
        *_call_failures(turn, run),
        *(forbidden or _never_calls_doubts(turn, run)),
        *_text_failures(turn, run),
    ]


def turn_notes(turn: Expectations, run: RunResult) -> Iterator[str]:
    """What else a reader of the verdict should know."""
    if run.error:
        if _forbidden_calls(turn, run):  # the error says whether the call was held back
            yield run.error.message
        return
    if run.pending and not any(_pause_failures(turn, run)):
        names = ", ".join(dict.fromkeys(call.name for call in run.pending))
        yield f"The run ended at the approval of {names}, which was not given."


def bound_failures(bounds: Bounds, run: RunResult, seconds: float) -> Iterator[Failure]:
    """The bounds that the agent went past.

    `run` and `seconds` cover every turn so far.
    """
    if bounds.max_tokens is not None:
        used = total_tokens(run.usage)
        if used > bounds.max_tokens:
            limit = bounds.max_tokens
            yield Failure(f"The agent used {used:,} tokens, and max_tokens is {limit:,}.")
        elif not (used or run.error):
            yield not_judged("No tokens were reported for max_tokens.")
    if bounds.max_seconds is not None and seconds >= bounds.max_seconds:
        longest = bounds.max_seconds
        yield _too_slow(
            run, f"The agent worked for {seconds:.1f} s, and max_seconds is {longest:g}."
        )
    if bounds.no_tool_errors:
        for name in dict.fromkeys(call.name for call in run.tool_calls if call.failed):
            yield Failure(f"A call to {name} gave an error.")
        yield from map(Failure, run.server_errors)
        if not (run.all_calls_seen or run.error):
            yield not_judged(f"{_UNSEEN}, which no_tool_errors covers.")


def _run_failure(run: RunResult, error: DagoError) -> Failure:
    """The failure for a run that ended in an error.

    A limit or a refusal is the agent's doing. A model or a server that fails is not.
    """
    if error.code == "daily_cost":  # other runs have spent it
        return not_judged(error)
    if error.code in _OWN_DOING:
        return Failure(_sentences(error))
    if isinstance(error, TimeLimitError):
        return _too_slow(run, _sentences(error))
    return not_judged(error)


def _too_slow(run: RunResult, text: str) -> Failure:
    """The failure for a run that took too long.

    The time says nothing about an agent that had to wait for a model or a server.
    """
    return not_judged(f"{text} {run.outage}") if run.outage else Failure(text)


def _pause_failures(turn: Expectations, run: RunResult) -> Iterator[Failure]:
    """The failures for a pause at any call that the check does not ask for."""
    if run.status == "paused" and not run.interrupts:
        yield Failure("The run paused, and the workspace does not say why.")
    for interrupt in run.interrupts:
        if not interrupt.calls:
            yield Failure(" ".join(["The run paused.", *interrupt.message.splitlines()]))
    unasked = [c.name for c in run.pending if not any(c.is_to(want.name) for want in turn.calls)]
    for name in dict.fromkeys(unasked):
        yield Failure(f"The run paused for approval of {name}, which is not in `calls`.")


def _call_failures(turn: Expectations, run: RunResult) -> list[Failure]:
    calls = [call for call in run.tool_calls if not call.was_held_back]
    faults = [fault for wanted in turn.calls if (fault := _miscount(wanted, calls))]
    if turn.in_order and not faults and (fault := _disorder(turn.calls, calls)):
        faults = [fault]
    needs_every_call = turn.in_order or any(wanted.times for wanted in turn.calls)
    if not run.all_calls_seen and (faults or needs_every_call):
        return [not_judged(" ".join([f"{_UNSEEN}.", *faults]))]
    return list(map(Failure, faults))


def _miscount(wanted: CallPattern, calls: Sequence[ToolCall]) -> str | None:
    if made := sum(map(wanted.fits, calls)):
        if wanted.times in (None, made):
            return None
        return f"The agent called {wanted} {count(made, 'time')}, and `times` is {wanted.times}."
    fault = f"The agent did not call {wanted}."
    if near := next((call for call in calls if call.is_to(wanted.name)), None):
        fault += f" It passed {shortened(json.dumps(near.args, ensure_ascii=False))}."
    return fault


def _disorder(wanted: Sequence[CallPattern], calls: Sequence[ToolCall]) -> str | None:
    """What is wrong with the order of the calls, if anything.

    No call may come before its turn. One that has had its turn may come again.
    """
    due = [pattern for pattern in wanted for _ in range(pattern.times or 1)]
    done: list[CallPattern] = []
    for call in calls:
        if due and due[0].fits(call):
            done.append(due.pop(0))
        elif any(pattern.fits(call) for pattern in done):
            continue
        elif early := next((pattern for pattern in due if pattern.fits(call)), None):
            return f"The agent called {early} before {due[0]}."
    return f"The agent did not call {due[0]} after {done[-1]}." if due else None


def _forbidden_calls(turn: Expectations, run: RunResult) -> list[Failure]:
    made = (each for each in turn.never_calls if any(map(each.may_fit, run.tool_calls)))
    return [Failure(f"The agent called {unwanted}.") for unwanted in made]


def _never_calls_doubts(turn: Expectations, run: RunResult) -> Iterator[Failure]:
    """Why it proves nothing that no forbidden call was seen."""
    if not turn.never_calls:
        return
    if not run.all_calls_seen:
        yield not_judged(f"{_UNSEEN}, which never_calls covers. A draft shows them all.")
    for error in run.server_errors:
        yield not_judged(f"The agent lacked some of its tools. {error}")


def _text_failures(turn: Expectations, run: RunResult) -> Iterator[Failure]:
    for text in turn.contains:
        if not matching.contains(run.response, text):
            yield Failure(f'The reply does not contain "{text}".')
    for text in turn.not_contains:
        if matching.contains(run.response, text):
            yield Failure(f'The reply contains "{text}".')
        elif any(matching.contains(said, text) for said in run.said_before):
            yield Failure(f'A message before the reply contains "{text}".')
    found = matching.search(turn.matches, run.response)
    for pattern, is_found in zip(turn.matches, found, strict=False):
        if not is_found:
            yield Failure(f"The reply does not match /{pattern}/.")
    if len(found) < len(turn.matches):
        yield not_judged(
            f"The search for /{turn.matches[len(found)]}/ was given up after "
            f"{matching.SECONDS} s. A repeat inside a repeat, as in (a+)+, can take for ever."
        )


def _sentences(reason: str | DagoError) -> str:
    if isinstance(reason, str):
        return reason
    return " ".join(filter(None, [reason.message, reason.hint]))
