"""One attempt at a run, from its last checkpoint to its end, in this process."""

from __future__ import annotations

import asyncio
import os
import time
from collections import defaultdict
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing, suppress
from functools import partial
from typing import Any

from dago_cli.core.call_pattern import CallPattern
from dago_cli.core.errors import DagoError, LimitError, WorkspaceError
from dago_cli.core.mcp import hide_server_secrets
from dago_cli.core.mocks import NOT_MOCKED
from dago_cli.core.runs import FAILED, Update, Waiting
from dago_cli.core.secret import hide_api_keys
from dago_cli.runtime.backoff import Backoff
from dago_cli.runtime.execute import execute
from dago_cli.runtime.failures import first_cause, reason_of
from dago_cli.runtime.hooks import OUTCOME_UNKNOWN, Hooks, McpCall, Send, ToolResult
from dago_cli.runtime.mcp.client import ServerDownError
from dago_cli.runtime.reporter import Report, Reporter
from dago_cli.service.engine.checkpoints import Checkpoints
from dago_cli.service.engine.journal import RunJournal, RunLostError, persistently
from dago_cli.service.engine.memory_backend import MemoryBackend
from dago_cli.service.engine.recorder import Recorder
from dago_cli.service.engine.run_files import RunFiles
from dago_cli.service.engine.setup import RunSetup, blueprint_of, make_setup
from dago_cli.service.engine.thread_mocks import with_mocks
from dago_cli.service.engine.watch import Progress, Stored
from dago_cli.service.service import Service
from dago_cli.service.store import daily_costs, runs, threads, transcripts
from dago_cli.service.store.database import Connection
from dago_cli.service.store.runs import RunRow

Reports = AsyncGenerator[Report, None]

_TRACE_ENDPOINTS = ("OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")
# Connecting to MCP servers has a time limit, which a crowd that starts together would all miss.
_starting: defaultdict[str, asyncio.Semaphore] = defaultdict(lambda: asyncio.Semaphore(16))


class Attempt:
    """Works a run that has been claimed. Its events go to `tell`, or else into the database.

    Without a `setup` it makes its own, from the revision that the run names. `report` is told
    whenever the run has to wait, and why.
    """

    def __init__(
        self,
        service: Service,
        run: RunRow,
        setup: RunSetup | None = None,
        tell: Callable[[Update], None] | None = None,
        report: Callable[[str], None] | None = None,
    ) -> None:
        self.run = run
        self._service = service
        self._setup = setup
        self._on_wait = report
        self._journal = RunJournal(
            service.database, run, partial(service.watch.announce, run.id), report
        )
        self._recorder = Recorder(self._journal, tell)
        # An attempt that has begun has told of the calls at which the run before it stopped.
        given = run.input or {}
        goes_on = "resume" in given or given.get("first_run", run.id) != run.id
        self._reporter = Reporter(set(), replay=goes_on and not self._recorder.begun)
        self._sent_before: set[str] = set()
        self._charged = run.spent.cost  # how much of its cost is in the agent's daily cost
        self._unsafe_in_flight = 0
        self._task: asyncio.Task[None] | None = None
        self._stopped = False
        self._leaving = False
        self._settled_at = 0.0  # when the result of the last unsafe call will be in a checkpoint

    def stop(self) -> None:
        """Only on the runs' loop. A second cancel would cut the harness's clean-up short."""
        if self._task and not self._stopped:
            self._task.cancel()
        self._stopped = True

    def leave(self) -> None:
        """Begin no further call, and give the run up once that loses nothing. Ask repeatedly."""
        self._leaving = True
        if not self._unsafe_in_flight and time.monotonic() >= self._settled_at:
            self.stop()

    async def work(self) -> RunRow:
        """Gives the row as it is afterwards, which is unfinished if the run has moved."""
        if not any(map(os.environ.get, _TRACE_ENDPOINTS)):
            return await self._work()
        from dago_cli.service.engine.traces import RunTrace

        engine = self._service.engine
        trace = RunTrace(self.run, engine.log if engine else None)
        with trace.recording():
            run = await self._work()
        trace.finish(run)
        return run

    async def _work(self) -> RunRow:
        loop = asyncio.get_running_loop()

        def listen(news: Progress | Stored) -> None:
            if isinstance(news, Progress) and not (news.held and news.attempt == self.run.attempt):
                loop.call_soon_threadsafe(self.stop)

        self._task = task = asyncio.create_task(self._stream())
        if self._stopped:
            task.cancel()
        with self._service.watch.on(self.run.id, listen):
            await asyncio.wait([task])
        failure = asyncio.CancelledError() if task.cancelled() else task.exception()
        await self._charge_the_day()
        with suppress(RunLostError):
            await self._journal.close(lambda db: self._end(db, failure))
        return await persistently(self._read_row)

    def _read_row(self) -> RunRow:
        with self._service.database.read() as db:
            return runs.select(db, "id = ?", self.run.id)[0]

    async def _stream(self) -> None:
        run, given = self.run, self.run.input or {}
        thread = await persistently(self._prepare)
        assert self._setup is not None
        hooks = Hooks(
            max_steps=run.max_steps,
            durable=run.durable,
            steps_taken=run.steps,
            never_calls=[CallPattern(**fields) for fields in given.get("never_calls", ())],
            owner=thread.owner,
            memories=MemoryBackend(self._service.database, thread),
            spent=run.spent,
            before_step=self._require_some_of_the_day,
            files=RunFiles(self._service.database, run),
            gate=self._gate,
            around_call=with_mocks(self._service.database, thread, self._call_once),
        )
        start = partial(
            execute,
            *self._setup,
            checkpointer=Checkpoints(self._journal),
            thread_id=run.thread_id,
            run_id=given.get("first_run", run.id),
            messages=given.get("messages", ()),
            resume=given.get("resume"),
            hooks=hooks,
            reporter=self._reporter,
        )
        # Whoever asks for a run hears at once that it cannot start. Nobody would hear of these.
        unattended = run.attempt > 1 or (run.durable and "schedule" in thread.metadata)
        async with aclosing(await self._begin(start, patient=unattended)) as reports:
            async for report in reports:
                self._take(report)

    async def _begin(self, start: Callable[[], Reports], *, patient: bool) -> Reports:
        """The reports after the first. A `patient` run waits for an MCP server that is down."""
        backoff = Backoff(durable=True)
        while True:
            reports = start()
            try:
                async with _starting[self.run.agent_id]:
                    first = await anext(reports)
            except ServerDownError as error:
                if not patient or (seconds := backoff.next_wait()) is None:
                    raise
                reason = error.message.partition(": ")[0]  # the rest may quote the server
                self._take(Waiting(f"{reason}.", seconds))
                await backoff.wait(seconds)
                await self._gate()
            else:
                self._take(first)
                return reports

    def _take(self, report: Report) -> None:
        if self._on_wait and isinstance(report, Waiting):
            self._on_wait(report.reason)
        self._recorder.take(report)

    def _prepare(self) -> threads.ThreadRow:
        if self._setup is None:
            revision = (self.run.input or {})["revision"]
            blueprint = blueprint_of(self._service.store, self.run.agent_id, revision)
            self._setup = make_setup(self._service, blueprint)
        with self._service.database.read() as db:
            self._reporter.known = transcripts.keys(db, self.run.thread_id)
            self._sent_before = runs.sent_calls(db, self.run.id)
            return threads.get(db, self.run.thread_id)

    async def _gate(self) -> None:
        await self._charge_the_day()
        await self._journal.flush()
        if self._leaving:
            await asyncio.Event().wait()  # until `leave` stops it

    async def _charge_the_day(self) -> None:
        """Add the latest model calls to the agent's daily cost."""
        cost, self._charged = self.run.spent.cost - self._charged, self.run.spent.cost
        if cost:
            about = (self._service.database, self.run.agent_id, self._daily_cost)
            await asyncio.shield(persistently(partial(daily_costs.charge, *about, cost)))

    async def _require_some_of_the_day(self) -> None:
        if limit := self._daily_cost:
            about = (self._service.database, self.run.agent_id, limit)
            await persistently(partial(daily_costs.require_some_left, *about))

    @property
    def _daily_cost(self) -> float | None:
        return self._setup.blueprint.limits.daily_cost if self._setup else None

    async def _call_once(self, call: McpCall, send: Send) -> ToolResult:
        """A call that an earlier attempt or run sent comes here again only if it never finished."""
        if call.key in self._sent_before:
            return OUTCOME_UNKNOWN
        if call.repeatable:
            return await send()
        self._unsafe_in_flight += 1
        try:
            self._journal.batch.calls.append(call.key)
            await self._journal.flush()
            return await send()
        finally:
            self._unsafe_in_flight -= 1
            self._settled_at = time.monotonic() + 1

    def _end(self, db: Connection, failure: BaseException | None) -> None:
        run, recorder = self.run, self._recorder
        if failure is None:
            pauses = self._reporter.pauses
            runs.end(db, run, "paused" if pauses else "completed", interrupts=pauses)
        elif self._leaving and isinstance(failure, asyncio.CancelledError):
            runs.release(db, run.id, run.replica)
        elif recorder.begun or (run.durable and "resume" not in (run.input or {})):
            # Nobody need be listening to a durable run, so its thread has to show the failure.
            runs.end(db, run, "failed", error=self._error(failure))
        else:
            runs.withdraw(db, run, self._error(failure))

    def _error(self, failure: BaseException) -> dict[str, Any]:
        failure = first_cause(failure)
        servers = self._setup.servers if self._setup else ()
        error: dict[str, Any] = {"error": type(failure).__name__}
        message = reason_of(failure)
        if isinstance(failure, LimitError):
            message, error["code"] = failure.message, failure.code
        elif isinstance(failure, DagoError) and failure.code in (*FAILED, NOT_MOCKED):
            error["code"] = failure.code
        elif isinstance(failure, DagoError) and not self._recorder.begun:
            message = failure.message
            error |= {"code": failure.code, "hint": failure.hint}
        elif not self._recorder.begun:
            message, error["code"] = f"The agent cannot start: {message}", WorkspaceError.code
        return error | {"message": hide_api_keys(hide_server_secrets(message, servers))[:2000]}
