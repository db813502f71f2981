"""What a deploy changes. The planner decides this, and a provider decides how it is written."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

from dago_cli.core.agent import AgentSpec, Observed
from dago_cli.core.deploys import Deploy
from dago_cli.core.errors import DriftError
from dago_cli.core.fields import SERVICE
from dago_cli.core.hints import suggest
from dago_cli.core.identity import Identity
from dago_cli.core.schedules import Schedule, schedule_digest


@dataclass(frozen=True)
class SettingChange:
    key: str
    old: Any
    new: Any  # None clears the setting


@dataclass(frozen=True)
class FileChange:
    path: str
    old: bytes | None = field(repr=False)
    new: bytes | None = field(repr=False)

    @property
    def kind(self) -> Literal["add", "change", "remove"]:
        return "add" if self.old is None else "remove" if self.new is None else "change"


class ScheduleChange(NamedTuple):
    name: str
    old: Schedule | None
    new: Schedule | None
    paused_reason: str | None = None  # why the service switched `old` off by itself

    @property
    def before_pause(self) -> Schedule | None:
        """`old` as people left it, since a pause by the service is nobody's edit."""
        return replace(self.old, enabled=True) if self.old and self.paused_reason else self.old

    def starts_from(self, schedule: Schedule | None) -> bool:
        return schedule in (self.old, self.before_pause)

    @property
    def kind(self) -> Literal["add", "change", "remove"]:
        return "add" if self.old is None else "remove" if self.new is None else "change"

    @property
    def label(self) -> str:
        return f"schedule {self.name}"

    @property
    def replaces(self) -> str:
        """Its entry in `Deploy.replacing`."""
        return schedule_digest(self.name, self.old)[:6]


@dataclass(frozen=True)
class Drift:
    """Someone else's edits: the parts that match neither the last deploy nor the project."""

    files: tuple[str, ...] = ()
    settings: tuple[str, ...] = ()
    schedules: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.names)

    @property
    def names(self) -> tuple[str, ...]:
        return (*self.settings, *self.files, *(f"schedule {name}" for name in self.schedules))

    def as_json(self) -> dict[str, tuple[str, ...]]:
        return {"files": self.files, "settings": self.settings, "schedules": self.schedules}

    def error(self) -> DriftError:
        listed = [*(f"setting {key}" for key in self.settings), *self.names[len(self.settings) :]]
        hint = f"Run `{suggest('pull')}` to keep those edits, or add `--overwrite` to discard them."
        if all(name.startswith(SERVICE) for name in self.names):
            hint = (
                "No folder can hold those edits. Undo them, or add `--overwrite` to discard them."
            )
        return DriftError(
            "The agent was edited outside dago, and going on would overwrite:\n"
            + "\n".join(f"  {item}" for item in listed),
            hint=hint,
            details={"drift": self.as_json()},
        )


class Lowered(NamedTuple):
    """A spec as one service would hold it, so that a lossy translation never reads as drift."""

    spec: AgentSpec
    blockers: tuple[str, ...] = ()  # what the service must refuse, each with the way round it
    risks: tuple[str, ...] = ()  # what a reviewer should look at twice
    warnings: tuple[str, ...] = ()  # where the agent will behave differently on this service


class Change(NamedTuple):
    """One write: from `before`, which is None for a new agent, to `spec`."""

    identity: Identity
    before: Observed | None
    spec: AgentSpec
    settings: tuple[SettingChange, ...]
    files: tuple[FileChange, ...]
    deploy: Deploy  # its entry in the log
    drift: Drift = Drift()  # the outside edits that it discards
    overwrite: bool = False  # whether it may also discard an edit made while it is written
    unmerged: tuple[str, ...] = ()  # for `Observed.unmerged`


class EarlierVersion(NamedTuple):
    """An agent's earlier content, for a rollback. `deploy` is None if dago did not write it."""

    spec: AgentSpec
    deploy: Deploy | None
    revision: str | None = None
    unmerged: tuple[str, ...] = ()  # outside edits in it, which a pull must still offer
