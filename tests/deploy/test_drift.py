import pytest

from tests.support import faults
from tests.support.projects import edit_agent, write_files

EDITS = {
    "AGENTS.md": {"files": {"AGENTS.md": "Edited.\n"}},
    "skills/greet/SKILL.md": {"files": {"skills/greet/SKILL.md": None}},
    "skills/theirs/SKILL.md": {"files": {"skills/theirs/SKILL.md": "New.\n"}},
    "description": {"settings": {"description": "Edited."}},
    "model": {"settings": {"model": "openai:other"}},
}


@pytest.fixture
def guarded(served):
    served.apis = ("deepagents",)


@pytest.mark.parametrize("name", EDITS)
def test_drift_stops_a_deploy_from_any_machine(dago, served, api, agent_id, new_machine, name):
    served.edit(agent_id, **EDITS[name])
    new_machine()
    refused = dago("deploy", "--yes").exits(4)
    assert all(text in refused.stderr for text in (name, "dago pull", "--overwrite"))
    dago("plan", "--check").exits(4)
    assert dago("status", "--json").ok().json["state"] == "drifted"
    assert served.writes == []
    dago("deploy", "--overwrite").ok()
    dago("plan", "--check").ok()


def test_an_edit_that_the_project_has_too_is_not_drift(dago, served, project, agent_id):
    served.edit(agent_id, {"AGENTS.md": "Same.\n"})
    write_files(project, {"AGENTS.md": "Same.\n"})
    dago("deploy").ok()
    assert served.writes == []


def test_a_setting_that_the_project_never_set_is_left_until_it_does(
    dago, served, project, agent_id
):
    served.edit(agent_id, settings={"permissions.tenant_access_level": "run"})
    dago("plan", "--check").ok()
    edit_agent(project, permissions={"tenant_access_level": "write"})
    dago("deploy").exits(4)


@pytest.mark.parametrize("damage", [None, "not json", '{"schema_version": 1}'])
def test_a_lost_manifest_does_not_open_the_door(dago, served, project, agent_id, damage):
    served.edit(agent_id, {"dago-manifest.json": damage, "AGENTS.md": "Edited.\n"})
    assert dago("deploy", "--json").exits(4).json["drift"]["files"] == ["AGENTS.md"]
    write_files(project, {"AGENTS.md": "Edited.\n"})
    assert "written anew" in dago("deploy").ok().stdout
    dago("plan", "--check").ok()


def test_an_edit_just_before_the_commit_is_drift(dago, served, guarded, project, agent_id):
    write_files(project, {"AGENTS.md": "Ours.\n"})
    edit = faults.just_before(lambda: served.edit(agent_id, {"AGENTS.md": "Theirs.\n"}))
    faults.at(served, faults.is_commit, edit)
    dago("deploy").exits(4)
    assert served.agents[0].tree.files["AGENTS.md"] == b"Theirs.\n"


def test_a_memory_just_before_the_commit_is_not(dago, served, guarded, project, agent_id):
    write_files(project, {"AGENTS.md": "Ours.\n"})
    edit = faults.just_before(lambda: served.edit(agent_id, {"memories/a.md": "Learnt.\n"}))
    faults.at(served, faults.is_commit, edit)
    dago("deploy").ok()
    files = served.agents[0].tree.files
    assert (files["AGENTS.md"], files["memories/a.md"]) == (b"Ours.\n", b"Learnt.\n")


def test_settings_edited_before_the_commit_survive(dago, served, guarded, project, agent_id):
    edit_agent(project, description="Ours.")
    theirs = {"description": "Theirs.", "extras.other_tool": 1}
    faults.at(
        served, faults.is_commit, faults.just_before(lambda: served.edit(agent_id, {}, theirs))
    )
    dago("deploy").exits(4)
    assert served.agents[0].settings["description"] == "Theirs."
    dago("deploy").exits(4)
    dago("deploy", "--overwrite").ok()
    assert served.agents[0].settings["extras.other_tool"] == 1


def test_a_crash_before_the_patch_is_not_drift(
    dago, served, guarded, project, agent_id, new_machine
):
    edit_agent(project, description="Second.", model="openai:second")
    faults.at(served, faults.is_patch, faults.answer(403))
    dago("deploy").exits(1)
    new_machine()
    edit_agent(project, description=None, model="openai:third")
    dago("deploy").ok()
    settings = served.agents[0].settings
    assert (settings.get("description"), settings["model"]) == (None, "openai:third")


def test_putting_the_old_setting_back_by_hand_is_drift(dago, served, api, project, agent_id):
    edit_agent(project, description="Second.")
    dago("deploy").ok()
    served.edit(agent_id, settings={"description": "Helps."})
    dago("deploy").exits(4)
