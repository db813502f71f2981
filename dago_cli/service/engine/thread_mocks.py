"""The mocks of a thread that checks a candidate."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from copy import deepcopy
from functools import partial

from dago_cli.core.documents import Json
from dago_cli.runtime.hooks import McpCall, Send, ToolResult
from dago_cli.runtime.mocks import MockRouter
from dago_cli.service.engine.journal import persistently
from dago_cli.service.store import threads
from dago_cli.service.store.database import Database
from dago_cli.wire.runs import Mocking
from dago_cli.wire.values import load

AroundCall = Callable[[McpCall, Send], Awaitable[ToolResult]]


def with_mocks(database: Database, thread: threads.ThreadRow, real: AroundCall) -> AroundCall:
    """The hook for the thread's calls. It notes which results are used up, for its later runs."""
    if "mocking" not in thread.metadata:
        return real
    mocking: Mocking = load(Mocking, thread.metadata["mocking"])
    router = MockRouter(mocking.mocks(), mocking.only_mocks, thread.metadata.get("answered"))
    noting = asyncio.Lock()

    def note(metadata: Json) -> None:
        with database.write(exclusive=False) as db:
            threads.set_metadata(db, thread.id, metadata)

    async def answer(call: McpCall, send: Send) -> ToolResult:
        result = await router.answer(call, partial(real, call, send))
        if call.grant.name in router.answered:
            async with noting:
                metadata = {**thread.metadata, "answered": deepcopy(router.answered)}
                await persistently(partial(note, metadata))
        return result

    return answer
