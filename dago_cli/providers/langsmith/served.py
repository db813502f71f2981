"""The optional parts of a workspace, through the routes that `dago serve` adds."""

from __future__ import annotations

import base64
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from dago_cli.core.change import ScheduleChange
from dago_cli.core.errors import ConflictError, NotFoundError, WorkspaceError
from dago_cli.core.memory import MemoryFile
from dago_cli.core.schedules import LiveSchedule, Schedule
from dago_cli.core.threads import ThreadPage, ThreadQuery, Transcript
from dago_cli.core.urls import segment
from dago_cli.core.usage import UsageRow
from dago_cli.http.calls import Http
from dago_cli.wire.values import PREFIX, dump, load


class ServedParts:
    """The parts that a `dago serve` offers. `root` is the URL that `/v1` follows."""

    def __init__(self, http: Http, root: str) -> None:
        self.threads = ServedThreads(http, root)
        self.pausing = ServedPausing(http, root)
        self.usage = ServedUsage(http, root)
        self.memory = ServedMemory(http, root)
        self.schedules = ServedSchedules(http, root)


@dataclass(frozen=True)
class _Part:
    http: Http
    root: str

    note = None

    def _ask(self, method: str, *path: str, gives: Any = None, **options: Any) -> Any:
        """Make a request, and read the reply's `result` as the type `gives`."""
        if slashed := [part for part in path if "/" in part]:  # it would name another route
            raise NotFoundError(f"{slashed[0]!r} is not an id.")
        parts = map(segment, path)
        try:
            reply = self.http.request(method, "/".join([self.root + PREFIX, *parts]), **options)
        except NotFoundError as cause:
            if path[0] != "threads" or len(path) == 1:
                raise
            raise NotFoundError(f"The workspace has no thread {path[1]}.", status=404) from cause
        try:
            return load(gives, reply["result"]) if gives else None
        except (LookupError, TypeError, ValueError) as cause:
            raise WorkspaceError(
                f"The workspace's answer about {path[0]} cannot be read.",
                hint="Check that dago and the server have the same version.",
            ) from cause


class ServedThreads(_Part):
    def list(self, query: ThreadQuery) -> ThreadPage:
        page: ThreadPage = self._ask("GET", "threads", gives=ThreadPage, params=dump(query))
        return page

    def transcript(self, thread_id: str) -> Transcript:
        transcript: Transcript = self._ask("GET", "threads", thread_id, gives=Transcript)
        return transcript

    def cancel(self, thread_id: str) -> bool:
        return bool(self._ask("POST", "threads", thread_id, "cancel", gives=bool, idempotent=True))

    def delete(self, thread_id: str) -> None:
        self._ask("DELETE", "threads", thread_id)


class ServedPausing(_Part):
    def pause(self, agent_id: str) -> Sequence[str]:
        path = ("agents", agent_id, "pause")
        return tuple(self._ask("POST", *path, gives=tuple[str, ...], idempotent=True))

    def resume(self, agent_id: str) -> None:
        self._ask("DELETE", "agents", agent_id, "pause")

    def is_paused(self, agent_id: str) -> bool:
        return bool(self._ask("GET", "agents", agent_id, "pause", gives=bool))


class ServedUsage(_Part):
    def rows(self, agent_id: str | None, *, since: datetime, **_: object) -> Sequence[UsageRow]:
        params = {"agent_id": agent_id, "since": since.isoformat()}
        return tuple(self._ask("GET", "usage", gives=tuple[UsageRow, ...], params=params))


class ServedMemory(_Part):
    def list(self, agent_id: str, owner: object = None) -> Sequence[MemoryFile]:
        return tuple(self._ask("GET", "agents", agent_id, "memory", gives=tuple[MemoryFile, ...]))

    def read(self, agent_id: str, path: str, owner: object = None) -> bytes:
        route = ("agents", agent_id, "memory", "file")
        return base64.b64decode(self._ask("GET", *route, gives=str, params={"path": path}))

    def delete(self, agent_id: str, path: str, owner: object = None) -> None:
        self._ask("DELETE", "agents", agent_id, "memory", "file", params={"path": path})


class ServedSchedules(_Part):
    def check(self, schedule: Schedule) -> None:
        """dago's own workspace can express every schedule."""

    def list(self, agent_id: str) -> Sequence[LiveSchedule]:
        route = ("agents", agent_id, "schedules")
        return tuple(self._ask("GET", *route, gives=tuple[LiveSchedule, ...]))

    def put(self, agent_id: str, schedule: Schedule) -> None:
        self._ask("POST", "agents", agent_id, "schedules", body=dump(schedule), idempotent=True)

    def remove(self, agent_id: str, name: str) -> None:
        self._ask("DELETE", "agents", agent_id, "schedules", params={"name": name})

    def swap(self, agent_id: str, change: ScheduleChange) -> None:
        body = {"name": change.name, "old": dump(change.old), "new": dump(change.new)}
        try:
            self._ask("PATCH", "agents", agent_id, "schedules", body=body, idempotent=True)
        except WorkspaceError as error:
            if error.status != 412:
                raise
            raise ConflictError(error.message, status=412) from error

    def fire(self, agent_id: str, name: str) -> str:
        route = ("agents", agent_id, "schedules", "fire")
        return str(self._ask("POST", *route, gives=str, body={"name": name}))
