"""Judging runs after they have ended, so that none of them waits for it.

Every replica does so each second. Under `-w local`, the command that made the run does.
"""

from __future__ import annotations

import uuid
from functools import partial
from pathlib import Path
from time import monotonic

from dago_cli.core.errors import DagoError
from dago_cli.core.tally import RUNS
from dago_cli.core.words import count
from dago_cli.judging.monitors import has_failed, is_sampled, passes
from dago_cli.service.monitoring.rubrics import grade_due
from dago_cli.service.monitoring.scoreboard import Scoreboard
from dago_cli.service.monitoring.turns import Turn, read_turn
from dago_cli.service.rollouts import RolloutService
from dago_cli.service.service import Service
from dago_cli.service.store import rollouts, threads, verdicts
from dago_cli.service.store.database import Connection
from dago_cli.service.store.rollouts import RolloutRow
from dago_cli.service.store.threads import ThreadRow
from dago_cli.system.tasks import attempt
from dago_cli.workspace.agents import Warn

BATCH = 25  # runs to a transaction, which holds up the start of others
BATCH_SECONDS = 1.0  # so that a slow pattern does not hold back the verdicts before it

Verdicts = dict[int, bool | None]  # by the number of the measure


def judge_due(service: Service) -> None:
    """Judge the runs that are due, and end each rollout that is decided. Rubrics are queued."""
    while True:
        with service.database.read() as db:
            running = rollouts.select(db, "state = 'running'")
        # In turns, so that neither a backlog nor an error in one rollout holds up the others.
        results = [attempt(partial(_judge_some, service, row)) for row in running]
        if True not in results:
            break
    for result in results:
        if isinstance(result, DagoError):
            raise result


def judge_here(service: Service, folder: Path, warn: Warn) -> None:
    """All that a server would do, for a process that has ended a run. Keys come from `folder`."""
    try:
        judge_due(service)
        grade_due(service, folder, lambda error: warn(f"A rubric has no verdict. {error.message}"))
        judge_due(service)
    except DagoError as error:
        warn(f"The rollout was not judged. {error.message}")


def count_refusal(service: Service, thread: ThreadRow, revision: str) -> None:
    """Count a run that its revision could not start. It has no row, but its user saw it fail."""
    with service.database.write() as db:
        if board := Scoreboard.of_running(db, thread.agent_id, revision):
            turn, of_candidate = str(uuid.uuid4()), thread.on_candidate
            board.add(db, RUNS, False, thread_id=thread.id, turn=turn, of_candidate=of_candidate)
            board.save(db)
            _conclude(service, board.row)


def _judge_some(service: Service, row: RolloutRow) -> bool:
    """Whether any run was due."""
    database, board = service.database, Scoreboard(row)
    with database.read() as db:
        due = verdicts.due_runs(db, row, BATCH)
    judged, deadline = [], monotonic() + BATCH_SECONDS
    for run in due:
        with database.read() as db:
            turn, is_kept = read_turn(db, run), threads.find(db, run.thread_id) is not None
        judged.append((turn, _verdicts(board, turn, is_kept=is_kept)))
        if monotonic() > deadline:
            break
    if judged:
        with database.write() as db:
            _count(db, row, judged)
    _conclude(service, row)
    return bool(due)


def _verdicts(board: Scoreboard, turn: Turn, *, is_kept: bool) -> Verdicts:
    """A run that is paused or cancelled has no verdict, except where it has failed already.

    Of a thread that was deleted, only the run's status is left to judge.
    """
    status, found = turn.run.status, Verdicts()
    if status in ("completed", "failed"):
        found[RUNS] = status == "completed"
    for number, monitor in board.monitors.items():
        if monitor.rubric or not is_kept:
            continue
        if status == "completed":
            found[number] = passes(monitor, turn.result, turn.seconds)
        elif has_failed(monitor, turn.result, turn.seconds):
            found[number] = False
    return found


def _count(db: Connection, row: RolloutRow, judged: list[tuple[Turn, Verdicts]]) -> None:
    if (board := Scoreboard.of_running(db, row.agent_id, row.revision)) is None:
        return
    for turn, found in judged:
        run, of_candidate = turn.run, turn.run.revision == row.revision
        if board.tally.withdrawal or not verdicts.mark_judged(db, run):
            continue
        if turn.opens_thread and not verdicts.user_came_before(db, row, run.thread_id):
            board.tally.add_draw(of_candidate=of_candidate)
        if RUNS in found:  # the means are for each run that has ended, so the others add nothing
            board.tally.add_work(turn.seconds, turn.result.usage, of_candidate=of_candidate)
        for number, passed in found.items():
            board.add(
                db, number, passed, thread_id=run.thread_id, turn=turn.id, of_candidate=of_candidate
            )
        for number, monitor in board.monitors.items():
            if monitor.rubric and run.status == "completed" and is_sampled(monitor, run.thread_id):
                verdicts.add_grade(db, run, number)
    board.save(db)


def _conclude(service: Service, row: RolloutRow) -> None:
    """End the rollout if it is decided. It looks before it writes, as it seldom is."""
    with service.database.read() as db:
        if _decided(db, row) is None:
            return
    with service.database.write() as db:
        if (board := _decided(db, row)) is None:
            return
        if board.tally.withdrawal:
            RolloutService(service).abort(row.agent_id, board.tally.withdrawal, row.revision)
        else:
            runs = count(board.tally.measures[RUNS].candidate.judged, "run")
            reason = f"The candidate had {runs}, and was not found worse than the live revision."
            RolloutService(service).promote(row.agent_id, reason, row.revision)


def _decided(db: Connection, row: RolloutRow) -> Scoreboard | None:
    board = Scoreboard.of_running(db, row.agent_id, row.revision)
    return board if board and (board.tally.withdrawal or board.is_promotable(db)) else None
