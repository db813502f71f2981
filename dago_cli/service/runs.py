"""Runs on dago's own workspace: the agent's deployed revision, on the open-source harness."""

from __future__ import annotations

import logging
import uuid
from collections.abc import Sequence
from contextlib import ExitStack
from copy import copy
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dago_cli.core.agent import AgentSpec
from dago_cli.core.call_pattern import CallPattern
from dago_cli.core.errors import WorkspaceError
from dago_cli.core.runs import Thread
from dago_cli.runtime.blueprint import make_blueprint
from dago_cli.service.engine import admission
from dago_cli.service.engine.admission import Order
from dago_cli.service.engine.setup import Setting, blueprint_of, live_revision, make_setting
from dago_cli.service.service import Host
from dago_cli.service.store import runs, threads
from dago_cli.service.store.run_locks import hold, read_settled
from dago_cli.service.threads import LocalThreads
from dago_cli.system.feed import Feed
from dago_cli.wire import messages as wire
from dago_cli.wire.stream import Frame, read_stream
from dago_cli.workspace.agents import Warn
from dago_cli.workspace.runs import Answers, Runs, Stream

if TYPE_CHECKING:
    from dago_cli.service.engine.inline import InlineRun


_log = logging.getLogger(__name__)


class LocalRuns(Runs):
    def __init__(self, host: Host, folder: Path | None = None, warn: Warn = _log.debug) -> None:
        self._host = host
        self._database = host.database
        self._folder = folder
        self._warn = warn
        self._never_calls: Sequence[CallPattern] = ()

    def for_project(self, folder: Path, *, warn: Warn | None = None) -> LocalRuns:
        return LocalRuns(self._host, folder, warn or self._warn)

    def can_hold_back(self) -> bool:
        return True

    def holding_back(self, calls: Sequence[CallPattern]) -> LocalRuns:
        runs = copy(self)
        runs._never_calls = calls
        return runs

    def require_runnable(self, spec: AgentSpec) -> None:
        make_setting(self._host, make_blueprint(spec), self._folder, self._warn)

    def create_thread(self, agent_id: str, *, test: bool = False) -> str:
        with self._database.write() as db:
            return threads.create(db, agent_id, test=test).id

    def thread(self, thread_id: str) -> Thread:
        thread, state = LocalThreads(self._database).read(thread_id)
        return wire.read_thread(thread_id, vars(thread) | {"values": state})

    def send(
        self,
        thread_id: str,
        agent_id: str,
        prompt: str,
        *,
        timeout: float | None,
        max_steps: int | None = None,
    ) -> Stream:
        messages = [{"role": "user", "content": prompt}]
        order = Order(thread_id=thread_id, agent_id=agent_id, messages=messages)
        return self._stream(replace(order, max_steps=max_steps), timeout)

    def resume(
        self,
        thread_id: str,
        agent_id: str,
        answers: Answers,
        *,
        timeout: float | None,
        max_steps: int | None = None,
    ) -> Stream:
        order = Order(thread_id=thread_id, agent_id=agent_id, resume=wire.write_answers(answers))
        return self._stream(replace(order, max_steps=max_steps), timeout)

    def can_retry(self) -> bool:
        return True

    def retry(
        self, thread_id: str, agent_id: str, *, timeout: float | None, max_steps: int | None = None
    ) -> Stream:
        order = Order(thread_id=thread_id, agent_id=agent_id, retry=True, max_steps=max_steps)
        return self._stream(order, timeout)

    def abandon(self, thread_id: str) -> None:
        LocalThreads(self._database).cancel(thread_id)

    def submit(self, order: Order) -> str:
        """Start a run that goes on by itself and stores its frames. Gives its id."""
        if (engine := self._host.engine) is None:
            return self._start(order, None).id
        revision, _ = self._prepare(order)
        order = replace(order, max_steps=engine.steps_for(order.max_steps))
        with self._database.write() as db:
            run = admission.admit(db, order, str(uuid.uuid4()), revision, durable=True)
        engine.enqueue(run.id)
        return run.id

    def _stream(self, order: Order, timeout: float | None) -> Stream:
        feed: Feed[Frame] = Feed()
        with self._start(replace(order, never_calls=self._never_calls), feed):
            frames = feed.read(timeout)
            if error := start_failure(first := next(frames)):
                raise error
            resumed = order.resume is not None
            yield from read_stream(chain([first], frames), resumed=resumed, retried=order.retry)

    def _start(self, order: Order, feed: Feed[Frame] | None) -> InlineRun:
        revision, setting = self._prepare(order)
        from dago_cli.service.engine.inline import InlineRun

        run_id = str(uuid.uuid4())
        with ExitStack() as held:
            held.enter_context(hold(self._database, run_id))
            with self._database.write() as db:
                admission.admit(db, order, run_id, revision, durable=False)
                run = runs.claim(db, run_id, None)
            assert run is not None
            return InlineRun(self._host, run, setting, feed, held.pop_all())

    def _prepare(self, order: Order) -> tuple[dict[str, Any], Setting]:
        """Raises what is known to stop the run, before anything is written."""
        with read_settled(self._database) as db:
            admission.check(db, order)
            revision = live_revision(self._host.store, order.agent_id)
        blueprint = blueprint_of(self._host.store, order.agent_id, revision)
        return revision, make_setting(self._host, blueprint, self._folder, self._warn)


def start_failure(first: Frame) -> WorkspaceError | None:
    """Why a run could not start, if its first frame says so."""
    name, error = first
    if name != "error":
        return None
    details = {key: error.get(key) for key in ("hint", "code", "status")}
    return WorkspaceError(error["message"], **details)
