"""Calling an agent by its name, which is what the protocols for applications share."""

from __future__ import annotations

import asyncio
import json
from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import aclosing, suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import partial
from hashlib import sha256

from dago_cli.core.documents import Json
from dago_cli.core.errors import DagoError, NotFoundError, WorkspaceError
from dago_cli.core.runs import Decision, pause_id
from dago_cli.core.thread_files import ThreadFile
from dago_cli.service import access
from dago_cli.service.applications import abandoned_runs
from dago_cli.service.applications.visibility import is_shown_file
from dago_cli.service.caller import Caller
from dago_cli.service.engine.journal import persistently
from dago_cli.service.engine.streams import Heartbeat, Numbered, ending
from dago_cli.service.engine.watch import Progress, Stored
from dago_cli.service.runs import RunService
from dago_cli.service.service import Service
from dago_cli.service.store import agent_rows, audit, requests, runs, threads
from dago_cli.service.store.agent_rows import Record
from dago_cli.service.store.database import Connection, as_text
from dago_cli.service.store.requests import RequestRow
from dago_cli.service.store.run_locks import read_settled
from dago_cli.service.store.runs import RunRow
from dago_cli.service.store.thread_files import Origin
from dago_cli.service.store.threads import conflict
from dago_cli.service.thread_files import ThreadFileService
from dago_cli.service.threads import run_record
from dago_cli.wire.runs import Image, Run, RunRequest


@dataclass(frozen=True, kw_only=True)
class Call:
    """What an application asks of an agent.

    It goes on from the run `after`, or on the thread `thread_id`, or else on a new thread.
    `decisions` answer the pause at which `after` ended, by the places of the calls that wait.

    `digest` stands for the whole request. A call that repeats an `idempotency_key`, or that
    `is_retry` of one with its digest, gets the earlier run.
    """

    agent: str
    prompt: str = ""
    images: Sequence[Image] = ()
    files: Mapping[str, bytes] = field(default_factory=dict)
    thread_id: str | None = None
    after: str | None = None
    decisions: Mapping[int, Decision] | None = None
    background: bool = False
    digest: str | None = None
    idempotency_key: str | None = None
    is_retry: bool = False
    traceparent: str | None = None
    echo: Json = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """A run as far as it has come. `files` are those that a completed one made or changed."""

    run: Run
    agent: str
    created_at: datetime
    background: bool
    echo: Json
    files: Sequence[ThreadFile]


class Calls:
    """One caller's calls. A method that is not async blocks."""

    def __init__(self, service: Service, caller: Caller) -> None:
        self._service, self._database, self._caller = service, service.database, caller
        self._runs = RunService(service, caller)
        self._files = ThreadFileService(service.database, caller)

    def agents(self) -> list[Record]:
        with self._database.read() as db:
            return access.agents_for(db, self._caller)

    def agent(self, name: str) -> Record:
        with self._database.read() as db:
            return access.agent_named(db, self._caller, name)

    def start(self, call: Call) -> str:
        """The id of the call's run, which is new unless the call is a repeat."""
        call = replace(
            call, digest=self._own(call.digest), idempotency_key=self._own(call.idempotency_key)
        )
        if call.is_retry and call.digest:
            # What was turned away has no run, and must not get that of another request like it.
            with self._database.write(exclusive=False) as db:
                call = replace(call, is_retry=not requests.take_refusal(db, call.digest))
        if run_id := self._join(call):
            return run_id
        try:
            return self._submit(call)
        except WorkspaceError as error:
            if run_id := self._join(call):  # a repeat of it was quicker
                return run_id
            if isinstance(error, access.TooManyRunsError) and call.digest:
                with self._database.write(exclusive=False) as db:
                    requests.add_refusal(db, call.digest)
            raise

    async def wait(self, run_id: str, *, with_files: bool = True) -> Outcome:
        """The outcome of a run from `start`, at its end. Cancel this if the client has gone."""
        loop, ended = asyncio.get_running_loop(), asyncio.Event()

        def listen(news: Progress | Stored) -> None:
            if news.ended:
                loop.call_soon_threadsafe(ended.set)

        with (
            abandoned_runs.client_waiting(self._database, run_id),
            self._service.watch.on(run_id, listen),
        ):
            while True:
                await ended.wait()
                ended.clear()
                outcome = await persistently(partial(self.outcome, run_id, with_files=with_files))
                if outcome.run.end:  # else only an attempt has ended
                    return outcome

    async def follow(self, run_id: str) -> AsyncGenerator[Numbered | Heartbeat, None]:
        """The events of a run from `start` or `rejoin`. Close this if the client has gone."""
        with abandoned_runs.client_waiting(self._database, run_id):
            async with aclosing(self._runs.follow(run_id)) as items:
                async for item in items:
                    yield item

    def rejoin(self, run_id: str) -> Outcome:
        """The outcome so far, for a client that shows by asking that it has not gone."""
        outcome = self.outcome(run_id)
        if not (outcome.run.end or outcome.background):
            abandoned_runs.note_client(self._database, run_id)
        return outcome

    def opening(self, run_id: str) -> Outcome:
        """The outcome without anything that the run has done, which is how a stream begins."""
        with self._database.read() as db:
            row = access.run_for(db, self._caller, run_id)
            run = Run(**vars(run_record(row)), thread_id=row.thread_id, agent_id=row.agent_id)
            return self._outcome(db, row, run, with_files=False)

    def outcome(self, run_id: str, *, with_files: bool = True) -> Outcome:
        """The run as far as it has come. Finding its files takes about as long as all the rest."""
        with read_settled(self._database) as db:
            row = access.run_for(db, self._caller, run_id)
            run = self._runs.read(db, row)
            return self._outcome(db, row, run, with_files=with_files and run.status == "completed")

    def cancel(self, run_id: str) -> None:
        """A run that has ended stays as it is, and so does any later one on its thread."""
        with self._database.write() as db:
            run = access.run_for(db, self._caller, run_id)
            if runs.cancel(db, "id", run.id, by=self._caller.name):
                audit.record(db, self._caller.name, "cancel", run.thread_id)

    def files(self, thread_id: str) -> list[ThreadFile]:
        return [f for f in self._files.list(thread_id) if is_shown_file(f.path)]

    def origins(self, thread_id: str) -> dict[str, Origin]:
        """Where each of `files` came from, by its path."""
        return self._files.origins(thread_id)

    def content(self, thread_id: str, file: ThreadFile) -> bytes:
        """The content of one of `files`."""
        return self._files.read(thread_id, file.path)

    def _own(self, text: str | None) -> str | None:
        """A digest of the text that no other key or user can arrive at."""
        whose = [self._caller.name, self._caller.user, text]
        return sha256(json.dumps(whose).encode()).hexdigest() if text else None

    def _join(self, call: Call) -> str | None:
        if not (call.idempotency_key or call.is_retry):
            return None
        with self._database.read() as db:
            if (earlier := self._earlier(db, call)) is None:
                return None
            access.run_for(db, self._caller, earlier.run_id)
        if earlier.digest != call.digest:
            message = "This Idempotency-Key was used for a different request."
            raise conflict(message, "idempotency_key_reused")
        abandoned_runs.note_client(self._database, earlier.run_id)
        return earlier.run_id

    def _earlier(self, db: Connection, call: Call) -> RequestRow | None:
        if call.idempotency_key:
            return requests.with_key(db, call.idempotency_key)
        if not (call.is_retry and call.digest):
            return None
        # With no user and no thread, the same words may well be another person's greeting.
        is_distinct = self._caller.user or call.thread_id or call.after
        within = requests.RETRY_WITHIN if is_distinct else requests.RETRY_AT_ONCE
        return requests.latest_like(db, call.digest, within)

    def _submit(self, call: Call) -> str:
        with self._database.read() as db:
            agent_id = access.agent_named(db, self._caller, call.agent).id
            before = access.run_for(db, self._caller, call.after) if call.after else None
            request = RunRequest(
                thread_id=call.thread_id or (before.thread_id if before else ""),
                agent_id=agent_id,
                prompt=call.prompt,
                images=call.images,
                traceparent=call.traceparent,
            )
            if before and before.thread_id != request.thread_id:
                raise NotFoundError(f"That thread has no run {before.id}.", status=404)
            if before and call.decisions is not None:
                access.require_approver(self._caller)
                request = _answering(db, request, before, call.decisions)
        if request.thread_id:
            return self._runs.submit(request, partial(self._record, call, request.thread_id))
        with self._database.write() as db:
            thread_id = access.new_thread(db, self._caller, agent_id).id
        try:
            request = replace(request, thread_id=thread_id)
            return self._runs.submit(request, partial(self._record, call, thread_id))
        except DagoError:
            with suppress(WorkspaceError), self._database.write() as db:
                threads.delete(db, "id", thread_id, by=None)
            raise

    def _record(self, call: Call, thread_id: str, db: Connection, run_id: str) -> None:
        """Check and write what must come about together with the run."""
        if self._earlier(db, call):
            raise conflict("The request has a run already.", "repeated")
        if call.after:
            self._require_latest(db, access.run_for(db, self._caller, call.after))
        for name, content in call.files.items():
            self._files.put(thread_id, name, content)
        files: Mapping[str, str] = {}
        if call.decisions is not None:  # what was made before the pause is part of the answer
            prompted = requests.latest_on_thread(db, thread_id, as_text())
            files = prompted.files if prompted else {}
        elif call.files or call.thread_id or call.after:
            files = {file.path: file.digest for file in self._files.list(thread_id)}
        request = RequestRow(
            run_id=run_id,
            thread_id=thread_id,
            key=call.idempotency_key,
            digest=call.digest,
            background=call.background,
            files=files,
            echo=call.echo,
        )
        requests.add(db, request)

    def _require_latest(self, db: Connection, run: RunRow) -> None:
        """A thread does not fork.

        The caller need not know of a run that gave it no answer, or that an operator started.
        """
        since = "thread_id = ? AND created_at > ? AND started_by = ?"
        for later in runs.select(db, since, run.thread_id, run.created_at, self._caller.name)[::-1]:
            if later.status in ("completed", "paused"):
                raise conflict(
                    f"A thread does not fork, and this one has gone on to run {later.id}.",
                    "not_latest",
                )

    def _outcome(self, db: Connection, row: RunRow, run: Run, *, with_files: bool) -> Outcome:
        agent = agent_rows.find(db, run.agent_id)
        # A run that an operator started by answering a pause has no request of its own.
        latest = requests.latest_on_thread(db, row.thread_id, row.created_at)
        request = latest if latest and latest.run_id == run.id else None
        return Outcome(
            run=run,
            agent=agent.document["name"] if agent else run.agent_id,
            created_at=datetime.fromisoformat(row.created_at),
            background=request.background if request else True,
            echo=request.echo if request else {},
            files=self._made(db, row, latest.files) if latest and with_files else [],
        )

    def _made(self, db: Connection, run: RunRow, before: Mapping[str, str]) -> list[ThreadFile]:
        """The files that are still as this run left them."""
        new = [file for file in self.files(run.thread_id) if before.get(file.path) != file.digest]
        if new and (later := requests.next_on_thread(db, run.thread_id, run.created_at)):
            return [file for file in new if later.files.get(file.path) == file.digest]
        return new


def _answering(
    db: Connection, request: RunRequest, paused: RunRow, decisions: Mapping[int, Decision]
) -> RunRequest:
    pauses = ending(db, paused).interrupts
    if not pauses:
        raise conflict(f"Run {paused.id} did not end at a pause.", "not_paused")
    places = range(sum(len(pause.calls) for pause in pauses))
    if decisions.keys() != set(places):
        message = f"Each call that waits needs one decision, and there are {len(places)}."
        raise conflict(message, "wrong_decisions")
    return replace(request, pause_id=pause_id(pauses), decisions=[decisions[n] for n in places])
