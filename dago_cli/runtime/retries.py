"""Asking a model again while it is rate-limited, down or silent."""

from __future__ import annotations

import asyncio
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager
from contextvars import ContextVar
from json import JSONDecodeError
from typing import Any, NamedTuple, TypeVar

import httpx
import httpx2
from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
from langchain_core import exceptions
from langchain_core.callbacks import AsyncCallbackHandler
from langchain_core.language_models import BaseChatModel
from langchain_core.tracers.context import register_configure_hook
from langgraph.config import get_stream_writer

from dago_cli.core.errors import BrokenReplyError, DagoError, ModelUnavailableError
from dago_cli.runtime.backoff import Backoff
from dago_cli.runtime.scope import this_run

T = TypeVar("T")

SILENCE_SECONDS = 120.0  # the limit that OpenAI's and Anthropic's packages keep by themselves

_NO_CONNECTION = (
    *(httpx.ConnectError, httpx.ConnectTimeout),
    *(httpx2.ConnectError, httpx2.ConnectTimeout),
)
_SILENCE = (TimeoutError, httpx.TimeoutException, httpx2.TimeoutException)
_BROKEN = (
    *(httpx.NetworkError, httpx.RemoteProtocolError, httpx.DecodingError),
    *(httpx2.NetworkError, httpx2.RemoteProtocolError, httpx2.DecodingError),
    *(ConnectionError, JSONDecodeError, UnicodeDecodeError),
    *(BrokenReplyError, exceptions.IncompleteStreamError),
)
# An error in mid-stream has no HTTP status, and some packages keep only its text.
_PASSING_ERROR = re.compile(
    r"overloaded|rate_limit|server_error|api_error|timeout_error|service_unavailable"
)


class Outage(NamedTuple):
    """A failure that is not the request's fault. `what` follows the model's name in a sentence."""

    what: str
    retry_after: float = 0.0
    connected: bool = True


class Retries(AgentMiddleware):
    """Repeats a model call, which counts as one step however often it is tried."""

    def __init__(self, model_id: str) -> None:
        self._model_id = model_id

    async def awrap_model_call(
        self, request: ModelRequest, handler: Callable[[ModelRequest], Awaitable[ModelResponse]]
    ) -> ModelResponse:
        return await self.ask(request.model, lambda: handler(request))

    async def ask(self, model: BaseChatModel, call: Callable[[], Awaitable[T]]) -> T:
        """What `call` gives, or ModelUnavailableError. Each wait is told in the run's stream."""
        run = this_run()
        backoff = Backoff(durable=run.hooks.durable)
        while True:
            try:
                async with _ended_if_silent(model):
                    reply = await call()
            except Exception as error:
                if (outage := outage_of(error)) is None:
                    raise
                if outage.connected:
                    run.reached.add(self._model_id)
                reason = f"The model {self._model_id} {outage.what}"
                # An address that has never answered is probably wrong, and a person is waiting.
                hopeful = run.hooks.durable or self._model_id in run.reached
                seconds = backoff.next_wait(outage.retry_after) if hopeful else None
                if seconds is None:
                    tried = f", and was tried for {backoff.elapsed:.0f} s"
                    message = f"{reason}{tried if backoff.elapsed >= 1 else ''}."
                    raise ModelUnavailableError(message) from error
            else:
                run.reached.add(self._model_id)
                return reply
            get_stream_writer()({"waiting": {"reason": f"{reason}.", "seconds": seconds}})
            await backoff.wait(seconds)
            await run.hooks.gate()


def outage_of(error: BaseException) -> Outage | None:
    """None for a failure that would only come again, such as a refused key or a bad request."""
    if isinstance(error, exceptions.ContextOverflowError):
        return None
    causes = list(_causes(error))
    if any(isinstance(cause, _NO_CONNECTION) for cause in causes):
        return Outage("cannot be reached", connected=False)
    if any(isinstance(cause, _SILENCE) for cause in causes):
        return Outage("went silent")
    if any(isinstance(cause, _BROKEN) for cause in causes):
        return Outage("broke off its reply")
    if isinstance(error, DagoError):
        return None
    for cause in causes:
        if status := _status(cause):
            return _http_outage(cause, status)
    if getattr(error, "is_retryable", False):
        return Outage("failed")
    if _PASSING_ERROR.search(f"{error} {getattr(error, 'body', '')}"):
        return Outage("failed in mid-reply")
    return None


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__


def _status(error: BaseException) -> int | None:
    """The HTTP status of a failure. Google's package, and routers in mid-stream, call it `code`."""
    for name in ("status_code", "code"):
        if re.fullmatch(r"[45]\d\d", value := str(getattr(error, name, ""))):
            return int(value)
    return None


def _http_outage(error: BaseException, status: int) -> Outage | None:
    headers = getattr(getattr(error, "response", None), "headers", {})
    asked = re.fullmatch(r"\d+(\.\d+)?", headers.get("retry-after", ""))
    retry_after = float(asked[0]) if asked else 0.0
    if getattr(error, "code", None) == "insufficient_quota":  # a 429 that no waiting mends
        return Outage("has no credit left", float("inf"))
    if status == 429:
        return Outage("is rate-limited", retry_after)
    if status in (408, 409) or (status >= 500 and status != 501):
        return Outage(f"answered HTTP {status}", retry_after)
    return None


class _Silence(AsyncCallbackHandler):
    """Puts a deadline off whenever a piece of the reply arrives."""

    def __init__(self, deadline: asyncio.Timeout, seconds: float) -> None:
        self._deadline, self._seconds = deadline, seconds

    async def on_llm_new_token(self, token: Any, **kwargs: Any) -> None:
        if not self._deadline.expired():
            self._deadline.reschedule(asyncio.get_running_loop().time() + self._seconds)


# LangChain adds the handler in this variable to each model call that is made in its context.
_silence: ContextVar[_Silence | None] = ContextVar("silence", default=None)
register_configure_hook(_silence, inheritable=True)


@asynccontextmanager
async def _ended_if_silent(model: BaseChatModel) -> AsyncIterator[None]:
    """Raises TimeoutError. A package's own limit goes first, since only it sees keep-alives."""
    if hasattr(model, "stream_chunk_timeout"):
        yield
        return
    async with asyncio.timeout(SILENCE_SECONDS) as deadline:
        token = _silence.set(_Silence(deadline, SILENCE_SECONDS))
        try:
            yield
        finally:
            _silence.reset(token)
