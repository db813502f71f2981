"""The registry of MCP servers through dago's own API."""

import pytest

from dago_cli.core.errors import AuthError, NotFoundError, WorkspaceError
from dago_cli.core.roles import ROLES
from dago_cli.core.secret import Secret
from dago_cli.mcp_servers.changes import add_server
from dago_cli.service.store.audit import read_audit
from tests.support import faults
from tests.support.registry import register, stored

URL = "https://notes.example/mcp"


@pytest.fixture
def server(own_in_process):
    return own_in_process


@pytest.fixture
def registries(server):
    return {role: server.connect(server.add_key(role)).registry for role in ROLES}


def test_a_server_is_added_changed_and_deleted_under_the_keys_name(server, registries):
    registry = registries["deploy"]
    added = registry.create(name="notes", url=URL, headers={"X-Key": Secret("one")})
    registry.update(added, headers={"X-Key": Secret("two")})
    assert stored(server) == [("notes", URL, {"X-Key": "two"})]
    for _ in range(2):
        registry.delete(added)
    with pytest.raises(NotFoundError):
        registry.get(added.id)
    entries = read_audit(server.workspace.database, limit=9, actor="deploy")
    assert [entry.action.split("-")[0] for entry in entries] == ["delete", "update", "add"]


def test_a_key_is_sent_only_the_secrets_that_its_role_may_read(server, registries):
    made = register(server, "notes", f"{URL}?key=Zk3x9QpL0aB7", {"X-Key": "hunter2"})
    replies = []
    server.middleware.append(lambda request, go: replies.append(go(request)) or replies[-1])
    for role, registry in registries.items():
        replies.clear()
        registry.list()
        registry.get(made.id)
        if role in ("deploy", "admin"):
            registry.update(made)
        assert {"hunter2" in str(reply) for reply in replies} == {role == "admin"}
        assert {"Zk3x" in str(reply) for reply in replies} == {role in ("deploy", "admin")}


def test_only_admin_sends_stored_headers_to_another_origin(server, registries):
    made = register(server, "notes", URL, {"X-Key": "hunter2"})
    for elsewhere in ("https://other.example", "https://notes.example:8443"):
        with pytest.raises(AuthError, match="stored headers"):
            registries["deploy"].update(made, url=elsewhere)
    registries["deploy"].update(made, url=f"{URL}/v2")
    registries["admin"].update(made, url="https://other.example")
    assert stored(server) == [("notes", "https://other.example", {"X-Key": "hunter2"})]
    registries["deploy"].update(made, url="https://third.example", headers={})
    assert stored(server) == [("notes", "https://third.example", {})]


def test_no_server_is_added_at_or_moved_to_a_url_that_is_taken(server):
    registry = server.connect().registry
    registry.create(name="a", url=URL)
    other = registry.create(name="b", url=f"{URL}/b")
    for write in (
        lambda: registry.create(name="c", url=f"{URL}/"),
        lambda: registry.update(other, url=URL),
    ):
        with pytest.raises(WorkspaceError) as caught:
            write()
        assert (caught.value.code, caught.value.status) == ("server_exists", 409)


def test_an_add_whose_reply_is_lost_registers_one_server(server):
    faults.at(server, faults.is_write, faults.drop_reply)
    add_server(server.connect().registry, name="a", url=URL, headers={}, auth_type="headers")
    assert stored(server) == [("a", URL, {})]


@pytest.mark.slow
def test_tools_are_listed_and_a_failing_mcp_server_is_asked_once(server, mcp):
    registry = server.connect().registry
    good, bad = (register(server, name, mcp.url + end) for name, end in [("a", ""), ("b", "/no")])
    assert registry.tools(good) == tuple(server.workspace.registry.tools(good))
    server.requests.clear()
    with pytest.raises(WorkspaceError) as caught:
        registry.tools(bad)
    assert (caught.value.status, len(server.requests)) == (424, 1)
