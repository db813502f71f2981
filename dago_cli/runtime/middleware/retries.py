"""Asking a model again while it is rate-limited, down or silent."""

from __future__ import annotations

import asyncio
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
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
from dago_cli.runtime.models.chat import Model, drop_store_if_refused
from dago_cli.runtime.run_context import this_run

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
    """Repeats a model call, which counts as one step however often it is tried.

    `models` are the role's own and then any fallback. Each round tries them in that order.
    """

    def __init__(self, models: Sequence[Model], timeout_seconds: float | None) -> None:
        self._models, self._timeout_seconds = models, timeout_seconds

    async def awrap_model_call(
        self, request: ModelRequest, handler: Callable[[ModelRequest], Awaitable[ModelResponse]]
    ) -> ModelResponse:
        return await self.ask(lambda model: handler(request.override(model=model.chat)))

    async def ask(self, call: Callable[[Model], Awaitable[T]]) -> T:
        """What `call` gives, or ModelUnavailableError. Each wait is told in the run's stream."""
        run, models = this_run(), list(self._models)
        backoff = Backoff(durable=run.hooks.durable)
        dropped = ""  # why the fallback is no longer tried
        while True:
            reasons: list[str] = []
            waits: list[float] = []  # the least that each model which may come back has asked for
            for model in tuple(models):
                if reasons:
                    _tell(f"{reasons[-1]}, so {model.id} takes this step.", 0)
                    await run.hooks.gate()
                try:
                    reply = await self._try(model, call)
                except Exception as error:
                    if (outage := outage_of(error)) is None:
                        if model is models[0]:
                            raise
                        # A fallback that is refused must not end the wait for the model itself.
                        models.remove(model)
                        dropped = f" The fallback {model.id} failed with {_kind_of(error)}."
                        continue
                    cause = error
                    reasons.append(f"{'' if reasons else 'The model '}{model.id} {outage.what}")
                    if outage.connected:
                        run.reached.add(model.id)
                    # An address that has never answered is probably wrong, and a person is waiting.
                    if run.hooks.durable or model.id in run.reached:
                        waits.append(outage.retry_after)
                else:
                    run.reached.add(model.id)
                    return reply
            reason = ", and ".join(reasons)
            if (seconds := backoff.next_wait(min(waits)) if waits else None) is None:
                tried = f", and was tried for {backoff.elapsed:.0f} s"
                message = f"{reason}{tried if backoff.elapsed >= 1 else ''}.{dropped}"
                raise ModelUnavailableError(message) from cause
            _tell(f"{reason}.{dropped}", seconds)
            await backoff.wait(seconds)
            await run.hooks.gate()

    async def _try(self, model: Model, call: Callable[[Model], Awaitable[T]]) -> T:
        async with _ended_if_silent(model.chat, self._timeout_seconds):
            try:
                return await call(model)
            except Exception as error:
                if not drop_store_if_refused(model.chat, error):
                    raise
            return await call(model)


def _tell(reason: str, seconds: float) -> None:
    """Tell the run's stream that the reply so far is void, and when the next try begins."""
    get_stream_writer()({"waiting": {"reason": reason, "seconds": seconds}})


def _kind_of(error: Exception) -> str:
    """A name for the failure. It goes into logs, so it does not quote the provider."""
    return f"`{error.code}`" if isinstance(error, DagoError) else type(error).__name__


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
async def _ended_if_silent(model: BaseChatModel, seconds: float | None) -> AsyncIterator[None]:
    """Raises TimeoutError. By default a package keeps its own limit, which sees keep-alives."""
    if seconds is None and hasattr(model, "stream_chunk_timeout"):
        yield
        return
    seconds = seconds or SILENCE_SECONDS
    async with asyncio.timeout(seconds) as deadline:
        token = _silence.set(_Silence(deadline, seconds))
        try:
            yield
        finally:
            _silence.reset(token)
