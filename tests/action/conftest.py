import contextlib
import io
import json
import os
from dataclasses import dataclass
from pathlib import Path

import pytest
import yaml

from dago_cli.action.main import main
from tests.support import github as gh
from tests.support.model_server import ModelServer
from tests.support.projects import git, make_project

ACTION = yaml.safe_load((Path(__file__).parents[2] / "action.yml").read_bytes())


@dataclass
class Step:
    exit_code: int
    log: str
    outputs: dict
    summary: str

    @property
    def json(self):
        return json.loads(self.outputs["json"])

    @property
    def commands(self):
        return gh.read_commands(self.log)

    def said(self, level):
        return "\n".join(message for name, _, message in self.commands if name == level)

    def ok(self):
        return self.exits(0)

    def exits(self, code):
        assert (self.exit_code, self.outputs["exit-code"]) == (code, str(code)), self.log
        assert bool(self.said("error")) == bool(code), self.log
        return self


@pytest.fixture(scope="module")
def _github():
    with gh.GitHub() as server:
        yield server


@pytest.fixture
def github(_github, tmp_path_factory, monkeypatch):
    """Puts the job in a pull request."""
    event = tmp_path_factory.mktemp("event") / "event.json"
    event.write_text(json.dumps(gh.pull_request_event()))
    monkeypatch.setenv("GITHUB_EVENT_PATH", str(event))
    monkeypatch.setenv("GITHUB_API_URL", _github.url)
    monkeypatch.setenv("GITHUB_REPOSITORY", gh.REPOSITORY)
    _github.reset()
    return _github


@pytest.fixture
def event(github, monkeypatch):
    """Call it to say what started the job."""

    def start(name, payload):
        monkeypatch.setenv("GITHUB_EVENT_NAME", name)
        Path(os.environ["GITHUB_EVENT_PATH"]).write_text(json.dumps(payload))

    return start


@pytest.fixture
def model(monkeypatch):
    with ModelServer(lambda ask: "30 days" if "policy" in ask.system else "Sure!") as server:
        server.export(monkeypatch)
        yield server


@pytest.fixture
def staging(served, new_served, home, monkeypatch):
    """A second workspace, with a key of its own. Both certificates are trusted."""
    other = new_served()
    files = [Path(server.variables["SSL_CERT_FILE"]) for server in (served, other)]
    (home / "both.pem").write_bytes(b"".join(file.read_bytes() for file in files))
    monkeypatch.setenv("SSL_CERT_FILE", str(home / "both.pem"))
    return other


@pytest.fixture
def repository(tmp_path):
    git(tmp_path, "init", "--initial-branch=main")
    return tmp_path


@pytest.fixture
def project(tmp_path):
    (tmp_path / ".git").mkdir(exist_ok=True)
    return make_project(tmp_path / "triage")


@pytest.fixture
def action(served, tmp_path, tmp_path_factory, monkeypatch):
    """Run the step in this process, with the variables that action.yml makes of the inputs.

    Only the inputs lead to `served`.
    """
    monkeypatch.delenv("LANGSMITH_API_KEY")
    monkeypatch.delenv("LANGSMITH_ENDPOINT")
    monkeypatch.setenv("GITHUB_WORKSPACE", str(tmp_path))

    def run(command, **given):
        inputs = {name: spec.get("default", "") for name, spec in ACTION["inputs"].items()}
        inputs |= {"command": command, "dir": "triage", "github-token": gh.GitHub.token}
        inputs |= {"api-key": served.api_key, "endpoint": served.endpoint}
        inputs |= {name.replace("_", "-"): str(value) for name, value in given.items()}
        for variable, expression in ACTION["runs"]["steps"][0]["env"].items():
            monkeypatch.setenv(variable, inputs.pop(expression.split()[1].removeprefix("inputs.")))
        assert not inputs
        files = tmp_path_factory.mktemp("step")
        monkeypatch.setenv("GITHUB_OUTPUT", str(files / "output"))
        monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(files / "summary"))
        log = io.StringIO()
        with contextlib.redirect_stdout(log), contextlib.redirect_stderr(log):
            code = main()
        outputs = gh.read_outputs((files / "output").read_bytes().decode())
        assert sorted(name for name, _ in outputs) == sorted(ACTION["outputs"])
        return Step(code, log.getvalue(), dict(outputs), (files / "summary").read_bytes().decode())

    return run
