"""`dago mcp-servers` on a vault."""

import pytest

from tests.support import faults
from tests.support.claude.projects import CRM, MODEL, is_post, tools
from tests.support.mcp_server import McpTestServer
from tests.support.projects import make_project, write_files
from tests.support.registry import tools_json

BEARER = ("--header", "Authorization=Bearer hush-hush-1")


def tokens(service):
    credentials = service.state.credentials.items()
    return {c["auth"]["mcp_server_url"]: service.state.tokens[key] for key, c in credentials}


def test_a_bearer_header_becomes_a_credential(dago, service):
    assert dago("mcp-servers", "list", "--json").ok().json["servers"] == []
    assert not service.writes
    added = dago("mcp-servers", "add", CRM, "--name", "crm", *BEARER).ok()
    assert tokens(service) == {CRM: "hush-hush-1"} and "hush" not in added.output
    updated = dago("mcp-servers", "update", "crm", "--header", "Authorization=Bearer two").ok()
    assert tokens(service) == {CRM: "two"} and "tools" not in added.stderr + updated.stderr
    dago("mcp-servers", "delete", "crm", "--yes").ok()
    assert tokens(service) == {}


def test_another_header_is_refused_before_any_write(dago, service):
    added = dago("mcp-servers", "add", CRM, "--header", "X-Key=hush-hush", "--json").exits(1)
    assert added.json["error"]["code"] == "unsupported" and not service.writes


def test_a_vault_cannot_forward_the_user(dago, service):
    dago("mcp-servers", "add", CRM, "--name", "crm", *BEARER).ok()
    writes = len(service.writes)
    for command in (("add", f"{CRM}/2"), ("update", "crm")):
        refused = dago("mcp-servers", *command, "--forward-user", "--json").exits(1)
        assert refused.json["error"]["code"] == "unsupported"
    assert len(service.writes) == writes


@pytest.mark.parametrize("how", [BEARER, (), ("--auth-type", "oauth")])
def test_a_renamed_server_keeps_all_else(dago, service, how):
    dago("mcp-servers", "add", CRM, *how).ok()
    before = dago("mcp-servers", "get", CRM).ok().json
    dago("mcp-servers", "update", CRM, "--name", "sales").ok()
    [after] = dago("mcp-servers", "list", "--json").ok().json["servers"]
    assert after == before | {"name": "sales", "updated_at": after["updated_at"]}


@pytest.mark.parametrize("when", [is_post("/vaults"), lambda r: r.body and "auth" in r.body])
def test_a_lost_reply_leaves_one_vault_and_one_credential(dago, service, when):
    faults.at(service, when, faults.drop_reply)
    dago("mcp-servers", "add", CRM, *BEARER).ok()
    assert (len(service.state.vaults), tokens(service)) == (1, {CRM: "hush-hush-1"})


def test_a_sync_settles_with_and_without_tokens(dago, service, tmp_path, monkeypatch):
    monkeypatch.setenv("CRM_TOKEN", "hush-hush-1")
    servers = {
        "crm": {"url": CRM, "headers": {"Authorization": "Bearer ${CRM_TOKEN}"}},
        "docs": {"url": "https://docs.invalid/mcp"},
    }
    write_files(tmp_path, {".mcp.json": {"mcpServers": servers}})
    dago("mcp-servers", "sync", "--yes").ok()
    assert dago("mcp-servers", "sync", "--json").ok().json["actions"] == []
    make_project(tmp_path / "a", {"tools.json": tools("search")}, model=MODEL)
    assert "no token" not in dago("deploy", "--dir", "a").ok().stderr


@pytest.mark.slow
def test_tools_and_their_lock_come_from_the_server_itself(dago, service, tmp_path):
    with McpTestServer() as mcp:
        make_project(tmp_path, {"tools.json": tools_json(mcp.url, "search")}, model=MODEL)
        dago("mcp-servers", "lock").ok()
        dago("mcp-servers", "add", mcp.url, "--name", "notes").ok()
        assert "search" in dago("mcp-servers", "tools", "notes").ok().stdout
    assert '"search"' in (tmp_path / "tools.lock").read_text()
