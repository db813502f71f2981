"""Starting runs of deployed agents, following them and reading how they ended."""

from __future__ import annotations

import logging
import uuid
from collections.abc import AsyncGenerator, Callable
from contextlib import ExitStack, aclosing
from copy import copy
from dataclasses import replace
from pathlib import Path
from typing import Any

from dago_cli.core.agent import AgentSpec
from dago_cli.core.errors import DagoError
from dago_cli.core.runs import Thread, Update, pause_id
from dago_cli.runtime.blueprint import make_blueprint
from dago_cli.service import access
from dago_cli.service.applications.visibility import shown_end, shown_entry, shown_event
from dago_cli.service.caller import IN_PROCESS, Caller
from dago_cli.service.engine import admission, streams
from dago_cli.service.engine.revisions import revision_for
from dago_cli.service.engine.setup import RunSetup, blueprint_of, make_setup
from dago_cli.service.engine.streams import Heartbeat, Numbered, ending
from dago_cli.service.service import Service
from dago_cli.service.store import daily_costs, runs, transcripts
from dago_cli.service.store.database import Connection
from dago_cli.service.store.run_locks import hold, read_settled
from dago_cli.service.store.runs import RunRow
from dago_cli.service.threads import ThreadService, read_entries, run_record
from dago_cli.system.feed import Feed
from dago_cli.system.tasks import Task
from dago_cli.wire.messages import role_of
from dago_cli.wire.runs import Run, RunRequest, ServiceRuns
from dago_cli.workspace.agents import Warn
from dago_cli.workspace.runs import Stream

_log = logging.getLogger(__name__)

# Called with a run's id, first in the transaction that admits it. If it raises, there is no run.
Prelude = Callable[[Connection, str], None]


class RunService:
    """The runs that one caller starts and reads.

    A run in this process looks for provider keys from `folder`.
    """

    def __init__(
        self,
        service: Service,
        caller: Caller = IN_PROCESS,
        folder: Path | None = None,
        warn: Warn = _log.debug,
    ) -> None:
        self._service, self._database = service, service.database
        self._caller = caller
        self._folder, self._warn = folder, warn

    def submit(self, request: RunRequest, first: Prelude | None = None) -> str:
        """Start a run that goes on by itself and stores its events. Gives its id."""
        if (engine := self._service.engine) is None:
            run, setup, held = self.claim(request, first)
            from dago_cli.service.engine.attempt import Attempt
            from dago_cli.service.engine.inline import InlineRun

            InlineRun(Attempt(self._service, run, setup), held)
            return run.id
        revision, _ = self._prepare(request)
        request = replace(request, max_steps=engine.steps_for(request.max_steps))
        with self._database.write() as db:
            run_id = str(uuid.uuid4())
            if "rollout" in revision:  # which may have ended meanwhile
                revision = self._revision(db, request)
            if first:
                first(db, run_id)
            admission.admit(db, request, self._caller, run_id, revision, durable=True)
        engine.enqueue(run_id)
        return run_id

    async def follow(
        self, run_id: str, after: int = 0
    ) -> AsyncGenerator[Numbered | Heartbeat, None]:
        """The events of a submitted run after this number. Leaving early does not stop the run."""
        items = streams.follow(self._database, self._service.watch, self._caller, run_id, after)
        async with aclosing(items):
            async for item in items:
                if isinstance(item, Heartbeat):
                    yield item
                elif event := shown_event(self._caller, run_id, item.event):
                    yield Numbered(item.number, event)

    def get(self, run_id: str) -> Run:
        """A run with what it added to the transcript, which outlasts its stream."""
        with read_settled(self._database) as db:
            return self.read(db, access.run_for(db, self._caller, run_id))

    def read(self, db: Connection, run: RunRow) -> Run:
        """As `get`, for a run that the caller is known to reach."""
        items = transcripts.read(db, run.thread_id, run.id)
        # Without a prompt of its own, its results belong to calls of the run before it.
        if not (items and role_of(items[0].content) == "human"):
            items = transcripts.read(db, run.thread_id)
        end = shown_end(self._caller, run.id, ending(db, run)) if run.ended_at else None
        entries = (e for e in read_entries(items, {run.id: run.started_by}) if e.run_id == run.id)
        shown = filter(None, (shown_entry(self._caller, entry) for entry in entries))
        about: dict[str, Any] = vars(run_record(run)) | {
            "thread_id": run.thread_id,
            "agent_id": run.agent_id,
        }
        paused_at = pause_id(end.interrupts) if end else None
        return Run(**about, entries=tuple(shown), end=end, pause_id=paused_at)

    def run_here(self, request: RunRequest, timeout: float | None) -> Stream:
        """Run in this process, and store no stream. Leaving early stops the run."""
        run, setup, held = self.claim(request)
        from dago_cli.service.engine.attempt import Attempt
        from dago_cli.service.engine.inline import InlineRun

        feed: Feed[Update] = Feed()
        with InlineRun(Attempt(self._service, run, setup, feed.put), held, feed):
            yield from feed.read(timeout)
        with self._database.read() as db:
            end = ending(db, runs.select(db, "id = ?", run.id)[0])
        yield end

    def claim(
        self, request: RunRequest, first: Prelude | None = None
    ) -> tuple[RunRow, RunSetup, ExitStack]:
        """Admit a run that this process will work. Close the stack once the run has ended."""
        revision, setup = self._prepare(request)
        run_id, run = str(uuid.uuid4()), None
        with ExitStack() as held:
            held.enter_context(hold(self._database, run_id))
            with self._database.write() as db:
                if "rollout" not in revision or revision == self._revision(db, request):
                    if first:
                        first(db, run_id)
                    admission.admit(db, request, self._caller, run_id, revision, durable=False)
                    run = runs.claim(db, run_id, None)
            if run:
                if run.rollout:
                    held.callback(self._judge_soon)
                return run, setup, held.pop_all()
        return self.claim(request, first)  # its rollout has ended meanwhile

    def require_runnable(self, spec: AgentSpec) -> None:
        """Raise whatever is known beforehand to stop a run of such an agent."""
        make_setup(self._service, make_blueprint(spec), self._folder, self._warn)

    def _revision(self, db: Connection, request: RunRequest) -> dict[str, Any]:
        return revision_for(self._service.store, admission.check(db, request, self._caller))

    def _prepare(self, request: RunRequest) -> tuple[dict[str, Any], RunSetup]:
        """Raises what is known to stop the run, before anything is written."""
        with read_settled(self._database) as db:
            thread = admission.check(db, request, self._caller)
            agent_id, revision = thread.agent_id, revision_for(self._service.store, thread)
        blueprint = blueprint_of(self._service.store, agent_id, revision)
        try:
            daily_costs.require_some_left(self._database, agent_id, blueprint.limits.daily_cost)
            return revision, make_setup(self._service, blueprint, self._folder, self._warn)
        except DagoError:
            if "rollout" in revision:
                from dago_cli.service.monitoring.judge import count_refusal

                count_refusal(self._service, thread, revision["rollout"])
            raise

    def _judge_soon(self) -> None:
        """With no server, this process judges its run. Only closing the workspace waits for it."""

        def judge() -> None:
            from dago_cli.service.monitoring.judge import judge_here

            judge_here(self._service, self._folder or Path.cwd(), self._warn)

        self._service.judging.append(Task(judge))


class LocalRuns(ServiceRuns):
    """The `Runs` protocol for `-w local`, whose runs last as long as the command."""

    def __init__(
        self, service: Service, folder: Path | None = None, warn: Warn = _log.debug
    ) -> None:
        self._service, self._warn = service, warn
        self._runs = RunService(service, folder=folder, warn=warn)
        self._threads = ThreadService(service.database)

    def for_project(self, folder: Path, *, warn: Warn | None = None) -> LocalRuns:
        runs = copy(self)
        runs._warn = warn or self._warn
        runs._runs = RunService(self._service, folder=folder, warn=runs._warn)
        return runs

    def require_runnable(self, spec: AgentSpec) -> None:
        self._runs.require_runnable(spec)

    def create_thread(self, agent_id: str, *, test: bool = False) -> str:
        return self._threads.create(
            agent_id, test=test, candidate=self._candidate, mocking=self._mocking
        ).id

    def thread(self, thread_id: str) -> Thread:
        return self._threads.get(thread_id)

    def discard(self, thread_id: str) -> bool:
        return self._threads.discard(thread_id)

    def abandon(self, thread_id: str) -> None:
        self._threads.cancel(thread_id)

    def _events(self, request: RunRequest, timeout: float | None) -> Stream:
        return self._runs.run_here(request, timeout)
