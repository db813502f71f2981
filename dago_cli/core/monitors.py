"""A monitor: an expectation with no prompt, which the server judges during a rollout."""

from __future__ import annotations

from dataclasses import dataclass

from dago_cli.core.expectations import Bounds, Expectations

MAX_MONITORS = 50


@dataclass(frozen=True)
class Monitor(Expectations, Bounds):
    """`sample` is the share of threads on which its rubric is graded, on either side.

    `grader` is None where the live revision's model grades.
    """

    name: str
    sample: float = 0.2
    grader: str | None = None
