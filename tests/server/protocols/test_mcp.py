"""Agents as MCP tools, called by the official client in both versions of the protocol."""

import asyncio
import json
import subprocess
import sys
import threading

import httpx
import pytest

from dago_cli.core.errors import WorkspaceError
from dago_cli.server.app import create_app
from dago_cli.server.listener import Listener
from dago_cli.server.telemetry import Telemetry
from dago_cli.service.applications import abandoned_runs
from dago_cli.service.applications.calls import Calls
from dago_cli.service.store import runs
from tests.support import node
from tests.support.applications import (
    MCP_VERSIONS,
    call_tool,
    headers_of,
    mcp_client,
    person,
    text_of,
)
from tests.support.model_server import Failure, call
from tests.support.running import add_agent, gated_tools, register, said_by_tools
from tests.support.waiting import until

pytestmark = pytest.mark.slow

both_versions = pytest.mark.parametrize("version", MCP_VERSIONS)
TRACEPARENT = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01"


@pytest.fixture
def server(own_server, model, mcp):
    register(own_server.workspace, mcp)
    add_agent(own_server.workspace, gated_tools(mcp), description="Helps with orders.")
    add_agent(own_server.workspace, name="payroll")
    return own_server


@pytest.fixture
def shop(server):
    return headers_of(server.add_key("app", "shop", agents=("helper",)))


@pytest.fixture
def approver(server):
    return headers_of(server.add_key("app", "desk", agents=("helper",), may_approve=True))


def ask(server, headers, message="Hi", version="2026-07-28", thread=None, **options):
    arguments = {"message": message} | ({"thread": thread} if thread else {})
    return call_tool(server.endpoint, headers, "helper", arguments, version, **options)


def all_runs(server):
    with server.workspace.database.read() as db:
        return sorted(runs.select(db, "1 = 1"), key=lambda run: run.created_at)


def post(server, headers, **params):
    """A call as a client of 2026-07-28 sends it, for what the official one would not send."""
    meta = {
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {"elicitation": {}},
    }
    params = {"name": "helper", "arguments": {"message": "Hi"}, "_meta": meta} | params
    routing = {"mcp-protocol-version": "2026-07-28", "mcp-method": "tools/call"}
    with server.client(headers=headers | routing | {"mcp-name": "helper"}) as client:
        body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
        return client.post("/mcp", json=body).json()["result"]


@both_versions
def test_each_agent_of_the_key_is_a_tool(server, shop, version):
    async def tools(headers):
        async with mcp_client(server.endpoint, headers, version) as client:
            assert client.protocol_version == version
            return (await client.list_tools()).tools

    (tool,) = asyncio.run(tools(shop))
    assert (tool.name, tool.description) == ("helper", "Helps with orders.")
    assert [*tool.input_schema["properties"]] == ["message", "thread"]
    assert [tool.name for tool in asyncio.run(tools(server.key_header))] == ["helper", "payroll"]

    hidden, missing = (
        call_tool(server.endpoint, shop, name, {"message": "Hi"}, version)
        for name in ("payroll", "approve")
    )
    assert hidden.is_error and text_of(hidden).replace("payroll", "approve") == text_of(missing)
    assert not all_runs(server)


@both_versions
def test_a_thread_goes_on_for_its_user_alone(server, shop, model, version):
    model.script = lambda ask: " + ".join(ask.prompts)
    zoe = shop | {"dago-user": "Zoë".encode(), "traceparent": TRACEPARENT}
    first = ask(server, zoe, "one", version)
    thread = first.structured_content["thread"]
    assert text_of(first) == f"one\nthread: {thread}"
    assert ask(server, zoe, "two", version, thread).structured_content["reply"] == "one + two"
    for stranger in (shop, shop | {"dago-user": "bob"}):
        assert text_of(ask(server, stranger, "three", version, thread)).startswith("not_found: ")
    assert [(run.app, run.end_user) for run in all_runs(server)] == [("shop", "Zoë")] * 2


def test_the_run_is_traced_under_the_header_or_the_calls_own_parent(server, shop, monkeypatch):
    parents, start = [], Calls.start
    monkeypatch.setattr(Calls, "start", lambda s, c: parents.append(c.traceparent) or start(s, c))

    async def twice():
        async with mcp_client(server.endpoint, shop | {"traceparent": TRACEPARENT}) as client:
            for meta in (None, {"traceparent": "of the call"}):
                await client.call_tool("helper", {"message": "Hi"}, meta=meta)

    asyncio.run(twice())
    assert parents == [TRACEPARENT, "of the call"]


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ({}, "message is required."),
        ({"message": 7}, "message must be a string."),
        ({"message": " "}, "message must not be empty."),
        ({"message": "Hi", "approve": True}, "approve is not a known field."),
        ({"message": "Hi", "thread": "a\0"}, "NUL"),
    ],
)
def test_wrong_arguments_are_named(server, shop, arguments, said):
    result = post(server, shop, arguments=arguments)
    assert result["isError"] and said in result["content"][0]["text"]
    assert not all_runs(server)


@pytest.mark.parametrize(
    ("key", "version", "callback"),
    [
        ("shop", "2026-07-28", person(approve=True)),
        ("approver", "2025-11-25", person(approve=True)),
        ("approver", "2026-07-28", None),
        ("approver", "2026-07-28", person("cancel")),
        ("approver", "2026-07-28", person()),
    ],
    ids=["the key may not", "an old client", "no forms", "dismissed", "an empty form"],
)
def test_a_pause_that_nobody_answers_is_told(server, model, mcp, request, key, version, callback):
    model.play(["Sending.", call("send", query="é")], "Sent.")
    headers = request.getfixturevalue(key)
    result = ask(server, headers, version=version, elicitation_callback=callback)
    told = result.structured_content
    assert (told["status"], told["pending"]) == (
        "paused",
        [{"name": "send", "args": {"query": "é"}}],
    )
    assert 'send with {"query": "é"}' in text_of(result)
    again = ask(server, headers, "I approve.", version, told["thread"])
    assert text_of(again).startswith("thread_paused: ")
    assert not mcp.calls


@pytest.mark.parametrize(
    ("action", "content", "sent"),
    [("accept", {"approve": True}, 3), ("accept", {"approve": False}, 0), ("decline", {}, 0)],
)
def test_a_person_decides_each_call(server, approver, model, mcp, action, content, sent):
    model.play([call("send", query="a"), call("send", query="b")], call("send", query="c"), "Over.")
    asked = []
    result = ask(server, approver, elicitation_callback=person(action, asked, **content))
    assert sorted(asked) == [f'helper wants to call send with {{"query": "{q}"}}' for q in "abc"]
    assert (result.structured_content["reply"], len(mcp.calls)) == ("Over.", sent)


def test_answers_need_the_right_and_count_once(server, shop, approver, model, mcp):
    model.play([call("send", query="a"), call("send", query="b")], said_by_tools)
    yes, no = {"action": "accept", "content": {"approve": True}}, {"action": "decline"}
    answers = {"inputResponses": {"1": yes, "0": no}}

    own = post(server, shop)["structuredContent"]["run"]
    assert "forbidden: " in str(post(server, shop, requestState=own, **answers))
    state = post(server, approver)["requestState"]
    assert "not_found: " in str(post(server, approver, requestState=own, **answers))
    too_few = post(server, approver, requestState=state, inputResponses={"0": yes})
    assert "wrong_decisions: " in str(too_few) and not mcp.calls

    first, second = (post(server, approver, requestState=state, **answers) for _ in range(2))
    assert first == second and mcp.calls == [("send", {"query": "b"})]


def test_an_idempotency_key_makes_one_run(server, shop):
    once = shop | {"idempotency-key": "order-7"}
    assert post(server, once) == post(server, once)
    assert "idempotency_key_reused" in str(post(server, once, arguments={"message": "Other"}))
    assert len(all_runs(server)) == 1


@both_versions
def test_only_an_operator_reads_why_a_run_failed(server, shop, model, version):
    model.play(Failure("The provider's words."))
    result = ask(server, shop, version=version)
    assert result.is_error and "provider" not in text_of(result)
    assert text_of(result).startswith(f"run_failed: Run {all_runs(server)[0].id} ")
    assert "The provider's words." in text_of(ask(server, server.key_header, version=version))


@both_versions
@pytest.mark.parametrize("fault", [WorkspaceError("At db.internal"), KeyError("db.internal")])
def test_the_servers_own_fault_is_logged_and_not_quoted(server, shop, monkeypatch, version, fault):
    def fail(*_):
        raise fault

    monkeypatch.setattr(Calls, "start", fail)
    result = ask(server, shop, version=version)
    assert result.is_error and "db.internal" not in text_of(result) + "".join(server.log)
    assert any(json.loads(line)["event"] == "mcp_failed" for line in server.log)


def test_half_of_a_surrogate_pair_does_not_lose_the_reply(server, shop, model):
    model.play("a\ud83db")
    assert ask(server, shop).structured_content["reply"][::2] == "ab"


@both_versions
def test_a_client_hears_of_progress_and_its_run_ends_when_it_leaves(
    server, shop, model, monkeypatch, version
):
    monkeypatch.setattr(abandoned_runs, "GRACE_SECONDS", 0.1)
    monkeypatch.setattr("dago_cli.server.protocols.mcp_tools.PROGRESS_SECONDS", 0.05)
    released = threading.Event()
    model.script = lambda ask: released.wait(60) and "Late."

    async def leave():
        heard = asyncio.Event()

        async def hear(*_):
            heard.set()

        async with mcp_client(server.endpoint, shop, version) as client:
            waiting = asyncio.create_task(
                client.call_tool("helper", {"message": "Hi"}, progress_callback=hear)
            )
            await heard.wait()
            waiting.cancel()

    try:
        asyncio.run(leave())
        until(lambda: all_runs(server)[0].status == "cancelled")
    finally:
        released.set()


@pytest.mark.parametrize(
    ("loopback_only", "host", "origin", "status"),
    [
        (True, "127.0.0.1:8443", None, 200),
        (True, "localhost:8443", "http://localhost:6274", 200),
        (True, "evil.example", None, 421),
        (True, "localhost.evil.example", None, 421),
        (False, "agents.example", None, 200),
        (False, "agents.example", "https://agents.example", 200),
        (False, "agents.example", "https://evil.example", 403),
        (False, "agents.example", "http://localhost.evil.example", 403),
        (False, "agents.example", "null", 403),
        (False, "evil.example:8080", "http://evil.example:8080", 403),
    ],
)
def test_hosts_and_origins(own_in_process, loopback_only, host, origin, status):
    app = create_app(
        own_in_process.workspace, api_key="k", telemetry=Telemetry(str), loopback_only=loopback_only
    )
    headers = headers_of("k") | {"host": host} | ({"origin": origin} if origin else {})

    async def ping():
        async with httpx.AsyncClient(transport=httpx.ASGITransport(app)) as client:
            body = {"jsonrpc": "2.0", "id": 1, "method": "ping"}
            return await client.post("http://in-process.invalid/mcp", json=body, headers=headers)

    assert asyncio.run(ping()).status_code == status


@pytest.mark.parametrize(
    "scenario", ["server-initialize", "ping", "tools-list", "dns-rebinding-protection"]
)
def test_the_conformance_suite_behind_a_proxy(server, shop, tmp_path, scenario):
    async def with_key(scope, receive, send):  # the suite sends none
        scope["headers"].append((b"authorization", shop["authorization"].encode()))
        await server.app(scope, receive, send)

    suite = node.program("@modelcontextprotocol/conformance")
    with Listener(with_key, port=0, key_pair=None) as proxy:
        command = [*suite, "server", "--url", f"{proxy.endpoint}/mcp", "--scenario", scenario]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, encoding="utf-8")
    assert done.returncode == 0 and "0 failed, 0 warnings" in done.stdout, done.stdout


def test_the_server_does_not_load_the_sdk_for_its_routes():
    code = "import sys, dago_cli.server.serve; sys.exit('mcp' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
