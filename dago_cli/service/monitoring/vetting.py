"""Refusing monitors that could not be judged, before their rollout starts."""

from __future__ import annotations

import json
import logging
from collections.abc import Iterator, Sequence
from dataclasses import fields
from pathlib import Path

from dago_cli.core.documents import Json
from dago_cli.core.errors import MissingExtraError
from dago_cli.core.leaks import shortened
from dago_cli.core.monitors import MAX_MONITORS, Monitor
from dago_cli.core.prices import without_price
from dago_cli.judging.grade import Grader
from dago_cli.judging.matching import pattern_fault
from dago_cli.service.agent_rules import invalid
from dago_cli.service.monitoring.rubrics import daily_cost_of, grader_of
from dago_cli.service.service import Service
from dago_cli.service.store.rollouts import RolloutRow

_log = logging.getLogger(__name__)


def require_judgeable(service: Service, row: RolloutRow, given: Sequence[Json]) -> None:
    monitors = _read(given)
    for monitor in monitors:
        for fault in _faults(monitor):
            raise invalid(f'Monitor "{shortened(monitor.name)}": {fault}')
    with service.database.read() as db:
        graders = {grader_of(db, row, monitor) for monitor in monitors if monitor.rubric}
        limit = daily_cost_of(db, row)
    for model in graders:
        if service.engine:  # without a server, the keys are those of whoever makes each run
            Grader(model, Path.cwd(), _log.debug)
        if limit and model and without_price([model]):
            raise invalid(f"The grader {model} has no known price, so `daily_cost` cannot be kept.")


def _read(given: Sequence[Json]) -> tuple[Monitor, ...]:
    try:
        from pydantic import TypeAdapter, ValidationError
    except ImportError as cause:
        raise MissingExtraError("Judging monitors", "local") from cause
    if len(given) > MAX_MONITORS:
        raise invalid(f"There are more than {MAX_MONITORS} monitors.")
    if unknown := {key for each in given for key in each} - {f.name for f in fields(Monitor)}:
        raise invalid(f"This workspace cannot judge `{shortened(min(unknown))}` in a monitor.")
    try:
        return TypeAdapter(tuple[Monitor, ...]).validate_json(json.dumps(given), strict=True)
    except ValidationError as cause:
        first = cause.errors()[0]
        place = ".".join(map(str, ("monitors", *first["loc"])))
        raise invalid(f"`{shortened(place)}` is not valid: {first['msg']}.") from cause


def _faults(monitor: Monitor) -> Iterator[str]:
    if not 0 < monitor.sample <= 1:
        yield "`sample` must be above 0 and at most 1."
    for pattern in monitor.matches:
        if fault := pattern_fault(pattern):
            yield f"/{shortened(pattern)}/ is not a regular expression: {fault}."
