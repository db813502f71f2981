"""The workflow that `dago init --github` makes of dago.toml."""

import re

import pytest
import yaml

from tests.support.projects import make_project, write_files


@pytest.fixture
def workflow(dago, tmp_path):
    def generate(toml, *args):
        (tmp_path / ".git").mkdir()
        write_files(tmp_path, {"dago.toml": toml})
        make_project(tmp_path / "agents/triage")
        dago("init", "--github", "--dir", "agents", *args).ok()
        text = (tmp_path / ".github/workflows/dago-agents.yml").read_bytes()
        return yaml.load(text, yaml.BaseLoader)

    return generate


def steps(job):
    assert job["steps"][0]["with"]["fetch-depth"] == "0"
    return [step["with"] for step in job["steps"][1:] if "uses" in step]


def test_each_environment_waits_for_the_one_that_it_comes_after(workflow):
    written = workflow(
        'repository = "acme"\n[env.dev]\n[env.eu-live]\nafter = "no"\nworkspace = "claude"\n'
        '[env.no]\nafter = "qa"\nworkspace = "not-on-this-machine"\n'
    )
    jobs = written["jobs"]
    assert set(written["on"]) == {"pull_request", "merge_group", "push", "schedule"}
    assert [(name, job.get("needs")) for name, job in jobs.items()][1:4] == [
        ("deploy-qa", None),
        ("deploy-no", "deploy-qa"),
        ("deploy-eu-live", "deploy-no"),
    ]
    (middle,), (last,) = steps(jobs["deploy-no"]), steps(jobs["deploy-eu-live"])
    assert (middle["verify"], "prune" in middle, "verify" in last) == ("true", False, False)
    assert middle["api-key"] == "${{ secrets.DAGO_NO_API_KEY }}"
    assert last["after-api-key"] == "${{ secrets.DAGO_NO_READ_API_KEY }}"
    assert jobs["deploy-no"]["steps"][-1]["if"] == "${{ cancelled() }}"
    assert (last["provider"], last["after-provider"]) == ("claude", "langsmith")
    assert [step["env"] for step in steps(jobs["plan"])] == ["qa", "no", "eu-live"]
    assert steps(jobs["drift"]) == [step | {"check": "true"} for step in steps(jobs["plan"])[:2]]
    assert steps(jobs["drift-eu-live"])[0]["check"] == "true"


@pytest.mark.parametrize("first", ["claude", "other"])
@pytest.mark.parametrize("second", ["claude", "other"])
def test_a_key_that_deploys_is_only_in_a_job_with_an_environment(workflow, first, second):
    jobs = workflow(
        f'[env.qa]\nworkspace = "{first}"\n[env.live]\nafter = "qa"\nworkspace = "{second}"\n'
    )["jobs"]
    assert "environment" not in jobs["plan"]
    assert [jobs[f"deploy-{env}"]["environment"] for env in ("qa", "live")] == ["qa", "live"]
    for job in (job for job in jobs.values() if "environment" not in job):
        secrets = re.findall(r"secrets\.(\w+)", str(job))
        assert all(name.endswith("_READ_API_KEY") for name in secrets)
    plans = [step["env"] for step in steps(jobs["plan"]) if step["command"] == "plan"]
    assert plans == ([] if first == "claude" else ["qa"] if second == "claude" else ["qa", "live"])


def test_a_repository_that_demands_an_environment_gets_one(workflow):
    jobs = workflow('require_env = true\n[env.live]\n[env.mine]\nworkspace = "local"\n')["jobs"]
    assert list(jobs) == ["plan", "deploy-live", "drift"]


def test_a_protected_environment_is_not_left_out(workflow):
    jobs = workflow('[env.live]\nafter = "qa"\n[env.eu]\nprotected = true\n[env.dev]\n')["jobs"]
    assert set(jobs) == {"plan", "deploy-qa", "deploy-live", "deploy-eu", "drift"}


def test_without_guards_there_is_one_deploy(workflow):
    (step,) = steps(workflow("[env.staging]\n", "-w", "claude")["jobs"]["deploy"])
    assert "env" not in step
    assert (step["provider"], step["api-key"]) == ("claude", "${{ secrets.ANTHROPIC_API_KEY }}")


def test_a_server_of_ones_own_gets_its_address_and_a_key_that_reads(workflow, monkeypatch):
    monkeypatch.setenv("DAGO_ENDPOINT", "https://127.0.0.1:1")
    jobs = workflow("")["jobs"]
    for job, secret in (("plan", "DAGO_READ_API_KEY"), ("deploy", "DAGO_API_KEY")):
        (step,) = steps(jobs[job])
        assert (step["provider"], step["endpoint"]) == ("dago", "${{ vars.DAGO_ENDPOINT }}")
        assert step["api-key"] == f"${{{{ secrets.{secret} }}}}"


def test_no_workflow_is_written_for_the_local_workspace(dago, tmp_path, monkeypatch):
    assert "`local`" in dago("init", "triage", "--github", "-w", "local").exits(2).stderr
    monkeypatch.setenv("DAGO_WORKSPACE", "local")
    assert "`local`" in dago("init", "triage", "--github").exits(2).stderr
    write_files(tmp_path, {"dago.toml": "[env.live]\nprotected = true\n", ".git/HEAD": ""})
    assert "`local`" in dago("init", "triage", "--github").exits(2).stderr
    assert not (tmp_path / "triage").exists() and not (tmp_path / ".github").exists()


def test_the_header_names_each_variable_once(workflow, tmp_path, monkeypatch):
    monkeypatch.setenv("DAGO_ENDPOINT", "https://127.0.0.1:1")
    jobs = workflow('[env.qa]\n[env.live]\nafter = "qa"\nworkspace = "claude"\n')["jobs"]
    header = (tmp_path / ".github/workflows/dago-agents.yml").read_text().partition("\nname:")[0]
    used = set(re.findall(r"vars\.(\w+)", str(jobs)))
    assert [header.count(name) for name in used] == [1] * 4


def test_a_broken_dago_toml_writes_nothing(dago, tmp_path):
    write_files(tmp_path, {"dago.toml": '[env.a]\nafter = "a"\n', ".git/HEAD": ""})
    assert "after itself" in dago("init", "triage", "--github").exits(1).stderr
    assert not (tmp_path / "triage").exists() and not (tmp_path / ".github").exists()


def test_a_project_inside_another_is_warned_of(dago):
    for folder in ("agents/a", "agents/b"):
        assert "inside" not in dago("init", folder).ok().stderr
    assert "is inside the project agents." in dago("init", "agents", "--force").ok().stderr
    assert "is inside the project agents." in dago("init", "agents/c").ok().stderr
