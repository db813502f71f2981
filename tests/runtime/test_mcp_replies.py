"""A flawed entry or result costs only itself, on each transport."""

import asyncio
import gzip
import json
import tracemalloc

import pytest
from starlette.responses import Response

from dago_cli.core.errors import WorkspaceError
from dago_cli.core.mcp import McpServer
from dago_cli.runtime.hooks import MAY_HAVE_RUN
from dago_cli.runtime.mcp.replies import MAX_REPLY_BYTES
from dago_cli.runtime.mcp.session import McpSession
from tests.support.mcp_server import QUERY_SCHEMA, McpTestServer

OTHER_TRANSPORTS = [pytest.param(name, marks=pytest.mark.slow) for name in ("sessions", "sse")]


@pytest.fixture(scope="module", params=["stateless", *OTHER_TRANSPORTS])
def _server(request):
    with McpTestServer(request.param) as server:
        yield server


@pytest.fixture
def server(_server):
    _server.reset()
    return _server


def rewrite(server, marker, change):
    """Lets `change` spoil the result of each reply that holds the marker. The SDK never would."""

    def spoilt(line):
        start, brace, rest = line.partition(b"{")
        if marker not in line:
            return line
        message = json.loads(brace + rest)
        message["result"] = change(message["result"])
        return start + json.dumps(message).encode() + b"\n"

    async def app(scope, receive, send):
        async def altered(message):
            if "headers" in message:
                message["headers"] = [h for h in message["headers"] if h[0] != b"content-length"]
            if "body" in message:
                message["body"] = b"".join(map(spoilt, message["body"].splitlines(keepends=True)))
            await send(message)

        discovers = (b"mcp-method", b"server/discover") in scope["headers"]
        refused = discovers and server.transport == "sessions"
        await (Response(status_code=400) if refused else server._mcp)(scope, receive, altered)

    server.intercept = app


def in_session(server, work):
    async def run():
        session = McpSession(McpServer(id="1", name="test", url=server.url))
        try:
            async with asyncio.timeout(60):
                return await work(session)
        finally:
            await session.close()

    return asyncio.run(run())


def results_of(server, *names):
    async def work(session):
        return [await session.call(name, {}) for name in names]

    return in_session(server, work)


def test_a_flawed_entry_in_the_list_costs_nothing(server):
    flaws = [
        {"outputSchema": {"properties": {}}},
        {"outputSchema": "none"},
        {"inputSchema": {"properties": QUERY_SCHEMA["properties"], "required": True}},
        {"description": "Half an emoji: \ud83d, a whole one: 😀, and none: \\ud83d"},
        {"annotations": {"readOnlyHint": "perhaps", "idempotentHint": True}, "icons": 1},
        {"inputSchema": None, "description": ["Words."]},
    ]
    entries = [{"name": str(n), "inputSchema": QUERY_SCHEMA} | flaw for n, flaw in enumerate(flaws)]
    more = [None, {"description": "No name."}, *entries]
    rewrite(server, b"Search the notes", lambda page: page | {"tools": page["tools"] + more})
    tools = {tool.name: tool for tool in in_session(server, McpSession.tools)}
    assert list(tools) == ["search", "send", *"012345"]
    assert tools["search"].input_schema == QUERY_SCHEMA and tools["search"].read_only
    assert all(
        tools[name].input_schema["properties"] == QUERY_SCHEMA["properties"] for name in "012"
    )
    assert tools["3"].description == "Half an emoji: \ufffd, a whole one: 😀, and none: \\ud83d"
    assert tools["4"].annotations == {"idempotentHint": True}


SENT = {"type": "text", "text": "Sent."}
RESULTS = [
    ({"content": [SENT | {"text": "Cut \ud83d"}]}, "Cut \ufffd"),
    ({"content": [SENT | {"annotations": {"priority": 7}}]}, "Sent."),
    ({"content": [SENT, {"type": "json", "a": 1}]}, 'Sent.\n{"type": "json", "a": 1}'),
    (
        {"content": [{"type": "image", "data": "AAAA"}, SENT]},
        "[The tool gave image content that cannot be read.]\nSent.",
    ),
    ({"content": "Sent."}, "Sent."),
    ({"content": None, "structuredContent": {"a": 1}}, '{"a": 1}'),
    ({"content": [SENT], "structuredContent": [1]}, "Sent.\n[1]"),
    ({"content": [{"type": "text"}, SENT], "isError": True}, '{"type": "text"}\nSent.'),
]


def test_a_flawed_part_of_a_result_leaves_the_rest(server):
    left = [result for result, _ in RESULTS]
    rewrite(server, b"send done", lambda _: left.pop(0))
    results = results_of(server, *["send"] * len(RESULTS))
    assert [(result.content, result.failed) for result in results] == [
        (said, "isError" in sent) for sent, said in RESULTS
    ]


@pytest.mark.slow
def test_a_result_over_the_limit_fails_only_its_own_call(server):
    server.set_tool("send", result="x" * (MAX_REPLY_BYTES + 1))
    server.set_tool("search", result="y" * (MAX_REPLY_BYTES - 1000))
    over, under = results_of(server, "send", "search")
    assert over.failed and "over 16 MiB" in over.content and MAY_HAVE_RUN in over.content
    assert not under.failed and under.content.count("y") == MAX_REPLY_BYTES - 1000
    assert [name for name, _ in server.calls] == ["send", "search"]
    assert len(set(server.sessions)) == 1


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["application/json", "text/event-stream"])
def test_a_huge_reply_is_not_read_to_its_end_even_if_it_is_compressed(mcp, kind):
    packed = gzip.compress(b"data: " + b"x" * 8 * MAX_REPLY_BYTES, 1)
    mcp.intercept = Response(packed, headers={"content-encoding": "gzip"}, media_type=kind)
    tracemalloc.start()
    try:
        with pytest.raises(WorkspaceError, match="over 16 MiB"):
            in_session(mcp, McpSession.tools)
        assert tracemalloc.get_traced_memory()[1] < 4 * MAX_REPLY_BYTES
    finally:
        tracemalloc.stop()
