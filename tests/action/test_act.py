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

from dago_cli.providers.local.workspace import LocalWorkspace
from tests.support import cli
from tests.support import github as gh
from tests.support.machine import machine_env
from tests.support.projects import git, write_files
from tests.support.wheelhouse import ROOT, copy_source, offline_env

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not shutil.which("act"), reason="`act` is not on PATH"),
]

PLACEHOLDER = f"REPLACE_WITH_OWNER/dago@{'0' * 40}"
RECORD = {
    "if": "always()",
    "env": {"OUTPUTS": "${{ toJSON(steps.dago.outputs) }}"},
    "run": 'printf %s "$OUTPUTS" > "$RECORD"',
}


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


@pytest.fixture
def repository(dago, tmp_path):
    """What a new user has, plus the input `endpoint` and a step that keeps the outputs."""
    git(tmp_path, "init", "--initial-branch=main")
    dago("init", "triage", "--github").ok()
    (path,) = tmp_path.glob(".github/workflows/*.yml")
    workflow = yaml.load(path.read_bytes(), yaml.BaseLoader)
    for job in workflow["jobs"].values():
        step = job["steps"][-1]
        assert step["uses"] == PLACEHOLDER
        step["id"], step["with"]["endpoint"] = "dago", "${{ vars.ENDPOINT }}"
        job["steps"].append(dict(RECORD))
        job["timeout-minutes"] = int(job["timeout-minutes"])
    path.write_text(yaml.safe_dump(workflow))
    git(tmp_path, "add", ".")
    git(tmp_path, "commit", "-m", "Add an agent")
    return tmp_path


@pytest.fixture
def act(repository, serve, github, tmp_path_factory):
    """Run the workflow for an event, on a runner with a fresh HOME."""
    source = copy_source(tmp_path_factory.mktemp("action"))
    shutil.copy(ROOT / "action.yml", source)
    shutil.copytree(ROOT / "requirements", source / "requirements")

    def run(event, *, key=serve["LANGSMITH_API_KEY"]):
        home = tmp_path_factory.mktemp("home")
        payload = gh.pull_request_event() if event == "pull_request" else {"ref": "refs/heads/main"}
        write_files(home, {"event.json": payload})
        inside = machine_env(home) | offline_env()
        inside |= {"GITHUB_API_URL": github.url, "GITHUB_REPOSITORY": gh.REPOSITORY}
        inside |= {"SSL_CERT_FILE": serve["SSL_CERT_FILE"], "RECORD": home / "outputs.json"}
        command = ["act", event, "-W", ".github/workflows", "-e", home / "event.json"]
        command += ["-P", "ubuntu-latest=-self-hosted", "--container-daemon-socket", "-"]
        command += ["--no-cache-server", "--action-offline-mode"]
        command += ["--local-repository", f"{PLACEHOLDER}={source}"]
        command += ["-s", f"GITHUB_TOKEN={github.token}"]
        command += ["-s", f"LANGSMITH_API_KEY={key}"] if key else []
        command += ["--var", f"ENDPOINT={serve['LANGSMITH_ENDPOINT']}"]
        command += [word for name, value in inside.items() for word in ("--env", f"{name}={value}")]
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
            timeout=300,
        )
        print(done.stdout)
        assert serve["LANGSMITH_API_KEY"] not in done.stdout and github.token not in done.stdout
        outputs = json.loads((home / "outputs.json").read_bytes())
        assert (done.returncode == 0) == (outputs["exit-code"] == "0")
        return outputs

    return run


def test_from_a_pull_request_to_drift(act, github, dago):
    fork = act("pull_request", key=None)
    assert (fork["exit-code"], fork["changed"]) == ("0", "false")
    assert "No plan was made" in github.comments[0]["body"]

    plan = act("pull_request")
    assert (plan["exit-code"], plan["changed"], plan["agent-id"]) == ("0", "true", "")
    assert "create the agent" in github.comments[0]["body"]

    first, again = act("push"), act("push")
    assert (first["exit-code"], first["changed"]) == ("0", "true")
    assert (again["exit-code"], again["changed"]) == ("0", "false")
    assert (again["agent-id"], again["revision"]) == (first["agent-id"], first["revision"])

    edit_outside_dago(first["agent-id"])
    assert act("pull_request")["exit-code"] == "4"
    (comment,) = github.comments
    assert "Drift: AGENTS.md" in comment["body"]
    drifted = act("push")
    assert (drifted["exit-code"], json.loads(drifted["json"])["error"]["code"]) == ("4", "drift")
    assert len(dago("agents", "list", "-w", "local").ok().stdout.splitlines()) == 1


def edit_outside_dago(agent_id):
    with closing(LocalWorkspace()) as workspace, workspace.database.write():
        workspace.store.commit(agent_id, {"AGENTS.md": b"Edited.\n"}, parent=None, author=None)
