import re
from pathlib import Path

import pytest
import yaml

from dago_cli.checks.file import load_checks
from dago_cli.project.load.loader import load_project, load_ref
from tests.support.projects import edit_agent, make_project, write_files


def test_the_starter_project_is_valid(dago):
    result = dago("init", "bots/triage", "--model", "a:b", "--json").ok().json
    project = load_project(Path("bots/triage"))
    assert (project.name, project.spec.settings["model"]) == ("triage", "a:b")
    assert (project.warnings, project.left_out) == ((), ())
    assert re.fullmatch("[0-9a-f]{32}", project.deployment_id)
    assert set(project.spec.files) == {
        "AGENTS.md",
        "tools.json",
        "skills/example-skill/SKILL.md",
        "subagents/researcher/AGENTS.md",
        "subagents/researcher/tools.json",
    }
    assert len(load_checks(project.root)) == 1
    assert ".env" in (project.root / ".gitignore").read_text().split()
    assert dago("init", "other", "--json").json["deployment_id"] != result["deployment_id"]


def test_a_missing_name_is_asked_for_only_on_a_terminal(dago):
    assert "dago init NAME" in dago("init").exits(2).stderr
    dago("init", input="asked\n", terminal=True).ok()
    assert load_ref(Path("asked")).name == "asked"


def test_the_folder_and_the_name_can_differ(dago, repo, monkeypatch):
    dago("init", "My Bot", "--dir", "bot").ok()
    assert load_ref(Path("bot")).name == "My Bot"
    monkeypatch.chdir(repo)
    assert "dago deploy -w local" in dago("init", ".").ok().stderr
    assert load_ref(repo).name == "repo"


@pytest.mark.parametrize("args", [[" "], ["a\nb"], ["a", "--model", ""]])
def test_blank_or_unprintable_arguments(dago, snapshot, args):
    dago("init", *args).exits(2)
    assert snapshot() == {}


def test_an_existing_folder_is_left_alone(dago, root, snapshot):
    before = snapshot()
    assert "--force" in dago("init", root).exits(1).stderr
    assert snapshot() == before


@pytest.mark.parametrize("damage", [b"", b",,"])
def test_force_keeps_the_ids_and_the_users_files(dago, root, damage):
    edit_agent(root, agent_id="a1")
    identity = load_ref(root).deployment_id
    broken = (root / "agent.json").read_bytes() + damage
    write_files(root, {"agent.json": broken, "notes": "mine", ".gitignore": "secret"})
    dago("init", root, "--force").ok()
    project = load_project(root)
    assert (project.deployment_id, project.agent_id) == (identity, "a1")
    assert project.spec.files["AGENTS.md"] != b"Be brief.\n"
    assert (root / "notes").read_text() == "mine"
    assert (root / ".gitignore").read_text().split()[:2] == ["secret", ".env"]


def test_force_stops_rather_than_lose_an_id(dago, root):
    write_files(root, {"agent.json": "{'extras': {'dago_deployment_id': 'x'}}"})
    assert "too broken" in dago("init", root, "--force").exits(1).stderr


@pytest.mark.parametrize(
    ("path", "target"),
    [("p", "out"), ("p/skills", "../out"), ("p/tools.json", "../out/x"), ("p/checks.toml", "gone")],
)
def test_force_never_writes_through_a_link(dago, tmp_path, link, snapshot, path, target):
    link(write_files(tmp_path, {"out/x": "mine"}) / path, target)
    before = snapshot()
    assert "is a link" in dago("init", "p", "--force").exits(1).stderr
    assert snapshot() == before


def test_github_adds_a_workflow_at_the_root_of_the_repository(dago, repo):
    dago("init", repo / "bots/a", "--github").ok()
    text = (repo / ".github/workflows/dago-bots-a.yml").read_text()
    assert "bots/a" in text
    assert "__DIR__" not in text


def test_github_on_an_existing_project_touches_only_the_workflow(dago, repo, monkeypatch):
    monkeypatch.chdir(make_project(repo))
    workflow = repo / ".github/workflows/dago.yml"
    dago("init", "--github").ok()
    written = workflow.read_text()
    dago("init", "--github").ok()
    workflow.write_text("mine")
    dago("init", "--github").exits(1)
    assert workflow.read_text() == "mine"
    dago("init", "--github", "--force").ok()
    assert workflow.read_text() == written
    assert (repo / "AGENTS.md").read_text() == "Be brief.\n"


def test_github_on_a_folder_of_projects_takes_them_all(dago, repo):
    make_project(repo / "bots/a")
    dago("init", "--github", "--dir", repo / "bots").ok()
    jobs = yaml.safe_load((repo / ".github/workflows/dago-bots.yml").read_bytes())["jobs"]
    inputs = [job["steps"][-1]["with"] for job in jobs.values()]
    assert [(given["dir"], given["all"]) for given in inputs] == [("bots", True)] * 3
    assert not (repo / "bots/agent.json").exists()


def test_a_folders_name_cannot_become_workflow_code(dago, repo, snapshot):
    before = snapshot()
    dago("init", repo / "${{ x }}", "--github").exits(2)
    assert snapshot() == before
