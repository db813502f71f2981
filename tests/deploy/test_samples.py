"""Real projects, where DAGO_TEST_SAMPLES names a folder of them."""

import os
import shutil
from pathlib import Path

import pytest

from dago_cli import load_project, open_workspace
from dago_cli.core.tools import tools_by_file

SAMPLES = os.environ.get("DAGO_TEST_SAMPLES")


@pytest.mark.skipif(not SAMPLES, reason="DAGO_TEST_SAMPLES is not set")
@pytest.mark.parametrize("name", ["gtm-agent", "content-writer"])
@pytest.mark.parametrize("where", ["local", "deepagents", "fleet"])
def test_a_sample_deploys_and_reads_back_whole(dago, served, tmp_path, monkeypatch, name, where):
    for source in Path(SAMPLES, name).rglob("*.*"):
        copy = tmp_path / source.relative_to(Path(SAMPLES, name))
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, copy)
    monkeypatch.setenv("DAGO_WORKSPACE" if where == "local" else "DAGO_API", where)
    dago("adopt").ok()
    spec = load_project(tmp_path).spec
    for url in {tool.url for tools in tools_by_file(spec.files).values() for tool in tools}:
        dago("mcp-servers", "add", url, "--no-tools").ok()
    # Health would call the sample's real MCP server.
    first = dago("deploy", "--detach", "--json").ok().json
    served.writes.clear()
    second = dago("deploy", "--detach", "--json").ok().json
    assert (second["revision"], served.writes) == (first["revision"], [])
    with open_workspace() as workspace:
        agent = workspace.agents.observe(first["agent_id"])
        files = dict(agent.files.items())
    assert {path: files[path] for path in spec.files} == spec.files
    assert {key: agent.settings[key] for key in spec.settings} == spec.settings
