"""One rollout's tally, as it is read from the database and added to."""

from __future__ import annotations

from dago_cli.core.comparison import Comparison, FailedThread
from dago_cli.core.monitors import Monitor
from dago_cli.core.tally import RUNS, Tally
from dago_cli.core.words import count
from dago_cli.judging.monitors import rubrics_apart
from dago_cli.service.store import rollouts, verdicts
from dago_cli.service.store.database import Connection, timestamp
from dago_cli.service.store.rollouts import RolloutRow
from dago_cli.wire.values import dump, load

FAILED_THREADS = 20  # the most that a comparison names


class Scoreboard:
    """To change one, read its row and `save` it in one exclusive transaction.

    `monitors` are by the numbers of their measures.
    """

    def __init__(self, row: RolloutRow) -> None:
        self.row = row
        monitors = list(rubrics_apart(load(tuple[Monitor, ...], row.monitors)))
        self.monitors = dict(enumerate(monitors, RUNS + 1))
        self.tally: Tally = (
            load(Tally, row.judge) if row.judge else Tally.begin(monitors, row.share / 100)
        )

    @classmethod
    def of_running(cls, db: Connection, agent_id: str, revision: str) -> Scoreboard | None:
        row = rollouts.find(db, agent_id, revision)
        return cls(row) if row and row.state == "running" else None

    def add(
        self,
        db: Connection,
        measure: int,
        passed: bool | None,
        *,
        thread_id: str,
        turn: str,
        of_candidate: bool,
    ) -> None:
        """Count a verdict. A turn that failed before its pause does not fail again after it."""
        failed = verdicts.failed_turns(db, thread_id, measure) if passed is False else set()
        if turn in failed:
            return
        self.tally.add_verdict(measure, passed, of_candidate=of_candidate)
        if passed is False:
            verdicts.add_failure(db, thread_id, measure, turn)
            if not (failed or verdicts.user_failed_before(db, self.row, thread_id, measure)):
                self.tally.weigh_failure(measure, self.row.share / 100, of_candidate=of_candidate)

    def save(self, db: Connection) -> None:
        tally = self.tally
        is_fit = tally.has_had(self.row.promote_after) and tally.doubt() is None
        tally.ready_at = (tally.ready_at or timestamp(db)) if is_fit else None
        rollouts.update(db, self.row, judge=dump(tally))

    def is_promotable(self, db: Connection) -> bool:
        return self.tally.ready_at is not None and self._held(db) is None

    def comparison(self, db: Connection) -> Comparison:
        tally = self.tally
        failed = verdicts.failed_threads(db, self.row, FAILED_THREADS)
        return Comparison(
            rollout=self.row.shown(),
            runs=tally.measures[RUNS],
            monitors=tally.measures[RUNS + 1 :],
            live=tally.live,
            candidate=tally.candidate,
            grading=tally.grading,
            failed_threads=tuple(
                FailedThread(thread_id, tuple(tally.measures[number].name for number in numbers))
                for thread_id, numbers in failed.items()
            ),
            held=self._held(db),
        )

    def _held(self, db: Connection) -> str | None:
        if self.row.state != "running" or not self.tally.has_had(self.row.promote_after):
            return None
        if self.tally.ready_at is None:
            return self.tally.doubt()
        if due := verdicts.outstanding(db, self.row, self.tally.ready_at):
            return f"It waits for the verdicts on {count(due, 'run')}."
        return None
