"""Agents as the tools of an MCP server."""

from __future__ import annotations

import asyncio
import itertools
import json
import logging
from dataclasses import replace
from typing import Any

from mcp import MCPError, types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from pydantic import Field, ValidationError
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from dago_cli.core.errors import DagoError
from dago_cli.core.runs import ToolCall
from dago_cli.server.bodies import Body, Name, invalid, invalid_field
from dago_cli.server.errors import as_error, status_of
from dago_cli.service.applications.calls import Call, Calls
from dago_cli.service.applications.visibility import shown_error
from dago_cli.service.caller import Caller
from dago_cli.service.error_causes import cause_of
from dago_cli.service.service import Service
from dago_cli.version import __version__
from dago_cli.wire.runs import Run

PROGRESS_SECONDS = 10.0

# Python would print the SDK's warnings, which quote requests, among the server's JSON lines.
logging.getLogger("mcp").addHandler(logging.NullHandler())

Context = ServerRequestContext[Any]

_INPUT = {
    "type": "object",
    "properties": {
        "message": {"type": "string", "description": "What to say to the agent."},
        "thread": {
            "type": "string",
            "description": "The thread of an earlier result, to go on with that conversation.",
        },
    },
    "required": ["message"],
    "additionalProperties": False,
}
_OUTPUT = {
    "type": "object",
    "properties": {
        "status": {"enum": ["completed", "paused"]},
        "reply": {"type": "string"},
        "thread": {"type": "string"},
        "run": {"type": "string"},
        "pending": {
            "type": "array",
            "items": {"type": "object", "required": ["name", "args"]},
            "description": "The calls that wait for approval.",
        },
    },
    "required": ["status", "reply", "thread", "run", "pending"],
}
# Some clients accept a form that has no fields without showing it to anyone.
_APPROVAL = {
    "type": "object",
    "properties": {"approve": {"type": "boolean", "title": "Approve this call"}},
    "required": ["approve"],
}


class Arguments(Body):
    message: str
    thread: Name | None = Field(default=None, max_length=200)


class Exchange(Response):
    """The reply to one request. It has an MCP server of its own, so any replica can give it."""

    def __init__(self, request: Request, workspace: Service, caller: Caller) -> None:
        super().__init__()
        self._request, self._caller = request, caller
        self._calls = Calls(workspace, caller)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        server = Server(
            "dago",
            version=__version__,
            get_tool_input_schema=lambda name: _INPUT,
            on_list_tools=self._list_tools,
            on_call_tool=self._call_tool,
        )
        server.middleware.clear()  # it makes spans that quote errors
        manager = StreamableHTTPSessionManager(server, stateless=True)
        # When the client has gone, leaving this block cancels the handler.
        async with manager.run():
            await manager.handle_request(scope, receive, send)

    async def _list_tools(self, context: Context, params: object) -> types.ListToolsResult:
        try:
            agents = await run_in_threadpool(self._calls.agents)
        except Exception as cause:
            raise MCPError(types.INTERNAL_ERROR, self._shown(cause).message) from None
        about = {agent.document["name"]: agent.document.get("description") for agent in agents}
        tools = [
            types.Tool(
                name=name,
                description=description or f"Ask the agent {name}.",
                input_schema=_INPUT,
                output_schema=_OUTPUT,
            )
            for name, description in about.items()
        ]
        return types.ListToolsResult(tools=tools)

    async def _call_tool(
        self, context: Context, params: types.CallToolRequestParams
    ) -> types.CallToolResult | types.InputRequiredResult:
        try:
            call = self._read_call(context, params)
            if call.after and not call.decisions:  # a question was dismissed, so the pause stays
                return _result((await run_in_threadpool(self._calls.outcome, call.after)).run)
            run = await self._run(context, call)
        except Exception as cause:
            error = self._shown(cause)
            return _failure(error.code, error.message)
        if _waiting(run) and self._caller.may_approve and _can_ask(context):
            return _questions(params.name, run)
        return _result(run)

    def _read_call(self, context: Context, params: types.CallToolRequestParams) -> Call:
        try:
            arguments = Arguments.model_validate(params.arguments or {})
        except ValidationError as error:
            finding = error.errors()[0]
            raise invalid_field(finding["loc"], finding) from None
        if not arguments.message.strip():
            raise invalid("message must not be empty.")
        headers, in_meta = self._request.headers, (context.meta or {}).get("traceparent")
        call = Call(
            agent=params.name,
            traceparent=in_meta if isinstance(in_meta, str) else headers.get("traceparent"),
        )
        if params.request_state is None:
            return replace(
                call,
                prompt=arguments.message,
                thread_id=arguments.thread or None,
                idempotency_key=headers.get("idempotency-key"),
                digest=json.dumps(["mcp", params.name, arguments.message, arguments.thread]),
            )
        # The client repeats its call with the answers. Sent twice, they still make one run.
        decisions = _decisions(params.input_responses or {})
        answer = json.dumps(["mcp", params.name, params.request_state, decisions])
        return replace(
            call,
            after=params.request_state,
            decisions=decisions,
            idempotency_key=answer,
            digest=answer,
        )

    async def _run(self, context: Context, call: Call) -> Run:
        run_id = await run_in_threadpool(self._calls.start, call)
        progress = asyncio.create_task(_report_progress(context))
        try:
            return (await self._calls.wait(run_id, with_files=False)).run
        finally:
            progress.cancel()

    def _shown(self, cause: Exception) -> DagoError:
        error = as_error(cause)
        if status_of(error) >= 500:  # the request's own line will say 200
            telemetry = self._request.app.state.telemetry
            telemetry.log("mcp_failed", key=self._caller.name, cause=cause_of(cause))
        return shown_error(self._caller, error)


async def _report_progress(context: Context) -> None:
    """Clients give up on a call of which they hear nothing, most of them after a minute."""
    for count in itertools.count(1):
        await asyncio.sleep(PROGRESS_SECONDS)
        await context.session.report_progress(count)


def _can_ask(context: Context) -> bool:
    """Whether the client shows forms. Before 2026-07-28, a request does not say."""
    capabilities = context.session.client_capabilities
    modes = capabilities.elicitation if capabilities else None
    return modes is not None and (modes.form is not None or modes.url is None)


def _questions(agent: str, run: Run) -> types.InputRequiredResult:
    """Approval is a form for a person. Were it a tool, the calling model could approve."""
    forms = [
        types.ElicitRequestFormParams(
            message=_encodable(f"{agent} wants to call {_described(call)}"),
            requested_schema=_APPROVAL,
        )
        for call in _waiting(run)
    ]
    requests = {str(place): types.ElicitRequest(params=form) for place, form in enumerate(forms)}
    return types.InputRequiredResult(input_requests=dict(requests), request_state=run.id)


def _decisions(responses: types.InputResponses) -> dict[int, bool]:
    """The decision about each call by its place, or none at all if one is undecided."""
    decisions = {}
    for place in range(len(responses)):
        match responses.get(str(place)):
            case types.ElicitResult(action="accept", content={"approve": bool(approved)}):
                decisions[place] = approved
            case types.ElicitResult(action="decline"):
                decisions[place] = False
            case _:
                return {}
    return decisions


def _result(run: Run) -> types.CallToolResult:
    """Many clients show their model only the text, so that names the thread too."""
    if run.end is None:
        return _failure("not_paused", f"Run {run.id} did not end at a pause.")
    if run.end.error is not None:
        return _failure(
            run.end.error_code, run.end.error, f"run: {run.id}\nthread: {run.thread_id}"
        )
    waiting = _waiting(run)
    texts = [run.end.response]
    if waiting:
        calls = "\n".join(map(_described, waiting))
        texts.append(f"The agent is paused until a person approves or rejects:\n{calls}")
    result = {
        "status": "paused" if waiting else "completed",
        "reply": run.end.response,
        "thread": run.thread_id,
        "run": run.id,
        "pending": [{"name": call.name, "args": dict(call.args)} for call in waiting],
    }
    return types.CallToolResult(
        content=_content(*texts, f"thread: {run.thread_id}"),
        structured_content=json.loads(_encodable(json.dumps(result, ensure_ascii=False))),
    )


def _failure(code: str, message: str, *more: str) -> types.CallToolResult:
    return types.CallToolResult(content=_content(f"{code}: {message}", *more), is_error=True)


def _waiting(run: Run) -> list[ToolCall]:
    return [call for pause in run.end.interrupts for call in pause.calls] if run.end else []


def _described(call: ToolCall) -> str:
    return f"{call.name} with {json.dumps(dict(call.args), ensure_ascii=False)}"


def _content(*texts: str) -> list[types.ContentBlock]:
    return [types.TextContent(text=_encodable(text)) for text in texts if text]


def _encodable(text: str) -> str:
    """A model's text may hold half of a surrogate pair, which the SDK cannot send."""
    return text.encode(errors="replace").decode()
