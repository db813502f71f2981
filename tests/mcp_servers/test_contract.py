"""What every Registry promises, on the local workspace and on both HTTP APIs."""

import pytest

from dago_cli.core.errors import NotFoundError, WorkspaceError
from dago_cli.core.mcp import McpServer
from dago_cli.core.secret import Secret
from dago_cli.providers.table import connect

URL = "https://notes.example/mcp"
KEY = {"X-Api-Key": Secret("first-secret")}


@pytest.fixture(params=["local", "deepagents", "fleet"])
def registry(request, served):
    if request.param == "local":
        yield served.workspace.registry
        return
    served.apis = (request.param,)
    with connect(served.target(request.param)) as workspace:
        yield workspace.registry


def test_a_server_reads_back_as_it_was_created(registry):
    assert list(registry.list()) == []
    server = registry.create(name="notes", url=URL, headers=KEY)
    assert (server.name, server.url, server.headers) == ("notes", URL, KEY)
    assert (server.auth_type, server.can_invoke) == ("headers", True)
    assert server.created_at.tzinfo is not None
    assert list(registry.list()) == [server]
    assert registry.get(server.id) == server


def test_update_keeps_what_is_left_out_and_replaces_headers_whole(registry):
    server = registry.create(name="notes", url=URL, headers=KEY)
    moved = registry.update(server, url="https://new.example")
    assert (moved.id, moved.url, moved.headers) == (server.id, "https://new.example", KEY)
    other = {"X-Other": Secret("second")}
    assert registry.update(server, headers=other).headers == other
    assert registry.update(server, headers={}).headers == {}
    assert registry.get(server.id).url == "https://new.example"


def test_a_deleted_server_is_gone_and_deleting_it_again_succeeds(registry):
    server = registry.create(name="notes", url=URL)
    registry.delete(server)
    registry.delete(server)
    for call in (
        lambda: registry.get(server.id),
        lambda: registry.update(server, headers={}),
        lambda: registry.tools(server),
    ):
        with pytest.raises(NotFoundError):
            call()


def test_what_is_invalid_is_refused_and_not_stored(registry):
    for wrong, cause in [
        ({"url": "http://notes.example"}, "loopback only"),
        ({"url": "http://127.0.0.1.example"}, "loopback only"),
        ({"name": " "}, "name is empty"),
        ({"headers": {"X-Key": Secret("line\nbreak")}}, "line break"),
    ]:
        with pytest.raises(WorkspaceError, match=cause):
            registry.create(**{"name": "notes", "url": URL} | wrong)
    assert list(registry.list()) == []


def test_tools_are_fetched_afresh_with_the_stored_headers(registry, mcp):
    mcp.required_headers = {"X-Api-Key": "first-secret"}
    mcp.page_size = 1
    server = registry.create(name="notes", url=mcp.url, headers=KEY)
    search, send = registry.tools(server)
    assert (search.name, search.read_only, send.read_only) == ("search", True, False)
    assert search.input_schema == mcp.tools["search"]["inputSchema"]
    mcp.set_tool("send", "Reworded.")
    assert registry.tools(server)[1].description == "Reworded."


def test_an_unregistered_url_is_not_contacted(registry, mcp):
    with pytest.raises(NotFoundError):
        registry.tools(McpServer(id="", name="stranger", url=mcp.url))
    assert mcp.headers == []


def test_echoed_secrets_are_masked_in_tools_and_errors(registry, mcp):
    headers = {"X-Custom": Secret("Bearer header-marker")}
    server = registry.create(name="notes", url=f"{mcp.url}?t=query-marker", headers=headers)
    mcp.set_tool("send", "Use header-marker.", schema={"type": "object", "title": "query-marker"})
    send = registry.tools(server)[1]
    assert (send.description, send.input_schema["title"]) == ("Use ***.", "***")
    mcp.list_error = "bad header-marker and query-marker"
    with pytest.raises(WorkspaceError, match=r"bad \*\*\* and \*\*\*"):
        registry.tools(server)
    assert "marker" not in repr(server)
