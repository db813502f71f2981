"""Sessions, transports and failures, between the real harness and a real MCP server."""

import asyncio

import httpx
import pytest
from mcp import MCPError
from starlette.responses import JSONResponse, PlainTextResponse

from dago_cli.core.secret import Secret
from dago_cli.ops.conversation import run_agent
from dago_cli.runtime.hooks import MAY_HAVE_RUN
from dago_cli.runtime.mcp import session as mcp_session
from tests.support.mcp_server import McpTestServer
from tests.support.model_server import call, delegate, steps
from tests.support.running import add_agent, by_role, said_by_tools, tools_json

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def _with_sessions():
    with McpTestServer("sessions") as streamable, McpTestServer("sse") as sse:
        yield {"sessions": streamable, "sse": sse}


@pytest.fixture
def server(request, _with_sessions, local):
    found = _with_sessions[getattr(request, "param", "sessions")]
    found.reset()
    local.registry.create(name="pages", url=found.url, headers={"X-Key": Secret("stored-key")})
    found.required_headers = {"X-Key": "stored-key"}
    return found


both_transports = pytest.mark.parametrize("server", ["sessions", "sse"], indirect=True)


def run(local, server):
    agent = add_agent(local, {"tools.json": tools_json(server, "search", "send")})
    return run_agent(local, agent, "Go.")


def once(server, app):
    """A step that calls `send`, which `app` answers in the server's place."""

    async def intercept(scope, receive, send):
        if scope["method"] != "POST":
            return await PlainTextResponse("", 405)(scope, receive, send)
        server.intercept = None
        return await app(scope, receive, send)

    def step(ask):
        server.intercept = intercept
        return call("send")

    return step


@both_transports
def test_a_run_and_its_subagents_share_one_session_and_the_next_run_has_its_own(
    local, model, server
):
    main = steps(call("send"), [call("search"), delegate("general-purpose")], said_by_tools)
    model.script = by_role(main, steps(call("search"), said_by_tools))
    assert run(local, server).response == "send done | search done | search done"
    run(local, server)
    first, second = set(server.sessions[:3]), set(server.sessions[3:])
    assert len(first) == len(second) == 1 and first != second


def test_the_session_is_ended_with_the_run(local, model, server, monkeypatch):
    monkeypatch.setattr(mcp_session, "_CLOSE_SECONDS", 60)
    model.play(call("send"), "Done.")
    run(local, server)
    headers = {"mcp-session-id": server.sessions[0], **server.required_headers}
    assert httpx.delete(server.url, headers=headers, timeout=60).status_code == 404


@pytest.mark.parametrize(
    ("server", "refusal"),
    [
        ("sessions", PlainTextResponse("", 404)),
        (
            "sessions",
            JSONResponse(
                {"jsonrpc": "2.0", "id": 1, "error": {"code": -32000, "message": "No session ID"}},
                400,
            ),
        ),
        ("sse", PlainTextResponse("", 404)),
    ],
    indirect=["server"],
)
def test_a_session_that_the_server_forgot_is_replaced_and_the_model_told(
    local, model, server, refusal
):
    model.play(call("search"), once(server, refusal), call("search"), "Done.")
    run(local, server)
    told = f"{mcp_session.RESTARTED}\nsend done"
    assert model.asks[-1].results == ["search done", told, "search done"]
    assert len(server.calls) == 3 and len(set(server.sessions)) == 2


def breaks_off(content_type):
    async def app(scope, receive, send):
        headers = [(b"content-type", content_type)]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        await send({"type": "http.response.body", "body": b" ", "more_body": True})

    return app


@pytest.mark.parametrize(
    ("server", "answer"),
    [
        ("sessions", breaks_off(b"application/json")),
        ("sessions", breaks_off(b"text/event-stream")),
        ("sessions", PlainTextResponse("", 504)),
        ("sessions", PlainTextResponse("", 202)),
        ("sessions", JSONResponse({"not": "MCP"})),
        ("sse", PlainTextResponse("", 502)),
    ],
    indirect=["server"],
)
def test_a_lost_reply_may_have_taken_effect_and_is_not_sent_again(local, model, server, answer):
    model.play(once(server, answer), call("search"), "Done.")
    run(local, server)
    lost, later = model.asks[-1].results
    assert MAY_HAVE_RUN in lost and later.endswith("search done")
    assert server.calls == [("search", {})]


def test_a_call_that_takes_too_long_may_have_taken_effect(local, model, server, monkeypatch):
    monkeypatch.setattr(mcp_session, "CALL_SECONDS", 0.05)
    server.set_tool("send", result=lambda _: asyncio.Event().wait())
    model.play(call("send"), said_by_tools)
    assert run(local, server).response == f"No reply came within 0.05 seconds. {MAY_HAVE_RUN}"


def test_a_call_to_a_server_that_is_gone_was_not_sent(local, model):
    def stop_and_call(ask):
        gone.__exit__()
        return call("send")

    with McpTestServer() as gone:
        local.registry.create(name="gone", url=gone.url)
        model.play(stop_and_call, said_by_tools)
        assert run(local, gone).response.startswith("The call was not sent")


@pytest.mark.parametrize("code", [-32602, -32000, -32001, -32042])
def test_a_protocol_error_keeps_its_message_without_secrets(local, model, server, code):
    def refuse(arguments):
        raise MCPError(code, "No order 7 for stored-key", {"field": "order"})

    server.set_tool("send", result=refuse)
    model.play(call("send"), said_by_tools)
    said = f'The call failed (error {code}): No order 7 for ***\nDetails: {{"field": "order"}}'
    assert run(local, server).response == said


@pytest.mark.parametrize("cursors", [["", "b", None], ["a", "b", "b"], ["a", "b", "a"]])
def test_an_empty_cursor_goes_on_and_a_repeated_one_ends_the_list(local, mcp, cursors):
    mcp.set_tool("third")
    mcp.cursors = cursors
    listed = local.registry.tools(local.registry.list()[0])
    assert [tool.name for tool in listed] == ["search", "send", "third"]
