"""Durable runs under `dago serve`, on DBOS.

DBOS decides which replica runs what. It is told only ids: a run's row says whether it is over, and
its checkpoints say where it goes on.
"""

from __future__ import annotations

import asyncio
import logging
import threading
from collections import Counter
from collections.abc import Callable
from concurrent import futures
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, cast

import sqlalchemy
from dbos import DBOS, DBOSConfig, DBOSPortableJSONSerializer, SetEnqueueOptions
from dbos import error as errors
from sqlalchemy import URL
from sqlalchemy.engine import ExceptionContext
from sqlalchemy.exc import DBAPIError

from dago_cli.core.errors import DagoError, WorkspaceError
from dago_cli.service import retention
from dago_cli.service.engine import upkeep
from dago_cli.service.engine.deliveries import Deliveries
from dago_cli.service.engine.journal import persistently
from dago_cli.service.engine.preload import preload
from dago_cli.service.engine.replica import Replica
from dago_cli.service.engine.ticker import Ticker
from dago_cli.service.error_causes import cause_of
from dago_cli.service.monitoring.judge import judge_due
from dago_cli.service.monitoring.rubrics import grade_due
from dago_cli.service.service import Service
from dago_cli.service.store import runs
from dago_cli.service.store.database import Database
from dago_cli.service.store.runs import RunRow
from dago_cli.service.store.sealing import Sealer
from dago_cli.service.store.sqlite import SqliteDatabase
from dago_cli.service.store.webhooks import WebhookStore

if TYPE_CHECKING:
    from dago_cli.service.engine.attempt import Attempt
    from dago_cli.service.store.postgres import PostgresDatabase

QUEUE = "runs"
MAX_ATTEMPTS = 25  # so that a run which kills its replica does not do so for ever
HAND_OVER_SECONDS = 20
TRIM_SECONDS = 10
_READ_ONLY = "25006"  # PostgreSQL's code for a write in a read-only transaction

# Its log quotes statements and URLs, and is not JSON.
logging.getLogger("dbos").addHandler(logging.NullHandler())
logging.getLogger("dbos").propagate = False


@dataclass(frozen=True, kw_only=True)
class EngineOptions:
    """The engine's settings.

    `concurrency` is for each replica. `max_steps` is the most that any run may ask for.

    `retain` is how long threads, runs and audit entries are kept, and None keeps them for ever.
    """

    concurrency: int
    dead_after: float
    max_steps: int | None
    retain: timedelta | None = None


class Engine:
    """Works the queue inside a `with` block, and hands its runs on when that ends.

    `ended` is given each run that ends here, and `log` an event's name and fields.
    """

    def __init__(
        self,
        service: Service,
        options: EngineOptions,
        ended: Callable[[RunRow], None],
        log: Callable[..., None],
    ) -> None:
        self.options, self.max_steps = options, options.max_steps
        self.attempts: dict[str, Attempt | None] = {}  # by run, and None while it is claimed
        self._service, self._database = service, service.database
        self._ended, self.log = ended, log
        self._replica = Replica(self._database, options.dead_after)
        self.ticker = Ticker(service, log, self._replica.up_since)
        self._loop: asyncio.AbstractEventLoop | None = None
        self._leaving = False
        self._stopped = threading.Event()
        self._excepthook = threading.excepthook
        webhooks = WebhookStore(self._database, Sealer.from_environment())
        webhooks.seal_plain()
        self._deliveries = Deliveries(webhooks, service.registry.allowed_hosts, log, self._stopped)

    def steps_for(self, asked: int | None) -> int | None:
        limits = [limit for limit in (asked, self.max_steps) if limit is not None]
        return min(limits, default=None)

    def enqueue(self, run_id: str) -> None:
        try:
            with (
                suppress(errors.DBOSQueueDeduplicatedError),
                SetEnqueueOptions(deduplication_id=run_id),
            ):
                DBOS.enqueue_workflow(QUEUE, self._run_workflow, run_id)
        except DBAPIError as error:
            # The run has its row and `adopt_runs` will queue it, so nobody may hear that it failed.
            self._failed(error)
        DBOS.wake_queue(QUEUE)

    def __enter__(self) -> Self:
        preload()

        async def run(run_id: str) -> None:
            await self._work(run_id)

        self._run_workflow = DBOS.workflow(name="run")(run)
        self._replica.beat()
        self._every(1, self._beat)
        # A full disk ends DBOS's queue worker, which it starts again. Python would print the SQL.
        threading.excepthook = lambda failure: self._failed(failure.exc_value or failure.exc_type())
        try:
            DBOS(config=_config(self._database, self._replica.id))
            DBOS.launch()
            DBOS.register_queue(
                QUEUE,
                worker_concurrency=self.options.concurrency,
                polling_interval_sec=0.25,
                on_conflict="always_update",
            )
        except BaseException as cause:
            self.__exit__()
            if not isinstance(cause, Exception):
                raise
            reason = str(getattr(cause, "orig", cause)).partition("\n")[0]
            raise WorkspaceError(
                f"The queue of runs cannot be set up in {self._database.name}: {reason}"
            ) from cause
        self._every(
            2, lambda: upkeep.adopt_runs(self._database, self.enqueue, self.options.dead_after)
        )
        self._every(60, upkeep.drop_old_schedules)
        self._every(60, lambda: upkeep.forget_the_past(self._database))
        if retain := self.options.retain:
            self._every(TRIM_SECONDS, lambda: self._trim(retain))
        self._service.engine = self
        self._every(1, self._tick)
        self._every(1, self._deliveries.send_due)
        self._every(1, lambda: judge_due(self._service))
        self._every(1, lambda: grade_due(self._service, Path.cwd(), self._not_graded))
        return self

    def __exit__(self, *_: object) -> None:
        self._leaving = True
        if self.attempts:
            self.log("leaving", runs=len(self.attempts))
        with suppress(KeyboardInterrupt):  # a second signal says not to wait
            if self._loop:
                moving = asyncio.run_coroutine_threadsafe(self._hand_over(), self._loop)
                futures.wait([moving], HAND_OVER_SECONDS)
        self._stopped.set()
        with suppress(WorkspaceError):
            self._replica.leave()
        DBOS.destroy(destroy_registry=True)
        threading.excepthook = self._excepthook
        self._service.engine = None

    async def _work(self, run_id: str) -> None:
        """If this ends and the run has not, `adopt_runs` queues it again."""
        from dago_cli.service.engine.attempt import Attempt

        if self._leaving or run_id in self.attempts:
            return
        self._loop, self.attempts[run_id] = asyncio.get_running_loop(), None

        def report(reason: str) -> None:
            self.log("run-waiting", run_id=run_id, reason=reason)

        try:
            if (run := await persistently(lambda: self._claim(run_id), report)) is None:
                return
            number = run.attempt
            if not run.ended_at:
                self.attempts[run_id] = attempt = Attempt(self._service, run, report=report)
                run = await attempt.work()
            if run.ended_at and run.attempt == number:
                self._ended(run)
        except Exception as error:
            self.log(
                "attempt-failed", run_id=run_id, error=type(error).__name__, cause=cause_of(error)
            )
            await self._give_back(run_id)
        finally:
            del self.attempts[run_id]

    async def _give_back(self, run_id: str) -> None:
        """Queue a run whose end could not be written. It would stay `running` with nobody on it."""

        def release() -> None:
            with self._database.write(exclusive=False) as db:
                runs.release(db, run_id, self._replica.id)

        while not self._leaving:
            await asyncio.sleep(1)
            with suppress(WorkspaceError):
                await asyncio.to_thread(release)
                return

    def _claim(self, run_id: str) -> RunRow | None:
        with self._database.write(exclusive=False) as db:
            run = runs.claim(db, run_id, self._replica.id)
            if run and run.attempt > MAX_ATTEMPTS:
                message = f"It lost its replica {MAX_ATTEMPTS} times, and was not tried again."
                runs.end(db, run, "failed", error={"message": message})
                return runs.get(db, run_id)
        return run

    async def _hand_over(self) -> None:
        while self.attempts:
            for attempt in filter(None, self.attempts.values()):
                attempt.leave()
            await asyncio.sleep(0.05)

    def _tick(self) -> None:
        now = datetime.now(UTC)
        overdue = now - timedelta(seconds=self.options.dead_after + 30)
        self.ticker.fire_due(now, not_before=max(self._replica.up_since, overdue))

    def _trim(self, retain: timedelta) -> None:
        deleted: Counter[str] = Counter()
        for kind, count in retention.trim(self._database, datetime.now(UTC) - retain):
            deleted[kind] += count
            if self._stopped.wait(0.1):  # other writers get their turn between batches
                break
        if deleted:
            self._database.scrub()
            self.log("trimmed", **deleted)

    def _beat(self) -> None:
        for other in self._replica.beat():
            self.log("replica-dead", replica=other)

    def _not_graded(self, error: DagoError) -> None:
        self.log("grade-failed", code=error.code, cause=cause_of(error))

    def _failed(self, error: BaseException) -> None:
        self.log("upkeep-failed", error=type(error).__name__, cause=cause_of(error))

    def _every(self, seconds: float, chore: Callable[[], None]) -> None:
        """Each on a thread of its own, since DBOS's calls wait for as long as an outage lasts."""

        def repeat() -> None:
            while not self._stopped.wait(seconds):
                try:
                    chore()
                except Exception as error:
                    self._failed(error)

        threading.Thread(target=repeat, name="dago-upkeep", daemon=True).start()


@sqlalchemy.event.listens_for(sqlalchemy.Engine, "handle_error")
def _drop_read_only_sessions(context: ExceptionContext) -> None:
    """DBOS would keep them for ever. After a failover, new ones may reach a server that writes."""
    if getattr(context.original_exception, "sqlstate", None) == _READ_ONLY:
        context.is_disconnect = True


def _config(database: Database, replica: str) -> DBOSConfig:
    return {
        "name": "dago",
        "system_database_url": _system_database(database).render_as_string(hide_password=False),
        "executor_id": replica,
        # By default a hash of the source, and a replica takes only the runs of its own version.
        "application_version": "1",
        "serializer": DBOSPortableJSONSerializer(),  # by default pickle
        "sys_db_pool_size": 6,
        "db_engine_kwargs": {"pool_pre_ping": True},
        "use_listen_notify": False,
        "max_executor_threads": 32,
    }


def _system_database(database: Database) -> URL:
    """On PostgreSQL, DBOS has a schema of its own in the same database."""
    if isinstance(database, SqliteDatabase):
        path = database.path.with_name(f"{database.path.stem}-queue.db")
        path.touch(mode=0o600)
        return URL.create("sqlite", database=str(path))
    options = {key: str(value) for key, value in cast("PostgresDatabase", database).options.items()}
    named = {"username": "user", "password": "password", "database": "dbname"}
    parts: dict[str, Any] = {theirs: options.pop(ours, None) for theirs, ours in named.items()}
    return URL.create("postgresql+psycopg", query=options, **parts)
