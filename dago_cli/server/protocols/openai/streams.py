"""What the two kinds of streamed reply share."""

from __future__ import annotations

import json
from collections.abc import AsyncGenerator
from contextlib import aclosing
from functools import partial

from starlette.responses import StreamingResponse
from starlette.types import Receive, Scope, Send

from dago_cli.core.documents import Json
from dago_cli.core.errors import NotFoundError
from dago_cli.core.runs import Ended, Update
from dago_cli.service.applications.calls import Calls, Outcome
from dago_cli.service.engine.journal import persistently
from dago_cli.service.engine.streams import Heartbeat
from dago_cli.wire.runs import RUN_HEADER, Retelling

HEARTBEAT = b": heartbeat\n\n"


async def progress(
    calls: Calls, run_id: str, *, with_files: bool = True
) -> AsyncGenerator[Update | Heartbeat | Outcome, None]:
    """A run's events without repeated text, and last its outcome.

    Only the outcome comes of a run whose events are not kept any more.
    """
    retelling = Retelling()
    try:
        async with aclosing(calls.follow(run_id)) as items:
            async for item in items:
                if isinstance(item, Heartbeat):
                    yield item
                elif not isinstance(item.event, Ended):
                    for event in retelling.take(item.event):
                        yield event
    except NotFoundError as error:
        if error.code != "stream_expired":
            raise
    yield await persistently(partial(calls.outcome, run_id, with_files=with_files))


def data_line(document: Json) -> bytes:
    text = json.dumps(document, ensure_ascii=False, separators=(",", ":"))
    return f"data: {text}\n\n".encode(errors="backslashreplace")


class EventStream(StreamingResponse):
    """Closes its lines as soon as the client leaves, which is how the service learns of it."""

    def __init__(self, run_id: str, lines: AsyncGenerator[bytes, None]) -> None:
        # A proxy that gathers a reply would hold the text back.
        headers = {RUN_HEADER: run_id, "cache-control": "no-store", "x-accel-buffering": "no"}
        super().__init__(lines, headers=headers, media_type="text/event-stream")
        self._lines = lines

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async with aclosing(self._lines):
            await super().__call__(scope, receive, send)
