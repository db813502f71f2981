"""`dago dev`."""

import json
import signal
import socket
import subprocess
import sys
from importlib.util import find_spec

import pytest

from dago_cli.core.mcp_rules import is_loopback
from dago_cli.project.load.loader import load_ref
from dago_cli.studio.launch import server_environment
from tests.support import cli
from tests.support.model_server import call, steps
from tests.support.projects import git, make_project, write_files
from tests.support.running import gated_tools


def test_the_server_gets_nothing_to_call_home_with(tmp_path):
    names = ("LANGSMITH_API_KEY", "LANGCHAIN_TRACING_V2", "LANGGRAPH_CLOUD_LICENSE_KEY")
    shell = dict.fromkeys((*names, "OTEL_EXPORTER_OTLP_ENDPOINT", "LANGSMITH_TRACING"), "set")
    given = server_environment(
        shell | {"OPENAI_API_KEY": "k"}, load_ref(make_project(tmp_path / "p"))
    )
    assert "set" not in given.values() and given["OPENAI_API_KEY"] == "k"
    assert (given["LANGGRAPH_CLI_NO_ANALYTICS"], given["LANGGRAPH_NO_VERSION_CHECK"]) == (
        "1",
        "true",
    )


def test_which_hosts_are_loopback():
    hosts = ("127.0.0.1", "127.8.0.1", "LocalHost", "0.0.0.0", "", "localhost.example")
    assert list(map(is_loopback, hosts)) == [True] * 3 + [False] * 3


@pytest.fixture
def extra(monkeypatch):
    """For what is refused before the extra's server starts."""
    monkeypatch.setattr("dago_cli.commands.dev.find_spec", lambda name: True)


def test_a_host_beyond_loopback_is_warned_about(dago, extra, tmp_path):
    # IPv6 is refused before anything listens.
    result = dago("dev", "--dir", make_project(tmp_path / "p"), "--host", "::").exits(1)
    assert "no authentication" in result.stderr


def test_a_port_in_use_is_named(dago, extra, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        result = dago("dev", "--dir", make_project(tmp_path / "p"), "--port", port).exits(1)
    assert f"port {port}" in result.stderr and "authentication" not in result.stderr


def test_a_sandbox_is_refused_before_anything_starts(dago, extra, tmp_path):
    project = make_project(tmp_path / "p", backend={"type": "sandbox"})
    assert "no sandbox" in dago("dev", "--dir", project).exits(1).stderr


def test_the_missing_extra_is_named(dago, monkeypatch):
    monkeypatch.setitem(sys.modules, "langgraph_api", None)
    assert "`dev` extra" in dago("dev").exits(1).stderr


@pytest.mark.slow
@pytest.mark.skipif(not find_spec("langgraph_api"), reason="the `dev` extra is not installed")
def test_langgraph_sdk_streams_from_the_folder_as_it_is_edited(model, mcp, tmp_path):
    from langgraph_sdk import get_sync_client

    project = make_project(tmp_path / "p", gated_tools(mcp) | {"AGENTS.md": "FIRST"})
    git(project, "init")
    command = cli.command_line("dev", "--dir", project, "--port", 0, "--no-browser", "--json")
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            lines = []
            for line in process.stdout:
                lines.append(line)
                if line == "}\n":
                    break
            url = json.loads("".join(lines))["url"]
            client = get_sync_client(url=url, api_key=None)
            thread = client.threads.create()["thread_id"]

            def run(**how):
                how = how or {"input": {"messages": [{"role": "user", "content": "Go."}]}}
                return list(client.runs.stream(thread, "agent", stream_mode="values", **how))[
                    -1
                ].data

            model.script = steps(call("send"), lambda ask: ask.system.split()[0])
            assert ("__interrupt__" in run(), mcp.calls) == (True, [])
            write_files(project, {"AGENTS.md": "SECOND"})
            approved = run(command={"resume": {"decisions": [{"type": "approve"}]}})
            assert (approved["messages"][-1]["content"], len(mcp.calls)) == ("SECOND", 1)
            write_files(project, {"tools.json": "{"})
            with pytest.raises(Exception, match=r"tools\.json"):
                raise ValueError(run())
            assert ".dago" not in git(project, "status", "--porcelain")
        finally:
            # SIGHUP is what a closed terminal sends.
            process.send_signal(getattr(signal, "SIGHUP", signal.SIGTERM))
    if sys.platform != "win32":  # there, the signal gives no chance to tidy up
        assert (process.returncode, [p.name for p in (project / ".dago").iterdir()]) == (
            0,
            [".gitignore"],
        )
        with pytest.raises(ConnectionError):
            socket.create_connection(("127.0.0.1", int(url.rpartition(":")[2])))
