"""Grading the rubrics of monitors, apart from the other verdicts so that those need not wait."""

from __future__ import annotations

import logging
from collections.abc import Callable
from pathlib import Path

from dago_cli.core import fields
from dago_cli.core.errors import DagoError
from dago_cli.core.limits import Limits
from dago_cli.core.monitors import Monitor
from dago_cli.core.prices import priced
from dago_cli.core.usage import Tokens, by_model
from dago_cli.judging.grade import Grader
from dago_cli.service.monitoring.scoreboard import Scoreboard
from dago_cli.service.monitoring.turns import Turn, read_turn
from dago_cli.service.service import Service
from dago_cli.service.store import agent_rows, daily_costs, history, runs, verdicts
from dago_cli.service.store.database import Connection
from dago_cli.service.store.rollouts import RolloutRow
from dago_cli.service.store.verdicts import DueGrade
from dago_cli.system.tasks import each

GRADERS = 8  # at once, in each process
SECONDS = 60.0  # for one grade

_log = logging.getLogger(__name__)


def grade_due(service: Service, folder: Path, report: Callable[[DagoError], None]) -> None:
    """Grade until nothing is due. `report` is told why a grade gave no verdict."""

    def work(_: DueGrade) -> None:
        while grade := _take(service):
            _grade(service, grade, folder, report)

    with service.database.read() as db:
        due = verdicts.due_grades(db, GRADERS)
    each(work, due, jobs=GRADERS)


def grader_of(db: Connection, row: RolloutRow, monitor: Monitor) -> str | None:
    """The model that grades both sides. A candidate's model does not get to judge itself."""
    return monitor.grader or agent_rows.get(db, row.agent_id).document.get("model")


def daily_cost_of(db: Connection, row: RolloutRow) -> float | None:
    """The limit that grading counts towards: the live revision's, or else the candidate's."""
    live = agent_rows.get(db, row.agent_id).document
    candidate = history.read_document(db, row.agent_id, row.commit)
    limits = (Limits.read(fields.flatten(document)).daily_cost for document in (live, candidate))
    return next(filter(None, limits), None)


def _take(service: Service) -> DueGrade | None:
    while True:
        with service.database.write(exclusive=False) as db:
            if not (due := verdicts.due_grades(db, 1)):
                return None
            if verdicts.take_grade(db, due[0], SECONDS + 10):
                return due[0]


def _grade(
    service: Service, grade: DueGrade, folder: Path, report: Callable[[DagoError], None]
) -> None:
    with service.database.read() as db:
        run = runs.get(db, grade.run_id)
        board = Scoreboard.of_running(db, run.agent_id, run.rollout or "") if run else None
        if run is None or board is None:
            return
        turn, monitor = read_turn(db, run), board.monitors[grade.measure]
        model, limit = grader_of(db, board.row, monitor), daily_cost_of(db, board.row)
    grader, passed = None, None
    try:
        daily_costs.require_some_left(service.database, run.agent_id, limit)
        grader = Grader(model, folder, _log.debug)
        passed = grader.grade(monitor.rubric or "", turn.said, turn.result, SECONDS).passed
    except DagoError as error:
        report(error)
    usage = tuple(map(priced, grader.usage)) if grader else ()
    with service.database.write() as db:
        cost = sum(tokens.cost or 0.0 for tokens in usage)
        daily_costs.charge(service.database, run.agent_id, limit, cost)
        verdicts.add_grading(db, run.id, usage)
        _count(db, grade, turn, passed, usage)


def _count(
    db: Connection, grade: DueGrade, turn: Turn, passed: bool | None, usage: tuple[Tokens, ...]
) -> None:
    run, is_first = turn.run, verdicts.end_grade(db, grade)
    if (board := Scoreboard.of_running(db, run.agent_id, run.rollout or "")) is None:
        return
    board.tally.grading = by_model([*board.tally.grading, *usage])
    if is_first:
        side = run.revision == run.rollout
        board.add(
            db, grade.measure, passed, thread_id=run.thread_id, turn=turn.id, of_candidate=side
        )
    board.save(db)
