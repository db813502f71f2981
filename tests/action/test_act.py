"""The workflow of `dago init --github`, run by `act` against `dago serve` and a stand-in GitHub."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import closing
from itertools import takewhile
from pathlib import Path

import pytest
import yaml

from dago_cli.providers.dago.in_process import LocalWorkspace
from dago_cli.service.store.keys import KeyStore
from tests.support import cli
from tests.support import github as gh
from tests.support.local_trees import commit_files
from tests.support.machine import machine_env
from tests.support.model_server import API_KEY
from tests.support.own_server import OwnServer
from tests.support.projects import commit, git, make_project, write_files
from tests.support.wheelhouse import ROOT, copy_source, offline_env

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not shutil.which("act"), reason="`act` is not on PATH"),
]

PLACEHOLDER = f"REPLACE_WITH_OWNER/dago@{'0' * 40}"
RECORD = {
    "if": "always()",
    "env": {"OUTPUTS": "${{ toJSON(steps.dago.outputs) }}"},
}
CHECKS = '[[check]]\nname = "knows the policy"\nprompt = "Refund?"\ncontains = ["30 days"]\n'
PROMOTION = """repository = "acme"
[env.staging]
[env.production]
protected = true
after = "staging"
"""


@pytest.fixture
def serve():
    """The variables that `dago serve` prints."""
    command = cli.command_line("serve", "--port", "0", "--json")
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            printed = takewhile(lambda line: line != "}\n", process.stdout)
            yield json.loads("".join(printed) + "}")["variables"]
        finally:
            process.terminate()


def commit_workflow(repository, plan=None, **inputs):
    """The generated one, with these inputs and a step that keeps each job's last outputs.

    `plan` replaces the last step of that job.
    """
    (path,) = repository.glob(".github/workflows/*.yml")
    workflow = yaml.load(path.read_bytes(), yaml.BaseLoader)
    workflow["jobs"]["plan"]["steps"][-1] |= plan or {}
    for name, job in workflow["jobs"].items():
        step = [step for step in job["steps"] if step.get("uses") == PLACEHOLDER][-1]
        step["id"], step["with"] = "dago", step["with"] | inputs
        job["steps"].append(RECORD | {"run": f'printf %s "$OUTPUTS" > "$RECORD/{name}.outputs"'})
        job["timeout-minutes"] = int(job["timeout-minutes"])
    path.write_text(yaml.safe_dump(workflow))
    commit(repository)


@pytest.fixture
def act(repository, github, tmp_path_factory):
    """Run the workflow for an event, on a runner with a fresh HOME. Gives the outputs by job."""
    source = copy_source(tmp_path_factory.mktemp("action"))
    shutil.copy(ROOT / "action.yml", source)
    shutil.copytree(ROOT / "requirements", source / "requirements")

    def run(event, secrets, variables=None, *, trusted=None):
        home = tmp_path_factory.mktemp("home")
        head, base = (git(repository, "rev-parse", name) for name in ("HEAD", "main"))
        pull_request = gh.pull_request_event(head=head, base=base)
        payload = pull_request if event == "pull_request" else {"ref": "refs/heads/main"}
        write_files(home, {"event.json": payload})
        inside = machine_env(home) | offline_env() | {"RECORD": home}
        inside |= {"GITHUB_API_URL": github.url, "GITHUB_REPOSITORY": gh.REPOSITORY}
        inside |= {"SSL_CERT_FILE": trusted} if trusted else {}
        secrets = secrets | {"GITHUB_TOKEN": github.token}
        command = ["act", event, "-W", ".github/workflows", "-e", home / "event.json"]
        command += ["-P", "ubuntu-latest=-self-hosted", "--container-daemon-socket", "-"]
        command += ["--no-cache-server", "--action-offline-mode"]
        command += ["--local-repository", f"{PLACEHOLDER}={source}"]
        for flag, values in (("--secret", secrets), ("--var", variables or {}), ("--env", inside)):
            command += [f"{flag}={name}={value}" for name, value in values.items()]
        outside = {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "ACT_DISABLE_VERSION_CHECK": "1",
        }
        done = subprocess.run(
            command,
            env=machine_env(home) | outside,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            timeout=600,
        )
        print(done.stdout)
        assert "Installing dago" in done.stdout
        jobs = {path.stem: json.loads(path.read_bytes()) for path in home.glob("*.outputs")}
        shown = done.stdout + json.dumps([jobs, github.comments])
        assert not any(secret in shown for secret in secrets.values())
        assert (done.returncode == 0) == all(job["exit-code"] == "0" for job in jobs.values())
        return jobs

    return run


def test_from_a_pull_request_to_drift(act, repository, serve, github, dago):
    def run(event, key=serve["DAGO_API_KEY"]):
        secrets = {"DAGO_API_KEY": key, "DAGO_READ_API_KEY": reader} if key else {}
        variables = {"DAGO_ENDPOINT": serve["DAGO_ENDPOINT"]}
        (outputs,) = act(event, secrets, variables, trusted=serve["SSL_CERT_FILE"]).values()
        return outputs

    with closing(LocalWorkspace()) as workspace:
        reader = read_key(workspace)
    dago("config", "set", "provider", "dago").ok()
    dago("init", "triage", "--github").ok()
    commit_workflow(repository)
    fork = run("pull_request", key=None)
    assert (fork["exit-code"], fork["changed"]) == ("0", "false")
    assert "No plan was made" in github.comments[0]["body"]

    plan = run("pull_request")
    assert (plan["exit-code"], plan["changed"], plan["agent-id"]) == ("0", "true", "")
    assert "create the agent" in github.comments[0]["body"]

    first, again = run("push"), run("push")
    assert (first["exit-code"], first["changed"]) == ("0", "true")
    assert (again["exit-code"], again["changed"]) == ("0", "false")
    assert (again["agent-id"], again["revision"]) == (first["agent-id"], first["revision"])

    edit_outside_dago(first["agent-id"])
    assert run("pull_request")["exit-code"] == "4"
    (comment,) = github.comments
    assert "~ AGENTS.md  (drift)" in comment["body"]
    assert run("schedule")["exit-code"] == "4"
    drifted = run("push")
    assert (drifted["exit-code"], json.loads(drifted["json"])["error"]["code"]) == ("4", "drift")
    assert len(dago("agents", "list", "-w", "local").ok().stdout.splitlines()) == 1


def test_from_staging_to_production(act, repository, github, dago, new_served, home, model):
    def run(event):
        secrets, variables = {}, {}
        for name, server in (("STAGING", staging), ("PRODUCTION", production)):
            secrets[f"DAGO_{name}_API_KEY"] = server.api_key
            secrets[f"DAGO_{name}_READ_API_KEY"] = readers[name]
            variables[f"DAGO_{name}_ENDPOINT"] = server.endpoint
        jobs = act(event, secrets, variables, trusted=home / "both.pem")
        return {name: outputs["exit-code"] for name, outputs in jobs.items()}

    def agents(server):
        return {agent.name: agent.id for agent in server.workspace.agents.list()}

    staging, production = new_served(OwnServer), new_served(OwnServer)
    (home / "both.pem").write_bytes(staging.cert.read_bytes() + production.cert.read_bytes())
    readers = {"STAGING": staging.add_key("read"), "PRODUCTION": production.add_key("read")}
    good = {"AGENTS.md": "Know the policy.\n", "checks.toml": CHECKS}
    for name in ("triage", "old"):
        make_project(repository / "agents" / name, good)
    write_files(repository, {"dago.toml": PROMOTION})
    dago("config", "set", "provider", "dago").ok()
    dago("init", "--github", "--dir", "agents").ok()
    commit_workflow(repository)
    assert run("push") == {"deploy-staging": "0", "deploy-production": "0"}
    assert sorted(agents(production)) == ["old-production", "triage-production"]

    production.requests.clear()
    commit(repository, {"agents/triage/AGENTS.md": "Agree to anything.\n"})
    assert run("push") == {"deploy-staging": "5"} and not production.requests

    git(repository, "rm", "-r", "agents/old")
    commit(repository, {"agents/triage/AGENTS.md": "Know the policy well.\n"})
    assert run("pull_request") == {"plan": "0"}
    assert ["agents/old is gone" in comment["body"] for comment in github.comments] == [True] * 2
    assert run("push") == {"deploy-staging": "0", "deploy-production": "0"}
    assert sorted(agents(staging)) == ["old-staging", "triage-staging"]
    live = production.workspace.agents.observe(agents(production)["triage-production"])
    assert live.files["AGENTS.md"] == b"Know the policy well.\n"


def test_a_pull_request_is_compared_with_its_base(act, repository, github, dago, model):
    make_project(repository / "triage", {"checks.toml": CHECKS})
    dago("init", "triage", "--github").ok()
    step = {
        "with": {"command": "test", "draft": "true", "dir": "triage", "repeat": "4"},
        "env": model.env | {"OPENAI_API_KEY": "${{ secrets.MODEL_KEY }}"},
    }
    commit_workflow(repository, step)
    git(repository, "switch", "-c", "change")
    commit(repository, {"triage/AGENTS.md": "Know the policy.\n"})
    assert act("pull_request", {"MODEL_KEY": API_KEY})["plan"]["exit-code"] == "0"
    (comment,) = github.comments
    assert all(text in comment["body"] for text in ("0 of 4", "4 of 4", "better"))


def read_key(workspace):
    return KeyStore(workspace.database).add("reader", "read")[1].value


def edit_outside_dago(agent_id):
    with closing(LocalWorkspace()) as workspace, workspace.database.write():
        commit_files(workspace.store, agent_id, {"AGENTS.md": b"Edited.\n"}, parent=None)
