"""The step as a runner starts it: finding Python, and installing into its own environment."""

import json
import os
import shutil
import signal
import subprocess
import sys
import venv
from pathlib import Path

import pytest
import yaml

from tests.support.github import read_commands, read_outputs
from tests.support.projects import make_project, write_files
from tests.support.waiting import until
from tests.support.wheelhouse import offline_env

pytestmark = pytest.mark.skipif(os.name == "nt", reason="`bash` may be WSL's, and not the runner's")

ROOT = Path(__file__).parents[2]
ACTION = yaml.safe_load((ROOT / "action.yml").read_bytes())
BASH = shutil.which("bash")


@pytest.fixture
def runner(tmp_path_factory):
    """A runner's folders. Its PATH has nothing but a Python that is too old."""
    folder = tmp_path_factory.mktemp("a runner")
    write_files(folder, {"bin/python3": "#!/bin/sh\nexit 1\n"})
    (folder / "bin" / "python3").chmod(0o755)
    return folder


def add_python(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(Path(sys.executable).resolve())


def start(runner, source=ROOT, **env):
    (runner / "output").write_bytes(b"")
    env = {
        **os.environ,
        **{"PATH": runner / "bin", "RUNNER_TEMP": runner, "RUNNER_TOOL_CACHE": runner / "tools"},
        **{"GITHUB_ACTION_PATH": source, "GITHUB_OUTPUT": runner / "output"},
        **env,
    }
    command = [BASH, "--noprofile", "--norc", "-eo", "pipefail", "-c"]
    done = subprocess.run(
        [*command, ACTION["runs"]["steps"][0]["run"]], env=env, capture_output=True, text=True
    )
    outputs = dict(read_outputs((runner / "output").read_text()))
    assert outputs.keys() == ACTION["outputs"].keys(), done.stdout + done.stderr
    assert outputs["exit-code"] == str(done.returncode)
    return done, json.loads(outputs["json"])


def test_a_runner_with_no_fit_python_is_told_so(runner):
    done, result = start(runner)
    ((level, _, message),) = read_commands(done.stdout)
    assert (done.returncode, level, result["error"]["code"]) == (1, "error", "no_python")
    assert "Python 3.11 or newer" in message and "setup-python" in message


@pytest.mark.slow
def test_a_wheel_with_another_hash_is_not_installed(runner, tmp_path):
    add_python(runner / "bin" / "python")
    shutil.copytree(ROOT / "dago_cli" / "action", tmp_path / "dago_cli" / "action")
    pins = (ROOT / "requirements" / "action.txt").read_text()
    wrong = pins.split()[0] + f" --hash=sha256:{'0' * 64}\n"
    write_files(tmp_path, {"requirements/action.txt": wrong})
    done, result = start(runner, tmp_path, **offline_env())
    assert result["error"]["code"] == "install_failed" and "DO NOT MATCH" in done.stderr
    assert not list(runner.glob("dago-*/ready"))


@pytest.mark.slow
def test_a_python_without_pip_gets_one(runner, tmp_path):
    venv.create(runner / "bare", symlinks=True)
    make_project(tmp_path / "triage")
    env = {"DAGO_INPUT_COMMAND": "validate", "DAGO_INPUT_DIR": "triage"}
    done, result = start(runner, PATH=runner / "bare" / "bin", **env, **offline_env())
    assert result["projects"][0]["valid"] and "Installing dago" in done.stderr


@pytest.mark.slow
def test_nothing_is_imported_from_the_repository(runner, tmp_path):
    add_python(runner / "tools" / "Python" / "3.11.0" / "x64" / "bin" / "python3")
    note = "open('imported', 'a').write(__name__)\n"
    names = ("dago_cli/__init__", "pip", "venv", "ensurepip", "ssl", "click", "sitecustomize")
    write_files(tmp_path, {f"{name}.py": note for name in names})
    make_project(tmp_path / "triage")
    env = {"PYTHONPATH": tmp_path, "DAGO_WORKSPACE": "local", "PIP_TARGET": tmp_path / "astray"}
    env |= {"DAGO_INPUT_COMMAND": "deploy", "DAGO_INPUT_DIR": "triage"}
    before = sorted(tmp_path.rglob("*"))
    done, result = start(runner, **env, **offline_env())
    assert result.get("action") == "created", done.stdout + done.stderr
    assert sorted(tmp_path.rglob("*")) == before

    # A second step installs nothing: here it has no wheels to install from.
    no_wheels = offline_env() | {"PIP_FIND_LINKS": ""}
    assert start(runner, **env, **no_wheels)[1]["action"] == "unchanged"


SLOW_RESTORE = """#!/bin/sh
case "$*" in
*bootstrap.py) echo "$0" ;;
*dago_cli.action)
  trap 'until [ -e may-end ]; do sleep 0.1; done; echo restored; exit 130' TERM
  touch started
  until [ -e checked ]; do sleep 0.1; done
  echo failed; exit 5 ;;
esac
"""


@pytest.mark.slow
def test_a_cancelled_deploy_outlasts_its_step_and_the_next_step_waits(runner):
    write_files(runner, {"bin/python3": SLOW_RESTORE})
    env = os.environ | {"RUNNER_TEMP": runner, "GITHUB_ACTION_PATH": ROOT}
    env |= {"DAGO_INPUT_COMMAND": "deploy", "DAGO_INPUT_VERIFY": "true"}
    env["PATH"] = f"{runner / 'bin'}:{os.environ['PATH']}"
    command = [BASH, "--norc", "-eo", "pipefail", "-c", ACTION["runs"]["steps"][0]["run"]]
    try:
        with subprocess.Popen(command, env=env) as step:
            until(Path("started").exists)
            step.send_signal(signal.SIGINT)
        assert step.returncode == 130
        finish = subprocess.Popen([BASH, runner / "dago-finish.sh"], stdout=subprocess.PIPE)
    finally:
        Path("may-end").touch()
        Path("checked").touch()
    assert finish.communicate(timeout=60)[0] == b"restored\n"
    uncancelled = subprocess.run(command, env=env, capture_output=True)
    assert (uncancelled.returncode, uncancelled.stdout) == (5, b"failed\n")
