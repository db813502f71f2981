"""History, rollback, verification and promotion on Claude."""

import pytest

from tests.support import faults
from tests.support.claude.projects import MODEL, is_post, written
from tests.support.projects import commit, git, make_project, skill, write_files

pytestmark = pytest.mark.slow

SECOND = {
    "AGENTS.md": "Two.\n",
    "skills/greet/SKILL.md": skill("greet", "Two.\n"),
    "subagents/scout/AGENTS.md": "Two.\n",
}
CHECKS = {"checks.toml": '[[check]]\nname = "greets"\nprompt = "Hi"\ncontains = ["Hi"]\n'}
LIVE = ("system", "skills", "multiagent", "tools")


def live(agent):
    return [agent[key] for key in LIVE]


@pytest.fixture
def first(dago, service, project, agent):
    """What the first deploy held. A second one is live."""
    held = live(agent)
    write_files(project, SECOND)
    dago("deploy").ok()
    service.requests.clear()
    return held


def test_history_lists_deploys_and_edits_by_version(dago, service, agent, first):
    service.edit(agent["id"], description="Edited.")
    entries = dago("history", "--json").ok().json["history"]
    assert [(e["workspace_revision"], e["kind"]) for e in entries] == [
        *(("3", "edit"), ("2", "deploy"), ("1", "deploy"))
    ]
    assert (entries[0]["settings"], entries[1]["files"]) == (["description"], sorted(SECOND))


@pytest.mark.parametrize("revision", [[], ["1"]])
def test_a_rollback_is_one_write_of_the_old_pins(dago, service, agent, first, revision):
    dago("rollback", "--yes", *revision).ok()
    assert (live(agent), written(service)) == (first, [f"/agents/{agent['id']}"])
    service.requests.clear()
    assert "rolled back" in dago("deploy").exits(4).stderr
    dago("deploy", "--overwrite").ok()
    assert written(service) == [f"/agents/{agent['id']}"]
    assert service.subagents(agent)["scout"]["system"] == "Two.\n"


def test_a_rollback_makes_an_archived_subagent_again(dago, service, agent, scout, first):
    service.archive(scout["id"])
    dago("rollback", "--yes").ok()
    assert service.subagents(agent)["scout"]["system"] == "Look around.\n"
    dago("run", "Hello").ok()


def test_a_rollback_to_a_deleted_skill_fails_before_any_write(dago, service, agent, first):
    service.call("DELETE", f"/skills/{first[1][0]['skill_id']}")
    assert "deleted" in dago("rollback", "--yes").exits(1).stderr
    assert not service.writes


def test_a_failed_verification_restores_and_a_pass_is_no_entry(dago, service, project, agent):
    held = live(agent)
    write_files(project, SECOND | CHECKS)
    service.script(["No."])
    dago("deploy", "--verify").exits(5)
    assert live(agent) == held
    dago("deploy", "--verify").ok()
    entries = dago("history", "--json").ok().json["history"]
    assert [e["kind"] for e in entries] == ["deploy", "rollback", "deploy", "deploy"]
    assert entries[0]["verification"] == "passed"
    assert [s.json["agent"]["version"] for s in service.state.sessions.values()] == [2, 4]


def test_recording_a_pass_does_not_hide_an_edit(dago, service, project, agent):
    write_files(project, SECOND | CHECKS)
    edit = faults.just_before(lambda: service.edit(agent["id"], system="Edited."))
    faults.at(service, is_post("/sessions"), edit)
    dago("deploy", "--verify").ok()
    assert dago("deploy", "--json").exits(4).json["drift"]["files"] == ["AGENTS.md"]


def test_checks_run_on_the_deployed_version_whatever_is_saved_after_it(
    dago, service, project, agent
):
    def then_edit(request, forward):
        response = forward(request)
        service.edit(agent["id"], system="Edited.")
        return response

    write_files(project, SECOND | CHECKS)
    faults.at(service, is_post(f"/agents/{agent['id']}"), then_edit)
    dago("deploy", "--verify").ok()
    assert agent["version"] == 3
    assert [s.json["agent"]["version"] for s in service.state.sessions.values()] == [2]


def test_a_stamp_follows_a_service_that_makes_no_version_for_metadata(dago, service, project):
    def in_place(request, forward):
        if not (request.method == "POST" and set(request.body or ()) == {"metadata", "version"}):
            return forward(request)
        response = forward(request)
        agent, versions = service.agents[0], service.state.versions[response.body["id"]]
        agent["version"] = response.body["version"] = request.body["version"]
        versions[agent["version"] - 1 :] = [dict(agent)]
        return response

    service.middleware.append(in_place)
    write_files(project, CHECKS)
    dago("deploy", "--verify").ok()
    dago("plan", "--check").ok()
    assert dago("history", "--json").json["history"][0]["verification"] == "passed"


def test_promotion_protection_and_pruning(dago, service, project):
    rules = '[env.staging]\n[env.production]\nafter = "staging"\nprotected = true\n'
    git(project.parent, "init")
    commit(project.parent, {"dago.toml": 'repository = "acme"\n' + rules})
    write_files(project, CHECKS)
    commit(project.parent)
    production = ("deploy", "--env", "production", "--json", "--yes")
    assert dago(*production).exits(4).json["error"]["code"] == "not_promoted"
    dago("deploy", "--env", "staging", "--verify").ok()
    dago(*production).ok()
    write_files(project, {"AGENTS.md": "Urgent.\n"})
    dago(*production).exits(4)
    dago(*production, "--break-glass", "é" * 200).ok()
    assert (
        dago("history", "--env", "production", "--json").json["history"][0]["break_glass"]
        == "é" * 200
    )

    make_project(project.parent / "another", model=MODEL)
    git(project, "rm", "-rf", "agent.json", "subagents")
    commit(project.parent)
    dago("deploy", "--all", "--dir", "..", "--env", "staging", "--prune", "--yes").ok()
    assert sorted(a["metadata"]["dago_environment"] for a in service.agents) == [
        *("production", "staging")
    ]
