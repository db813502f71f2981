"""The one HTTP client for remote workspaces: bounded, paced and safe to share between threads.

A request is sent again only if that cannot apply a change twice.
"""

from __future__ import annotations

import json
import logging
import random
import threading
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from itertools import count
from time import monotonic
from typing import Any, TypeVar

from dago_cli.core.errors import OutcomeUnknownError, UnreachableError, WorkspaceError
from dago_cli.http.client import connection_error, httpx, is_lasting, new_client
from dago_cli.http.pace import WINDOW_SECONDS, Pace
from dago_cli.http.replies import no_answer, not_json, refusal
from dago_cli.http.service import HttpCall, HttpReply, Service
from dago_cli.system.tasks import within

log = logging.getLogger(__name__)

T = TypeVar("T")
Part = tuple[str, tuple[str | None, bytes]]  # of a form: its field, a file's name or None, content

CONNECT_SECONDS = 10.0
SILENCE_SECONDS = 30.0  # doubled for a write, which costs more to give up on
REQUEST_SECONDS = 120.0  # for one try, from the name lookup to the last byte
UPLOAD_BYTES_PER_SECOND = 100_000  # a large body gets more time, at this rate
RETRY_SECONDS = 90.0  # no new try starts after this long
MAX_RETRY_AFTER = 60.0
TRIES, TRIES_WHEN_BUSY, TRIES_WHEN_HOPELESS = 5, 8, 3
# JSON can spell a byte of a 25 MiB agent with six, and typed fields repeat some files.
MAX_REPLY_BYTES = 256 * 1024 * 1024

_NEVER_SENT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout, httpx.ProxyError)


class _FailedTryError(Exception):
    """One failed try. `tries` is how many such a failure is worth, if it is safe to retry."""

    def __init__(self, error: WorkspaceError, tries: int, retry_after: float | None = None) -> None:
        self.error, self.tries, self.retry_after = error, tries, retry_after


class Http:
    def __init__(self, service: Service, *, transport: httpx.BaseTransport | None = None) -> None:
        self._service = service
        self._transport = transport
        self._client: httpx.Client | None = None
        self._closed = False
        self._lock = threading.Lock()
        self._pace = Pace(service.requests_per_minute)
        self._writes = Pace(service.writes_per_minute) if service.writes_per_minute else None

    def request(
        self,
        method: str,
        url: str,
        *,
        params: Mapping[str, Any] | None = None,
        body: Any = None,
        files: Sequence[Part] = (),
        headers: Mapping[str, str] | None = None,
        timeout: float | None = None,
        idempotent: bool | None = None,
        secrets: Collection[str] = (),
        tries: int = TRIES,
        recheck: Callable[[], object] | None = None,
    ) -> Any:
        """The reply's JSON, or None for an empty reply to a write.

        `timeout` is how long the server may stay silent. GET and DELETE count as idempotent.
        `tries` bounds the tries after a 5xx, unless the server asks for a wait.
        `files` makes the request a multipart form, in place of the JSON `body`.

        A write that the server does not guard rests on a read, which any wait makes stale. So
        `recheck` is called after each wait, just before sending, and raises to stop the write.
        """
        call = self._call(method, url, idempotent, secrets)
        silence = timeout or SILENCE_SECONDS * (1 if call.idempotent else 2)
        request = self._build(call, params, body, headers, silence, files)

        def once() -> Any:
            reply = self._exchange(call, request, timeout, tries)
            if not reply.body and method != "GET":
                return None
            try:
                return reply.json()
            except ValueError:
                worth = TRIES_WHEN_HOPELESS if reply.is_html else TRIES
                raise _FailedTryError(not_json(call, reply), worth) from None

        return self._retrying(call, once, recheck)

    def download(self, url: str) -> bytes:
        """The bytes of a reply that is not JSON."""
        call = self._call("GET", url, None, ())
        request = self._build(call, None, None, {"Accept": "*/*"}, SILENCE_SECONDS)
        return self._retrying(call, lambda: self._exchange(call, request, None, TRIES)).body

    @contextmanager
    def stream(
        self, method: str, url: str, *, body: Any = None, timeout: float | None
    ) -> Iterator[httpx.Response]:
        """An accepted response, unread. httpx's errors while reading it are the caller's."""
        call = self._call(method, url, None, ())
        request = self._build(call, None, body, {"Accept": "text/event-stream"}, timeout)

        def begin() -> httpx.Response:
            response = self._send(request)
            if not response.is_success:
                raise _refused(call, _read(call, response, monotonic() + REQUEST_SECONDS))
            return response

        limit = max(REQUEST_SECONDS, timeout or 0)
        with closing(self._retrying(call, lambda: self._guard(call, limit, begin))) as response:
            yield response

    def close(self) -> None:
        """Requests that are under way may finish. No other starts, not even as a retry."""
        with self._lock:
            self._closed = True
        if self._client:
            self._client.close()

    def _call(
        self, method: str, url: str, idempotent: bool | None, secrets: Collection[str]
    ) -> HttpCall:
        key = self._service.key
        return HttpCall(
            method,
            url,
            idempotent=method in ("GET", "DELETE") if idempotent is None else idempotent,
            secrets=(*secrets, key if len(key) >= 8 else ""),  # a short one would garble words
            service=self._service,
        )

    def open(self) -> httpx.Client:
        with self._lock:
            if self._closed:
                raise WorkspaceError("The workspace has been closed.", hint="Open it again.")
            if self._client is None:
                headers = {"Accept": "application/json", **self._service.headers}
                self._client = new_client(headers=headers, transport=self._transport)
            return self._client

    def _build(
        self,
        call: HttpCall,
        params: Mapping[str, Any] | None,
        body: Any,
        headers: Mapping[str, str] | None,
        silence: float | None,
        files: Sequence[Part] = (),
    ) -> httpx.Request:
        content = None
        if body is not None:
            # A lone surrogate has no UTF-8, and its backslash form is just what JSON wants.
            text = json.dumps(body, ensure_ascii=False, separators=(",", ":"))
            content = text.encode(errors="backslashreplace")
            headers = {"Content-Type": "application/json", **(headers or {})}
        query = {key: value for key, value in (params or {}).items() if value is not None}
        connect = min(CONNECT_SECONDS, silence or CONNECT_SECONDS)
        try:
            return self.open().build_request(
                call.method,
                call.url,
                params=query or None,
                content=content,
                files=files or None,
                headers=headers,
                timeout=httpx.Timeout(silence, connect=connect),
            )
        except (httpx.InvalidURL, UnicodeError) as error:
            raise WorkspaceError(
                f"A request to {call.host} cannot be made: a name or id in it is too long, "
                "or is not valid text.",
                code="rejected",
            ) from error

    def _exchange(
        self, call: HttpCall, request: httpx.Request, timeout: float | None, tries: int
    ) -> HttpReply:
        """One try, read whole. Only a 2xx comes back."""
        limit = max(REQUEST_SECONDS, timeout or 0) + len(request.read()) / UPLOAD_BYTES_PER_SECOND
        deadline = monotonic() + limit
        reply = self._guard(call, limit, lambda: _read(call, self._send(request), deadline))
        if not 200 <= reply.status < 300:
            raise _refused(call, reply, tries)
        return reply

    def _send(self, request: httpx.Request) -> httpx.Response:
        started = monotonic()
        response = self.open().send(request, stream=True)
        took = (monotonic() - started) * 1000
        # The query is left out: it can hold an MCP server's URL, and that a token.
        log.debug(
            "%s %s: %d in %.0f ms", request.method, request.url.path, response.status_code, took
        )
        return response

    def _guard(self, call: HttpCall, limit: float, exchange: Callable[[], T]) -> T:
        """Run one exchange within the limit, sorting failures by whether it may have arrived."""
        try:
            # A caller's own transport stays on the caller's thread.
            return exchange() if self._transport else within(limit, exchange)
        except _NEVER_SENT as error:
            tries = 1 if is_lasting(error) else TRIES_WHEN_HOPELESS
            raise _FailedTryError(connection_error(error, call.url), tries) from error
        except (httpx.RequestError, OSError) as error:
            slow = isinstance(error, httpx.TimeoutException | TimeoutError)
            reason = "it timed out" if slow else call.quote(str(error)) or "the connection broke"
            tries = TRIES_WHEN_HOPELESS if slow else TRIES
            raise _FailedTryError(no_answer(call, reason), tries) from error

    def _retrying(
        self, call: HttpCall, once: Callable[[], T], recheck: Callable[[], object] | None = None
    ) -> T:
        started, waited, limited, failed = monotonic(), 0.0, 0.0, 0
        for tried in count(1):
            held = self._writes is not None and call.method != "GET" and self._writes.wait()
            if (self._pace.wait() or held or tried > 1) and recheck:
                recheck()
            try:
                return once()
            except _FailedTryError as caught:
                failure = caught
            error, asked = failure.error, failure.retry_after
            if isinstance(error, OutcomeUnknownError):
                if asked:  # the caller's next step is to read what became of the write
                    self._pace.rest(min(asked, MAX_RETRY_AFTER))
                break
            if asked is not None and asked > MAX_RETRY_AFTER:
                error.hint = f"The server asks for a wait of {asked:,.0f} s. Try again after that."
                break
            wait = _backoff(tried) if asked is None else asked + _backoff(1) / 2
            if error.status == 429 and asked is None and failure.tries > 1:
                # Others who share the key may have used up this minute, so try into the next.
                if limited > WINDOW_SECONDS:
                    break
                limited += wait
            else:
                failed += 1
                spent = max(monotonic() - started - limited, waited)
                if failed >= failure.tries or spent > RETRY_SECONDS:
                    break
                waited += wait
            log.debug("%s Trying again in %.1f s.", error.message, wait)
            if error.status in self._service.busy:
                self._pace.pause(wait)
            else:
                self._pace.rest(wait)
        raise error from failure.__cause__


def _backoff(tried: int) -> float:
    return min(0.5 * 2.0 ** (tried - 1), 15.0) * random.uniform(0.5, 1)


def _refused(call: HttpCall, reply: HttpReply, tries: int = TRIES) -> _FailedTryError:
    error, asked = refusal(call, reply), reply.retry_after
    advice = reply.headers.get("x-should-retry")
    passing = isinstance(error, UnreachableError | OutcomeUnknownError)
    if advice == "false" or not (passing or advice == "true"):
        return _FailedTryError(error, 1)
    busy = reply.status in call.service.busy or asked is not None
    return _FailedTryError(error, TRIES_WHEN_BUSY if busy else tries, asked)


def _read(call: HttpCall, response: httpx.Response, deadline: float) -> HttpReply:
    body = bytearray()
    with closing(response):
        try:
            for chunk in response.iter_bytes():
                body += chunk
                if monotonic() > deadline:
                    raise TimeoutError
                if len(body) > MAX_REPLY_BYTES:
                    reason = f"the reply is larger than {MAX_REPLY_BYTES >> 20} MiB"
                    raise _FailedTryError(no_answer(call, reason, response.status_code), 1)
        except httpx.RequestError:
            if response.is_success:
                raise
            body.clear()  # the status says enough
    return HttpReply(response.status_code, response.headers, bytes(body))
