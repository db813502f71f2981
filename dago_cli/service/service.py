"""dago's own service: the database, registry and engine that its parts share."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Protocol

from dago_cli.service.engine.watch import Watch
from dago_cli.service.store.agents import AgentStore
from dago_cli.service.store.location import open_database

if TYPE_CHECKING:
    from dago_cli.service.registry import RegistryService
    from dago_cli.system.tasks import Task


class RunQueue(Protocol):
    """The engine, as those who give it runs see it."""

    max_steps: int | None  # the most that any run may ask for
    log: Callable[..., None]  # takes an event's name and fields

    def steps_for(self, asked: int | None) -> int | None: ...

    def enqueue(self, run_id: str) -> None: ...


class Service:
    """One workspace's service.

    `location` is a SQLite file or a PostgreSQL URL. Neither is touched before the first call.
    """

    used_by: Literal["server", "local"] = "server"  # see `ServerStore`

    def __init__(self, location: Path | str | None = None) -> None:
        self.database = open_database(location)
        self.store = AgentStore(self.database)
        self.watch = Watch(self.database)
        self.engine: RunQueue | None = None  # only under `dago serve`
        self.judging: list[Task[None]] = []  # of the runs that this process made without an engine

    @cached_property
    def registry(self) -> RegistryService:
        from dago_cli.service.registry import RegistryService
        from dago_cli.service.store.sealing import Sealer
        from dago_cli.service.store.servers import ServerStore

        sealer = Sealer.from_environment()
        return RegistryService(ServerStore(self.database, sealer, used_by=self.used_by))
