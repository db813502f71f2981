"""What only shows over a real connection."""

import http.client
import ssl
import threading
from urllib.parse import urlsplit

import httpx
import pytest

from dago_cli.server import bodies
from dago_cli.server.listener import Listener
from tests.support import openapi
from tests.support.served import DropConnection, Request, Response

AGENTS = "/v1/deepagents/agents"
SERVERS, SERVER = "/v1/dago/mcp-servers", b'{"name": "a", "url": "https://a.example"}'


@pytest.mark.parametrize("key", [None, b"Bearer", b"Bearer wrong", "Bearer clé".encode()])
def test_every_request_without_the_key_is_401(own_server, key):
    with own_server.client(headers={} if key is None else {"Authorization": key}) as client:
        responses = [
            client.get(SERVERS),
            client.get("/no/such/route"),
            client.get("/metrics"),
            client.post(SERVERS, content=SERVER),
            client.post(SERVERS, content=b"{" * 1_000_000),
        ]
    assert [response.status_code for response in responses] == [401] * 5
    assert own_server.workspace.registry.list() == []


def test_a_body_that_is_announced_too_large_is_refused_unread(own_server):
    trust = ssl.create_default_context(cafile=own_server.cert)
    headers = {**own_server.key_header, "Content-Length": str(bodies.MAX_BODY_BYTES + 1)}
    with Listener(
        own_server.app, port=0, key_pair=own_server.cert.with_name("server.pem")
    ) as listener:
        connection = http.client.HTTPSConnection(urlsplit(listener.endpoint).netloc, context=trust)
        connection.request("POST", SERVERS, headers=headers)
        assert connection.getresponse().status == 413
        connection.close()


def test_a_body_without_a_length_is_bounded_too(own_server, monkeypatch):
    monkeypatch.setattr(bodies, "MAX_BODY_BYTES", 100)
    with own_server.client() as client:
        for size, status in ((100, 201), (101, 413), (500_000, 413)):
            content = iter([SERVER.ljust(size)])
            assert client.post(SERVERS, content=content).status_code == status


@pytest.mark.parametrize(("role", "status"), [(None, 401), ("read", 403)])
def test_a_refusal_waits_for_no_body(own_server, role, status):
    key = own_server.add_key(role) if role else "wrong"
    headers = {"Authorization": f"Bearer {key}", "Content-Length": "100"}
    with Listener(own_server.app, port=0, key_pair=None) as listener:
        connection = http.client.HTTPConnection(urlsplit(listener.endpoint).netloc, timeout=30)
        connection.request("POST", SERVERS, headers=headers)
        assert connection.getresponse().status == status
        connection.close()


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
