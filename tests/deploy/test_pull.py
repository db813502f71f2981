import json

import pytest

from dago_cli import load_project
from dago_cli.core import fields
from tests.support.projects import edit_agent, git, skill, write_files

FILES = {
    "AGENTS.md": "Made in the web page.\r\n",
    "skills/draw/SKILL.md": skill("draw"),
    "skills/draw/logo.png": b"\x89PNG\0\r\n",
    "skills/draw/.hidden": "kept",
    "subagents/scout/AGENTS.md": "---\ndescription: Use when: far\nmodel_id: a:b\n---\n\nLook.\n",
    "memories/notes.md": "not the project's",
}


def test_an_agent_made_elsewhere_becomes_a_whole_project(dago, served, api, tmp_path):
    agent = served.add_agent("made", FILES, {"description": "Theirs.", "extras.other_tool": 1})
    dago("pull", "made").ok()
    assert (tmp_path / "skills/draw/logo.png").read_bytes() == b"\x89PNG\0\r\n"
    scout = json.loads((tmp_path / "subagents/scout/agent.json").read_text())
    assert scout == {"description": "Use when: far", "model": "a:b"}
    assert not (tmp_path / "memories").exists()
    assert dago("adopt", "--yes", "--json").ok().json["agent_id"] == agent.id
    dago("plan", "--check").ok()
    assert served.agents[0].settings["extras.other_tool"] == 1


def test_a_deployed_agent_comes_back_with_its_id(dago, served, project, agent_id, tmp_path):
    served.edit(agent_id, {"AGENTS.md": "Edited.\n"})
    copy = tmp_path / "copy"
    dago("pull", agent_id, "--dir", copy).ok()
    assert load_project(copy).deployment_id == load_project(project).deployment_id
    assert dago("adopt", "--dir", copy, "--json").ok().json["changed"] is False
    dago("plan", "--dir", copy, "--check").ok()
    assert served.writes == []
    write_files(copy, {"AGENTS.md": "Edited again.\n"})
    dago("deploy", "--dir", copy).ok()


def test_remote_edits_come_over_and_local_ones_stay(
    dago, served, api, project, agent_id, new_machine
):
    remote = {"AGENTS.md": "Theirs.\n", "subagents/scout/AGENTS.md": None}
    served.edit(agent_id, remote, {"description": "Theirs.", "permissions.visibility": "user"})
    write_files(project, {"skills/greet/SKILL.md": skill("greet", "Ours.\n")})
    edit_agent(project, model="openai:ours")
    dago("pull").ok()
    assert (project / "AGENTS.md").read_text() == "Theirs.\n"
    assert not (project / "subagents").exists()
    assert "Ours." in (project / "skills/greet/SKILL.md").read_text()
    assert load_project(project).spec.settings == {
        "name": "helper",
        "description": "Theirs.",
        "model": "openai:ours",
        "permissions.visibility": "user",
    }
    new_machine()
    write_files(project, {"AGENTS.md": "Theirs, and then ours.\n"})
    edit_agent(project, description="Ours again.", permissions=None)
    drift = dago("deploy", "--json").exits(4).json["drift"]
    assert drift == {"files": [], "settings": ["permissions.visibility"], "schedules": []}
    dago("deploy", "--overwrite").ok()
    assert fields.effective(served.agents[0].settings, "permissions.visibility") == "tenant"


def test_a_change_on_both_sides_stops_everything(dago, served, project, agent_id):
    served.edit(agent_id, {"AGENTS.md": "Theirs.\n", "skills/x/SKILL.md": skill("x")})
    served.edit(agent_id, settings={"description": "Theirs."})
    write_files(project, {"AGENTS.md": "Ours.\n"})
    edit_agent(project, description="Ours.")
    assert dago("pull", "--json").exits(4).json["conflicts"] == ["setting description", "AGENTS.md"]
    assert (project / "AGENTS.md").read_text() == "Ours.\n"
    assert not (project / "skills/x").exists()
    dago("pull", "--force").ok()
    dago("plan", "--check").ok()


def test_a_second_pull_merges_against_the_first(dago, served, project, agent_id):
    for text in ("One.\n", "Two.\n", "Be brief.\n"):
        served.edit(agent_id, {"AGENTS.md": text})
        dago("deploy").exits(4)
        dago("pull").ok()
        assert (project / "AGENTS.md").read_text() == text
    assert not (project / "dago.pulled").exists()


def test_a_pull_excuses_an_edit_only_until_the_next_deploy(dago, served, project, agent_id):
    served.edit(agent_id, {"AGENTS.md": "Theirs.\n"})
    dago("pull").ok()
    write_files(project, {"AGENTS.md": "Ours.\n"})
    dago("deploy").ok()
    served.edit(agent_id, {"AGENTS.md": "Theirs.\n"})
    dago("deploy").exits(4)


@pytest.mark.parametrize(
    "path", ["skills/../../out.md", "skills/a\\..\\..\\out.md", "skills/.git/x"]
)
def test_a_remote_path_cannot_leave_the_managed_ones(dago, served, project, agent_id, path):
    def with_path(request, forward):
        response = forward(request)
        if "files" in (response.body or ()):
            response.body["files"][path] = {"type": "file", "content": "x"}
        return response

    served.edit(agent_id, {"AGENTS.md": "Theirs.\n"})
    served.middleware.append(with_path)
    before = sorted(project.parent.rglob("*"))
    dago("pull").exits(1)
    dago("pull", agent_id, "--dir", project.parent / "new").exits(1)
    assert sorted(project.parent.rglob("*")) == before
    assert (project / "AGENTS.md").read_text() == "Be brief.\n"


def test_another_projects_agent_is_not_pulled_in(dago, served, project):
    served.add_agent("other", settings={fields.DEPLOYMENT_ID: "theirs"})
    assert "another project" in dago("pull", "other", "--force").exits(4).stderr


def test_an_empty_folder_needs_an_agent(dago, served):
    assert "dago pull AGENT" in dago("pull").exits(2).stderr


def test_a_merge_conflict_in_the_note_is_named(dago, served, project, agent_id):
    write_files(project, {"dago.pulled": "<<<<<<< HEAD\n"})
    assert "dago.pulled is damaged" in dago("deploy").exits(1).stderr


def test_what_differed_at_adoption_can_still_be_pulled(dago, served, api, project):
    files = {"AGENTS.md": "Theirs.\n", "skills/x/SKILL.md": skill("x")}
    served.add_agent("helper", files, {"model": "a:theirs"})
    dago("adopt", "helper", "--yes").ok()
    assert dago("pull", "--json").exits(4).json["conflicts"] == ["setting model", "AGENTS.md"]
    dago("pull", "--force").ok()
    assert (project / "AGENTS.md").read_text() == "Theirs.\n"
    assert {"x", "greet"} == {path.name for path in (project / "skills").iterdir()}
    write_files(project, {"AGENTS.md": "Theirs, and then ours.\n"})
    assert dago("pull", "--json").ok().json["changed"] is False
    dago("deploy").ok()


def test_edits_between_a_pull_and_the_adoption_are_no_conflict(dago, served, tmp_path):
    served.add_agent("made")
    dago("pull", "made").ok()
    write_files(tmp_path, {"AGENTS.md": "Ours.\n"})
    edit_agent(tmp_path, model="a:ours")
    dago("adopt", "--yes").ok()
    assert dago("pull", "--json").ok().json["changed"] is False


def test_an_older_checkout_is_not_told_that_it_has_everything(dago, served, project, agent_id):
    write_files(project, {"AGENTS.md": "A teammate's.\n"})
    dago("deploy").ok()
    assert "Kept" not in dago("pull").ok().stdout
    write_files(project, {"AGENTS.md": "Be brief.\n"})
    assert "Kept the project's AGENTS.md" in dago("pull").ok().stdout


def test_an_ignored_file_that_a_pull_brought_can_be_pulled_away(dago, served, project, agent_id):
    git(write_files(project, {".gitignore": "dist/\n"}), "init")
    built = "skills/built/dist/a.js"
    served.edit(agent_id, {"skills/built/SKILL.md": skill("built"), built: "a\n"})
    assert "git add -f" in dago("pull").ok().stderr
    served.edit(agent_id, {built: None})
    dago("pull").ok()
    assert (project / ".dagoignore").read_text() == ""
    dago("validate").ok()
