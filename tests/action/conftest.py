import contextlib
import io
import json
from dataclasses import dataclass
from pathlib import Path

import pytest
import yaml

from dago_cli.action.main import main
from tests.support import github as gh
from tests.support.projects import make_project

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
def project(tmp_path):
    (tmp_path / ".git").mkdir()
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
