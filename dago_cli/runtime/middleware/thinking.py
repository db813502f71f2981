"""Leaving out the blocks of thinking that Claude no longer accepts."""

from __future__ import annotations

from collections.abc import Awaitable, Callable

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
from langchain_core.exceptions import ModelInvalidRequestError
from langchain_core.messages import AIMessage, AnyMessage

_AFRESH = "dago_thinks_afresh"  # in `response_metadata`: the model saw no earlier thinking
_THINKING = ("thinking", "redacted_thinking")


class StaleThinking(AgentMiddleware):
    """Asks once more, without the thread's thinking, if a request that holds some is refused.

    Claude binds each block to the system prompt, the tools and the messages before it. A redeploy,
    a server's new description of a tool and a shortened old call all change those, so only the
    provider can tell whether a block still holds.
    """

    async def awrap_model_call(
        self, request: ModelRequest, handler: Callable[[ModelRequest], Awaitable[ModelResponse]]
    ) -> ModelResponse:
        messages = request.messages
        start = max(
            (i for i, m in enumerate(messages) if _AFRESH in m.response_metadata), default=0
        )
        messages = [*map(_without_thinking, messages[:start]), *messages[start:]]
        try:
            return await handler(request.override(messages=messages))
        except ModelInvalidRequestError:
            bare = [_without_thinking(message) for message in messages]
            if bare == messages:
                raise
        response = await handler(request.override(messages=bare))
        for message in response.result:
            message.response_metadata[_AFRESH] = True
        return response


def _without_thinking(message: AnyMessage) -> AnyMessage:
    if not isinstance(message, AIMessage) or isinstance(message.content, str):
        return message
    kept = [b for b in message.content if isinstance(b, str) or b.get("type") not in _THINKING]
    return message.model_copy(update={"content": kept})
