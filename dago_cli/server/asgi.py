"""The router as an ASGI application."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from dago_cli.providers.local.workspace import LocalWorkspace
from dago_cli.server import messages
from dago_cli.server.routing import Request, Response

Message = dict[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]


@dataclass(frozen=True)
class Application:
    """The body of a request whose headers `admits` turns down is never read."""

    workspace: LocalWorkspace
    admits: Callable[[Mapping[str, str]], bool]
    respond: Callable[[Request], Response]

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        headers = {n.decode("latin-1"): value.decode("latin-1") for n, value in scope["headers"]}
        try:
            content = await _content(headers, receive) if self.admits(headers) else b""
        except ConnectionAbortedError:
            return
        loop = asyncio.get_running_loop()

        async def relay(message: Message) -> None:
            await send(message)

        def answer() -> None:
            request = Request(
                method=scope["method"],
                path=scope["path"],
                query=messages.read_query(scope["query_string"]),
                headers=headers,
                body=messages.TOO_LARGE if content is None else messages.read_body(content),
                workspace=self.workspace,
            )
            _send_response(
                self.respond(request),
                lambda message: asyncio.run_coroutine_threadsafe(relay(message), loop).result(),
            )

        await _in_thread(answer)


async def _content(headers: Mapping[str, str], receive: Receive) -> bytes | None:
    """The body, or None as soon as it is known to be too large."""
    if int(headers.get("content-length", 0)) > messages.MAX_BODY_BYTES:
        return None
    content = bytearray()
    while len(content) <= messages.MAX_BODY_BYTES:
        message = await receive()
        if message["type"] == "http.disconnect":
            raise ConnectionAbortedError
        content += message.get("body", b"")
        if not message.get("more_body") and len(content) <= messages.MAX_BODY_BYTES:
            return bytes(content)
    return None


def _send_response(response: Response, send: Callable[[Message], None]) -> None:
    headers, content = messages.encode(response)
    raw = [(name.encode(), value.encode()) for name, value in headers.items()]
    send({"type": "http.response.start", "status": response.status, "headers": raw})
    for chunk in response.stream or ():
        send({"type": "http.response.body", "body": chunk, "more_body": True})
    send({"type": "http.response.body", "body": content})


async def _in_thread(call: Callable[[], None]) -> None:
    """A daemon thread for each request: long runs neither fill a pool nor hold up the exit."""
    loop, done = asyncio.get_running_loop(), asyncio.Event()
    failures: list[BaseException] = []

    def work() -> None:
        try:
            call()
        except BaseException as error:
            failures.append(error)
        with suppress(RuntimeError):  # the server has stopped
            loop.call_soon_threadsafe(done.set)

    threading.Thread(target=work, daemon=True).start()
    await done.wait()
    if failures:
        raise failures[0]
