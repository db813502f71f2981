"""Agents on Claude that the released version adopted or deployed."""

import json
from pathlib import Path

import pytest

from tests.support.claude.projects import FILES, MODEL
from tests.support.projects import make_project

pytestmark = [pytest.mark.slow, pytest.mark.timeout(300)]


def test_a_shell_that_asks_stays_an_edit_until_a_pull_brings_its_gate(
    released, dago, claude, monkeypatch
):
    monkeypatch.setenv("DAGO_WORKSPACE", "claude")
    asks = {"name": "bash", "permission_policy": {"type": "always_ask"}}
    off = [{"name": name, "enabled": False} for name in ("web_fetch", "web_search")]
    tools = [{"type": "agent_toolset_20260401", "configs": [asks, *off]}]
    claude.add_agent("manual", system="By hand.", tools=tools)
    released("pull", "manual", "--dir", "new").ok()
    released("adopt", "--dir", "new", "--yes").ok()
    monkeypatch.chdir("new")
    Path("AGENTS.md").write_text("Edited.")
    released("deploy").exits(4)

    assert dago("deploy", "--json").exits(4).json["drift"]["files"] == ["tools.json"]
    dago("pull").ok()
    assert json.loads(Path("tools.json").read_bytes())["interrupt_config"] == {"execute": True}
    dago("deploy").ok()
    Path("tools.json").unlink()
    assert "Approval removed" in dago("deploy").ok().output


def test_its_record_and_saved_plan_go_on(released, dago, claude, tmp_path, monkeypatch):
    monkeypatch.setenv("DAGO_WORKSPACE", "claude")
    monkeypatch.chdir(make_project(tmp_path / "helper", FILES, model=MODEL))
    agent_id = released("deploy", "--json").ok().json["agent_id"]
    dago("plan", "--check").ok()
    Path("AGENTS.md").write_text("Second.")
    released("plan", "--out", "../reviewed.plan").ok()
    assert dago("deploy", "--plan", "../reviewed.plan", "--json").ok().json["agent_id"] == agent_id
    assert dago("rollback", "--yes", "--json").ok().json["changed"]
