import asyncio
import sys

import pytest
from starlette.responses import HTMLResponse, RedirectResponse

from dago_cli.core.errors import MissingExtraError, WorkspaceError
from dago_cli.core.mcp import McpServer
from dago_cli.core.secret import Secret
from dago_cli.runtime.mcp import client as mcp_client
from tests.support.registry import register


def at(url):
    return McpServer(id="1", name="notes", url=url, headers={"X-Api-Key": Secret("the-secret")})


@pytest.mark.parametrize("status", [302, 307, 308])
def test_headers_do_not_follow_a_redirect_to_another_origin(mcp, other_mcp, status, capfd):
    mcp.intercept = RedirectResponse(other_mcp.url, status)
    with pytest.raises(WorkspaceError, match="redirects elsewhere"):
        mcp_client.list_tools(at(mcp.url))
    assert other_mcp.headers == []
    assert capfd.readouterr().err == ""


def test_a_redirect_within_the_origin_is_followed(mcp):
    assert len(mcp_client.list_tools(at(mcp.url + "/"))) == 2


def test_plain_http_does_not_go_through_a_proxy(mcp, other_mcp, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", other_mcp.url.removesuffix("/mcp"))
    assert len(mcp_client.list_tools(at(mcp.url))) == 2
    assert other_mcp.headers == []


def test_a_server_that_never_answers_is_given_up_on(mcp, monkeypatch):
    async def silent(scope, receive, send):
        while (await receive())["type"] != "http.disconnect":
            pass

    monkeypatch.setattr(mcp_client, "TIME_LIMIT", 0.2)
    mcp.intercept = silent
    with pytest.raises(WorkspaceError, match=r"no answer within 0\.2 seconds"):
        mcp_client.list_tools(at(mcp.url))


def test_an_endless_list_is_given_up_on(mcp, monkeypatch):
    monkeypatch.setattr(mcp_client, "MAX_TOOLS", 0)
    mcp.page_size = 1
    with pytest.raises(WorkspaceError, match="more than 0"):
        mcp_client.list_tools(at(mcp.url))


def test_a_web_page_is_not_quoted(mcp):
    mcp.intercept = HTMLResponse("<p>the-secret</p>")
    with pytest.raises(WorkspaceError, match="text/html") as caught:
        mcp_client.list_tools(at(mcp.url))
    assert "the-secret" not in str(caught.value)


def test_it_can_be_called_inside_an_event_loop(mcp):
    async def inside():
        return mcp_client.list_tools(at(mcp.url))

    assert len(asyncio.run(inside())) == 2


def test_health_tells_answering_refusing_and_unregistered_servers_apart(in_process, mcp, other_mcp):
    other_mcp.required_headers = {"X-Api-Key": "another"}
    register(in_process, "good", mcp.url)
    register(in_process, "bad", other_mcp.url)
    urls = [mcp.url, other_mcp.url, "https://unknown.example"]
    good, bad, unknown = in_process.workspace.registry.check(urls)
    assert (good.ok, bad.ok, unknown.ok) == (True, False, False)
    assert "(HTTP 401), and no header is stored" in bad.error
    assert "registered" in unknown.error


def test_without_the_extra_the_error_names_it(in_process, mcp, monkeypatch):
    monkeypatch.setitem(sys.modules, "dago_cli.runtime.mcp.client", None)
    with pytest.raises(MissingExtraError, match="`local` extra"):
        in_process.workspace.registry.tools(register(in_process, "notes", mcp.url))
