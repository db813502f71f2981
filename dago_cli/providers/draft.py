"""Runs that belong to no workspace: one thread, in this process's memory."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Callable, Sequence
from contextlib import aclosing
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from dago_cli.core.call_pattern import CallPattern
from dago_cli.core.errors import DagoError
from dago_cli.core.mcp import McpServer, hide_server_secrets
from dago_cli.core.runs import FAILED, Ended, Interrupt, Thread
from dago_cli.core.secret import hide_api_keys
from dago_cli.runtime.blueprint import Blueprint
from dago_cli.runtime.failures import first_cause, reason_of
from dago_cli.runtime.hooks import Hooks
from dago_cli.system.feed import Feed
from dago_cli.wire.messages import write_answers
from dago_cli.wire.stream import Frame, read_stream
from dago_cli.workspace.runs import Answers, Runs, Stream

if TYPE_CHECKING:
    from dago_cli.runtime.models import Models


class DraftRuns(Runs):
    """The runs of one thread, whose id is empty since nothing could find it later.

    Making one needs the `local` extra.
    """

    def __init__(
        self, blueprint: Blueprint, models: Models, servers: Sequence[McpServer], hooks: Hooks
    ) -> None:
        from dago_cli.runtime.execute import execute

        self._execute = partial(execute, blueprint, models, servers, thread_id="draft")
        self._servers = servers
        self._start_thread(hooks)

    def _start_thread(self, hooks: Hooks) -> None:
        from langgraph.checkpoint.memory import InMemorySaver

        self._checkpointer = InMemorySaver()
        self._hooks = hooks
        self._interrupts: tuple[Interrupt, ...] = ()
        self._cancel: Callable[[], object] = lambda: None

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

        frames: Feed[Frame] = Feed()
        over = threading.Event()

        async def work() -> None:
            hooks = replace(self._hooks, max_steps=max_steps)
            run = partial(self._execute, checkpointer=self._checkpointer, hooks=hooks)
            try:
                async with aclosing(run(**given)) as stream:
                    async for frame in stream:
                        frames.put(frame)
                frames.put(("end", None))
            except (Exception, asyncio.CancelledError) as cause:
                self._fail(frames, first_cause(cause))
            over.set()

        self._interrupts, self._cancel = (), in_background(work())
        try:
            for event in read_stream(frames.read(timeout), resumed="resume" in given):
                if isinstance(event, Ended):
                    self._interrupts = event.interrupts
                yield event
        finally:
            self._cancel()
            over.wait(5)

    def _fail(self, frames: Feed[Frame], cause: BaseException) -> None:
        code = cause.code if isinstance(cause, DagoError) else "run_failed"
        if isinstance(cause, DagoError) and code not in FAILED:
            frames.end(cause)
        else:
            reason = hide_api_keys(hide_server_secrets(reason_of(cause), self._servers))
            frames.put(("error", {"message": reason, "code": code}))
