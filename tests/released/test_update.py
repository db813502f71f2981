"""An install of the released version updates to this build, and goes back."""

import subprocess
from contextlib import closing

import pytest

from dago_cli.version import __version__
from tests.support.cli import Result
from tests.support.releases import Host
from tests.support.wheelhouse import ROOT, copy_source, offline_env, pip_install, run_tool

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]


def release(*args, cwd=ROOT):
    return run_tool("release", *args, cwd=cwd)


def test_update_and_roll_back(released_source, tmp_path, monkeypatch):
    # pip reads "no" here as "do not compile", which saves minutes.
    for name, value in (offline_env() | {"PIP_NO_COMPILE": "no"}).items():
        monkeypatch.setenv(name, value)
    old, new, key = tmp_path / "old", tmp_path / "new", tmp_path / "key"
    release("build", "--source", ".", "--dist", old, "--tag", "v0.1.0", cwd=released_source)
    source = copy_source(tmp_path / "source", version=__version__)
    release("build", "--source", source, "--dist", new, "--tag", f"v{__version__}")
    release("keygen", key)
    command = pip_install(tmp_path / "venv", next(old.glob("*.whl")))

    def dago(*args):
        done = subprocess.run([command, *args], capture_output=True, text=True)
        return Result(done.returncode, done.stdout, done.stderr).ok()

    here = ["--dir", "helper", "-w", "local", "--json"]
    dago("init", "helper")
    agent = dago("deploy", *here).json["agent_id"]

    with closing(Host(tmp_path / "host")) as host:
        monkeypatch.setenv("SSL_CERT_FILE", str(host.cert))
        base = ["--manifest-base", host.base]
        release("sign", "--site", host.site, *base, "--dist", new, "--key", key)
        dago("update", "--apply", *base, "--public-key", f"{key}.pub")
    assert dago("--version").stdout == f"dago {__version__}\n"
    again = dago("deploy", *here).json
    assert (again["agent_id"], again["changed"]) == (agent, False)

    assert dago("update", "--rollback", "--json").json["version"] == "0.1.0"
    assert dago("--version").stdout == "dago 0.1.0\n"
    dago("validate", "--dir", "helper")
