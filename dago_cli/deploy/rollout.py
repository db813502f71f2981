"""Many projects at once. One's failure neither stops nor hides the others."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeVar

from dago_cli.core.errors import DagoError
from dago_cli.deploy.flow import Deployed, Steps, look_again
from dago_cli.deploy.survey import Survey
from dago_cli.system.tasks import each

T = TypeVar("T")


def attempt(call: Callable[[], T]) -> T | DagoError:
    try:
        return call()
    except DagoError as error:
        return error


def deploy_all(
    deploys: Sequence[tuple[Survey, Steps]],
    *,
    jobs: int,
    on_end: Callable[[int, Deployed | DagoError], None],
) -> None:
    """Run the deploys in rounds, so that all the creates of a round share one new list."""

    def advance(index: int) -> int | None:
        try:
            return next(deploys[index][1])
        except StopIteration as end:
            on_end(index, end.value)
        except DagoError as error:
            on_end(index, error)
        return None

    running: Sequence[int] = range(len(deploys))
    while running:
        pauses = dict(zip(running, each(advance, running, jobs=jobs), strict=True))
        running = [index for index, waited in pauses.items() if waited is not None]
        for survey in {deploys[index][0] for index in running}:
            look_again(survey, max(pauses[index] or 0 for index in running))
