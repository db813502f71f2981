"""`model_settings` and optional tools, from the folder to a workspace and back."""

import json

import pytest

from dago_cli import load_project
from tests.support.projects import edit_agent, write_files

SCOUT = "subagents/scout/agent.json"
CHOSEN = {"temperature": 0, "max_tokens": 900, "timeout_seconds": 1.5, "fallback": "openai:spare"}


def give_the_scout(project, settings):
    write_files(project, {SCOUT: {"description": "Looks.", "model_settings": settings}})


@pytest.fixture(params=["local", pytest.param("dago serve", marks=pytest.mark.slow)])
def own(request, dago):
    """Runs dago against its own workspace, through either door."""
    if request.param == "local":
        return lambda *args: dago(*args, "-w", "local")
    request.getfixturevalue("own_server")
    return dago


def test_they_are_planned_pulled_and_rolled_back(own, project, tmp_path):
    agent_id = own("deploy", "--json").ok().json["agent_id"]
    edit_agent(project, model_settings=CHOSEN)
    give_the_scout(project, {"reasoning_effort": "low"})
    plan = own("plan").ok().stdout
    assert "model_settings.temperature" in plan
    assert '+model_settings: {"reasoning_effort": "low"}' in plan
    assert "New model: openai:spare" in plan
    own("deploy").ok()
    own("plan", "--check").ok()

    copy = tmp_path / "copy"
    own("pull", agent_id, "--dir", copy).ok()
    assert json.loads((copy / "agent.json").read_text())["model_settings"] == CHOSEN
    assert load_project(copy).spec.digest == load_project(project).spec.digest

    own("rollback", "--yes").ok()
    edit_agent(project, model_settings=None)
    write_files(project, {SCOUT: {"description": "Looks: far.", "model": "openai:small"}})
    own("plan", "--check").ok()


def test_an_outside_edit_is_drift_and_is_pulled(dago, own_server, project):
    edit_agent(project, model_settings={"temperature": 0.2})
    give_the_scout(project, {"max_tokens": 5})
    agent_id = dago("deploy", "--json").ok().json["agent_id"]
    scout = '---\ndescription: Looks.\nmodel_settings: {"temperature": 1}\n---\n\nLook around.\n'
    own_server.edit(
        agent_id, {"subagents/scout/AGENTS.md": scout}, {"model_settings.temperature": 0.7}
    )
    dago("deploy").exits(4)
    dago("pull").ok()
    pulled = [
        json.loads((project / p).read_text())["model_settings"] for p in ("agent.json", SCOUT)
    ]
    assert pulled == [{"temperature": 0.7}, {"temperature": 1}]


def test_an_overlay_changes_one_and_keeps_the_others(project):
    edit_agent(project, model_settings={"temperature": 0, "max_tokens": 900, "fallback": "a:b"})
    write_files(project, {"agent.eu.json": {"model_settings": {"max_tokens": 5, "fallback": None}}})
    settings = load_project(project, env="eu").spec.settings
    chosen = {key: value for key, value in settings.items() if key.startswith("model_settings")}
    assert chosen == {"model_settings.temperature": 0, "model_settings.max_tokens": 5}


def test_langsmith_refuses_them_before_any_write(dago, served, api, project):
    edit_agent(project, model_settings={"temperature": 0})
    give_the_scout(project, {"max_tokens": 5})
    plan = dago("plan", "--json").json
    assert plan["verdict"] == "blocked"
    refused = dago("deploy").exits(1).stderr
    assert "model_settings.temperature" in refused and SCOUT in refused
    assert served.writes == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "settings", "said"),
    [
        ("anthropic:claude-opus-5-5", {"temperature": 0}, "takes no `temperature`"),
        ("google_genai:gemini-3.6-flash", {"temperature": 0}, "takes no `temperature`"),
        ("openai:gpt-5.5", {"reasoning_effort": "minimal"}, "Use one of: none, low"),
    ],
)
def test_one_that_the_model_does_not_take_is_refused_before_any_write(
    own, project, model, settings, said
):
    edit_agent(project, model=model, model_settings=settings)
    assert own("plan", "--json").json["verdict"] == "blocked"
    assert said in own("deploy").exits(1).stderr
    assert own("plan", "--json").json["action"] == "create"


def test_claude_refuses_them_offline(dago, project):
    edit_agent(project, model="anthropic:claude-opus-5-5", model_settings={"max_tokens": 5})
    give_the_scout(project, {"reasoning_effort": "low"})
    refused = dago("validate", "-w", "claude").exits(1).stderr
    assert "model_settings.max_tokens" in refused and "model_settings.reasoning_effort" in refused


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"temprature": 0}, "Did you mean `temperature`?"),
        ({"temperature": 2.5}, "2 or less"),
        ({"temperature": "0"}, "a number"),
        ({"fallback": "gpt-5.5"}, "provider:model"),
        ({"max_tokens": 8000, "context_window": 8000}, "no prompt would fit"),
    ],
)
def test_a_wrong_one_is_named(dago, project, settings, said):
    edit_agent(project, model_settings=settings)
    assert said in dago("validate").exits(1).stderr


def test_making_a_tool_optional_is_a_change_and_false_is_none(project):
    def digest(**more):
        tool = {"name": "search", "mcp_server_url": "https://tools.example/mcp", **more}
        return load_project(write_files(project, {"tools.json": {"tools": [tool]}})).spec.digest

    assert digest() == digest(optional=False) != digest(optional=True)
