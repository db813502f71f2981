"""Fixtures and shorthands for tests that run agents. Import the fixtures into a conftest.py."""

import json

import pytest

from dago_cli.providers.dago.in_process import LocalWorkspace
from dago_cli.providers.table import connect
from tests.support.local_trees import LocalTrees, commit_files
from tests.support.mcp_server import McpTestServer
from tests.support.model_server import ModelServer
from tests.support.projects import make_project, write_files


@pytest.fixture(scope="session")
def _servers():
    with ModelServer() as model, McpTestServer() as mcp, McpTestServer() as other:
        yield model, mcp, other


@pytest.fixture
def model(_servers, home, monkeypatch):
    server = _servers[0]
    server.reset()
    server.export(monkeypatch)
    return server


@pytest.fixture
def mcp(_servers):
    _servers[1].reset()
    return _servers[1]


@pytest.fixture
def other_mcp(_servers):
    _servers[2].reset()
    return _servers[2]


@pytest.fixture
def local(home, mcp, other_mcp):
    """The workspace that `-w local` opens, with both MCP servers registered."""
    with LocalWorkspace() as workspace:
        register(workspace, mcp, other_mcp)
        yield workspace


@pytest.fixture
def remote(served, api, mcp):
    """A client of `dago serve`, once for each API."""
    register(served.workspace, mcp)
    with connect(served.target(api)) as workspace:
        yield workspace


def register(workspace, *servers):
    for number, server in enumerate(servers, 1):
        workspace.registry.create(name=f"server-{number}", url=server.url)


def tools_json(server, *names, gates=()):
    entries = [{"name": name, "mcp_server_url": server.url} for name in names]
    return {"tools": entries, "interrupt_config": dict.fromkeys(gates, True)}


def gated_tools(server):
    """`search`, and `send`, which needs approval."""
    return {"tools.json": tools_json(server, "search", "send", gates=[f"{server.url}::send"])}


def subagent(name, *, model=None):
    """The stored file of a subagent whose prompt is its name in capitals."""
    head = 'description: "Helps."\n' + (f'model_id: "{model}"\n' if model else "")
    return {f"subagents/{name}/AGENTS.md": f"---\n{head}---\n\n{name.upper()}"}


def encoded(files):
    texts = {p: json.dumps(c) if isinstance(c, dict) else c for p, c in files.items()}
    return {path: text.encode() if isinstance(text, str) else text for path, text in texts.items()}


def add_agent(workspace, files=None, **settings):
    """An agent whose prompt is MAIN, put straight into a local workspace. Gives its id."""
    settings = {"name": "helper", "model": "openai:main", **settings}
    files = encoded({"AGENTS.md": "MAIN", **(files or {})})
    return LocalTrees(workspace).create(settings, files, idempotency_key="").id


def redeploy(workspace, agent_id, files):
    commit_files(workspace.store, agent_id, encoded(files), parent=None)


def by_role(main, other):
    """A script with one part for the agent and one for all its subagents."""
    return lambda ask: (main if ask.system.startswith("MAIN") else other)(ask)


def said_by_tools(ask):
    return " | ".join(ask.results)


def deployed(dago, root, files=None, *options):
    """A project that `dago deploy OPTIONS` has deployed."""
    make_project(root, {"AGENTS.md": "MAIN"})
    write_files(root, files or {})
    dago("deploy", "--dir", root, "--yes", *options).ok()
    return root
