"""Pausing, usage, memory and schedules on a dago server."""

from __future__ import annotations

import base64
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from dago_cli.core.change import ScheduleChange
from dago_cli.core.memory import MemoryFile
from dago_cli.core.owners import ANYONE, OPERATORS, Owner, OwnerPart
from dago_cli.core.schedules import LiveSchedule, Schedule
from dago_cli.core.usage import UsageRow
from dago_cli.providers.dago.session import Session
from dago_cli.wire.operations import FileContent, Fired, Pause
from dago_cli.wire.values import dump


@dataclass(frozen=True)
class RemotePausing:
    session: Session

    def pause(self, agent_id: str) -> Sequence[str]:
        route = ("agents", agent_id, "pause")
        pause: Pause = self.session.request("POST", *route, gives=Pause, idempotent=True)
        return pause.cancelled_threads

    def resume(self, agent_id: str) -> None:
        self.session.request("DELETE", "agents", agent_id, "pause")

    def is_paused(self, agent_id: str) -> bool:
        pause: Pause = self.session.request("GET", "agents", agent_id, "pause", gives=Pause)
        return pause.paused


@dataclass(frozen=True)
class RemoteUsage:
    session: Session

    note = None

    def rows(
        self,
        agent_id: str | None,
        *,
        since: datetime,
        owner: Owner = ANYONE,
        by: OwnerPart | None = None,
    ) -> Sequence[UsageRow]:
        params = {"agent_id": agent_id, "since": since.isoformat(), "by": by, **owner._asdict()}
        return tuple(
            self.session.request("GET", "usage", gives=tuple[UsageRow, ...], params=params)
        )


@dataclass(frozen=True)
class RemoteMemory:
    session: Session

    def list(self, agent_id: str, owner: Owner = OPERATORS) -> Sequence[MemoryFile]:
        route = ("agents", agent_id, "memory")
        params = owner._asdict()
        return tuple(
            self.session.request("GET", *route, gives=tuple[MemoryFile, ...], params=params)
        )

    def read(self, agent_id: str, path: str, owner: Owner = OPERATORS) -> bytes:
        route = ("agents", agent_id, "memory", "file")
        params = {"path": path, **owner._asdict()}
        content = self.session.request("GET", *route, gives=FileContent, params=params)
        return base64.b64decode(content.base64)

    def delete(self, agent_id: str, path: str, owner: Owner = OPERATORS) -> None:
        params = {"path": path, **owner._asdict()}
        self.session.request("DELETE", "agents", agent_id, "memory", "file", params=params)


@dataclass(frozen=True)
class RemoteSchedules:
    session: Session

    note = None

    def check(self, schedule: Schedule) -> None:
        """dago's own workspace can express every schedule."""

    def list(self, agent_id: str) -> Sequence[LiveSchedule]:
        route = ("agents", agent_id, "schedules")
        return tuple(self.session.request("GET", *route, gives=tuple[LiveSchedule, ...]))

    def put(self, agent_id: str, schedule: Schedule) -> None:
        route = ("agents", agent_id, "schedules")
        self.session.request("POST", *route, body=dump(schedule), idempotent=True)

    def remove(self, agent_id: str, name: str) -> None:
        self.session.request("DELETE", "agents", agent_id, "schedules", params={"name": name})

    def swap(self, agent_id: str, change: ScheduleChange) -> None:
        body = {"name": change.name, "old": dump(change.old), "new": dump(change.new)}
        self.session.request("PATCH", "agents", agent_id, "schedules", body=body, idempotent=True)

    def fire(self, agent_id: str, name: str) -> str:
        route = ("agents", agent_id, "schedules", "fire")
        fired: Fired = self.session.request("POST", *route, gives=Fired, body={"name": name})
        return fired.thread_id
