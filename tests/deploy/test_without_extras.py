"""The three promises on a Fleet that does not keep `extras`."""

import sys
from functools import partial

import pytest

from dago_cli.core import fields
from tests.support import faults
from tests.support.projects import edit_agent, write_files
from tests.support.served import error_response

pytestmark = pytest.mark.slow


@pytest.fixture(params=["from the start", "from one day on"])
def agent_id(request, dago, served, project):
    served.apis = ("fleet",)
    edit_agent(project, extras={"dago_deployment_id": "d1", "team": "support"})
    for number in range(3):
        served.add_agent(f"other {number}")
    if request.param == "from one day on":
        dago("deploy").ok()
    served.middleware.append(faults.drop_extras)
    deployed = dago("deploy", "--json").ok().json["agent_id"]
    served.requests.clear()
    return deployed


def reads(served):
    return [r for r in served.requests if r.method == "GET" and r.route.count("/") == 2]


def test_an_unchanged_deploy_writes_nothing_on_any_machine(dago, served, agent_id, new_machine):
    for _ in range(2):
        assert dago("deploy", "--json").ok().json["agent_id"] == agent_id
        assert dago("status", "--json").ok().json["state"] == "in_sync"
        new_machine()
    assert served.writes == []


def test_a_fresh_machine_finds_the_agent_after_a_rename(
    dago, served, project, agent_id, new_machine
):
    edit_agent(project, name="renamed")
    new_machine()
    assert dago("plan", "--json").ok().json["agent_id"] == agent_id
    result = dago("deploy", "--json").ok().json
    assert (result["agent_id"], result["action"]) == (agent_id, "updated")
    assert [agent.name for agent in served.agents][3:] == ["renamed"]


def test_an_archived_agent_is_found_after_a_rename(dago, served, project, agent_id, new_machine):
    served.archive(agent_id)
    edit_agent(project, name="renamed")
    new_machine()
    assert f"{agent_id} is archived" in dago("deploy").exits(4).stderr
    assert not any(map(faults.is_create, served.writes))


def test_the_duplicate_of_a_run_that_died_does_not_take_over(
    dago, served, project, agent_id, new_machine, monkeypatch
):
    edit_agent(project, name="renamed")
    new_machine()
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr("dago_cli.deploy.create.Creator._settle", lambda *args: sys.exit())
        dago("deploy")
    stray = served.agents[-1].id
    new_machine()
    deployed = dago("deploy", "--json").ok()
    assert deployed.json["agent_id"] == agent_id != stray
    assert f"agents delete {stray}" in deployed.stderr


def test_after_giving_way_to_a_renamed_agent_of_the_same_age_it_uses_that(
    dago, served, project, agent_id, new_machine, monkeypatch
):
    def same_age(request, forward):
        response = forward(request)
        for agent in (response.body or {}).get("items", [response.body or {}]):
            agent["created_at"] = "2026-01-01T00:00:00Z"
        return response

    served.middleware.append(same_age)
    # Ids break the tie, and here they favour the newcomer.
    newcomers_first = partial(sorted, key=lambda agent: agent.id == agent_id)
    monkeypatch.setattr("dago_cli.deploy.find.oldest_first", newcomers_first)
    edit_agent(project, name="renamed")
    new_machine()
    assert dago("deploy", "--json").ok().json["agent_id"] == agent_id
    assert sum(map(faults.is_create, served.writes)) == 1


def test_a_saved_plan_applies_after_a_rename(dago, served, project, agent_id, new_machine):
    edit_agent(project, name="renamed")
    new_machine()
    dago("plan", "--out", "plan").ok()
    assert dago("deploy", "--plan", "plan", "--json").ok().json["agent_id"] == agent_id
    assert not any(map(faults.is_create, served.writes))


def test_a_plan_of_one_agent_finds_it_after_a_rename(dago, served, project, agent_id, new_machine):
    edit_agent(project, name="renamed")
    new_machine()
    faults.at(served, faults.is_create, faults.answer(409), times=9)
    assert dago("deploy", "--json").ok().json["agent_id"] == agent_id


def test_drift_stops_it_and_leaves_one_agent(dago, served, project, agent_id, new_machine):
    served.edit(agent_id, {"AGENTS.md": "Theirs.\n"})
    edit_agent(project, name="renamed")
    new_machine()
    assert dago("deploy", "--json").exits(4).json["drift"]["files"] == ["AGENTS.md"]
    assert [agent.id for agent in served.agents][3:] == [agent_id]


def test_the_projects_own_extras_change_with_a_warning(dago, served, project, agent_id):
    edit_agent(project, extras={"dago_deployment_id": "d1", "team": "sales"})
    assert "only dago's manifest has extras.team" in dago("deploy").ok().stderr
    dago("plan", "--check").ok()


def test_a_pull_into_a_new_folder_keeps_the_identity(dago, agent_id, tmp_path):
    dago("pull", agent_id, "--dir", tmp_path / "copy").ok()
    assert (
        dago("plan", "--check", "--json", "--dir", tmp_path / "copy").json["agent_id"] == agent_id
    )


def test_a_lost_reply_leaves_one_agent(dago, served, project):
    served.apis = ("fleet",)
    served.middleware.append(faults.drop_extras)
    faults.at(served, faults.is_create, faults.drop_reply)
    assert [dago("deploy", "--json").ok().json["agent_id"]] == [a.id for a in served.agents]


def test_a_workspace_that_refuses_extras_is_sent_none(dago, served, project):
    def refuse(request, forward):
        if "extras" in (request.body or {}):
            return error_response(422, "invalid_request", "Unknown field: extras.")
        return forward(request)

    served.apis = ("fleet",)
    served.middleware.append(refuse)
    dago("deploy").ok()
    write_files(project, {"AGENTS.md": "New.\n"})
    dago("deploy").ok()
    assert [agent.tree.files["AGENTS.md"] for agent in served.agents] == [b"New.\n"]


def test_where_extras_are_kept_a_first_deploy_reads_only_its_own_agent(dago, served, api, project):
    for number in range(10):
        served.add_agent(f"other {number}")
    made = dago("deploy", "--json").ok().json["agent_id"]
    assert {request.route for request in reads(served)} == {f"/agents/{made}"}


def test_markers_that_were_wiped_come_back_with_the_next_change(dago, served, api, project):
    edit_agent(project, extras={"dago_deployment_id": "d1", "team": "support"})
    made = dago("deploy", "--json").ok().json["agent_id"]
    served.edit(made, settings=dict.fromkeys([*fields.MARKERS, "extras.team"]))
    write_files(project, {"AGENTS.md": "New.\n"})
    dago("deploy").ok()
    [agent] = served.agents
    assert (agent.settings[fields.DEPLOYMENT_ID], agent.settings["extras.team"]) == (
        "d1",
        "support",
    )
    dago("plan", "--check").ok()


def test_a_copy_made_in_the_workspace_is_left_alone_and_can_be_adopted(
    dago, served, project, new_machine, tmp_path
):
    made = dago("deploy", "--json").ok().json["agent_id"]
    copy = served.add_agent("helper", files=served.agents[0].tree.files)
    new_machine()
    result = dago("deploy", "--json").ok()
    assert (result.json["agent_id"], result.stderr) == (made, "")
    dago("init", tmp_path / "other").ok()
    assert "unless it is a copy" in dago("adopt", copy.id, "-y", "--dir", tmp_path / "other").stderr
    assert dago("plan", "--json", "--dir", tmp_path / "other").ok().json["agent_id"] == copy.id


def test_the_list_and_doctor_know_the_agent(dago, served, agent_id, new_machine):
    new_machine()
    listed = dago("agents", "list", "--json").ok().json["agents"]
    assert [agent["deployment_id"] for agent in listed] == [None, None, None, "d1"]
    assert f"One agent, {agent_id}." in dago("doctor", "--online").stdout


def test_a_renamed_agent_is_found_behind_many_newer_ones(
    dago, served, project, agent_id, new_machine, monkeypatch
):
    monkeypatch.setattr("dago_cli.deploy.find.MOST_READ_ON_SPEC", 1)
    served.add_agent("newer")
    edit_agent(project, name="renamed")
    new_machine()
    assert dago("history", "--json").ok().json["agent_id"] == agent_id
