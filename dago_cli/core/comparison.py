"""The two sides of a rollout, side by side."""

from __future__ import annotations

from dataclasses import dataclass, field

from dago_cli.core.rollouts import Rollout
from dago_cli.core.usage import Tokens

FAILED_RUNS = "failed runs"  # the measure that every rollout has


@dataclass(frozen=True)
class Score:
    """One side's runs by one measure. `failed` is part of `judged`, and `unjudged` is not."""

    judged: int = 0
    failed: int = 0
    unjudged: int = 0

    @property
    def rate(self) -> float:
        return self.failed / (self.judged or 1)

    def __str__(self) -> str:
        return f"{self.failed:,} of {self.judged:,}"


@dataclass(frozen=True)
class Measure:
    """Failed runs, or a monitor. A rubric has a `sample`, which is its share of the threads."""

    name: str
    sample: float | None = None
    live: Score = field(default_factory=Score)
    candidate: Score = field(default_factory=Score)


@dataclass(frozen=True)
class Work:
    """What one side's judged runs took together."""

    seconds: float = 0.0
    usage: tuple[Tokens, ...] = ()


@dataclass(frozen=True)
class FailedThread:
    """A thread of the candidate, and the names of the measures that it failed."""

    id: str
    measures: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """A rollout with what the server has found so far.

    `grading` is what the rubrics took. `failed_threads` has the latest first. `held` says why a
    candidate that has had its `promote_after` runs is not promoted yet.
    """

    rollout: Rollout
    runs: Measure
    monitors: tuple[Measure, ...] = ()
    live: Work = field(default_factory=Work)
    candidate: Work = field(default_factory=Work)
    grading: tuple[Tokens, ...] = ()
    failed_threads: tuple[FailedThread, ...] = ()
    held: str | None = None
