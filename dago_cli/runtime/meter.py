"""Counting the time and the money that a run spends, and ending it when its time is up."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing
from contextvars import ContextVar
from typing import Any, TypeVar
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.outputs import LLMResult
from langchain_core.tracers.context import register_configure_hook

from dago_cli.core.errors import DagoError
from dago_cli.core.limits import Limits, Spent, limit_met
from dago_cli.core.prices import priced
from dago_cli.core.usage import Tokens

T = TypeVar("T")


async def metered(
    stream: AsyncGenerator[T, None], limits: Limits, spent: Spent
) -> AsyncGenerator[T, None]:
    """The harness's stream, whose time and model calls are added to `spent`."""
    now = asyncio.get_running_loop().time
    began = now() - spent.seconds
    deadline = None if limits.max_seconds is None else began + limits.max_seconds
    token = _costs.set(_Costs(spent, is_limited=limits.on_cost))
    try:
        async with aclosing(stream):
            while True:
                try:
                    async with asyncio.timeout_at(deadline) as timeout:
                        item = await anext(stream)
                except StopAsyncIteration:
                    return
                except TimeoutError:
                    if limits.max_seconds is not None and timeout.expired():
                        raise limit_met("max_seconds", limits.max_seconds) from None
                    raise
                finally:
                    spent.seconds = now() - began
                yield item
    finally:
        _costs.reset(token)


def tokens_of_reply(response: LLMResult, model: str = "") -> Tokens | None:
    """None if the model's server reported none."""
    message = getattr(response.generations[0][0], "message", None)
    if not (usage := getattr(message, "usage_metadata", None)):
        return None
    cache = usage.get("input_token_details") or {}
    counts = (usage["input_tokens"], usage["output_tokens"])
    return Tokens(model, *counts, cache.get("cache_read") or 0, cache.get("cache_creation") or 0)


class _Costs(BaseCallbackHandler):
    """Sees every model call: the agent's, a subagent's, a fallback's and each summary's."""

    run_inline = raise_error = True

    def __init__(self, spent: Spent, *, is_limited: bool) -> None:
        self._spent, self._is_limited = spent, is_limited
        self._models: dict[UUID, str] = {}

    def on_chat_model_start(self, *_: Any, run_id: UUID, **about: Any) -> None:
        metadata = about.get("metadata") or {}
        self._models[run_id] = f"{metadata.get('ls_provider')}:{metadata.get('ls_model_name')}"

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **about: Any) -> None:
        model = self._models.pop(run_id)
        tokens = tokens_of_reply(response, model)
        if tokens and (cost := priced(tokens).cost) is not None:
            self._spent.cost += cost
        elif self._is_limited:
            lack = "has no known price" if tokens else "reported no tokens"
            message = f"The model {model} {lack}, so the agent's cost limit cannot be kept."
            raise DagoError(message, code="run_failed")


# LangChain adds the handler in this variable to each model call that is made in its context.
_costs: ContextVar[_Costs | None] = ContextVar("costs", default=None)
register_configure_hook(_costs, inheritable=True)
