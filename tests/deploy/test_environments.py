import json
import re

import pytest

from dago_cli.core import fields
from tests.support.projects import write_files
from tests.support.registry import register, tools_json

PRODUCTION, STAGING = "https://tools.example/mcp", "https://staging.example/mcp"


@pytest.fixture
def staging(served, project):
    register(served, "staging", STAGING)
    register(served, "production", PRODUCTION)
    write_files(
        project,
        {
            "dago.toml": f'[env.staging.mcp_urls]\n"{PRODUCTION}" = "{STAGING}"\n',
            "agent.staging.json": {"model": "openai:cheap"},
            "tools.json": tools_json(PRODUCTION, "search"),
        },
    )


def test_an_environment_has_an_agent_of_its_own(dago, served, api, staging, new_machine):
    for _ in range(2):
        dago("deploy", "--detach").ok()
        dago("deploy", "--detach", "--env", "staging").ok()
        new_machine()
    main, staged = served.agents
    assert (staged.name, staged.settings["model"]) == ("helper-staging", "openai:cheap")
    assert STAGING.encode() in staged.tree.files["tools.json"]
    assert fields.ENVIRONMENT not in main.settings
    assert main.settings[fields.DEPLOYMENT_KEY] != staged.settings[fields.DEPLOYMENT_KEY]


def test_a_typo_creates_nothing(dago, served, staging):
    assert "Did you mean `staging`" in dago("deploy", "--env", "stagign").exits(1).stderr
    assert served.requests == []


@pytest.mark.parametrize("given", [None, "other"])
def test_the_workspace_id_is_a_guard(dago, served, project, monkeypatch, given):
    write_files(project, {"dago.toml": '[env.live]\nworkspace_id = "right"\n'})
    if given:
        monkeypatch.setenv("LANGSMITH_WORKSPACE_ID", given)
    for command in (
        ["deploy"],
        ["deploy", "--all"],
        ["rollback", "--yes"],
        ["adopt", "x", "--yes"],
    ):
        assert "workspace right" in dago(*command, "--env", "live").exits(4).stderr
    assert served.requests == []
    monkeypatch.setenv("LANGSMITH_WORKSPACE_ID", "right")
    dago("deploy", "--env", "live").ok()


def test_an_environment_can_name_its_workspace(dago, project):
    write_files(project, {"dago.toml": '[env.trial]\nworkspace = "local"\n'})
    dago("deploy", "--env", "trial").ok()
    assert "helper-trial" in dago("agents", "list", "-w", "local").ok().stdout


def test_pull_keeps_an_environments_values_out_of_shared_files(dago, served, project, staging):
    agent_id = dago("deploy", "--detach", "--env", "staging", "--json").ok().json["agent_id"]
    shared = (project / "agent.json").read_bytes()
    served.edit(agent_id, {"tools.json": tools_json(STAGING, "search", "send")}, {"model": "a:web"})
    dago("pull", "--env", "staging").ok()
    assert (project / "agent.json").read_bytes() == shared
    assert json.loads((project / "agent.staging.json").read_text()) == {"model": "a:web"}
    tools = json.loads((project / "tools.json").read_text())["tools"]
    assert [tool["mcp_server_url"] for tool in tools] == [PRODUCTION] * 2
    assert "a:web" not in (project / "dago.pulled").read_text()
    dago("plan", "--env", "staging", "--check").ok()


def test_an_environments_agent_pulled_into_an_empty_folder(dago, served, staging, tmp_path):
    dago("deploy", "--detach", "--env", "staging").ok()
    assert "--env staging" in dago("pull", "helper-staging", "--dir", tmp_path / "new").ok().stderr
    dago("plan", "--dir", tmp_path / "new", "--env", "staging", "--check").ok()


def test_advice_stays_in_the_environment(dago, served, project, staging):
    agent_id = dago("deploy", "--detach", "--env", "staging", "--json").ok().json["agent_id"]
    served.edit(agent_id, {"AGENTS.md": "Theirs.\n", "tools.json": None})
    write_files(project, {"AGENTS.md": "Ours.\n"})
    results = [dago(name, "--env", "staging") for name in ("plan", "deploy", "status", "pull")]
    served.edit(agent_id, settings=dict.fromkeys(fields.MARKERS))
    for result in [*results, dago("deploy", "--env", "staging")]:
        commands = re.findall(r"(?:`|    )(dago [^`\n]+)", result.stdout + result.stderr)
        assert commands
        assert all("--env staging" in command for command in commands), commands
