"""A team on the released `dago serve`, which spoke LangSmith's API, upgrades both ends."""

import contextlib
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.projects import make_project, write_files
from tests.support.wheelhouse import ROOT

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]

ENVIRONMENT = '[env.staging]\nworkspace = "team"\nworkspace_id = "eu"\n'


@contextlib.contextmanager
def serving(source, data, port=0):
    """That version's `dago serve` on this data folder. Gives the variables that it prints."""
    env = os.environ | {"PYTHONPATH": str(source), "DAGO_DATA_DIR": str(data)}
    command = [sys.executable, "-P", "-m", "dago_cli", "serve", "--port", str(port), "--json"]
    with subprocess.Popen(
        command, env=env, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    ) as server:
        try:
            lines = []
            for line in server.stdout:
                lines.append(line)
                with contextlib.suppress(ValueError):
                    printed = json.loads("".join(lines))
                    break
            yield printed["variables"]
        finally:
            server.terminate()


def test_what_was_stored_for_it_needs_no_step(
    released, released_source, dago, tmp_path, tmp_path_factory, monkeypatch
):
    data = tmp_path_factory.mktemp("server")
    monkeypatch.chdir(make_project(tmp_path / "helper", {"dago.toml": ENVIRONMENT}))
    places = {"default.plan": (), "staging.plan": ("--env", "staging")}

    with serving(released_source, data) as old:
        endpoint, key = old["LANGSMITH_ENDPOINT"], old["LANGSMITH_API_KEY"]
        monkeypatch.setenv("SSL_CERT_FILE", old["SSL_CERT_FILE"])
        login = ("auth", "login", "--with-token", "--insecure-storage", "--endpoint")
        released(*login, endpoint, input=key).ok()
        released(*login, f"{endpoint}/v1", "-w", "team", "--workspace-id", "eu", input=key).ok()
        agents = [released("deploy", *env, "--json").ok().json for env in places.values()]
        write_files(Path(), {"AGENTS.md": "Second.\n"})
        for plan, env in places.items():
            released("plan", "--out", tmp_path / plan, *env).ok()

        too_early = dago("plan", "--json").exits(1)
        assert too_early.json["error"]["code"] == "server_too_old"
        assert "Upgrade dago on the server" in too_early.stderr

    pins = sorted(Path.home().glob(".deepagents/deployments/*.json"))
    assert len(pins) == 2
    with serving(ROOT, data, port=endpoint.rpartition(":")[2]) as new:
        assert (new["DAGO_ENDPOINT"], new["DAGO_API_KEY"]) == (endpoint, key)
        for (plan, env), before in zip(places.items(), agents, strict=True):
            deployed = dago("deploy", "--plan", tmp_path / plan, *env, "--json").ok().json
            assert (deployed["agent_id"], deployed["changed"]) == (before["agent_id"], True)
            dago("plan", "--check", *env).ok()
        assert sorted(Path.home().glob(".deepagents/deployments/*.json")) == pins
        assert len(dago("agents", "list", "-w", "team").ok().stdout.splitlines()) == 2

        assert "DAGO_ENDPOINT" in released("agents", "list").exits(1).stderr
        for name, value in old.items():
            monkeypatch.setenv(name, value)
        assert "DAGO_ENDPOINT and DAGO_API_KEY" in dago("agents", "list").exits(1).stderr
