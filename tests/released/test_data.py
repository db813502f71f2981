"""The released version does a day's work. This one answers alike, and carries on from it."""

import json
from pathlib import Path

import pytest

from tests.released.conftest import FIRST
from tests.support.model_server import call
from tests.support.projects import make_project, skill, write_files
from tests.support.running import gated_tools

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]

CHECKS = '[[check]]\nname = "greets"\nprompt = "Hello."\ncontains = ["Done"]\n'


@pytest.fixture(params=["local", "fleet", "deepagents"])
def fresh(request, new_machine, new_served, model, mcp, monkeypatch, tmp_path_factory):
    """Call it to move to a new machine, project and workspace. Gives the workspace's server."""
    model.script = lambda ask: (
        call("send", to="a") if ask.prompt == "Send." and not ask.results else "Done."
    )

    def move():
        new_machine()
        files = {**gated_tools(mcp), "checks.toml": CHECKS, "skills/pdf/SKILL.md": skill("pdf")}
        monkeypatch.chdir(make_project(tmp_path_factory.mktemp("work") / "helper", files))
        if request.param == "local":
            monkeypatch.setenv("DAGO_WORKSPACE", "local")
            return None
        served = new_served()
        served.apis = (request.param,)
        for name, value in served.variables.items():
            monkeypatch.setenv(name, value)
        return served

    return move


def days_work(dago, served, mcp):
    """Each step's result, by name. It leaves a paused thread and a saved plan behind."""
    steps = {}

    def step(name, line, *more, **options):
        steps[name] = dago(*line.split(), *more, "--json", **options)
        return steps[name].json

    step("validate", "validate")
    step("blocked", "plan")
    step("add", "mcp-servers add --name notes", mcp.url)
    step("lock", "mcp-servers lock")
    step("to create", "plan --check")
    agent = step("create", "deploy --yes")["agent_id"]
    write_files(Path(), {"AGENTS.md": "Second.\n"})
    step("update", "deploy --yes")
    step("all", "deploy --all --yes")
    step("status", "status")
    step("history", "history")
    step("agents", "agents list")
    step("agent", "agents get", agent)
    step("missing", "agents get nobody")
    step("usage", "deploy --no-such-flag")
    step("paused", "run Send.")
    step("config", "config set workspaces.eu.endpoint https://eu.example")
    if served:
        step("test", "test")
        login = "auth login -w kept --with-token --insecure-storage --endpoint"
        step("login", login, served.endpoint, input=served.api_key)
        served.edit(agent, {"skills/pdf/SKILL.md": skill("pdf", "Theirs.\n")})
        step("drift", "deploy --yes")
        step("pull", "pull")
    write_files(Path(), {"AGENTS.md": "Third.\n"})
    step("saved", "plan --out ../reviewed.plan")
    return steps


def lost(then, now, place):
    """The places where `now` lacks a field of `then`, or has another type there."""
    if then is not None and type(then) is not type(now):
        yield place
    elif isinstance(then, dict):
        for key, value in then.items():
            yield from lost(value, now[key], f"{place}.{key}") if key in now else [f"{place}.{key}"]
    elif isinstance(then, list) and then:
        yield from lost(then[0], now[0], f"{place}[0]") if now else [f"{place}[0]"]


def test_its_data_opens_and_its_answers_keep_their_shape(released, dago, fresh, mcp):
    served = fresh()
    then = days_work(released, served, mcp)
    assert {result.exit_code for result in then.values()} >= {0, 1, 2, 3, 6}
    carry_on(dago, then, served)

    now = days_work(dago, fresh(), mcp)
    for name, result in then.items():
        now[name].exits(result.exit_code)
        assert now[name].json["schema_version"] == result.json["schema_version"]
        assert now[name].json.get("error", {}).get("code") == result.json.get("error", {}).get(
            "code"
        )
    gone = {place for name in then for place in lost(then[name].json, now[name].json, name)}
    assert gone <= {"agent.extras.dago_create_nonce", "agent.extras.dago_deploy"}  # dago's own


@pytest.mark.parametrize("released_source", [FIRST], indirect=True, ids=["first"])
@pytest.mark.parametrize("fresh", ["local", "fleet"], indirect=True)
def test_the_first_releases_data_opens(released, dago, fresh, mcp):
    served = fresh()
    carry_on(dago, days_work(released, served, mcp), served)


def carry_on(dago, then, served):
    agent = then["create"].ok().json["agent_id"]
    entries = dago("history", "--json").ok().json["history"]
    revisions = [entry["revision"] for entry in then["history"].ok().json["history"]]
    listed = [entry["workspace_revision"] for entry in entries][-len(revisions) :]
    assert [each[:16] for each in listed] == [each[:16] for each in revisions]
    assert dago("config", "get", "workspaces.eu.endpoint").ok().stdout == "https://eu.example\n"
    assert not dago("mcp-servers", "lock", "--json").ok().json["changed"]
    if served:
        assert agent in dago("agents", "list", "-w", "kept").ok().stdout

    thread = then["paused"].exits(6).json["thread_id"]
    assert dago("run", "--thread", thread, "--approve", "--quiet").ok().stdout == "Done.\n"

    deployed = dago("deploy", "--plan", "../reviewed.plan", "--json").ok().json
    assert (deployed["agent_id"], deployed["changed"]) == (agent, True)
    dago("plan", "--check").ok()

    dago("rollback", revisions[-1], "--yes").ok()
    held = dago("agents", "get", agent, "--include-files", "--json").ok().json
    assert "Be brief." in json.dumps(held)
    assert len(dago("agents", "list").ok().stdout.splitlines()) == 1
