"""How the inputs, dago.toml and a runner's own config choose the workspace."""

import os
import sys
from pathlib import Path

import pytest

from dago_cli.config.resolve import Resolver
from dago_cli.core.urls import BUILTIN_SERVER
from tests.support.projects import make_project, write_files

STAGING = "11111111-1111-4111-8111-111111111111"
OTHER = "22222222-2222-4222-8222-222222222222"


@pytest.fixture(autouse=True)
def _staging(project, tmp_path):
    table = f'[env.staging]\nworkspace = "staging"\nworkspace_id = "{STAGING}"\n'
    write_files(tmp_path, {"dago.toml": table, ".mcp.json": {"mcpServers": {}}})


@pytest.fixture
def configured(served, monkeypatch):
    """The config of a self-hosted runner."""
    path = Path(os.environ["DAGO_CONFIG"])
    settings = (
        f'endpoint = "{served.endpoint}"\nworkspace_id = "{STAGING}"\napi_key_env = "OWN_KEY"'
    )
    write_files(path.parent, {path.name: f"[workspaces.staging]\n{settings}\n"})
    monkeypatch.setenv("OWN_KEY", served.api_key)
    return path


def test_the_inputs_serve_as_a_workspace_that_the_runner_lacks(action, served, tmp_path):
    make_project(tmp_path / "billing")
    action("deploy", dir=".", all=True, env="staging", workspace_id=STAGING).ok()
    assert sorted(agent.name for agent in served.agents) == ["billing-staging", "triage-staging"]
    assert {request.headers["x-tenant-id"] for request in served.requests} == {STAGING}
    assert not Path(os.environ["DAGO_CONFIG"]).exists()
    action("doctor", env="staging", workspace_id=STAGING).ok()
    action("mcp-sync", dir=".", env="staging", workspace_id=STAGING).ok()


@pytest.mark.parametrize("key", ["LANGSMITH_API_KEY", "LANGCHAIN_API_KEY"])
def test_the_jobs_variables_stand_in_for_inputs(action, served, monkeypatch, key):
    monkeypatch.setenv(key, served.api_key)
    monkeypatch.setenv("LANGSMITH_ENDPOINT", served.endpoint)
    monkeypatch.setenv("LANGSMITH_WORKSPACE_ID", STAGING)
    step = action("deploy", env="staging", api_key="", endpoint="").ok()
    assert served.api_key in step.said("add-mask")


@pytest.mark.parametrize("command", ["plan", "deploy", "rollback", "mcp-sync"])
@pytest.mark.parametrize("workspace_id", [OTHER, ""])
def test_the_guard_stops_another_workspace(action, served, command, workspace_id):
    step = action(command, env="staging", workspace_id=workspace_id).exits(4)
    assert step.json["error"]["code"] == "wrong_workspace"
    assert "`workspace-id`" in step.said("error") and " -w" not in step.summary
    assert not served.writes


@pytest.mark.parametrize("command", ["deploy", "mcp-sync"])
def test_a_mistyped_environment_reaches_no_workspace(action, served, command):
    assert "Did you mean `staging`?" in action(command, env="stagin").exits(1).summary
    assert not served.requests


def test_a_fork_validates_an_environment_without_its_workspace(action, github):
    assert action("plan", env="staging", api_key="").ok().json["skipped"] == "missing_key"


def test_a_workspace_of_the_runner_is_used_and_left_as_it_is(
    action, served, configured, monkeypatch
):
    before = configured.read_bytes()
    action("deploy", env="staging", api_key="", endpoint="").ok()
    monkeypatch.setenv("OWN_KEY", "an-expired-key")
    action("deploy", env="staging", endpoint="").ok()
    assert len(served.agents) == 1 and configured.read_bytes() == before


def test_inputs_that_contradict_the_runner_send_no_key(action, served, new_served, configured):
    other = new_served()
    assert "`endpoint` differs" in action("deploy", env="staging", endpoint=other.endpoint).summary
    assert "`workspace-id` differs" in action("deploy", env="staging", workspace_id=OTHER).summary
    assert not served.requests and not other.requests


def test_the_local_workspace_refuses_the_inputs_of_a_service(action, served, monkeypatch):
    monkeypatch.setenv("DAGO_WORKSPACE", "local")
    assert "remove the inputs" in action("deploy").exits(1).summary
    action("deploy", api_key="", endpoint="").ok()
    assert not served.requests


def test_the_commands_get_the_inputs_without_a_change_to_the_process(action, served, monkeypatch):
    stdin, config, seen = sys.stdin, os.environ["DAGO_CONFIG"], []
    target = Resolver.target

    def watched(*args, **kwargs):
        seen.append((sys.stdin, os.environ["DAGO_CONFIG"], served.api_key in os.environ.values()))
        return target(*args, **kwargs)

    monkeypatch.setattr(Resolver, "target", watched)
    action("deploy", env="staging", workspace_id=STAGING).ok()
    assert set(seen) == {(stdin, config, False)}


def test_a_server_file_can_give_the_input_key_to_the_built_in_server(action, served, tmp_path):
    server = {"url": BUILTIN_SERVER, "headers": {"X-Api-Key": "${LANGSMITH_API_KEY}"}}
    write_files(tmp_path, {".mcp.json": {"mcpServers": {"tools": server}}})
    action("mcp-sync", dir=".").ok()
    assert served.api_key in str(served.writes[0].body)


@pytest.mark.parametrize("provider", ["dago", ""])
def test_the_inputs_lead_to_dagos_own_server(action, served, own_server, monkeypatch, provider):
    monkeypatch.delenv("DAGO_ENDPOINT")
    monkeypatch.delenv("DAGO_API_KEY")
    key = own_server.add_key("deploy")
    inputs = {"provider": provider, "endpoint": own_server.endpoint, "api_key": key}
    action("deploy", env="staging", workspace_id=STAGING, **inputs).ok()
    assert [agent.name for agent in own_server.agents] == ["triage-staging"]
    assert not served.requests


def test_the_jobs_variables_lead_to_dagos_own_server(action, own_server):
    step = action("deploy", api_key="", endpoint="").ok()
    assert len(own_server.agents) == 1 and own_server.api_key in step.said("add-mask")


def test_dago_toml_cannot_turn_dagos_key_towards_langsmith(action, served, own_server, configured):
    inputs = {"provider": "dago", "endpoint": "", "api_key": own_server.add_key("deploy")}
    assert "No key was sent" in action("deploy", env="staging", **inputs).exits(1).summary
    assert not served.requests
