"""What only a remote registry meets: lost replies and other spellings."""

import pytest

from dago_cli.core.agent import Health, ServerHealth
from dago_cli.core.errors import OutcomeUnknownError, WorkspaceError
from dago_cli.providers.langsmith.registry import safe_health
from dago_cli.providers.table import connect
from tests.support import faults
from tests.support.registry import register, stored, without_invoke_permission
from tests.support.served import DropConnection, Response

URL = "https://notes.example/mcp"


@pytest.fixture
def registry(served):
    with connect(served.target("fleet")) as workspace:
        yield workspace.registry


def test_a_create_whose_reply_is_lost_is_found_and_not_resent(served, registry):
    def lose_reply(request, forward):
        response = forward(request)
        if request.method == "POST":
            raise DropConnection
        return response

    served.middleware.append(lose_reply)
    assert registry.create(name="notes", url=URL).name == "notes"
    assert stored(served) == [("notes", URL, {})]
    assert len(served.writes) == 1


def test_a_create_that_lands_late_is_found(served, registry):
    def land_late(request, forward):
        if request.method == "POST":
            return Response(b"gateway timeout", 504)
        if len(served.requests) == 3:
            register(served, "notes", URL)
        return forward(request)

    served.middleware.append(land_late)
    assert registry.create(name="notes", url=URL).url == URL
    assert len(served.writes) == 1


def test_a_create_that_cannot_be_found_is_reported_and_not_resent(served, registry):
    served.middleware.append(lambda r, go: Response(b"", 504) if r.method == "POST" else go(r))
    with pytest.raises(OutcomeUnknownError, match="may not have been registered"):
        registry.create(name="notes", url=URL)
    assert len(served.writes) == 1


def test_omitted_headers_are_unknown(served, registry):
    register(served, "notes", URL, {"X-Api-Key": "secret"})
    served.middleware.append(without_invoke_permission)
    (server,) = registry.list()
    assert (server.headers, server.can_invoke, server.as_json()["headers"]) == (None, False, None)


def test_a_health_error_is_masked_or_else_withheld(served, registry):
    register(served, "notes", URL, {"X-Who": "the-marker"})
    health = Health(False, (ServerHealth(URL, False, "rejected the-marker"),))
    assert safe_health(registry._session, health).servers[0].error == "rejected ***"
    served.middleware.append(lambda request, forward: Response(b"Forbidden", 403))
    assert "withheld" in safe_health(registry._session, health).servers[0].error


ONE = [{"id": "1", "name": "notes", "url": URL, "headers": None, "novel": True}]


@pytest.mark.parametrize(
    ("body", "names"),
    [(ONE, ["notes"]), ({"servers": ONE}, ["notes"]), ({"items": ONE}, ["notes"]), (b"null", [])],
)
def test_every_spelling_of_the_list_is_read(served, registry, body, names):
    served.middleware.append(lambda request, forward: Response(body))
    assert [server.name for server in registry.list()] == names


@pytest.mark.parametrize("body", [{"status": "ok"}, ["notes"], [{"name": "no id"}]])
def test_a_reply_that_is_no_list_of_servers_is_not_taken_for_an_empty_one(served, registry, body):
    served.middleware.append(lambda request, forward: Response(body))
    with pytest.raises(WorkspaceError, match="answer is not"):
        registry.list()


def test_a_bad_gateway_on_listing_tools_points_at_the_mcp_server(served, registry):
    server = register(served, "notes", URL)
    served.middleware.append(lambda request, forward: Response({"error": "upstream"}, 502))
    with pytest.raises(WorkspaceError) as caught:
        registry.tools(server)
    assert "MCP server is up" in caught.value.hint


def test_a_failing_mcp_server_is_asked_only_twice(dago, served):
    register(served, "dead", "https://dead.example/mcp")
    faults.at(served, lambda request: request.route == "/mcp/tools", faults.answer(502), times=9)
    dago("mcp-servers", "tools", "dead").exits(1)
    assert sum(request.route == "/mcp/tools" for request in served.requests) == 2
