"""What a rollout's runs have shown, and whether to withdraw its candidate or promote it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from dago_cli.core.comparison import FAILED_RUNS, Measure, Score, Work
from dago_cli.core.evidence import Evidence, recent_share
from dago_cli.core.monitors import Monitor
from dago_cli.core.usage import Tokens, by_model

RUNS = 0  # the number of the measure of failed runs. The monitors follow it.
_MARGIN = 0.05  # by how much a candidate's rate may exceed the live side's, and be promoted
_BENEFIT = 10  # passes that the live side is credited with, so that its first few excuse nothing


@dataclass
class Tally:
    """`measures` and `evidence` are numbered alike.

    `withdrawal` is the reason to abort, once there is one. `ready_at` is when the candidate was
    found fit for promotion, and the runs that had begun by then must still be heard.
    """

    measures: tuple[Measure, ...]
    evidence: tuple[Evidence, ...]
    recent_share: float
    live: Work = field(default_factory=Work)
    candidate: Work = field(default_factory=Work)
    grading: tuple[Tokens, ...] = ()
    withdrawal: str | None = None
    ready_at: str | None = None

    @classmethod
    def begin(cls, monitors: Sequence[Monitor], share: float) -> Tally:
        own = (Measure(each.name, each.sample if each.rubric else None) for each in monitors)
        measures = (Measure(FAILED_RUNS), *own)
        return cls(measures, (Evidence(),) * len(measures), share)

    def add_draw(self, *, of_candidate: bool) -> None:
        """For a user's first thread, and for each thread that has no user."""
        self.recent_share = recent_share(self.recent_share, of_candidate=of_candidate)

    def add_work(self, seconds: float, usage: Sequence[Tokens], *, of_candidate: bool) -> None:
        so_far = self.candidate if of_candidate else self.live
        work = Work(so_far.seconds + seconds, by_model([*so_far.usage, *usage]))
        if of_candidate:
            self.candidate = work
        else:
            self.live = work

    def add_verdict(self, number: int, passed: bool | None, *, of_candidate: bool) -> None:
        """`passed` is None where the run could not be judged."""
        measure = self.measures[number]
        old = measure.candidate if of_candidate else measure.live
        new = Score(
            old.judged + (passed is not None),
            old.failed + (passed is False),
            old.unjudged + (passed is None),
        )
        measure = replace(measure, candidate=new) if of_candidate else replace(measure, live=new)
        self.measures = (*self.measures[:number], measure, *self.measures[number + 1 :])

    def weigh_failure(self, number: int, share: float, *, of_candidate: bool) -> None:
        """For a draw's first failure by this measure, after its verdict was added."""
        share = max(share, self.recent_share)
        evidence = self.evidence[number].after_failure(of_candidate=of_candidate, share=share)
        self.evidence = (*self.evidence[:number], evidence, *self.evidence[number + 1 :])
        if self.withdrawal is None and evidence.is_conclusive(measures=len(self.measures)):
            self.withdrawal = self._figures(number)

    def has_had(self, runs: int | None) -> bool:
        return runs is not None and self.measures[RUNS].candidate.judged >= runs

    def doubt(self) -> str | None:
        """Why the candidate must not be promoted yet.

        That it was not withdrawn proves little after a few runs, or with few on the live side.
        """
        for number, measure in enumerate(self.measures):
            candidate, live = measure.candidate, measure.live
            if candidate.judged <= candidate.unjudged:
                return (
                    f'Monitor "{measure.name}" has too few verdicts on the candidate: '
                    f"{candidate.judged:,}, and {candidate.unjudged:,} could not be judged."
                )
            allowed = live.failed / (live.judged + _BENEFIT) + _MARGIN
            if candidate.rate > allowed or candidate.rate >= 0.5:
                return self._figures(number)
        return None

    def _figures(self, number: int) -> str:
        measure = self.measures[number]
        monitor = "" if number == RUNS else f' monitor "{measure.name}" in'
        return (
            f"The candidate failed{monitor} {measure.candidate} runs, "
            f"and the live revision {'' if number == RUNS else 'in '}{measure.live}."
        )
