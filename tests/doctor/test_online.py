import socket
from datetime import UTC, datetime

import pytest

from dago_cli.core.secret import Secret
from dago_cli.doctor.online import judge_clock
from tests.support.mcp_server import McpTestServer
from tests.support.projects import make_project
from tests.support.served import error_response
from tests.support.tunnel import tunnel_proxy

ID = "0123456789abcdef0123456789abcdef"


def test_a_healthy_workspace_passes_every_layer_and_is_only_read(doctor, served, api, tmp_path):
    make_project(tmp_path)
    report = doctor("--online")
    layers = {"connection", "clock", "key", "workspace", "api", "duplicates", "mcp"}
    assert layers <= set(report.having("ok")) and api in report.text("api")
    assert not served.writes


def test_dns(doctor, served, monkeypatch):
    monkeypatch.setenv("LANGSMITH_ENDPOINT", "https://nowhere.invalid/hunter2")
    assert doctor("--online").having("fail") == ["dns"]


def test_nothing_listening(doctor, served, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as closed:
        monkeypatch.setenv("LANGSMITH_ENDPOINT", f"https://127.0.0.1:{closed.getsockname()[1]}")
    assert doctor("--online").having("fail") == ["connection"]


def test_a_private_ca_fails_with_advice_and_passes_once_trusted(dago, doctor, served, monkeypatch):
    monkeypatch.delenv("SSL_CERT_FILE")
    report = doctor("--online")
    assert report.having("fail") == ["tls"] and "SSL_CERT_FILE" in report.text("tls")
    assert "SSL_CERT_FILE" in dago("agents", "list").exits(1).stderr

    monkeypatch.setenv("SSL_CERT_FILE", str(served.cert))
    assert doctor("--online").having("fail") == []
    dago("agents", "list").ok()


def test_a_proxy_fails_with_advice_and_passes_once_right(dago, doctor, served, monkeypatch):
    with tunnel_proxy("me:hunter2") as proxy:
        monkeypatch.setenv("HTTPS_PROXY", f"http://me:not-hunter2@{proxy.address}")
        report = doctor("--online")
        assert report.having("fail") == ["proxy"] and "407" in report.text("proxy")
        refused = dago("agents", "list").exits(1)
        assert "HTTPS_PROXY" in refused.stderr and "hunter2" not in refused.output
        assert not served.requests

        monkeypatch.setenv("HTTPS_PROXY", f"http://me:hunter2@{proxy.address}")
        assert doctor("--online").having("fail") == []
        proxy.tunnels.clear()
        dago("agents", "list").ok()
        assert set(proxy.tunnels) == {served.endpoint.removeprefix("https://")}


@pytest.mark.parametrize(
    ("name", "value", "proxied"),
    [
        ("NO_PROXY", "localhost,fd00::/8,[::1],10.0.0.0/8", True),
        ("NO_PROXY", "[::1], 127.0.0.1", False),
        ("NO_PROXY", "*", False),
        ("ALL_PROXY", "socks5://127.0.0.1:1", True),
        ("HTTP_PROXY", "nonsense://", True),
    ],
)
def test_other_proxy_settings_do_no_harm(dago, served, monkeypatch, name, value, proxied):
    with tunnel_proxy("me:hunter2") as proxy:
        monkeypatch.setenv("HTTPS_PROXY", f"me:hunter2@{proxy.address}")
        monkeypatch.setenv(name, value)
        dago("agents", "list").ok()
        assert bool(proxy.tunnels) == proxied


def test_a_wrong_key(doctor, served, monkeypatch):
    monkeypatch.setenv("LANGSMITH_API_KEY", "wrong-hunter2")
    assert doctor("--online").having("fail") == ["key"]


def test_the_network_is_checked_even_without_a_key(doctor, served, monkeypatch):
    monkeypatch.delenv("LANGSMITH_API_KEY")
    report = doctor("--online")
    assert report.having("fail") == ["credentials"] and "connection" in report.having("ok")


def test_a_forbidden_workspace(doctor, served):
    served.middleware.append(lambda request, forward: error_response(403, "forbidden", "No."))
    report = doctor("--online")
    assert report.having("fail") == ["workspace"]
    assert "LANGSMITH_WORKSPACE_ID" in report.text("workspace")


def test_an_api_that_is_not_served(doctor, served, monkeypatch):
    served.apis = ("deepagents",)
    monkeypatch.setenv("DAGO_API", "fleet")
    report = doctor("--online")
    assert report.having("fail") == ["api"] and "DAGO_API" in report.text("api")


def test_a_remembered_fallback_is_put_to_the_test(dago, doctor, served):
    served.apis = ("deepagents",)
    dago("agents", "list").ok()
    served.apis = ("deepagents", "fleet")
    assert "fleet" in doctor("--online").text("api")


def test_a_base_path_stays_hidden_even_when_the_server_repeats_it(doctor, served, monkeypatch):
    served.check_contract = False
    served.middleware.append(lambda request, _: error_response(404, "none", f"No {request.path}"))
    monkeypatch.setenv("LANGSMITH_ENDPOINT", f"{served.endpoint}/hunter2/api/v1")
    assert doctor("--online").having("fail") == ["api"]


@pytest.mark.parametrize(
    ("time", "status", "words"),
    [
        ("12:00:20", "ok", "agrees"),
        ("11:58:00", "warn", "2 min ahead"),
        ("13:00:00", "fail", "behind"),
    ],
)
def test_clock_skew(time, status, words):
    found = judge_clock(f"Mon, 05 Jan 2026 {time} GMT", datetime(2026, 1, 5, 12, tzinfo=UTC))
    assert found.status == status and words in found.message


def test_duplicates_come_with_the_command_that_removes_them(doctor, served, tmp_path):
    make_project(tmp_path, extras={"dago_deployment_id": ID})
    first, second = (served.add_agent(settings={"extras.dago_deployment_id": ID}) for _ in "12")
    report = doctor("--online")
    assert report.having("fail") == ["duplicates"]
    assert f"delete {second.id}" in report.text("duplicates")
    assert f"delete {first.id}" not in report.text("duplicates")


def test_each_mcp_server_gets_its_own_verdict(doctor, served, tmp_path):
    with McpTestServer() as mcp:
        uses = {
            f"{mcp.url}?a=hunter2-query": "search",
            f"{mcp.url}?b=1": "vanished",
            f"{mcp.url}/hunter2": "broken",
            f"{mcp.url}/unregistered-hunter2": "absent",
        }
        for url in list(uses)[:3]:
            served.workspace.registry.create(name="s", url=url, headers={"X-A": Secret("hunter2")})
        tools = [{"name": name, "mcp_server_url": url} for url, name in uses.items()]
        make_project(tmp_path, {"tools.json": {"tools": tools}})
        found = [finding for finding in doctor("--online") if finding["check"] == "mcp"]
    assert [finding["status"] for finding in found] == ["ok", "fail", "fail", "fail"]
    assert "not offer vanished" in found[1]["message"] and "not registered" in found[3]["message"]
