"""Runs that belong to no workspace: one thread, in this process's memory."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Callable, Sequence
from contextlib import aclosing
from dataclasses import replace
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Any

from dago_cli.core import limits
from dago_cli.core.call_pattern import CallPattern
from dago_cli.core.errors import DagoError
from dago_cli.core.mcp import McpServer, hide_server_secrets
from dago_cli.core.runs import FAILED, Ended, Interrupt, Thread, Update
from dago_cli.core.secret import hide_api_keys
from dago_cli.runtime.blueprint import Blueprint
from dago_cli.runtime.failures import first_cause, reason_of
from dago_cli.runtime.hooks import Hooks
from dago_cli.system.feed import Feed
from dago_cli.wire.messages import read_interrupts, write_answers
from dago_cli.wire.runs import for_a_person
from dago_cli.workspace.runs import Answers, Runs, Stream

if TYPE_CHECKING:
    from dago_cli.runtime.models.chat import Models


class DraftRuns(Runs):
    """The runs of one thread, whose id is empty since nothing could find it later.

    Making one needs the `local` extra.
    """

    def __init__(
        self, blueprint: Blueprint, models: Models, servers: Sequence[McpServer], hooks: Hooks
    ) -> None:
        from dago_cli.runtime.execute import execute

        if servers:  # loaded now, so that it does not count as the agent's time
            import_module("dago_cli.runtime.mcp.session")
        self._execute = partial(execute, blueprint, models, servers, thread_id="draft")
        self._servers = servers
        self._start_thread(hooks)

    def _start_thread(self, hooks: Hooks) -> None:
        from langgraph.checkpoint.memory import InMemorySaver

        self._checkpointer = InMemorySaver()
        self._known: set[str] = set()  # the ids of its messages
        self._hooks = hooks
        self._interrupts: tuple[Interrupt, ...] = ()
        self._cancel: Callable[[], object] = lambda: None

    def keeps_limits(self) -> bool:
        return True

    def can_hold_back(self) -> bool:
        return True

    def holding_back(self, calls: Sequence[CallPattern]) -> DraftRuns:
        self._hooks = replace(self._hooks, never_calls=calls)  # in place: it has only one thread
        return self

    def create_thread(self, agent_id: str, *, test: bool = False) -> str:
        return ""

    def thread(self, thread_id: str) -> Thread:
        return Thread(
            id=thread_id,
            agent_id=None,
            status="paused" if self._interrupts else "idle",
            interrupts=self._interrupts,
            waiting={pause.id: len(pause.calls) for pause in self._interrupts},
        )

    def send(
        self,
        thread_id: str,
        agent_id: str,
        prompt: str,
        *,
        timeout: float | None,
        max_steps: int | None = None,
    ) -> Stream:
        self._hooks = replace(self._hooks, spent=limits.Spent())
        return self._run(timeout, max_steps, messages=[{"role": "user", "content": prompt}])

    def resume(
        self,
        thread_id: str,
        agent_id: str,
        answers: Answers,
        *,
        timeout: float | None,
        max_steps: int | None = None,
    ) -> Stream:
        return self._run(timeout, max_steps, resume=write_answers(answers))

    def abandon(self, thread_id: str) -> None:
        self._cancel()
        self._interrupts = ()

    def _run(self, timeout: float | None, max_steps: int | None, **given: Any) -> Stream:
        from dago_cli.runtime.execute import in_background

        events: Feed[Update | Ended] = Feed()
        over = threading.Event()

        async def work() -> None:
            try:
                events.put(
                    await self._work(events, replace(self._hooks, max_steps=max_steps), given)
                )
                events.end()
            except DagoError as error:
                events.end(error)
            over.set()

        self._interrupts, self._cancel = (), in_background(work())
        try:
            for event in for_a_person(events.read(timeout)):
                if isinstance(event, Ended):
                    self._interrupts = event.interrupts
                yield event
        finally:
            self._cancel()
            over.wait(5)

    async def _work(
        self, events: Feed[Update | Ended], hooks: Hooks, given: dict[str, Any]
    ) -> Ended:
        """Put the run's events in the feed and give its end. An error of dago's own is raised."""
        from dago_cli.runtime.reporter import Message, Reporter, Spent

        reporter = Reporter(self._known, replay="resume" in given)
        run = partial(self._execute, checkpointer=self._checkpointer, hooks=hooks)
        try:
            async with aclosing(run(reporter=reporter, **given)) as reports:
                async for report in reports:
                    if not isinstance(report, Message | Spent):
                        events.put(report)
        except (Exception, asyncio.CancelledError) as failure:
            cause = first_cause(failure)
            if isinstance(cause, DagoError) and cause.code not in FAILED:
                raise cause from None
            code = cause.code if isinstance(cause, DagoError) else "run_failed"
            reason = hide_api_keys(hide_server_secrets(reason_of(cause), self._servers))
            return Ended(True, error=reason, error_code=code)
        return Ended(True, interrupts=read_interrupts(reporter.pauses), saw_subagents=True)
