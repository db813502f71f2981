import json

import pytest

from dago_cli.core.tools import read_tools
from tests.support.projects import make_project, write_files
from tests.support.registry import register

SHARED = "https://notes.example/mcp"


def approvals(path):
    return {tool.name: tool.needs_approval for tool in read_tools(path.read_bytes())}


@pytest.fixture
def project(tmp_path, served, mcp):
    register(served, "notes", mcp.url)
    return make_project(tmp_path, name="helper")


def test_the_snippet_is_a_valid_tools_json(dago, servers, project):
    printed = servers("tools", "notes").ok().stdout
    write_files(project, {"tools.json": printed[printed.index("{") :]})
    dago("validate").ok()
    assert approvals(project / "tools.json") == {"search": False, "send": True}


def test_write_keeps_entries_and_approvals_and_gates_new_tools(servers, project, mcp):
    mcp.set_tool("erase", read_only=False)
    mine = {"name": "send", "mcp_server_url": mcp.url + "/", "display_name": "Mine"}
    write_files(project, {"tools.json": {"tools": [mine], "interrupt_config": {"send": False}}})
    result = servers("tools", "notes", "--write", "--json").ok().json
    assert (result["added"], result["needs_approval"]) == (["search", "erase"], ["erase"])
    assert approvals(project / "tools.json") == {"send": False, "search": False, "erase": True}
    before = (project / "tools.json").read_bytes()
    assert json.loads(before)["tools"][0] == mine
    assert servers("tools", "notes", "--write", "--json").ok().json["changed"] is False
    assert (project / "tools.json").read_bytes() == before


def test_write_only_some_tools_to_a_subagent(servers, project):
    subagent = {"agent.json": {"description": "Finds things."}, "AGENTS.md": "Find.\n"}
    write_files(project / "subagents" / "finder", subagent)
    servers("tools", "notes", "--write", "--only", "send", "--subagent", "finder").ok()
    assert approvals(project / "subagents/finder/tools.json") == {"send": True}
    assert not (project / "tools.json").exists()


def test_write_to_several_subagents_or_to_none(servers, project):
    for name in "ab":
        subagent = {"agent.json": {"description": "Finds things."}, "AGENTS.md": "Find.\n"}
        write_files(project / "subagents" / name, subagent)
    write = ("tools", "notes", "--write", "--json", "--subagent", "a", "--subagent")
    servers(*write, "c").exits(1)
    assert list(project.rglob("tools.json")) == []
    files = [entry["file"] for entry in servers(*write, "b").ok().json["files"]]
    assert files == ["subagents/a/tools.json", "subagents/b/tools.json"]
    assert [approvals(project / file) for file in files] == [{"search": False, "send": True}] * 2


@pytest.mark.parametrize("wrong", [["--only", "sned"], ["--subagent", "sned"], ["--dir", "sned"]])
def test_a_wrong_name_writes_nothing(servers, project, wrong):
    assert "sned" in servers("tools", "notes", "--write", *wrong).exits(1).stderr
    assert list(project.rglob("tools.json")) == []


def test_a_tool_that_no_approval_could_stop_is_left_out(servers, project, mcp):
    mcp.set_tool("files::erase")
    assert "Left out files::erase" in servers("tools", "notes", "--write").ok().stderr
    assert approvals(project / "tools.json") == {"search": False, "send": True}


@pytest.mark.parametrize("named", ["notes", SHARED])
def test_with_an_environment_the_shared_url_is_written(servers, project, mcp, named):
    write_files(project, {"dago.toml": f'[env.staging.mcp_urls]\n"{SHARED}" = "{mcp.url}"\n'})
    servers("tools", named, "--write", "--env", "staging").ok()
    written = (project / "tools.json").read_text()
    assert "127.0.0.1" not in written
    assert json.loads(written)["interrupt_config"] == {f"{SHARED}::send": True}


@pytest.mark.parametrize("terminal", [False, True])
def test_escapes_and_markup_print_as_text(servers, project, mcp, monkeypatch, terminal):
    monkeypatch.setenv("NO_COLOR", "1")
    mcp.set_tool("send", "\x1b]0;title\x07[bold red]loud[/] **md**\r\n::error::fake\u202e")
    printed = servers("tools", "notes", terminal=terminal).ok().stdout
    assert "\\x1b]0;title\\x07[bold red]loud[/] **md**" in printed
    assert not set(printed) & set("\x1b\x07\r\u202e")
    assert not any(line.lstrip().startswith("::") for line in printed.splitlines())
