"""What keeps dago quick: few requests and few imports. Times belong in the benchmark."""

import re
import socket
import threading
from unittest import mock

import pytest

from dago_cli.http.client import new_client
from dago_cli.system.tasks import each
from tests.support.cli import run_process
from tests.support.projects import make_project, write_files
from tests.support.registry import register, tools_json
from tests.support.served import Response

URL = "https://tools.example/mcp"
UNUSED_BY_A_DEPLOY = {
    "core.usage",
    "deploy.saved_plan",
    "mcp_servers.lock",
    "project.files.mcp_urls",
    "project.files.schedules",
    "project.git.revision",
    "project.write",
    "runtime.blueprint",
}


def imported(*args):
    report = run_process(*args, env={"PYTHONPROFILEIMPORTTIME": "1"}).ok().stderr
    modules = set(re.findall(r"^import time: .*\| +([\w.]+)", report, re.MULTILINE))
    return modules | {name.partition(".")[0] for name in modules}


@pytest.fixture
def project(served, api, tmp_path, monkeypatch):
    register(served, "tools", URL)
    healthy = Response({"mcp_check": {"ok": True, "servers": []}})
    served.middleware.append(lambda r, f: healthy if r.path.endswith("/health") else f(r))
    return make_project(tmp_path, {"tools.json": tools_json(URL, "search")}, name="helper")


def test_help_imports_nothing_heavy():
    heavy = {"httpx", "rich", "keyring", "cryptography", "yaml"}
    assert imported("--help") & (heavy | {"click"}) == set()
    assert imported("deploy", "--help") & heavy == set()


def test_an_unchanged_deploy_is_five_reads_at_most_and_imports_little(dago, served, project):
    dago("deploy").ok()
    served.requests.clear()
    modules = imported("deploy")
    assert "httpx" in modules
    assert modules & {"rich", "keyring", "cryptography", "filelock", "pydantic", "mcp"} == set()
    assert modules & {"dago_cli.core.runs", "dago_cli.core.threads"} == set()
    assert served.writes == []
    assert len(served.requests) <= 5


@pytest.mark.slow
@pytest.mark.parametrize("command", ["plan", "deploy"])
def test_all_loads_neither_pruning_nor_checks_where_there_are_none(dago, project, command):
    dago("deploy").ok()
    unneeded = ("deploy.prune", "deploy.pull", "ops.threads", "deploy.status", "checks.file")
    assert imported(command, "--all") & {f"dago_cli.{name}" for name in unneeded} == set()


@pytest.mark.parametrize("edits", [{}, {"AGENTS.md": "New.\n"}], ids=["unchanged", "one edit"])
def test_a_deploy_loads_no_feature_that_it_does_not_use(dago, project, edits):
    dago("deploy").ok()
    write_files(project, edits)
    modules = imported("deploy")
    own = {name.removeprefix("dago_cli.") for name in modules if name.startswith("dago_cli.")}
    assert own & UNUSED_BY_A_DEPLOY == set()
    assert len(own) <= 175
    assert "difflib" not in modules


def test_independent_reads_go_out_together(dago, served, api, project):
    dago("deploy").ok()
    together = threading.Barrier(5 if api == "fleet" else 4)

    def meet(request, forward):
        together.wait(20)
        return forward(request)

    served.middleware.insert(0, meet)
    dago("deploy").ok()
    assert not together.broken


def test_a_changed_file_is_one_write(dago, served, project):
    dago("deploy").ok()
    write_files(project, {"AGENTS.md": "New.\n"})
    served.requests.clear()
    dago("deploy").ok()
    assert len(served.writes) == 1
    assert len(served.requests) <= 7


@pytest.mark.slow
def test_a_fresh_machine_needs_as_many_requests_among_2000_agents_as_among_20(
    dago, served, api, project, new_machine, monkeypatch
):
    monkeypatch.setenv("DAGO_API", api)
    dago("deploy").ok()
    counts = []
    for more in (20, 1980):
        with served.workspace.database.write():
            for _ in range(more):
                served.add_agent(files={})
        new_machine()
        served.requests.clear()
        dago("deploy").ok()
        counts.append(len(served.requests))
    assert counts[0] == counts[1] <= 5


def test_health_is_read_after_the_write_when_tools_change(dago, served, project):
    dago("deploy").ok()
    write_files(project, {"tools.json": tools_json(URL, "search", "send")})
    served.requests.clear()
    dago("deploy").ok()
    order = [r.method for r in served.requests if r.method != "GET" or r.path.endswith("/health")]
    assert order[-1] == "GET" != order[-2]


def test_connections_are_reused_however_many_are_open(served, monkeypatch):
    together = threading.Barrier(24)

    def meet(request, forward):
        together.wait(20)
        return forward(request)

    served.middleware.insert(0, meet)
    connect = mock.Mock(wraps=socket.create_connection)
    monkeypatch.setattr(socket, "create_connection", connect)
    with new_client() as client:
        for _ in range(2):
            each(client.get, [served.endpoint + "/v1/fleet/agents"] * 24, jobs=24)
    assert (together.broken, connect.call_count) == (False, 24)
