"""Who may call what, and what is recorded of it."""

import json
import re
from datetime import UTC, datetime

import httpx
import pytest
from starlette.routing import Mount

from dago_cli.core.roles import ROLES
from dago_cli.service.store.audit import read_audit
from dago_cli.service.store.keys import KeyStore
from tests.support.registry import register, stored

# Every route below its API's prefix, under the least role that may call it.
LEAST_ROLE = {
    None: ["GET /healthz", "GET /readyz"],
    "read": [
        "GET /metrics",
        "GET /agents",
        "GET /agents/ID",
        "GET /agents/ID/health",
        "GET /agents/ID/schedules",
        "GET /v1/platform/hub/repos/-/ID/directories",
        "GET /commits/-/ID",
        "GET /mcp-servers",
        "GET /mcp-servers/ID",
        "GET /mcp/tools",
        "GET /threads",
        "GET /threads/ID",
        "GET /threads/count",
        "POST /threads/search",
        "GET /v1/dago/threads",
        "GET /v1/dago/threads/ID",
        "GET /v1/dago/runs/ID/stream",
        "GET /v1/dago/usage",
        "GET /v1/dago/agents/ID/pause",
        "GET /v1/dago/agents/ID/memory",
        "GET /v1/dago/agents/ID/memory/file",
        "GET /v1/dago/agents/ID/schedules",
    ],
    "run": [
        "POST /agents/ID/a2a",
        "POST /threads",
        "PATCH /threads/ID",
        "POST /threads/bulk-modify",
        "POST /threads/ID/resolve-interrupt",
        "POST /threads/runs",
        "POST /threads/ID/runs",
        "POST /threads/ID/runs/stream",
        "POST /v1/dago/threads/ID/cancel",
        "POST /v1/dago/agents/ID/schedules/fire",
    ],
    "deploy": [
        "POST /agents",
        "PATCH /agents/ID",
        "DELETE /agents/ID",
        "POST /agents/ID/schedules",
        "PATCH /agents/ID/schedules/ID",
        "DELETE /agents/ID/schedules/ID",
        "POST /v1/platform/hub/repos/-/ID/directories/commits",
        "POST /mcp-servers",
        "PATCH /mcp-servers/ID",
        "DELETE /mcp-servers/ID",
        "POST /mcp-servers/ID/oauth-provider",
        "POST /auth-sessions",
        "GET /auth-sessions/ID",
        "DELETE /threads/ID",
        "DELETE /v1/dago/threads/ID",
        "POST /v1/dago/agents/ID/pause",
        "DELETE /v1/dago/agents/ID/pause",
        "DELETE /v1/dago/agents/ID/memory/file",
        "POST /v1/dago/agents/ID/schedules",
        "PATCH /v1/dago/agents/ID/schedules",
        "DELETE /v1/dago/agents/ID/schedules",
    ],
}
SERVERS = "/v1/fleet/mcp-servers"


@pytest.fixture
def clients(in_process):
    """One for each role, whose key has the role's name, and under None one without a key."""
    in_process.additions = True
    store = KeyStore(in_process.workspace.database)
    keys = {None: ""} | {role: store.add(role, role)[1].value for role in ROLES}
    place = {"base_url": in_process.endpoint, "transport": in_process.transport()}
    return {role: httpx.Client(headers={"X-Api-Key": key}, **place) for role, key in keys.items()}


def every_route(routes, prefix=""):
    for route in routes:
        if isinstance(route, Mount):
            yield from every_route(route.routes, prefix + route.path)
        else:
            yield route.method, re.sub(r"\{[^}]+\}", "ID", prefix + route.path)


@pytest.mark.slow
def test_each_route_takes_exactly_the_roles_that_the_table_gives(clients, in_process):
    least = {route: role for role, routes in LEAST_ROLE.items() for route in routes}
    order, met = list(clients), set()
    for method, path in every_route(in_process.app.app.routes):
        name = f"{method} {re.sub(r'^(/api)?/v1/(fleet|deepagents)|^/api(/v1(?=/c))?', '', path)}"
        assert name in least, f"Give {name} a role in LEAST_ROLE."
        met.add(name)
        for role, client in clients.items():
            status = client.request(method, path).status_code
            if order.index(role) >= order.index(least[name]):
                assert status not in (401, 403, 405, 500), (name, role)
            else:
                assert status == (403 if role else 401), (name, role)
    assert met == least.keys()


def test_a_revoked_or_expired_key_is_refused_at_once(clients, in_process):
    keys, client = KeyStore(in_process.workspace.database), clients["read"]
    assert client.get(SERVERS).status_code == 200
    keys.revoke("read")
    old = keys.add("old", "admin", datetime.now(UTC))[1].value
    for headers, word in (({}, "revoked"), ({"X-Api-Key": old}, "expired")):
        refused = client.get(SERVERS, headers=headers)
        assert (refused.status_code, word in refused.text) == (401, True)


def test_only_admin_sees_header_values(clients, in_process):
    server = register(in_process, "notes", "https://notes.example", {"X-Key": "hunter2"})
    one = f"{SERVERS}/{server.id}"
    for role in ROLES:
        replies = [clients[role].get(SERVERS), clients[role].get(one)]
        replies += [clients[role].patch(one, json={})] if role in ("deploy", "admin") else []
        assert {(r.status_code, "hunter2" in r.text) for r in replies} == {(200, role == "admin")}


def test_only_admin_sends_stored_headers_to_another_origin(clients, in_process):
    server = register(in_process, "notes", "https://notes.example", {"X-Key": "hunter2"})

    def move(role, url, **more):
        return clients[role].patch(f"{SERVERS}/{server.id}", json={"url": url, **more}).status_code

    assert move("deploy", "https://other.example") == 403
    assert move("deploy", "https://notes.example:8443", headers=None) == 403
    assert move("deploy", "https://notes.example/v2") == 200
    assert move("admin", "https://other.example") == 200
    assert stored(in_process) == [("notes", "https://other.example", {"X-Key": "hunter2"})]
    assert move("deploy", "https://third.example", headers=[]) == 200
    assert stored(in_process) == [("notes", "https://third.example", {})]


def test_the_keys_name_is_on_each_deploy_and_deletion(dago, served, monkeypatch, tmp_path):
    served.additions = True
    keys = KeyStore(served.workspace.database)

    def use(name, role):
        monkeypatch.setenv("LANGSMITH_API_KEY", keys.add(name, role)[1].value)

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
    entries = read_audit(served.workspace.database, limit=99)
    assert [(e.actor, e.action) for e in entries if e.subject == agent_id] == [
        ("release", "delete-agent"),
        ("release", "update-agent"),
        ("ci", "create-agent"),
    ]


def test_the_log_and_the_metrics_hold_nothing_that_a_caller_wrote(clients, in_process):
    admin = clients["admin"]
    admin.post("/v1/fleet/agents?name=private", json={"system_prompt": "private"})
    admin.request("PRIVATE", "/private")
    clients[None].get("/v1/fleet/agents/a", headers={"X-Api-Key": "private"})
    admin.get("/v1/fleet/agents/a")
    lines = [json.loads(line) for line in in_process.log]
    assert [(line["method"], line["route"], line["status"], line["key"]) for line in lines] == [
        ("POST", "/v1/fleet/agents", 422, "admin"),
        ("", "", 404, "admin"),
        ("GET", "", 401, None),
        ("GET", "/v1/fleet/agents/{agent_id}", 404, "admin"),
    ]
    metrics = admin.get("/metrics").text
    assert 'dago_requests_total{method="POST",route="/v1/fleet/agents",status="422"} 1.0' in metrics
    assert "private" not in (metrics + "".join(in_process.log)).lower()
