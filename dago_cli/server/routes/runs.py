"""The routes that start runs, follow their events and read how they ended."""

from __future__ import annotations

import json
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, suppress
from dataclasses import make_dataclass
from functools import reduce
from operator import or_
from typing import Annotated, Any, Literal

from fastapi import Query
from pydantic import Field, TypeAdapter
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse

from dago_cli.core.call_pattern import CallPattern
from dago_cli.core.errors import NotFoundError
from dago_cli.core.runs import Decision, Ended, Remark
from dago_cli.server.bodies import Body, Name, Reply
from dago_cli.server.routing import Router, TheCaller, TheWorkspace
from dago_cli.service.engine.streams import Heartbeat, Numbered
from dago_cli.service.runs import RunService
from dago_cli.wire.runs import EVENT_TYPES, RUN_HEADER, Image, Run, RunRequest, write_event

router = Router("runs")


class ForbiddenCall(Body):
    name: str
    args: dict[str, Any] = Field(default={})


class RunOptions(Body):
    stream: bool = Field(default=False, description="Reply with the events, not with `run_id`.")
    agent_id: Name | None = Field(default=None, description="Refuse a thread of another agent.")
    max_steps: int | None = Field(default=None, ge=0, le=10**9)
    never_calls: list[ForbiddenCall] = Field(default=[], description="End the run at any of these.")


class PromptImage(Body):
    mime_type: Literal["image/png", "image/jpeg", "image/gif", "image/webp"]
    base64: str = Field(pattern=r"^[A-Za-z0-9+/]+={0,2}$")


class Prompt(RunOptions):
    prompt: str
    images: list[PromptImage] = Field(default=[])


class Approval(Body):
    type: Literal["approve"]


class Rejection(Body):
    type: Literal["reject"]
    message: str | None = Field(default=None, description="The reason, for the agent.")


class Answer(RunOptions):
    pause_id: str
    decisions: list[Annotated[Approval | Rejection, Field(discriminator="type")]]


class RunId(Body):
    run_id: str


# For the OpenAPI document, which cannot tell what a handler's own Response holds.
_EVENTS = {
    "responses": {
        "200": {
            "description": "Server-sent events. Each one's data is JSON of the schema `Event`.",
            "content": {"text/event-stream": {"schema": {"type": "string"}}},
        }
    }
}
_STARTS_A_RUN = {"status_code": 202, "response_model": RunId, "openapi_extra": _EVENTS}


@router.add("POST", "/threads/{thread_id}/runs", "run", **_STARTS_A_RUN)
def start_run(
    workspace: TheWorkspace, caller: TheCaller, thread_id: str, body: Prompt, http: Request
) -> Response:
    """Run the thread's agent on a user's prompt."""
    images = [Image(image.mime_type, image.base64) for image in body.images]
    return _start(
        RunService(workspace, caller), http, thread_id, body, prompt=body.prompt, images=images
    )


@router.add("POST", "/threads/{thread_id}/answer", "run", **_STARTS_A_RUN)
def answer_pause(
    workspace: TheWorkspace, caller: TheCaller, thread_id: str, body: Answer, http: Request
) -> Response:
    """Go on from a pause, with one decision for each call that waits, in their order."""
    answer = {"pause_id": body.pause_id, "decisions": list(map(_decision, body.decisions))}
    return _start(RunService(workspace, caller), http, thread_id, body, **answer)


@router.add("POST", "/threads/{thread_id}/retry", "run", **_STARTS_A_RUN)
def retry_run(
    workspace: TheWorkspace, caller: TheCaller, thread_id: str, body: RunOptions, http: Request
) -> Response:
    """Take the thread's failed run on from its last checkpoint. No call is made twice."""
    return _start(RunService(workspace, caller), http, thread_id, body, retry=True)


@router.add("GET", "/runs/{run_id}", "read")
def read_run(workspace: TheWorkspace, caller: TheCaller, run_id: str) -> Run:
    """The run, and its answer once it has ended. This outlasts its events."""
    return RunService(workspace, caller).get(run_id)


@router.add("GET", "/runs/{run_id}/events", "read", response_class=Response, openapi_extra=_EVENTS)
async def follow_run(
    workspace: TheWorkspace,
    caller: TheCaller,
    run_id: str,
    after: Annotated[int, Query(ge=0)] = 0,
) -> Response:
    """Server-sent events, from the one after this id. The last has the type `ended`."""
    items = RunService(workspace, caller).follow(run_id, after)
    # The first is awaited here, so that a run which is not found is an HTTP error.
    return _event_stream(run_id, items, await anext(items))


def event_schemas() -> dict[str, Any]:
    """The schema `Event` and those that it refers to, for the OpenAPI document."""
    kinds = []
    for name, kind in EVENT_TYPES.items():
        fields: list[Any] = [("type", Literal[name])]
        fields += [("pause_id", str | None)] if kind is Ended else []
        title = f"{kind.__name__}Event"
        kinds.append(make_dataclass(title, fields, bases=(kind,), frozen=True, kw_only=True))
    event: Any = Annotated[reduce(or_, kinds), Field(discriminator="type")]
    schema = TypeAdapter(event).json_schema(
        ref_template="#/components/schemas/{model}", mode="serialization"
    )
    return {**schema.pop("$defs"), "Event": schema}


def _decision(given: Approval | Rejection) -> Decision:
    if isinstance(given, Approval):
        return True
    return Remark("reject", given.message) if given.message else False


def _start(
    runs: RunService, http: Request, thread_id: str, options: RunOptions, **what: Any
) -> Response:
    request = RunRequest(
        thread_id=thread_id,
        agent_id=options.agent_id,
        max_steps=options.max_steps,
        never_calls=[CallPattern(call.name, call.args) for call in options.never_calls],
        traceparent=http.headers.get("traceparent"),
        **what,
    )
    run_id = runs.submit(request)
    if options.stream:
        return _event_stream(run_id, runs.follow(run_id))
    return Reply({"run_id": run_id}, 202)


def _event_stream(
    run_id: str,
    items: AsyncGenerator[Numbered | Heartbeat, None],
    first: Numbered | Heartbeat | None = None,
) -> Response:
    async def lines() -> AsyncIterator[bytes]:
        async with aclosing(items):
            if first:
                yield _line(first)
            with suppress(NotFoundError):  # its thread was deleted before it began
                async for item in items:
                    yield _line(item)

    # A proxy that gathers a reply would hold the text back.
    headers = {RUN_HEADER: run_id, "cache-control": "no-store", "x-accel-buffering": "no"}
    return StreamingResponse(lines(), headers=headers, media_type="text/event-stream")


def _line(item: Numbered | Heartbeat) -> bytes:
    if isinstance(item, Heartbeat):
        return b": heartbeat\n\n"
    data = json.dumps(write_event(item.event), ensure_ascii=False, separators=(",", ":"))
    return f"id: {item.number}\ndata: {data}\n\n".encode(errors="backslashreplace")
