"""What a deploy writes to Claude, and what it refuses."""

import dataclasses
import json

import pytest

import dago_cli
from tests.support import faults
from tests.support.claude.projects import (
    CRM,
    FILES,
    MODEL,
    is_create,
    is_post,
    permissions,
    tools,
    with_policy,
    written,
)
from tests.support.projects import edit_agent, make_project, skill, write_files

CLOSED = {"search": "allow", "send": "ask", "read": "allow"}


@pytest.mark.slow
def test_the_starter_deploys_as_it_is_over_https(dago, claude):
    dago("init", "triage", "-w", "claude").ok()
    place = ("--dir", "triage", "-w", "claude")
    dago("validate", *place).ok()
    assert not claude.requests
    dago("deploy", *place).ok()
    dago("plan", "--check", *place).ok()
    assert dago("run", "Hello there", *place).ok().stdout == "You said: Hello there\n"
    assert list(claude.subagents(claude.agents[0])) == ["researcher"]
    dago("doctor", "--online", *place).ok()


def test_only_listed_tools_are_enabled_and_subagents_keep_the_gates(dago, service, project):
    own = {"subagents/clerk/agent.json": {}, "subagents/clerk/AGENTS.md": "File.\n"}
    write_files(project, own | {"subagents/clerk/tools.json": tools("send")})
    assert f"{CRM} has no token" in dago("deploy").ok().stderr
    (agent,) = service.agents
    subagents = service.subagents(agent)
    assert permissions(agent) == permissions(subagents["scout"]) == CLOSED
    assert permissions(subagents["clerk"]) == {"send": "ask", "read": "allow"}
    assert subagents["scout"]["model"]["id"] == "claude-sonnet-4-6"
    assert "dago_deployment_id" not in subagents["scout"]["metadata"]
    assert service.skill_files(agent)["greet/logo.png"] == bytes(range(256))
    assert [row["name"] for row in dago("agents", "list", "--json").json["agents"]] == ["helper"]
    dago("plan", "--check").ok()


def test_a_sandbox_adds_the_shell_and_nothing_else(dago, service, project, agent, scout):
    edit_agent(project, backend={"type": "sandbox"})
    dago("deploy").ok()
    assert permissions(agent) == permissions(scout) == CLOSED | {"bash": "allow"}
    dago("plan", "--check").ok()


@pytest.mark.parametrize(
    ("path", "lead"), [("tools.json", "ask"), ("subagents/scout/tools.json", "allow")]
)
def test_a_gate_on_execute_makes_the_shell_ask(dago, service, project, agent, scout, path, lead):
    gated = json.loads((project / "tools.json").read_text())
    gated["interrupt_config"]["execute"] = True
    edit_agent(project, backend={"type": "sandbox"}), write_files(project, {path: gated})
    dago("deploy").ok()
    assert (permissions(agent)["bash"], permissions(scout)["bash"]) == (lead, "ask")
    dago("plan", "--check").ok()
    service.edit(agent["id"], tools=with_policy(agent, "search", "always_ask"))
    dago("pull").ok()
    assert json.loads((project / path).read_text())["interrupt_config"]["execute"]


def test_an_empty_tools_file_takes_a_subagents_tools_away(dago, project, agent, scout):
    write_files(project, {"subagents/scout/tools.json": tools()})
    dago("deploy").ok()
    assert permissions(scout) == {"read": "allow"}


@pytest.mark.parametrize("name", ["scout", "helper"])
def test_a_reply_that_opened_a_gate_fails_the_deploy(dago, service, project, name):
    def open_gate(request, forward):
        body = request.body | {"tools": with_policy(request.body, "send", "always_allow")}
        return forward(dataclasses.replace(request, body=body))

    faults.at(service, is_create(name), open_gate)
    assert dago("deploy", "--json").exits(1).json["error"]["code"] == "not_kept"
    assert len(service.agents) == (name == "helper")


def test_an_unchanged_deploy_writes_and_downloads_nothing(dago, service, agent, new_machine):
    new_machine()
    assert dago("deploy", "--json").ok().json["changed"] is False
    routes = sorted(request.route for request in service.requests)
    assert routes == ["/agents", "/deployments", "/skills", "/vaults"]


def test_one_edited_skill_is_uploaded_alone_and_the_agent_is_written_last(dago, service, project):
    shared = {f"{p}skills/sum/SKILL.md": skill("sum") for p in ("", "subagents/scout/")}
    write_files(project, shared)
    dago("deploy").ok()
    assert written(service) == ["/skills", "/skills", "/agents", "/agents"]
    service.requests.clear()
    write_files(project, dict.fromkeys(shared, skill("sum", "Add.\n")))
    dago("deploy").ok()
    (agent,) = service.agents
    scout = service.subagents(agent)["scout"]
    assert written(service) == ["/skills", f"/agents/{scout['id']}", f"/agents/{agent['id']}"]
    assert [request.body["version"] for request in service.writes[1:]] == [1, 1]
    assert scout["skills"][0] in agent["skills"]
    assert len(service.state.skills) == len(service.state.skill_versions) == 3


@pytest.mark.parametrize("count", [3, pytest.param(100, marks=pytest.mark.slow)])
def test_many_unchanged_agents_take_a_few_requests(dago, service, tmp_path, count):
    for number in range(count):
        make_project(tmp_path / f"agent-{number}", FILES, model=MODEL)
    dago("deploy", "--all").ok()
    for command in ("plan", "deploy"):
        service.requests.clear()
        dago(command, "--all").ok()
        assert len(service.requests) <= 5 and not service.writes


def test_other_peoples_metadata_and_model_settings_stay(dago, service, project):
    extras = {"dago_deployment_id": "d1"}
    edit_agent(project, description=None, extras=extras | {"team": "a"})
    dago("deploy").ok()
    (agent,) = service.agents
    model = {"id": "claude-sonnet-4-6", "effort": "low", "inference_geo": "us"}
    service.edit(agent["id"], model=model, description="Theirs.", metadata={"owner": "b"})
    dago("plan", "--check").ok()
    edit_agent(project, extras=extras)
    dago("deploy").ok()
    assert agent["model"]["effort"] == {"type": "low"}
    assert "team" not in agent["metadata"]
    assert (agent["metadata"]["owner"], agent["description"]) == ("b", "Theirs.")
    edit_agent(project, model="anthropic:claude-opus-5-5")
    dago("deploy").ok()
    assert service.writes[-1].body["model"] == {"id": "claude-opus-5-5", "inference_geo": "us"}


def test_all_that_is_refused_is_reported_at_once_and_before_any_write(dago, service, project):
    edit_agent(
        project,
        model="openai:gpt-5.5",
        permissions={"visibility": "user"},
        backend={"type": "sandbox", "sandbox_config": {"scope": "agent", "snapshot_id": "s"}},
        extras={"dago_deployment_id": "d1", "size": 3} | dict.fromkeys("abcdefghi", "x"),
    )
    listed = [{"name": "read_url"}, {"name": "db", "mcp_server_url": "http://localhost:1/mcp"}]
    rules = {"db": {"allowed_decisions": ["approve"]}}
    write_files(
        project,
        {
            "AGENTS.md": "x" * 100_001,
            "tools.json": {"tools": listed, "interrupt_config": rules},
            "skills/ask-claude/SKILL.md": "---\nname: other\ndescription: Use <b>.\n---\nGo.\n",
            "skills/spaced/SKILL.md": skill("spaced").replace("---\n", "--- \n"),
            "subagents/scout/agent.json": {"model": "google:gemini"},
            "subagents/scout/skills/greet/SKILL.md": skill("greet", "Otherwise.\n"),
        },
    )
    reasons = [
        *("openai:gpt-5.5", "google:gemini", "`permissions`", "scope", "snapshot_id"),
        *("`extras.size`", "room for 9", "100,000", "read_url", "localhost", "allowed_decisions"),
        *("`ask-claude`", "of its folder", "XML tag", "exactly `---`", "other content"),
    ]
    dago("validate", "-w", "local").ok()
    for command in (["validate"], ["deploy", "--dry-run"], ["deploy"]):
        output = " ".join(dago(*command).exits(1).output.split())
        assert [reason for reason in reasons if reason not in output] == []
    assert not service.writes


def test_an_overlay_serves_claude_beside_another_service(dago, service, project, monkeypatch):
    monkeypatch.delenv("DAGO_WORKSPACE")
    edit_agent(project, model="openai:gpt-5.5")
    write_files(project, {"dago.toml": '[env.eu]\nworkspace = "claude"\n'})
    dago("validate").ok()
    assert "openai:gpt-5.5" in dago("validate", "--env", "eu").exits(1).stderr
    write_files(project, {"agent.eu.json": {"model": MODEL}})
    payload = dago("deploy", "--dry-run", "--env", "eu").ok().json["agent_payload"]
    assert not service.requests
    dago("deploy", "--env", "eu").ok()
    sent = service.writes[-1].body
    assert (payload["tools"], payload["model"]) == (sent["tools"], sent["model"])
    assert sent["metadata"]["dago_environment"] == "eu"


@pytest.mark.parametrize("fault", [faults.drop_reply, faults.drop_request, faults.answer(529)])
@pytest.mark.parametrize("when", [is_post("/skills"), is_create("scout"), is_create("helper")])
def test_a_create_that_goes_wrong_leaves_one_of_each(dago, service, project, when, fault):
    faults.at(service, when, fault)
    dago("deploy").ok()
    assert (len(service.state.agents), len(service.state.skills)) == (2, 1)


def test_a_deploy_that_loses_a_race_removes_only_its_own_duplicates(dago, service, project):
    def repeat(request, forward):
        """Someone else's deploy of the same folder gets there just before."""
        metadata = request.body.get("metadata")
        theirs = {"metadata": metadata | {"dago_create_nonce": "other"}} if metadata else {}
        forward(dataclasses.replace(request, body=request.body | theirs))
        return forward(request)

    for when in (is_post("/skills"), is_create("scout"), is_create("helper")):
        faults.at(service, when, repeat)
    dago("deploy").ok()
    archived = [bool(each["archived_at"]) for each in service.state.agents.values()]
    assert (archived, len(service.state.skills)) == ([False, True, False, True], 1)
    dago("run", "Hello").ok()


def test_a_failed_deploy_leaves_the_live_agent_whole(dago, service, project, agent, scout):
    before = dict(agent)
    write_files(project, {"subagents/scout/AGENTS.md": "New.\n", "AGENTS.md": "New.\n"})
    faults.at(service, is_post(f"/agents/{agent['id']}"), faults.answer(400))
    dago("deploy").exits(1)
    assert agent == before and service.subagents(agent)["scout"]["system"] == "Look around.\n"
    dago("deploy").ok()
    assert (service.subagents(agent)["scout"]["system"], scout["version"]) == ("New.\n", 2)


def test_a_deleted_skill_and_an_archived_subagent_are_made_again(dago, service, agent, scout):
    service.call("DELETE", f"/skills/{agent['skills'][0]['skill_id']}")
    service.archive(scout["id"])
    assert dago("plan", "--check", "--json").exits(3).json["verdict"] == "changes"
    dago("deploy").ok()
    dago("run", "Hello").ok()


def test_archiving_is_for_good_and_only_a_reset_makes_another(dago, service, agent):
    deleted = dago("agents", "delete", "helper", "--yes").ok()
    assert "cannot be restored" in deleted.stderr and agent["archived_at"]
    assert deleted.stdout.startswith("Archived helper")
    assert "--reset" in dago("deploy").exits(1).stderr
    dago("deploy", "--reset").ok()
    assert dago("deploy").ok().stderr.count("duplicate") == 0
    assert len(service.agents) == 1 and len(service.state.agents) == 3


@pytest.mark.slow
def test_a_saved_plan_holds_until_a_subagent_is_edited(dago, service, project, agent, scout):
    write_files(project, {"AGENTS.md": "Two.\n"})
    dago("plan", "--out", "../plan.json").ok()
    dago("deploy", "--plan", "../plan.json").ok()
    write_files(project, {"AGENTS.md": "Three.\n"})
    dago("plan", "--out", "../plan.json").ok()
    service.edit(scout["id"], system="Edited.")
    dago("deploy", "--plan", "../plan.json", "--overwrite").exits(4)


def test_the_python_api(service, project):
    loaded = dago_cli.load_project(project)
    with dago_cli.open_workspace("claude") as workspace:
        deployed = dago_cli.deploy_project(loaded, workspace)
        assert not dago_cli.plan_project(loaded, workspace).changed
        assert dago_cli.run_agent(loaded, workspace, "Hi").response == "You said: Hi"
        service.edit(deployed.agent_id, system="Edited.")
        assert dago_cli.plan_project(loaded, workspace).verdict == "drifted"
