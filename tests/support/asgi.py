"""Requests and responses as plain values, so that a test's middleware needs no async code."""

import asyncio
import contextlib
import contextvars
import functools
import json
import queue
import re
import threading
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import parse_qs, urlencode

_PREFIX = re.compile(r"(?:/api)?/v1/(fleet|deepagents|dago)(/.*)", re.DOTALL)
_SELF_HOSTED = re.compile(r"^/api(?:/v1(?=/commits/)|(?=/v1/))")


@dataclass(frozen=True, kw_only=True)
class Request:
    """Header names are in lower case. `body` is JSON, None, or the bytes that were no JSON."""

    method: str
    path: str
    query: Mapping[str, str] = field(default_factory=dict)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    body: Any = field(default=None, repr=False)

    @property
    def api(self):
        """`fleet`, `deepagents` or `dago`; empty for any other path, such as the hub's."""
        match = _PREFIX.fullmatch(self.path)
        return match[1] if match else ""

    @property
    def route(self):
        """The path below the API's prefix, such as `/agents`. Else the hosted path."""
        match = _PREFIX.fullmatch(self.path)
        return match[2] if match else _SELF_HOSTED.sub("", self.path)

    def flag(self, name):
        return self.query.get(name, "").lower() in ("true", "1")


@dataclass(frozen=True)
class Response:
    """`body` is JSON, bytes or None. A `stream` is sent instead, as server-sent events."""

    body: Any = None
    status: int = 200
    headers: Mapping[str, str] = field(default_factory=dict)
    stream: Iterator[bytes] | None = None


def error_response(status, code, detail):
    body = {"type": "about:blank", "code": code, "detail": detail, "status": status}
    return Response(body, status)


def read_request(method, path, query, headers, content):
    values = parse_qs(query.decode(errors="replace"), keep_blank_values=True)
    query = {name: ",".join(texts) for name, texts in values.items()}
    return Request(method=method, path=path, query=query, headers=headers, body=_parsed(content))


def encode(response):
    """The headers of a response, and its body unless that is a stream."""
    given = {name.lower(): value for name, value in response.headers.items()}
    if response.stream is not None:
        return {"content-type": "text/event-stream"} | given, b""
    if response.status == 204:
        return given, b""
    content = _content(response.body)
    is_json = not isinstance(response.body, bytes | None)
    kind = "application/json" if is_json else "text/plain; charset=utf-8"
    return {"content-type": kind, "content-length": str(len(content))} | given, content


def call(app, request):
    """The application's Response. A stream is given as it is made."""
    content, sent = _content(request.body), queue.SimpleQueue()
    scope = {
        "type": "http",
        "asgi": {"spec_version": "2.4"},
        "method": request.method,
        "path": request.path,
        "root_path": "",
        "query_string": urlencode(request.query).encode(),
        "headers": _raw(request.headers),
    }

    async def send(message):
        sent.put(message)

    def chunks():
        while message := sent.get():
            yield message["body"]
        done.result()

    running = run(app, scope, replay(content, asyncio.Event().wait), send)
    # A real server knows nothing of the client's context, such as its -w.
    done = contextvars.Context().run(asyncio.run_coroutine_threadsafe, running, _loop())
    done.add_done_callback(lambda _: sent.put(None))
    start = sent.get() or done.result()
    headers = _text(start["headers"])
    headers.pop("content-length", None)
    if headers.get("content-type", "").startswith("text/event-stream"):
        return Response(None, start["status"], headers, chunks())
    headers.pop("content-type", None)
    return Response(_parsed(b"".join(chunks())), start["status"], headers)


async def run(app, scope, receive, send):
    """Starlette raises a fault again after its 500, for the web server to log."""
    statuses = []

    async def note(message):
        statuses.append(message.get("status"))
        await send(message)

    try:
        await app(scope, receive, note)
    except Exception:
        if 500 not in statuses:
            raise


def replay(content, afterwards):
    """A `receive` that gives the body first."""
    waiting = [{"type": "http.request", "body": content}]

    async def receive():
        return waiting.pop() if waiting else await afterwards()

    return receive


async def receive_request(scope, receive):
    """The Request and the bytes of its body."""
    chunks, message = [], {"more_body": True}
    while message.get("more_body"):
        if (message := await receive())["type"] == "http.disconnect":
            raise ConnectionAbortedError
        chunks.append(message.get("body", b""))
    content, headers = b"".join(chunks), _text(scope["headers"])
    request = read_request(scope["method"], scope["path"], scope["query_string"], headers, content)
    return request, content


async def answer_on_a_thread(respond, send):
    """Send the Response of a function that may block. A stream is read to its end."""
    loop, done, failures = asyncio.get_running_loop(), asyncio.Event(), []

    def relay(kind, **message):
        sending = send({"type": f"http.response.{kind}", **message})
        asyncio.run_coroutine_threadsafe(sending, loop).result()

    def work():
        try:
            response = respond()
            headers, content = encode(response)
            relay("start", status=response.status, headers=_raw(headers))
            for chunk in response.stream or ():
                relay("body", body=chunk, more_body=True)
            relay("body", body=content)
        except BaseException as error:
            failures.append(error)
        with contextlib.suppress(RuntimeError):  # the server has stopped
            loop.call_soon_threadsafe(done.set)

    threading.Thread(target=work, daemon=True).start()
    await done.wait()
    if failures:
        raise failures[0]


@functools.cache
def _loop():
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return loop


def _parsed(content):
    try:
        return json.loads(content.decode()) if content else None
    except (ValueError, RecursionError):
        return content


def _content(body):
    if isinstance(body, bytes | None):
        return body or b""
    text = json.dumps(body, ensure_ascii=False, separators=(",", ":"))
    return text.encode(errors="backslashreplace")


def _raw(headers):
    return [(name.encode(), value.encode("latin-1")) for name, value in headers.items()]


def _text(headers):
    return {name.decode(): value.decode("latin-1") for name, value in headers}
