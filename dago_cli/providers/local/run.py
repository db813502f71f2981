"""One run in this process: passing its frames on, and keeping its thread's record true."""

from __future__ import annotations

import asyncio
import threading
import uuid
from collections.abc import AsyncGenerator, Callable, Coroutine, Mapping, Sequence
from contextlib import aclosing
from typing import Any, Self

from filelock import FileLock

from dago_cli.core.errors import DagoError, WorkspaceError
from dago_cli.core.mcp import McpServer, hide_server_secrets, shown_url
from dago_cli.core.secret import hide_api_keys
from dago_cli.providers.common.run_stream import Frame
from dago_cli.providers.common.run_wire import INTERRUPT
from dago_cli.store.threads import Threads
from dago_cli.system.feed import Feed

Scheduler = Callable[[Coroutine[Any, Any, None]], Callable[[], object]]


class Run:
    """It goes on whether or not `frames` is read. Leaving a `with` block stops it.

    If it cannot start, `frames` raises before the first one and the thread stays as it was.
    """

    def __init__(
        self,
        threads: Threads,
        thread: Mapping[str, Any],
        lock: FileLock,
        servers: Sequence[McpServer],
    ) -> None:
        self.id = str(uuid.uuid4())
        self.frames: Feed[Frame] = Feed()
        self._threads = threads
        self._thread_id: str = thread["id"]
        self._lock = lock
        self._servers = servers
        self._values: Mapping[str, Any] = thread["values"]
        self._interrupts: dict[str, Any] = {}
        self._started = False
        self._over = threading.Event()

    def begin(self, frames: AsyncGenerator[Frame, None], schedule: Scheduler) -> None:
        self._cancel = schedule(self._work(frames))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if not self._over.is_set():
            self._cancel()
            self._over.wait(5)

    async def _work(self, frames: AsyncGenerator[Frame, None]) -> None:
        failure: BaseException | None = None
        try:
            async with aclosing(frames):
                async for frame in frames:
                    self._take(*frame)
        except (Exception, asyncio.CancelledError) as cause:
            failure = cause
        try:
            last = self._conclude(failure)
        except Exception as cause:
            last = cause
        # Let go first, so that whoever reads the end can start the next run at once.
        self._lock.release()
        self._over.set()
        if isinstance(last, tuple):
            self.frames.put(last)
        self.frames.end(None if isinstance(last, tuple) else last)

    def _take(self, name: str, data: Any) -> None:
        if name == "metadata":
            self._threads.record(self._thread_id, "busy", values=self._values)
            self._started, data = True, {"run_id": self.id, **data}
        elif name == "values" and "messages" in data:
            self._values = {key: value for key, value in data.items() if key != INTERRUPT}
        elif name == "updates":
            self._interrupts |= {item["id"]: [item] for item in data.get(INTERRUPT, ())}
        self.frames.put((name, data))

    def _conclude(self, failure: BaseException | None) -> Frame | Exception:
        if failure is None:
            status = "interrupted" if self._interrupts else "idle"
            self._threads.record(
                self._thread_id, status, values=self._values, interrupts=self._interrupts
            )
            return "end", None
        message = hide_api_keys(hide_server_secrets(_reason(failure), self._servers))
        if not self._started:
            if isinstance(failure, DagoError):
                return failure
            return WorkspaceError(f"The agent cannot start: {message}")
        error = {"error": type(failure).__name__, "message": message}
        self._threads.record(self._thread_id, "error", values=self._values, error=error)
        return "error", error


def _reason(cause: BaseException) -> str:
    while isinstance(cause, BaseExceptionGroup):
        cause = cause.exceptions[0]
    if isinstance(cause, asyncio.CancelledError):
        return "It was stopped before it finished."
    # A provider's "Connection error." does not say with what.
    url = getattr(getattr(cause, "__dict__", {}).get("request"), "url", None)
    origin = f" from {shown_url(str(url))}" if url else ""
    return f"{type(cause).__name__}{origin}: {cause}"[:2000]
