"""One folder gives a subagent the same tools and gates everywhere, though Fleet passes on none."""

import json

import pytest

from dago_cli import load_project
from dago_cli.core.gates import tool_access
from dago_cli.providers.langsmith import agents as langsmith_agents
from tests.support.projects import commit, git, write_files

URL = "https://tools.langchain.com/mcp"
PARENT, SCOUT = "tools.json", "subagents/scout/tools.json"
ASK = {"allowed_decisions": ["approve", "reject"]}


@pytest.fixture(autouse=True)
def _on_fleet(served):
    served.apis = ("fleet",)


def tools(*names, **rules):
    entries = [{"name": name, "mcp_server_url": URL} for name in names]
    return {"tools": entries, "interrupt_config": rules}


def has(files, *, inherit):
    """Whether each tool asks first, for the agent and for each subagent."""
    access = tool_access(files, inherit=inherit)
    return {who: {t.name: t.needs_approval for t in access[who].tools} for who in access}


def on_fleet(served):
    return has(served.agents[0].tree.files, inherit=False)


def in_folder(folder):
    return has(load_project(folder).spec.files, inherit=True)


def deploy(dago, project, files):
    write_files(project, files)
    return dago("deploy", "--detach", "--json").ok().json["agent_id"]


@pytest.mark.parametrize(
    ("own", "scout"),
    [
        (None, {"send": True, "look": False}),
        (tools(), {}),
        (tools("send"), {"send": True}),
        (tools("send", "dig", send=False, dig=True), {"send": True, "dig": True}),
    ],
)
@pytest.mark.slow
def test_they_are_written_out_and_pulled_back(dago, served, project, tmp_path, own, scout):
    files = {PARENT: tools("send", "look", send=ASK)} | ({SCOUT: own} if own else {})
    agent_id = deploy(dago, project, files)
    assert on_fleet(served) == in_folder(project)
    assert on_fleet(served)["scout"] == scout
    rules = json.loads(served.agents[0].tree.files[SCOUT])["interrupt_config"]
    assert rules.get("send") == (ASK if scout else None)
    assert dago("pull", "--json").ok().json["changed"] is False
    copy = tmp_path / "copy"
    dago("pull", agent_id, "--dir", copy).ok()
    assert (in_folder(copy), (copy / SCOUT).exists()) == (in_folder(project), own is not None)
    for folder in (project, copy):
        dago("plan", "--check", "--dir", folder).ok()


@pytest.mark.parametrize(
    "edit",
    [
        {PARENT: json.dumps(tools("send", "new", send=True))},
        {PARENT: json.dumps(tools("send"))},
        {SCOUT: json.dumps(tools("send", "new", send=ASK))},
        {SCOUT: None},
        {"subagents/new/AGENTS.md": "---\ndescription: New.\n---\n\nHelp.\n"},
        {SCOUT: None, "subagents/scout/AGENTS.md": None},
    ],
)
@pytest.mark.slow
def test_a_pulled_edit_leaves_nothing_to_deploy(dago, served, project, edit):
    served.edit(deploy(dago, project, {PARENT: tools("send", send=True)}), edit)
    dago("pull").ok()
    assert in_folder(project) == on_fleet(served)
    dago("plan", "--check").ok()


def test_an_edit_of_both_files_keeps_the_subagent_inheriting(dago, served, project):
    agent_id = deploy(dago, project, {PARENT: tools("send")})
    served.edit(agent_id, dict.fromkeys([PARENT, SCOUT], json.dumps(tools("send", "look"))))
    dago("pull").ok()
    assert not (project / SCOUT).exists()
    dago("plan", "--check").ok()


def test_a_pull_says_that_no_folder_can_bypass_a_gate(dago, served, project):
    agent_id = deploy(dago, project, {PARENT: tools("send", send=True)})
    served.edit(agent_id, {SCOUT: json.dumps(tools("send"))})
    assert "scout calls send unasked" in dago("pull").ok().stderr
    dago("deploy", "--detach").ok()
    assert on_fleet(served)["scout"] == {"send": True}


@pytest.mark.parametrize("own", [None, tools("send")])
@pytest.mark.slow
def test_an_agent_from_before_they_were_written_out(
    dago, served, project, tmp_path, monkeypatch, own
):
    with monkeypatch.context() as earlier:
        earlier.setattr(langsmith_agents, "written_out", lambda files: {})
        files = {PARENT: tools("send", send=True)} | ({SCOUT: own} if own else {})
        agent_id = deploy(dago, project, files)
    before = on_fleet(served)
    assert dago("pull", "--json").ok().json["changed"] is False
    assert "(drift)" not in dago("plan", "--check").exits(3).stdout
    if own is None:
        dago("pull", agent_id, "--dir", tmp_path / "copy").ok()
        dago("plan", "--check", "--dir", tmp_path / "copy").ok()
    dago("deploy", "--detach").ok()
    assert on_fleet(served)["scout"] == {"send": True}
    dago("rollback", "--yes").ok()
    assert on_fleet(served) == before


def test_what_was_not_yet_written_out_is_no_conflict(dago, served, project, monkeypatch):
    with monkeypatch.context() as earlier:
        earlier.setattr(langsmith_agents, "written_out", lambda files: {})
        agent_id = deploy(dago, project, {PARENT: tools("send", send=True)})
    served.edit(agent_id, {SCOUT: json.dumps(tools("look"))})
    dago("pull").ok()
    assert in_folder(project)["scout"] == {"look": False}


@pytest.mark.parametrize("server", ["served", "own_server"])
@pytest.mark.slow
def test_a_protected_environment_asks_when_an_inherited_gate_goes(dago, request, project, server):
    request.getfixturevalue(server)
    url = "https://tools.example/mcp"
    dago("mcp-servers", "add", url, "--no-tools").ok()
    send = {"tools": [{"name": "send", "mcp_server_url": url}]}
    git(project, "init")
    gated = send | {"interrupt_config": {"send": True}}
    commit(project, {"dago.toml": "[env.live]\nprotected = true\n", PARENT: gated, SCOUT: send})
    dago("deploy", "--env", "live", "--detach", "--yes").ok()
    commit(project, {PARENT: tools()})
    assert "(subagent scout) now runs unasked" in dago("deploy", "--env", "live").exits(4).stderr
