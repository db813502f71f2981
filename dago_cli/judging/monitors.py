"""Holding a real run against a monitor."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import replace

from dago_cli.core.expectations import Expectations
from dago_cli.core.monitors import Monitor
from dago_cli.core.runs import RunResult
from dago_cli.judging.judge import bound_failures, turn_failures


def rubrics_apart(monitors: Sequence[Monitor]) -> Iterator[Monitor]:
    """The monitors as they are counted. One with a rubric and more besides becomes two.

    Its rubric is graded on a sample and the rest on every run, so they cannot share a rate.
    """
    for monitor in monitors:
        rest = replace(monitor, rubric=None)
        blank = Monitor(monitor.name, monitor.sample, monitor.grader)
        if monitor.rubric and rest != blank:
            yield rest
            yield replace(blank, name=f"{monitor.name} (rubric)", rubric=monitor.rubric)
        else:
            yield monitor


def is_sampled(monitor: Monitor, thread_id: str) -> bool:
    """Whether the rubric is graded on this thread. The lot does not depend on its side."""
    lot = int.from_bytes(hashlib.sha256(thread_id.encode()).digest()[:4])
    return lot < monitor.sample * 2**32


def passes(monitor: Monitor, run: RunResult, seconds: float) -> bool | None:
    """The verdict on a completed run, or None if it cannot be judged. The rubric is left out."""
    failures = [*bound_failures(monitor, run, seconds), *turn_failures(monitor, run)]
    if any(failure.judged for failure in failures):
        return False
    return None if failures else True


def has_failed(monitor: Monitor, run: RunResult, seconds: float) -> bool:
    """Whether a run that stopped short of its reply has failed, whatever may follow."""
    forbidden = Expectations(never_calls=monitor.never_calls, not_contains=monitor.not_contains)
    failures = [*bound_failures(monitor, run, seconds), *turn_failures(forbidden, run)]
    return any(failure.judged for failure in failures)
