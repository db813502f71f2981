"""The routes of the Responses API."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any

from fastapi import Query
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response

from dago_cli.core.runs import Decision, Remark
from dago_cli.server.bodies import Reply
from dago_cli.server.protocols.clients import while_connected
from dago_cli.server.protocols.openai.errors import OpenAIErrorReply, failure_of, run_error_reply
from dago_cli.server.protocols.openai.fields import Fields, as_sent, calls_of, refuse_others
from dago_cli.server.protocols.openai.messages import read_messages
from dago_cli.server.protocols.openai.output import ITEM_ID, response, run_id_of
from dago_cli.server.protocols.openai.response_events import response_lines
from dago_cli.server.protocols.openai.streams import EventStream
from dago_cli.server.routing import Router
from dago_cli.service.applications.calls import Call

router = Router("openai", prefix="/v1", error=OpenAIErrorReply)

_HONOURED = ("input", "previous_response_id", "conversation", "background")
_APPROVAL = "mcp_approval_response"


@router.add("POST", "/responses", "app")
async def create_response(request: Request, body: dict[str, Any]) -> Response:
    """Run the agent that `model` names, as in OpenAI's Responses API."""
    fields = Fields(body)
    calls, streams = calls_of(request, fields), fields.get("stream", bool)
    run_id = await run_in_threadpool(lambda: calls.start(as_sent(_call(fields), request, fields)))
    if streams:
        start = await run_in_threadpool(calls.opening, run_id)
        return EventStream(run_id, response_lines(calls, start))
    if fields.get("background", bool):
        return Reply(response(await run_in_threadpool(calls.outcome, run_id)))
    outcome = await while_connected(request, calls.wait(run_id))
    if failure := failure_of(outcome.run):
        return run_error_reply(run_id, failure)
    return Reply(response(outcome))


@router.add("GET", "/responses/{response_id}", "app")
def retrieve_response(
    request: Request,
    response_id: str,
    stream: bool = False,
    starting_after: Annotated[int, Query(ge=-1)] = -1,
) -> Response:
    """The response as far as it has come, or its events after a `sequence_number`."""
    calls, run_id = calls_of(request), run_id_of(response_id)
    outcome = calls.rejoin(run_id)
    if stream:
        return EventStream(run_id, response_lines(calls, outcome, starting_after))
    return Reply(response(outcome))


@router.add("POST", "/responses/{response_id}/cancel", "app")
def cancel_response(request: Request, response_id: str) -> Response:
    """Stop the run. One that has ended stays as it is."""
    calls, run_id = calls_of(request), run_id_of(response_id)
    calls.cancel(run_id)
    return Reply(response(calls.outcome(run_id)))


def _call(body: Fields) -> Call:
    refuse_others(body, _HONOURED)
    if "message.output_text.logprobs" in (body.get("include", list) or ()):
        raise body.unsupported("include", "dago keeps no log probabilities")
    referred, items = _new_items(body)
    if any(item.get("type", str) == _APPROVAL for item in items):
        call = _answer(body, items)
    else:
        for item in items:
            if item.get("type", str) not in (None, "message"):
                raise item.unsupported("type", "input holds messages and answers to approvals")
        call = read_messages(body, "input", items)
    previous = body.get("previous_response_id", str)
    runs = {call.after, referred, previous and run_id_of(previous)} - {None, ""}
    if len(runs) > 1:
        raise body.wrong("input", "must refer to the one response that it follows")
    return replace(
        call,
        after=next(iter(runs), None),
        thread_id=_conversation(body),
        background=bool(body.get("background", bool)),
        echo={"previous_response_id": previous, "metadata": _metadata(body)},
    )


def _new_items(body: Fields) -> tuple[str | None, list[Fields]]:
    """The last run whose output is sent back, and what follows that. Its thread has the rest."""
    if isinstance(text := body.value.get("input"), str):
        return None, [Fields({"role": "user", "content": text})]
    items = body.children("input")
    for place, item in reversed(list(enumerate(items))):
        if known := ITEM_ID.fullmatch(item.get("id", str) or ""):
            return known["run"], items[place + 1 :]
        if item.get("type", str) == "item_reference":
            raise item.wrong("id", "must be that of an item from this server")
    return None, items


def _answer(body: Fields, items: Sequence[Fields]) -> Call:
    decisions: dict[int, Decision] = {}
    run_id = None
    for item in items:
        if item.get("type", str) != _APPROVAL:
            raise body.wrong("input", "must not hold a message beside answers to approvals")
        asked = ITEM_ID.fullmatch(item.need("approval_request_id", str))
        if not asked or asked["kind"] != "mcpr" or run_id not in (None, asked["run"]):
            raise item.wrong("approval_request_id", "must name a request of the last response")
        run_id, place = asked["run"], int(asked["place"])
        if place in decisions:
            raise item.wrong("approval_request_id", "is answered twice")
        approves, reason = item.need("approve", bool), item.get("reason", str)
        decisions[place] = Remark("reject", reason) if reason and not approves else approves
    return Call(agent=body.need("model", str), after=run_id, decisions=decisions)


def _conversation(body: Fields) -> str | None:
    if isinstance(body.value.get("conversation"), dict):
        return body.child("conversation").need("id", str)
    return body.get("conversation", str)


def _metadata(body: Fields) -> dict[str, str]:
    metadata = body.child("metadata")
    pairs = {name: metadata.need(name, str) for name in metadata.value}
    if len(pairs) > 16 or any(len(name) > 64 or len(text) > 512 for name, text in pairs.items()):
        raise body.wrong("metadata", "takes 16 names of 64 characters, with values of 512")
    return pairs
