"""Letting a run take its next step, or ending it there."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import Any

from langchain.agents.middleware import (
    AgentMiddleware,
    ModelRequest,
    ModelResponse,
    ToolCallRequest,
)
from langchain_core.messages import ToolMessage
from langgraph.types import Command

from dago_cli.core.errors import StepLimitError
from dago_cli.runtime.hooks import Hooks


class Steps(AgentMiddleware):
    """The agent and its subagents share one, and so one count."""

    def __init__(self, hooks: Hooks) -> None:
        self._gate = hooks.gate
        self._limit = hooks.max_steps
        self._taken = 0

    async def awrap_model_call(
        self, request: ModelRequest, handler: Callable[[ModelRequest], Awaitable[ModelResponse]]
    ) -> ModelResponse:
        await self._gate()
        if self._limit is not None and self._taken >= self._limit:
            calls = "model call" if self._limit == 1 else "model calls"
            raise StepLimitError(f"The run reached its limit of {self._limit:,} {calls}.")
        self._taken += 1
        return await handler(request)

    async def awrap_tool_call(
        self,
        request: ToolCallRequest,
        handler: Callable[[ToolCallRequest], Awaitable[ToolMessage | Command[Any]]],
    ) -> ToolMessage | Command[Any]:
        await self._gate()
        return await handler(request)
