"""Letting a run take its next step, or ending it there."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from deepagents.backends.protocol import BackendProtocol
from deepagents.middleware.summarization import (
    SummarizationMiddleware,
    create_summarization_middleware,
)
from langchain.agents.middleware import (
    AgentMiddleware,
    ModelRequest,
    ModelResponse,
    ToolCallRequest,
)
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AnyMessage, ToolMessage
from langgraph.types import Command

from dago_cli.core.errors import DagoError, StepLimitError
from dago_cli.core.limits import DEFAULT_STEPS, limit_met
from dago_cli.core.runs import ToolCall
from dago_cli.core.words import count
from dago_cli.runtime.middleware.retries import Retries
from dago_cli.runtime.middleware.whole_replies import summary_writer
from dago_cli.runtime.models.chat import Model
from dago_cli.runtime.run_context import this_run


class Steps(AgentMiddleware):
    """Counts a run's model calls. The agent and its subagents share one count."""

    async def awrap_model_call(
        self, request: ModelRequest, handler: Callable[[ModelRequest], Awaitable[ModelResponse]]
    ) -> ModelResponse:
        await _take_step()
        return await handler(request)

    async def awrap_tool_call(
        self,
        request: ToolCallRequest,
        handler: Callable[[ToolCallRequest], Awaitable[ToolMessage | Command[Any]]],
    ) -> ToolMessage | Command[Any]:
        hooks = this_run().hooks
        call = ToolCall(request.tool_call["name"], request.tool_call["args"])
        await hooks.gate()
        if any(pattern.may_fit(call) for pattern in hooks.never_calls):
            raise DagoError(f"The call to {call.name} was not made, because a check forbids it.")
        return await handler(request)


def counted_summaries(
    models: Sequence[Model], backend: BackendProtocol, retries: Retries
) -> AgentMiddleware:
    """Takes the place of the harness's own summariser, whose model calls pass no middleware."""
    writers = {model.id: _summariser(model.chat, backend)._acreate_summary for model in models}

    async def counted(messages_to_summarize: list[AnyMessage]) -> str:
        await _take_step()
        return await retries.ask(lambda model: writers[model.id](messages_to_summarize))

    summariser = _summariser(models[0].chat, backend)
    summariser._acreate_summary = counted  # type: ignore[method-assign]
    return summariser


def _summariser(model: BaseChatModel, backend: BackendProtocol) -> SummarizationMiddleware:
    summariser = create_summarization_middleware(model, backend)
    # Its own model retries where nobody sees it, and takes half a summary for the whole.
    summariser._lc_helper._summary_model = summary_writer(model)
    return summariser


async def _take_step() -> None:
    run = this_run()
    await run.hooks.gate()
    await run.hooks.before_step()
    asked, spent, limits = run.hooks.max_steps, run.hooks.spent, run.limits
    if limits.max_cost is not None and spent.cost >= limits.max_cost:
        raise limit_met("max_cost", limits.max_cost)
    if limits.max_steps is not None and spent.steps >= limits.max_steps:
        raise limit_met("max_steps", limits.max_steps)
    if asked is not None and run.steps >= asked:
        raise _too_many(asked)
    if asked is None and limits.max_steps is None and spent.steps >= DEFAULT_STEPS:
        raise _too_many(DEFAULT_STEPS)
    run.steps += 1
    spent.steps += 1


def _too_many(limit: int) -> StepLimitError:
    return StepLimitError(f"The run reached its limit of {count(limit, 'model call')}.")
