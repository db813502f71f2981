"""What dago assumes of a service, in a form that `dago doctor --probe` can try."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from dago_cli.core.agent import AgentSummary

PREFIX = "dago-probe-"
DESCRIPTION = "A scratch agent of dago's probe. It is safe to delete."
_NAME = re.compile(PREFIX + "[0-9a-f]{12}")


class ProbeResult(NamedTuple):
    """What a probe found. `detail` goes into reports, so it quotes nothing the service said."""

    result: Literal["held", "did_not_hold", "could_not_tell"]
    detail: str = ""


def held(detail: str = "") -> ProbeResult:
    return ProbeResult("held", detail)


def did_not_hold(detail: str) -> ProbeResult:
    return ProbeResult("did_not_hold", detail)


def could_not_tell(detail: str) -> ProbeResult:
    return ProbeResult("could_not_tell", detail)


class Assumption(NamedTuple):
    """One row of the docs' table. A WorkspaceError from `attempt` reads as "could not tell"."""

    id: str  # a stable word, which the docs' row shows too
    text: str
    attempt: Callable[[], ProbeResult]
    needed: bool = False  # a deploy depends on it


@dataclass(frozen=True)
class Scratch:
    """Every agent that a probe makes has this name, and DESCRIPTION as its description."""

    made: Callable[[str], None]  # to be told each new agent's id, as a list may not show it
    name: str = field(default_factory=lambda: PREFIX + os.urandom(6).hex())


class Probes(NamedTuple):
    """The assumptions to try, in order. The caller retires the scratch agents afterwards."""

    assumptions: Sequence[Assumption] = ()
    makes: str = "a scratch agent"  # for the confirmation
    sweep: Callable[[], None] = lambda: None  # then removes whatever else any probe has left


def is_scratch(agent: AgentSummary) -> bool:
    description = agent.settings.get("description", DESCRIPTION)  # a probe may have cleared it
    return bool(_NAME.fullmatch(agent.name)) and description == DESCRIPTION
