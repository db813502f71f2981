"""Holding one turn of a run against what its check expects."""

from __future__ import annotations

import json
from collections.abc import Iterator

from dago_cli.checks import matching
from dago_cli.checks.model import Check, Exchange
from dago_cli.core.runs import RunResult
from dago_cli.core.usage import total_tokens
from dago_cli.project.findings import shortened


def turn_failures(turn: Exchange, run: RunResult) -> list[str]:
    """All but the rubric's, which takes a model."""
    if run.error:
        return [" ".join(filter(None, [run.error.message, run.error.hint]))]
    return [*_pause_failures(turn, run), *_call_failures(turn, run), *_text_failures(turn, run)]


def turn_notes(turn: Exchange, run: RunResult) -> Iterator[str]:
    """What a verdict on this turn does not cover."""
    if run.error:
        return
    if run.pending and not any(_pause_failures(turn, run)):
        names = ", ".join(dict.fromkeys(call.name for call in run.pending))
        yield f"The run ended at the approval of {names}, which was not given."
    if turn.never_calls and not run.all_calls_seen:
        yield "The workspace did not show a subagent's calls, so never_calls missed them."
    if run.cut_off:
        yield "The reply was cut off at the model's token limit."


def bound_failures(check: Check, run: RunResult, seconds: float) -> Iterator[str]:
    """`run` and `seconds` cover every turn so far."""
    if check.max_tokens is not None:
        used = total_tokens(run.usage)
        if used > check.max_tokens:
            yield f"The agent used {used:,} tokens, and max_tokens is {check.max_tokens:,}."
        elif not (used or run.error):
            yield "No tokens were reported, so max_tokens cannot be judged."
    if check.max_seconds is not None and seconds >= check.max_seconds:
        yield f"The agent worked for {seconds:.1f} s, and max_seconds is {check.max_seconds:g}."
    if check.no_tool_errors:
        for name in dict.fromkeys(call.name for call in run.tool_calls if call.failed):
            yield f"A call to {name} gave an error."


def _pause_failures(turn: Exchange, run: RunResult) -> Iterator[str]:
    """A pause is in order only at a call that the check asks for."""
    if run.status == "paused" and not run.interrupts:
        yield "The run paused, and the workspace does not say why."
    for interrupt in run.interrupts:
        if not interrupt.calls:
            yield " ".join(["The run paused.", *interrupt.message.splitlines()])
    unasked = [c.name for c in run.pending if not any(c.is_to(want.name) for want in turn.calls)]
    for name in dict.fromkeys(unasked):
        yield f"The run paused for approval of {name}, which is not in `calls`."


def _call_failures(turn: Exchange, run: RunResult) -> Iterator[str]:
    for wanted in turn.calls:
        if any(map(wanted.fits, run.tool_calls)):
            continue
        failure = f"The agent did not call {wanted}."
        if near := next((call for call in run.tool_calls if call.is_to(wanted.name)), None):
            failure += f" It passed {shortened(json.dumps(near.args, ensure_ascii=False))}."
        elif not run.all_calls_seen:
            failure += " The workspace did not show a subagent's calls."
        yield failure
    for unwanted in turn.never_calls:
        if any(map(unwanted.fits, run.tool_calls)):
            yield f"The agent called {unwanted}."


def _text_failures(turn: Exchange, run: RunResult) -> Iterator[str]:
    for text in turn.contains:
        if text not in run.response:
            yield f'The reply does not contain "{text}".'
    for text in turn.not_contains:
        if text in run.response:
            yield f'The reply contains "{text}".'
    found = matching.search(turn.matches, run.response)
    for pattern, is_found in zip(turn.matches, found, strict=False):
        if not is_found:
            yield f"The reply does not match /{pattern}/."
    if len(found) < len(turn.matches):
        yield (
            f"The search for /{turn.matches[len(found)]}/ was given up after "
            f"{matching.SECONDS} s. A repeat inside a repeat, as in (a+)+, can take for ever."
        )
