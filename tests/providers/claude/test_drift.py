"""Edits made in the console: found, pulled, and never lost."""

import json

import pytest

from tests.support import faults
from tests.support.claude.projects import (
    CRM,
    MODEL,
    is_post,
    permissions,
    tools,
    with_policy,
    written,
)
from tests.support.claude.turns import BUILT_IN
from tests.support.projects import edit_agent, skill, write_files

pytestmark = pytest.mark.slow


def drift(dago):
    found = dago("deploy", "--json").exits(4).json["drift"]
    return [*found["settings"], *found["files"]]


def test_an_edit_stops_a_deploy_until_it_is_pulled(dago, service, project, agent):
    tools_before = (project / "tools.json").read_bytes()
    service.edit(agent["id"], system="Edited.\n", description="Other.")
    assert drift(dago) == ["description", "AGENTS.md"]
    assert dago("status", "--json").json["state"] == "drifted"
    assert dago("pull", "--json").ok().json["files"] == ["AGENTS.md", "agent.json"]
    assert (project / "tools.json").read_bytes() == tools_before
    dago("plan", "--check").ok()
    assert not service.writes


def test_an_edit_made_during_the_write_is_kept(dago, service, project, agent):
    write_files(project, {"AGENTS.md": "Mine.\n"})
    edit = faults.just_before(lambda: service.edit(agent["id"], description="Theirs."))
    faults.at(service, is_post(f"/agents/{agent['id']}"), edit)
    assert drift(dago) == ["description"]


def test_an_old_version_restored_in_the_console_is_an_edit(dago, service, project, agent):
    first = dict(agent)
    write_files(project, {"AGENTS.md": "Two.\n"})
    dago("deploy").ok()
    service.edit(agent["id"], system=first["system"], metadata=first["metadata"])
    assert drift(dago) == ["AGENTS.md"]


def test_a_subagents_edit_counts_although_the_pin_has_not_moved(dago, service, agent, scout):
    service.edit(scout["id"], tools=with_policy(scout, "send", "always_allow"))
    assert drift(dago) == ["service.subagents.scout"]
    dago("deploy", "--overwrite").ok()
    assert permissions(scout)["send"] == "ask"
    dago("plan", "--check").ok()


def test_a_pulled_subagent_goes_live_even_after_a_failed_try(dago, service, project, agent, scout):
    service.edit(scout["id"], system="Edited.\n")
    assert drift(dago) == ["subagents/scout/AGENTS.md"]
    dago("pull").ok()
    faults.at(service, is_post(f"/agents/{agent['id']}"), faults.answer(400))
    dago("deploy").exits(1)
    dago("pull").ok()
    dago("deploy").ok()
    assert service.subagents(agent)["scout"]["system"] == "Edited.\n"
    dago("plan", "--check").ok()


def test_an_edited_subagent_that_no_plan_shows_is_left_alone(dago, service, project, agent, scout):
    (project / "subagents").rename(project / ".kept")
    dago("deploy").ok()
    service.edit(scout["id"], system="Edited.")
    (project / ".kept").rename(project / "subagents")
    dago("deploy").ok()
    assert scout["system"] == "Edited." and service.subagents(agent)["scout"]["id"] != scout["id"]


def test_dropping_a_subagent_stops_for_its_edit_or_reports_a_late_one(
    dago, service, project, agent, scout
):
    (project / "subagents").rename(project / ".kept")
    service.edit(scout["id"], system="Edited.")
    assert drift(dago) == ["subagents/scout/AGENTS.md"]
    late = faults.just_before(lambda: service.edit(scout["id"], system="Late."))
    faults.at(service, is_post(f"/agents/{agent['id']}"), late)
    assert scout["id"] in dago("deploy", "--overwrite").ok().stderr
    assert scout["system"] == "Late."


def test_a_gate_added_to_the_parent_reaches_the_subagent_after_a_pull(dago, service, agent, scout):
    service.edit(agent["id"], tools=with_policy(agent, "search", "always_ask"))
    assert dago("pull", "--json").ok().json["files"] == ["tools.json"]
    dago("deploy").ok()
    assert permissions(agent)["search"] == permissions(scout)["search"] == "ask"


@pytest.mark.parametrize(
    ("name", "policy", "words"),
    [("send", "auto", "`auto`"), ("web_search", "always_allow", "web_search is enabled")],
)
def test_what_no_folder_can_hold_is_reported_and_stays_drift(
    dago, service, agent, name, policy, words
):
    before = permissions(agent)
    service.edit(agent["id"], tools=with_policy(agent, name, policy))
    assert words in " ".join(dago("pull").ok().stderr.split())
    assert drift(dago) == ["service.agent"]
    dago("deploy", "--overwrite").ok()
    assert permissions(agent) == before


def test_a_pull_takes_a_model_that_the_subagent_spells_out(dago, service, project, agent, scout):
    own = {"description": "Looks: far.", "model": MODEL}
    write_files(project, {"subagents/scout/agent.json": own})
    dago("plan", "--check").ok()
    for edited in (agent, scout):
        service.edit(edited["id"], model="claude-opus-5-5")
    dago("pull").ok()
    dago("deploy").ok()
    assert service.subagents(agent)["scout"]["model"]["id"] == "claude-opus-5-5"


def test_an_edit_of_the_parents_model_is_no_edit_of_its_subagents(dago, service, agent, scout):
    service.edit(agent["id"], model="claude-opus-5-5")
    assert drift(dago) == ["model"]
    assert dago("pull", "--json").ok().json["files"] == ["agent.json"]
    dago("deploy").ok()
    assert scout["model"]["id"] == "claude-opus-5-5"


def test_a_new_model_on_both_parent_and_subagent_is_pulled_and_stays(dago, service, agent, scout):
    service.edit(scout["id"], model="claude-new", system="Edited.\n")
    roster = {"type": "coordinator", "agents": [scout["id"]]}
    service.edit(agent["id"], model="claude-new", multiagent=roster)
    dago("pull").ok()
    dago("deploy").ok()
    live = service.subagents(agent)["scout"]
    assert (agent["model"]["id"], live["model"]["id"]) == ("claude-new", "claude-new")
    assert live["system"] == "Edited.\n"
    dago("plan", "--check").ok()


def test_a_pull_keeps_what_tools_json_says_beyond_its_effect(dago, service, project):
    choices = {"allowed_decisions": ["approve", "edit", "reject"]}
    document = tools("search", "send", "drop") | {
        "interrupt_config": {"send": choices, "drop": True}
    }
    document["tools"][0]["display_name"] = "Search"
    write_files(project, {"tools.json": document})
    dago("deploy").ok()
    (agent,) = service.agents
    built_in, toolset = with_policy(agent, "search", "always_ask")
    configs = [config for config in toolset["configs"] if config["name"] != "drop"]
    service.edit(agent["id"], tools=[built_in, toolset | {"configs": configs}])
    dago("pull").ok()
    assert json.loads((project / "tools.json").read_bytes()) == {
        "tools": document["tools"][:2],
        "interrupt_config": {"send": choices, f"{CRM}::search": True},
    }
    dago("deploy").ok()


def test_a_second_version_of_a_skill_is_not_taken_for_the_first(dago, service, project, agent):
    second = service.add_skill("greet", "Edited.\n", to=agent["skills"][0]["skill_id"])
    dago("plan", "--check").ok()
    service.edit(agent["id"], skills=[second])
    assert drift(dago) == ["skills/greet/SKILL.md", "skills/greet/logo.png"]
    dago("deploy", "--overwrite").ok()
    assert service.skill_files(agent)["greet/SKILL.md"].decode() == skill("greet")
    assert "/skills" not in written(service)


def test_a_skill_that_floats_is_pinned_again(dago, service, agent):
    (pinned,) = agent["skills"]
    service.edit(agent["id"], skills=[pinned | {"version": None}])
    assert "latest version" in dago("deploy").ok().output
    assert agent["skills"] == [pinned]


def test_a_key_that_may_not_download_still_deploys_but_cannot_pull(dago, service, project, agent):
    service.state.refuses_downloads = True
    write_files(project, {"skills/greet/SKILL.md": skill("greet", "Two.\n")})
    dago("deploy").ok()
    dago("rollback", "--yes").ok()
    assert service.skill_files(agent)["greet/SKILL.md"].decode() == skill("greet")
    service.edit(agent["id"], skills=[*agent["skills"], service.add_skill("theirs")])
    assert drift(dago) == ["skills/theirs/SKILL.md"]
    assert "skills/theirs/SKILL.md" in dago("pull").exits(1).stderr
    assert not (project / "skills/theirs").exists()


@pytest.mark.parametrize("renamed", [False, True])
def test_an_erased_identity_is_found_in_old_versions(
    dago, service, project, agent, new_machine, renamed
):
    service.edit(agent["id"], metadata=dict.fromkeys(agent["metadata"]))
    if renamed:
        edit_agent(project, name="renamed")
    new_machine()
    assert dago("deploy", "--json").ok().json["agent_id"] == agent["id"]
    assert "dago_deployment_id" in agent["metadata"]


def test_an_agent_from_the_console_is_pulled_adopted_and_closed(dago, service, tmp_path):
    open_tools = {
        "tools": [{"type": BUILT_IN}, {"type": "mcp_toolset", "mcp_server_name": "crm"}],
        "mcp_servers": [{"type": "url", "name": "crm", "url": CRM}],
    }
    theirs = service.add_agent("Deep: digger", system="Dig.", description="Digs.")
    made = service.add_agent(
        "manual",
        system="By hand.",
        skills=[service.add_skill(), {"type": "anthropic", "skill_id": "xlsx"}],
        multiagent={"type": "coordinator", "agents": [theirs["id"]]},
        **open_tools,
    )
    said = " ".join(dago("pull", "manual", "--dir", "new").ok().stderr.split())
    assert all(words in said for words in ("every tool of", "xlsx", "web_fetch"))
    settings = json.loads((tmp_path / "new/agent.json").read_text())
    assert (settings["model"], settings["backend"]["type"]) == (
        "anthropic:claude-opus-5-5",
        "sandbox",
    )
    assert (tmp_path / "new/skills/shared/SKILL.md").read_text().endswith("Help.\n")
    assert (tmp_path / "new/subagents/Deep- digger/AGENTS.md").read_text() == "Dig."

    dago("adopt", "--dir", "new", "--yes").ok()
    agent = service.state.agents[made["id"]]
    assert (agent["tools"], agent["skills"]) == (made["tools"], made["skills"])
    assert "No folder can hold this" in dago("deploy", "--dir", "new", "--overwrite").ok().output
    assert permissions(agent) == {"read": "allow", "bash": "allow"}
    assert service.state.agents[theirs["id"]] == theirs
    dago("plan", "--check", "--dir", "new").ok()


def asking(name):
    config = {"name": name, "permission_policy": {"type": "always_ask"}}
    return [{"type": BUILT_IN, "configs": [config]}]


@pytest.mark.parametrize(
    ("own", "subagents"),
    [
        (asking("edit"), [{"type": BUILT_IN}]),
        ([{"type": BUILT_IN}], asking("write")),
        ([{"type": BUILT_IN}], []),
    ],
)
def test_only_an_overwrite_lifts_a_safeguard_from_the_console(dago, service, own, subagents):
    roster = {"type": "coordinator", "agents": [service.add_agent(tools=subagents)["id"]]}
    made = service.add_agent("manual", system="By hand.", tools=own, multiagent=roster)
    dago("pull", "manual", "--dir", "new").ok()
    dago("adopt", "--dir", "new", "--yes").ok()
    assert "dago pull" not in dago("deploy", "--dir", "new").exits(4).stderr
    dago("deploy", "--dir", "new", "--overwrite").ok()
    dago("plan", "--check", "--dir", "new").ok()
    dago("rollback", "1", "--dir", "new", "--yes").ok()
    dago("deploy", "--dir", "new").exits(4)
    agent = service.state.agents[made["id"]]
    assert (agent["tools"], agent["multiagent"]) == (made["tools"], made["multiagent"])


@pytest.mark.parametrize("kind", ["coordinator", "multiagent_20261001"])
def test_each_kind_of_roster_is_pulled_and_restored(dago, service, tmp_path, kind):
    entries = [service.add_agent("digger", system="Dig.")["id"], {"type": "self"}]
    listed = {"subagents": {"type": "enabled", "predefined_agents": entries}}
    roster = {"type": kind} | ({"agents": entries} if kind == "coordinator" else listed)
    agent = service.state.agents[service.add_agent("manual", system="Hi.", multiagent=roster)["id"]]
    assert "`self`" in dago("pull", "manual", "--dir", "new").ok().stderr
    assert [path.name for path in (tmp_path / "new/subagents").iterdir()] == ["digger"]
    dago("adopt", "--dir", "new", "--yes").ok()
    dago("deploy", "--dir", "new").ok()
    assert list(service.subagents(agent)) == ["digger"]
    service.archive(entries[0])
    dago("rollback", "1", "--dir", "new", "--yes").ok()
    assert agent["multiagent"]["type"] == kind
    assert agent["id"] in json.dumps(agent["multiagent"])
