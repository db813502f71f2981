"""Names are not unique, so a deploy says when it takes one that another agent has."""

from tests.support.projects import edit_agent, make_project


def test_a_create_names_the_other_projects_agent(dago, served, agent_id, tmp_path):
    other = make_project(tmp_path / "other", name="helper")
    said = f"Another agent, {agent_id}, is already named helper"
    for command in ("plan", "deploy"):
        assert dago(command, "--dir", other).ok().stderr.count(said) == 1
    assert "already named" not in dago("deploy", "--dir", other).ok().stderr


def test_so_does_a_rename(dago, served, project, agent_id):
    taken = served.add_agent("taken").id
    edit_agent(project, name="taken")
    assert f"{taken}, is already named taken" in dago("plan").ok().stderr


def test_so_do_two_creates_of_one_command(dago, served, tmp_path):
    for folder in ("a", "b"):
        make_project(tmp_path / folder, name="twin")
    assert "is already named twin" in dago("deploy", "--all").ok().stderr
