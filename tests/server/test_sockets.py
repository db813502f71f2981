"""What only shows over a real connection."""

import http.client
import ssl
from urllib.parse import urlsplit

import pytest

from dago_cli.server import bodies
from dago_cli.server.listener import Listener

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
