"""Who may call which route."""

import re
from datetime import UTC, datetime

import httpx
import pytest

from dago_cli.server.app import ROUTES
from dago_cli.service.store.audit import read_audit
from dago_cli.service.store.keys import KeyStore

# For each least role, the roles that may call the route. None stands for no key.
ADMITTED = {
    None: {None, "app", "read", "run", "deploy", "admin"},
    "app": {"app", "run", "deploy", "admin"},
    "read": {"read", "run", "deploy", "admin"},
    "run": {"run", "deploy", "admin"},
    "deploy": {"deploy", "admin"},
    "admin": {"admin"},
}
SERVERS = "/v1/dago/mcp-servers"


@pytest.fixture
def clients(own_in_process):
    """One for each role, whose key has the role's name, and under None one without a key."""
    store = KeyStore(own_in_process.workspace.database)
    place = {"base_url": own_in_process.endpoint, "transport": own_in_process.transport()}
    clients = {None: httpx.Client(**place)}
    for role in filter(None, ADMITTED):
        key = store.add(role, role, agents=("helper",) if role == "app" else ())[1].value
        clients[role] = httpx.Client(headers={"Authorization": f"Bearer {key}"}, **place)
    return clients


@pytest.fixture
def table(clients):
    """The least role of each method and path, as /openapi.json gives it."""
    paths = clients[None].get("/openapi.json").json()["paths"]
    return {
        (method.upper(), path): operation.get("x-role")
        for path, operations in paths.items()
        for method, operation in operations.items()
    }


@pytest.mark.slow
def test_each_route_takes_exactly_the_roles_that_the_table_gives(clients, table):
    assert table.keys() == {(m, route.path_format) for route in ROUTES for m in route.methods}
    for (method, path), least in table.items():
        for role, client in clients.items():
            status = client.request(method, re.sub(r"\{[^}]+\}", "ID", path)).status_code
            if role in ADMITTED[least]:
                assert status not in (401, 403, 500), (method, path, role)
            else:
                assert status == (403 if role else 401), (method, path, role)


@pytest.mark.slow
def test_no_route_asks_for_less_than_its_kind_needs(table):
    assert {path for (_, path), role in table.items() if role is None} == {
        "/healthz",
        "/readyz",
        "/openapi.json",
    }
    for (method, path), role in table.items():
        if not path.startswith("/v1/dago/"):
            continue
        is_about_runs = re.match(r"/v1/dago/(threads|runs)|.*/fire$", path)
        if method == "GET":
            least = "read"
        elif is_about_runs and method != "DELETE":
            least = "run"
        else:
            least = "deploy"
        assert ADMITTED[role] <= ADMITTED[least], (method, path)


def test_a_revoked_or_expired_key_is_refused_at_once(clients, own_in_process):
    keys, client = KeyStore(own_in_process.workspace.database), clients["read"]
    assert client.get(SERVERS).status_code == 200
    keys.revoke("read")
    old = keys.add("old", "admin", datetime.now(UTC))[1].value
    for headers, word in (({}, "revoked"), ({"Authorization": f"bearer {old}"}, "expired")):
        refused = client.get(SERVERS, headers=headers)
        assert (refused.status_code, word in refused.text) == (401, True)


def test_the_keys_name_is_on_each_deploy_and_deletion(dago, own_server, monkeypatch, tmp_path):
    def use(name, role):
        monkeypatch.setenv("DAGO_API_KEY", own_server.add_key(role, name))

    dago("init", "--dir", ".").ok()
    use("ci", "deploy")
    dago("deploy").ok()
    (tmp_path / "AGENTS.md").write_text("Changed.")
    use("viewer", "read")
    dago("plan", "--check").exits(3)
    assert "needs the role deploy" in " ".join(dago("deploy").exits(1).stderr.split())
    use("release", "deploy")
    agent_id = dago("deploy", "--json").ok().json["agent_id"]
    assert [entry["key"] for entry in dago("history", "--json").ok().json["history"]] == [
        "release",
        "ci",
    ]
    assert "key release" in dago("history").ok().stdout
    dago("agents", "delete", agent_id, "--yes").ok()
    entries = read_audit(own_server.workspace.database, limit=99)
    assert [(e.actor, e.action) for e in entries if e.subject == agent_id] == [
        ("release", "delete-agent"),
        ("release", "update-agent"),
        ("ci", "create-agent"),
    ]
