"""Letting a run act on a model's reply only as far as the reply is whole."""

from __future__ import annotations

import json
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any
from uuid import uuid4

from langchain.agents.middleware import (
    AgentMiddleware,
    ModelRequest,
    ModelResponse,
    ToolCallRequest,
)
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.exceptions import ContextOverflowError
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AnyMessage, HumanMessage, ToolCallChunk, ToolMessage
from langchain_core.messages.tool import tool_call
from langchain_core.runnables import Runnable, RunnableConfig, RunnableLambda
from langchain_core.tools import BaseTool
from langchain_core.tracers.context import register_configure_hook
from langgraph.types import Command
from pydantic import ValidationError

from dago_cli.core.errors import BrokenReplyError, UnfinishedReplyError
from dago_cli.core.replies import ending_of, stated_reason, unfinished, whole_characters
from dago_cli.core.runs import NOT_RUN
from dago_cli.runtime.middleware.raw_calls import RawCall, is_cut, join_pieces, read_arguments

# Keys in a reply's `response_metadata`. Each holds a text for some of its calls, by their id.
FLAWS = "dago_flaws"  # why the call must not be made
_EXACT = "dago_exact"  # its arguments as JSON, if a checkpoint cannot hold them as they are

CUT_OFF = f"{NOT_RUN} the reply was cut off at the token limit. Ask again, with less in one reply."
MALFORMED = f"{NOT_RUN} the reply held a call that cannot be read. Ask again, with valid JSON."
MAX_TRIES = 5  # replies in a row without a call that can be made

_ALWAYS_GIVE_A_REASON = ("langchain_openai", "langchain_anthropic", "langchain_google_genai")
_OVERFLOW_CODES = ("context_length_exceeded", "exceed_context_size_error")


class WholeReplies(AgentMiddleware):
    """Reads each call anew from what the model sent, and notes those that must not be made.

    LangChain closes broken JSON by itself, so half of an argument would pass for the whole.
    """

    async def awrap_model_call(
        self, request: ModelRequest, handler: Callable[[ModelRequest], Awaitable[ModelResponse]]
    ) -> ModelResponse:
        with _collecting_pieces() as pieces, _naming_failures():
            response = await handler(request)
        response.result = [
            _checked(message, pieces, request) if isinstance(message, AIMessage) else message
            for message in response.result
        ]
        return response

    async def awrap_tool_call(
        self,
        request: ToolCallRequest,
        handler: Callable[[ToolCallRequest], Awaitable[ToolMessage | Command[Any]]],
    ) -> ToolMessage | Command[Any]:
        call = request.tool_call
        if exact := reply_with(request).response_metadata.get(_EXACT, {}).get(call["id"]):
            request = request.override(tool_call=call | {"args": json.loads(exact)})
        return await handler(request)


def reply_with(request: ToolCallRequest) -> AIMessage:
    """The reply that asked for this call."""
    return next(m for m in reversed(request.state["messages"]) if isinstance(m, AIMessage))


def summary_writer(model: BaseChatModel) -> Runnable[Any, AIMessage]:
    """The model, with a check of each summary that it writes.

    One that reaches the token limit will do, since the thread has no other way on.
    """

    async def write(prompt: Any, config: RunnableConfig) -> AIMessage:
        with _naming_failures():
            reply = await model.ainvoke(prompt, config)
        _require_ending(reply, model)
        if not reply.text.strip():  # it would replace the earlier turns with nothing
            raise UnfinishedReplyError("The model's summary was empty.", code="run_failed")
        return reply.model_copy(update={"content": whole_characters(reply.text)})

    return RunnableLambda(write)


def _checked(reply: AIMessage, pieces: list[ToolCallChunk], request: ModelRequest) -> AIMessage:
    calls = _raw_calls(reply, pieces, request)
    # Google keeps a call that it cannot read to itself, so one stands in to carry the answer.
    if is_malformed := "MALFORMED_FUNCTION_CALL" in stated_reason(reply.response_metadata):
        calls.append(RawCall(f"call_{uuid4().hex}", "unnamed", "{}"))
    else:
        _require_ending(reply, request.model)
    at_limit = unfinished(reply.response_metadata)
    if at_limit and not calls:
        raise at_limit
    if stated_reason(reply.response_metadata).startswith("tool_") and not calls:
        raise BrokenReplyError("The reply announced a call, and held none.")
    # After calls, saying nothing more can be right. Before any, the prompt has had no answer.
    if not (calls or reply.text.strip()) and isinstance(request.messages[-1], HumanMessage):
        raise UnfinishedReplyError("The model's reply was empty.", code="run_failed")
    # Routers report a reply that reached the limit as one that ended in calls.
    cut_off = bool(at_limit) or any(
        call.arguments and is_cut(call.arguments) for call in calls[-1:]
    )

    read, flaws, exact = [], {}, {}
    for call in calls:
        try:
            arguments = read_arguments(call.arguments)
        except ValueError as error:
            arguments = {}
            flaws[call.id] = (
                f"{NOT_RUN} the arguments {error}. Make the call again, with one JSON object. "
                f"You sent: {whole_characters(call.arguments[:200]) or 'nothing'}"
            )
        if (stored := _storable(arguments)) != arguments:
            exact[call.id] = json.dumps(arguments)
        read.append(tool_call(id=call.id, name=whole_characters(call.name), args=stored))
    if cut_off or is_malformed:
        flaws = dict.fromkeys((call.id for call in calls), CUT_OFF if cut_off else MALFORMED)
    if calls and len(flaws) == len(calls) and _failed_tries(request.messages) >= MAX_TRIES - 1:
        raise _giving_up(cut_off)

    notes = {key: found for key, found in ((FLAWS, flaws), (_EXACT, exact)) if found}
    return reply.model_copy(
        update={
            "content": _storable(reply.content),
            "additional_kwargs": _storable(reply.additional_kwargs),
            "tool_calls": read,
            "invalid_tool_calls": [],
            "response_metadata": reply.response_metadata | notes,
        }
    )


def _require_ending(reply: AIMessage, model: BaseChatModel) -> None:
    """Raises for a refusal, and for a reply that its provider did not bring to an end."""
    ending = ending_of(reply.response_metadata)
    if ending == "refusal" and (refusal := unfinished(reply.response_metadata)):
        said = " ".join(str(block.get("refusal") or "") for block in reply.content_blocks).strip()
        message = whole_characters(f"{refusal.message} {said[:300]}".strip())
        raise UnfinishedReplyError(message, code=refusal.code)
    if not any(kind.__module__.startswith(_ALWAYS_GIVE_A_REASON) for kind in type(model).__mro__):
        return
    if ending == "missing":
        raise BrokenReplyError("The stream stopped before the reply had ended.")
    if ending == "unknown":
        raise BrokenReplyError(f"The reply ended with `{stated_reason(reply.response_metadata)}`.")


def _raw_calls(
    reply: AIMessage, pieces: list[ToolCallChunk], request: ModelRequest
) -> list[RawCall]:
    """Each with a name, and an id of its own."""
    # A reply that was not streamed has been parsed without any mending.
    calls = join_pieces(pieces) or [
        *(RawCall(c["id"] or "", c["name"], json.dumps(c["args"])) for c in reply.tool_calls),
        *(
            RawCall(c["id"] or "", c["name"] or "", c["args"] or "")
            for c in reply.invalid_tool_calls
        ),
    ]
    tools = {tool.name: tool for tool in request.tools if isinstance(tool, BaseTool)}
    # Anthropic starts every call with `{}`. Elsewhere no text may mean that all of it was lost.
    starts_whole = reply.response_metadata.get("model_provider") == "anthropic"
    taken = {""}
    for call in calls:
        call.id = f"call_{uuid4().hex}" if call.id in taken else call.id
        taken.add(call.id)
        call.name = call.name or "unnamed"
        if not call.arguments and (
            starts_whole or call.name not in tools or not tools[call.name].args
        ):
            call.arguments = "{}"
    return calls


def _storable(value: Any) -> Any:
    """Without half characters, and with a number of more than 64 bits as text."""
    if isinstance(value, dict):
        return {_storable(key): _storable(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_storable(item) for item in value]
    if isinstance(value, int) and not -(2**63) <= value < 2**64:
        return str(value)
    return whole_characters(value) if isinstance(value, str) else value


def _failed_tries(messages: Sequence[AnyMessage]) -> int:
    """How many of the latest replies had only calls that could not be made."""
    tries = 0
    for message in reversed(messages):
        if isinstance(message, ToolMessage):
            continue
        flaws = message.response_metadata.get(FLAWS)
        if not (isinstance(message, AIMessage) and flaws and len(flaws) == len(message.tool_calls)):
            break
        tries += 1
    return tries


def _giving_up(cut_off: bool) -> UnfinishedReplyError:
    start = f"{MAX_TRIES} replies in a row held no call that could be made."
    if cut_off:
        return UnfinishedReplyError(f"{start} The last was cut off at the model's token limit.")
    return UnfinishedReplyError(f"{start} The arguments were unreadable.", code="run_failed")


@contextmanager
def _naming_failures() -> Iterator[None]:
    """Gives the class that decides what happens next to errors that come without it."""
    try:
        yield
    except ContextOverflowError:
        raise
    except Exception as error:
        # The harness summarises after an overflow, but knows one only by some of its wordings.
        if any(code in f"{error} {getattr(error, 'body', '')}" for code in _OVERFLOW_CODES):
            raise ContextOverflowError(str(error)) from error
        if str(error).startswith("No generations found"):
            raise BrokenReplyError("The stream stopped before the reply had begun.") from error
        # On OpenAI's Responses API, arguments that are JSON but no object spoil the whole reply.
        if isinstance(error, ValidationError) and error.title == AIMessage.__name__:
            raise BrokenReplyError("The reply held a call that cannot be read.") from error
        raise


class _Collector(BaseCallbackHandler):
    run_inline = True

    def __init__(self) -> None:
        self.pieces: list[ToolCallChunk] = []

    def on_llm_new_token(self, token: Any, *, chunk: Any = None, **kwargs: Any) -> None:
        self.pieces += getattr(getattr(chunk, "message", None), "tool_call_chunks", ())


# LangChain adds the handler in this variable to each model call that is made in its context.
_collector: ContextVar[_Collector | None] = ContextVar("collector", default=None)
register_configure_hook(_collector, inheritable=True)


@contextmanager
def _collecting_pieces() -> Iterator[list[ToolCallChunk]]:
    """The pieces of calls that are streamed within the block. A finished message lacks them."""
    collector = _Collector()
    token = _collector.set(collector)
    try:
        yield collector.pieces
    finally:
        _collector.reset(token)
