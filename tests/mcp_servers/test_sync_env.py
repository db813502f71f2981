"""Syncing for one environment, and trying the headers that were stored."""

import json

import pytest

from dago_cli.core.urls import BUILTIN_SERVER
from tests.support.projects import make_project, write_files
from tests.support.registry import register, stored, without_invoke_permission

KEY = {"X-Key": "${NOTES_KEY}"}
WORKSPACE_ID = "11111111-1111-4111-8111-111111111111"


@pytest.fixture
def shared(tmp_path, mcp, other_mcp, monkeypatch):
    """The file names production's server, `mcp`. Staging has `other_mcp`."""
    toml = f'[env.production]\n[env.staging.mcp_urls]\n"{mcp.url}" = "{other_mcp.url}"\n'
    entry = {"url": f"${{NOTES_URL:-{mcp.url}/}}", "headers": KEY}
    write_files(tmp_path, {"dago.toml": toml, ".mcp.json": {"mcpServers": {"notes": entry}}})
    monkeypatch.setenv("NOTES_KEY", "the-staging-key")
    return tmp_path


def test_the_staging_key_goes_to_the_staging_url(servers, served, shared, mcp, other_mcp):
    assert other_mcp.url.removesuffix("/mcp") in servers("sync", "--env=staging").exits(4).stdout
    servers("sync", "--env=staging", "--yes").ok()
    assert stored(served) == [("notes", other_mcp.url, {"X-Key": "the-staging-key"})]
    assert not mcp.headers


@pytest.mark.parametrize("order", [("staging", "production"), ("production", "staging")])
def test_environments_in_one_workspace_leave_each_other_alone(
    servers, served, shared, mcp, other_mcp, monkeypatch, order
):
    for env in order * 2:
        monkeypatch.setenv("NOTES_KEY", f"{env}-key")
        result = servers("sync", "--env", env, "--yes", "--prune", "--force", "--json").ok()
    assert (result.json["changed"], result.json["kept"]) == (False, ["notes"])
    assert [name for name, _, _ in stored(served)] == ["notes", f"notes-{order[1]}"]
    assert {url.rstrip("/"): headers["X-Key"] for _, url, headers in stored(served)} == {
        mcp.url: "production-key",
        other_mcp.url: "staging-key",
    }


def test_the_environment_chooses_and_guards_the_workspace(servers, served, shared):
    toml = f'[env.dev]\nworkspace = "local"\n[env.live]\nworkspace_id = "{WORKSPACE_ID}"\n'
    write_files(shared, {"dago.toml": toml})
    servers("sync", "--env=dev", "--yes").ok()
    assert "notes" in servers("list", "-w", "local").ok().stdout
    refused = servers("sync", "--env=live", "--yes", "--json").exits(4)
    assert refused.json["error"]["code"] == "wrong_workspace"
    assert "Did you mean `live`?" in servers("sync", "--env=liv").exits(1).stderr
    assert not served.writes


def test_a_mapping_cannot_lead_the_workspaces_key_astray(servers, served, tmp_path, mcp):
    entry = {"url": BUILTIN_SERVER, "headers": {"X-Api-Key": "${LANGSMITH_API_KEY}"}}
    toml = f'[env.qa.mcp_urls]\n"{BUILTIN_SERVER}" = "{mcp.url}"\n'
    write_files(tmp_path, {"dago.toml": toml, ".mcp.json": {"mcpServers": {"tools": entry}}})
    refused = servers("sync", "--env=qa", "--yes", "--json").exits(4)
    assert refused.json["error"]["code"] == "credential_refused" and not served.writes


def test_written_tools_name_the_server_and_not_its_host(servers, shared):
    project = make_project(shared / "triage")
    servers("sync", "--env=staging", "--yes").ok()
    servers("tools", "notes", "--write", "--env=staging", "--dir", project).ok()
    tools = json.loads((project / "tools.json").read_bytes())["tools"]
    assert {tool["mcp_server_name"] for tool in tools} == {"notes"}


@pytest.mark.parametrize("hidden", [False, True])
@pytest.mark.parametrize("command", ["update", "sync"])
def test_a_header_that_the_server_refuses_is_stored_with_a_warning(
    servers, served, shared, mcp, monkeypatch, command, hidden
):
    def store(key):
        monkeypatch.setenv("NOTES_KEY", key)
        args = ["notes", "--header-env=X-Key=NOTES_KEY"] if command == "update" else []
        return servers(command, *args, "--yes", "--json").ok()

    mcp.required_headers = {"x-key": "the-right-key"}
    if command == "update":
        register(served, "notes", mcp.url)
    if hidden:
        served.middleware.append(without_invoke_permission)
    wrong = store("a-mistyped-key")
    assert "lists no tools with them" in wrong.stderr and "401" in wrong.stderr
    assert list(wrong.json["header_errors"]) == ["notes"]
    assert stored(served)[0][2] == {"X-Key": "a-mistyped-key"}
    if not hidden:
        right = store("the-right-key")
        assert (right.json["header_errors"], right.stderr) == ({}, "")
        mcp.headers.clear()
        assert not store("the-right-key").json["changed"] and not mcp.headers
