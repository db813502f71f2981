"""`"deploy": false`, which keeps a project out of an environment."""

import json

import pytest

from dago_cli.api import load_projects
from tests.support.projects import git, make_project, write_files

POLICY = """repository = "acme"
[env.staging]
workspace = "local"
[env.production]
workspace = "local"
"""
OUT = {"lab/agent.production.json": {"deploy": False}}
ALL = ("--all", "--env", "production")


@pytest.fixture(autouse=True)
def repo(tmp_path):
    make_project(tmp_path / "desk")
    make_project(tmp_path / "lab")
    return write_files(tmp_path, {"dago.toml": POLICY})


def live(dago):
    return {
        agent["name"] for agent in dago("agents", "list", "-w", "local", "--json").json["agents"]
    }


def test_all_skips_it_there_and_says_so(dago, repo):
    write_files(repo, OUT)
    for command in ("validate", "plan", "deploy", "status"):
        result = dago(command, *ALL, "--json").ok()
        assert [project["dir"] for project in result.json["projects"]] == ["desk"]
        assert "lab is skipped" in result.stderr
    assert [project.name for project in load_projects(env="production")] == ["desk-production"]
    dago("deploy", "--all", "--env", "staging").ok()
    assert live(dago) == {"desk-production", "desk-staging", "lab-staging"}


@pytest.mark.parametrize("folder", [".", "lab"])
def test_its_agent_is_no_orphan(dago, repo, folder):
    dago("deploy", *ALL).ok()
    write_files(repo, OUT | {"lab/AGENTS.md": "New.\n"})
    assert dago("plan", *ALL, "--dir", folder, "--check", "--json").ok().json["orphans"] == []
    dago("deploy", *ALL, "--dir", folder, "--prune", "--yes").ok()
    assert live(dago) == {"desk-production", "lab-production"}


def test_it_cannot_be_deployed_alone_either(dago, repo):
    write_files(repo, OUT)
    for flags in ([], ["--overwrite", "--break-glass", "Now."]):
        result = dago("deploy", "--dir", "lab", "--env", "production", "--json", *flags).exits(4)
        assert result.json["error"]["code"] == "excluded"
    assert live(dago) == set()


def test_an_overlay_can_let_it_into_one_environment(dago, repo):
    make_project(repo / "lab", {"agent.staging.json": {"deploy": True}}, deploy=False)
    for env in ("staging", "production"):
        dago("deploy", "--all", "--env", env).ok()
    assert live(dago) == {"desk-production", "desk-staging", "lab-staging"}


def test_it_is_no_way_around_after(dago, repo):
    policy = POLICY + 'after = "staging"\n'
    write_files(repo, {"dago.toml": policy, "lab/agent.staging.json": {"deploy": False}})
    error = dago("deploy", "--dir", "lab", "--env", "production", "--json").exits(4).json["error"]
    assert (
        error["code"] == "not_promoted" and "keeps this project out of staging" in error["message"]
    )


def test_a_pull_keeps_it(dago, repo):
    make_project(repo / "lab", description="Old.")
    dago("deploy", *ALL).ok()
    write_files(repo, {"lab/agent.production.json": {"deploy": False, "description": "New."}})
    dago("pull", "--dir", "lab", "--env", "production", "--force").ok()
    assert json.loads((repo / "lab/agent.production.json").read_bytes())["deploy"] is False


def test_a_workflow_names_each_environment_that_it_leaves_out(dago, repo):
    git(repo, "init", "-q")
    policy = '[env.qa]\n[env.staging]\n[env.production]\nafter = "staging"\n'
    write_files(repo, OUT | {"dago.toml": policy, "desk/agent.demo.json": {}})

    def left_out(folder):
        lines = dago("init", "--github", "--dir", folder).ok().stderr.splitlines()
        return [line.split()[7].rstrip(".") for line in lines if "does not deploy to" in line]

    assert left_out(".") == ["qa", "demo"]
    assert left_out("lab") == ["qa", "production"]
    workflow = (repo / ".github/workflows/dago-lab.yml").read_text()
    assert "deploy-staging:" in workflow and "deploy-production:" not in workflow
