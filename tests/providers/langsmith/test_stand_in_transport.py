"""What the stand-in offers to other tests: streams, middleware and the check of the contract."""

import threading

import httpx
import pytest

from tests.support import openapi
from tests.support.served import DropConnection, Request, Response

AGENTS = "/v1/deepagents/agents"


def test_a_stream_arrives_as_it_is_made_and_holds_up_nobody(served):
    go_on = threading.Event()

    def events():
        yield b"first\n"
        go_on.wait(30)
        yield b"second\n"

    served.middleware.append(lambda r, forward: forward(r) if r.api else Response(stream=events()))
    with served.client() as client, client.stream("GET", "/events") as response:
        lines = response.iter_lines()
        assert (response.headers["content-type"], next(lines)) == ("text/event-stream", "first")
        assert client.get(AGENTS).status_code == 200
        go_on.set()
        assert list(lines) == ["second"]


def test_a_stream_goes_on_when_the_client_leaves(served):
    left, finished = threading.Event(), threading.Event()

    def events():
        yield b"first\n"
        left.wait(30)
        yield from [b"more\n"] * 50
        finished.set()

    served.middleware.append(lambda request, forward: Response(stream=events()))
    with served.client() as client, client.stream("GET", "/events") as response:
        next(response.iter_lines())
    left.set()
    assert finished.wait(30)


def test_middleware_can_lose_a_reply_after_the_write(served, in_process):
    def lose_reply(request, forward):
        forward(request)
        raise DropConnection

    without_socket = httpx.Client(base_url=in_process.endpoint, transport=in_process.transport())
    for server, client in ((served, served.client()), (in_process, without_socket)):
        server.middleware.append(lose_reply)
        with client, pytest.raises(httpx.TransportError):
            client.post(AGENTS, json={"name": "a"}, headers={"X-Api-Key": server.api_key})
        assert (len(server.agents), [write.body for write in server.writes]) == (1, [{"name": "a"}])


@pytest.mark.skipif(openapi.FOLDER is None, reason="DAGO_TEST_CONTRACT is not set")
@pytest.mark.parametrize(
    ("method", "path", "query", "body", "problem"),
    [
        ("PUT", AGENTS, {}, None, "no such route"),
        ("GET", AGENTS, {"page_size": "101"}, None, "maximum"),
        ("GET", AGENTS, {"audience": "tenant"}, None, "audience"),
        ("GET", "/v1/fleet/mcp/tools", {}, None, "'url' is a required"),
        ("GET", "/commits/-/id", {"page": "1"}, None, "page"),
        ("POST", AGENTS, {}, {"name": "a", "model": {"id": "a:b"}}, "model"),
        ("POST", AGENTS, {}, {"name": "a", "files": {"a": {"mode": 1}}}, "mode"),
        ("PATCH", "/v1/fleet/agents/id", {}, {"description": None}, "None is not"),
    ],
)
def test_the_contract_check_notices(method, path, query, body, problem):
    request = Request(method=method, path=path, query=query, body=body)
    assert problem in "".join(openapi.violations(request))
