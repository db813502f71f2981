"""The registry as `dago serve` gives it to any client."""

import pytest

from tests.support.registry import register


def test_reads_return_header_values_in_a_bare_array(served, api):
    register(served, "notes", "https://notes.example", {"X-Api-Key": "secret"})
    (server,) = served.call("GET", f"/v1/{api}/mcp-servers").body
    assert server["headers"] == [{"key": "X-Api-Key", "value": "secret"}]
    assert "can_invoke" not in server


def test_tools_come_from_a_cache_until_a_refresh_or_an_update(served, mcp):
    server = register(served, "notes", mcp.url)

    def send(**query):
        body = served.call("GET", "/v1/fleet/mcp/tools", url=mcp.url + "/", **query).body
        return body["tools"][1]["description"], body["cached"]

    assert send() == ("Send a message.", False)
    mcp.set_tool("send", "Second.")
    assert send() == ("Send a message.", True)
    assert send(force_refresh="true") == ("Second.", False)
    mcp.set_tool("send", "Third.")
    served.call("PATCH", f"/v1/fleet/mcp-servers/{server.id}", {"headers": []})
    assert send() == ("Third.", False)


def test_a_server_cannot_be_renamed(served):
    server = register(served, "notes", "https://notes.example")
    renamed = served.call("PATCH", f"/v1/fleet/mcp-servers/{server.id}", {"name": "other"})
    assert renamed.body["name"] == "notes"


@pytest.mark.parametrize(
    ("method", "path", "body", "status"),
    [
        ("POST", "/v1/fleet/mcp-servers", {"name": "a"}, 400),
        ("POST", "/v1/fleet/mcp-servers", {"name": 1, "url": "https://a.example"}, 400),
        ("POST", "/v1/fleet/mcp-servers", {"name": "a", "url": "https://a", "headers": {}}, 400),
        ("POST", "/v1/fleet/auth-sessions", {}, 400),
        ("GET", "/v1/fleet/mcp/tools", None, 400),
        ("GET", "/v1/deepagents/mcp-servers/none", None, 404),
        ("DELETE", "/v1/fleet/mcp-servers/none", None, 404),
    ],
)
def test_errors_have_the_shape_of_the_mcp_routes(served, method, path, body, status):
    response = served.call(method, path, body)
    assert (response.status, sorted(response.body)) == (status, ["detail", "error"])
