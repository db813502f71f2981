"""Making exactly one of something, on a service where a repeated create makes a second."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from dago_cli.core.documents import Json
from dago_cli.core.errors import OutcomeUnknownError, WorkspaceError
from dago_cli.providers.claude.api import age
from dago_cli.workspace.agents import Warn

_TRIES = 4


def make_once(
    what: str,
    *,
    create: Callable[[], Json],
    find: Callable[[], Sequence[Json]],
    discard: Callable[[Json], object],
    is_mine: Callable[[Json], bool] = lambda item: False,
    warn: Warn = lambda message: None,
) -> Json:
    """Create it, list again, and take the oldest, as everyone else who races for it does.

    Only the caller's own younger ones are discarded. `is_mine` tells those whose reply was lost.
    """
    for tries_left in reversed(range(_TRIES)):
        made, failure = [], None
        try:
            made = [create()]
        except WorkspaceError as error:
            if not (isinstance(error, OutcomeUnknownError) or error.status == 409):
                raise
            failure = error
        if found := {item["id"]: item for item in (*made, *find())}:
            break
        if failure and not tries_left:
            raise failure
    oldest, *younger = sorted(found.values(), key=age)
    for item in younger:
        if is_mine(item) or any(item["id"] == mine["id"] for mine in made):
            discard(item)
        else:
            warn(f"{item['id']} is a duplicate of {what}, and dago uses {oldest['id']}.")
    return oldest
