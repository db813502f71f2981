"""The route of Chat Completions, in which each request is a thread of its own."""

from __future__ import annotations

from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response

from dago_cli.core.documents import Json
from dago_cli.core.errors import DagoError, NotFoundError
from dago_cli.core.runs import Stepped, Text
from dago_cli.server.bodies import Reply
from dago_cli.server.protocols.clients import while_connected
from dago_cli.server.protocols.openai.errors import (
    OpenAIErrorReply,
    failure_of,
    run_error,
    run_error_reply,
)
from dago_cli.server.protocols.openai.fields import Fields, as_sent, calls_of, refuse_others
from dago_cli.server.protocols.openai.messages import read_messages
from dago_cli.server.protocols.openai.streams import HEARTBEAT, EventStream, data_line, progress
from dago_cli.server.routing import Router
from dago_cli.service.applications.calls import Call, Calls, Outcome
from dago_cli.service.engine.streams import Heartbeat
from dago_cli.wire.runs import Run

router = Router("openai", prefix="/v1", error=OpenAIErrorReply)

_BETWEEN_REPLIES = "\n\n"


@router.add("POST", "/chat/completions", "app")
async def create_chat_completion(request: Request, body: dict[str, Any]) -> Response:
    """Run the agent that `model` names on a new thread, as in OpenAI's Chat Completions."""
    fields = Fields(body)
    calls, streams = calls_of(request, fields), fields.get("stream", bool)
    with_usage = bool(fields.child("stream_options").get("include_usage", bool))
    run_id = await run_in_threadpool(lambda: calls.start(as_sent(_call(fields), request, fields)))
    if streams:
        start = await run_in_threadpool(calls.opening, run_id)
        return EventStream(run_id, _lines(calls, start, with_usage=with_usage))
    outcome = await while_connected(request, calls.wait(run_id, with_files=False))
    if failure := _failure(outcome.run):
        return run_error_reply(run_id, failure)
    message = {"role": "assistant", "content": _text(outcome.run)}
    choice = {"index": 0, "message": message, "finish_reason": "stop"}
    about = _about(outcome, "chat.completion")
    return Reply({**about, "choices": [choice], "usage": _usage(outcome.run)})


def _call(body: Fields) -> Call:
    refuse_others(body, ["messages"])
    return read_messages(body, "messages", body.children("messages"))


async def _lines(calls: Calls, start: Outcome, *, with_usage: bool) -> AsyncGenerator[bytes, None]:
    run_id, about = start.run.id, _about(start, "chat.completion.chunk")

    def chunk(finish_reason: str | None = None, **delta: str) -> bytes:
        choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
        return data_line({**about, "choices": [choice]})

    has_text = is_open = False
    try:
        async with aclosing(progress(calls, run_id, with_files=False)) as news:
            async for item in news:
                if isinstance(item, Heartbeat):
                    yield HEARTBEAT
                elif isinstance(item, Stepped):
                    is_open = False
                elif isinstance(item, Text) and not start.run.ended_at:
                    if item.first and is_open:
                        yield data_line(run_error(run_id, _restarted(run_id)))
                        return
                    if has_text:
                        yield chunk(content=(_BETWEEN_REPLIES if item.first else "") + item.text)
                    else:
                        yield chunk(role="assistant", content=item.text)
                    has_text = is_open = True
                elif isinstance(item, Outcome):
                    run = item.run
    except NotFoundError as error:  # its thread was deleted
        yield data_line(run_error(run_id, error))
        return
    if failure := _failure(run):
        yield data_line(run_error(run_id, failure))
        return
    if not has_text:
        yield chunk(role="assistant", content=_text(run))
    yield chunk("stop")
    if with_usage:
        yield data_line({**about, "choices": [], "usage": _usage(run)})
    yield b"data: [DONE]\n\n"


def _failure(run: Run) -> DagoError | None:
    if run.status == "paused":
        message = f"Run {run.id} waits for an approval, which Chat Completions cannot carry."
        return DagoError(message, code="approval_needed")
    return failure_of(run)


def _restarted(run_id: str) -> DagoError:
    """A chunk cannot be taken back, so going on would give the start of the answer twice."""
    message = f"Run {run_id} had to begin its answer again, and the text so far is void."
    return DagoError(message, code="answer_restarted")


def _text(run: Run) -> str:
    replies = (entry for entry in run.entries if entry.is_own_reply)
    return _BETWEEN_REPLIES.join(reply.text for reply in replies)


def _about(outcome: Outcome, kind: str) -> Json:
    return {
        "id": f"chatcmpl-{outcome.run.id}",
        "object": kind,
        "created": int(outcome.created_at.timestamp()),
        "model": outcome.agent,
    }


def _usage(run: Run) -> Json:
    read = sum(tokens.input_tokens for tokens in run.usage)
    written = sum(tokens.output_tokens for tokens in run.usage)
    return {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}
