import json

import pytest

from dago_cli.core.errors import DagoError
from dago_cli.mcp_servers.snippet import merge_tools, snapshot_tools
from dago_cli.project.load.loader import load_project
from tests.support.projects import write_files

URL = "https://mcp.example/mcp"
REFUND = {"name": "refund", "mcp_server_url": URL}


def with_tools(root, rules, tools=(REFUND,)):
    return write_files(root, {"tools.json": {"tools": list(tools), "interrupt_config": rules}})


@pytest.mark.parametrize(
    "rules",
    [
        {"refund": True},
        {f"{URL}/::refund": False},
        {f"{URL}::refund::shop": {"allowed_decisions": ["approve"], "description": "Sure?"}},
        {"https://tools.langchain.com::search": True},
        None,
    ],
)
def test_valid_approvals(root, rules):
    assert load_project(with_tools(root, rules, [REFUND, {"name": "search"}])).warnings == ()


@pytest.mark.parametrize(
    ("rules", "words"),
    [
        ({"refnud": True}, "Did you mean `refund`?"),
        ({f"{URL}::shop::refund": True}, f"Did you mean `{URL}::refund`?"),
        ({"https://other.example?token=hush::refund": True}, "token=***"),
        ({"refund": "yes"}, "true or false"),
        ({"refund": 1}, "true or false"),
        ({"refund": None}, "true or false"),
        ({"refund": {}}, "allowed_decisions"),
    ],
)
def test_an_approval_that_would_not_ask_is_an_error(root, errors, rules, words):
    [problem] = errors(with_tools(root, rules))
    assert problem.place == "tools.json:9"
    assert words in problem.message + problem.fix


def test_a_misspelt_entry_key_is_an_error_and_a_foreign_one_a_warning(root, errors):
    assert "`mcp_server_url`" in errors(with_tools(root, {}, [{"name": "a", "url": URL}]))[0].fix
    [warning] = load_project(with_tools(root, {}, [REFUND | {"icon": "x"}])).warnings
    assert "icon" in warning.message


def test_merging_keeps_entries_and_approvals_and_gates_only_new_tools(root):
    with_tools(root, {"refund": False})
    offered = [{"name": name, "mcp_server_url": URL + "/"} for name in ("refund", "pay", "look")]
    assert merge_tools(snapshot_tools(root), offered, gated={"refund", "pay"}, subagent=None) == [
        "pay",
        "look",
    ]
    assert json.loads(load_project(root).spec.files["tools.json"]) == {
        "tools": [REFUND, *offered[1:]],
        "interrupt_config": {"refund": False, f"{URL}/::pay": True},
    }
    assert merge_tools(snapshot_tools(root), offered, gated={"look"}, subagent=None) == []


def test_merging_into_a_subagent(root):
    write_files(root, {"subagents/s/agent.json": {}, "subagents/s/AGENTS.md": ""})
    with pytest.raises(DagoError, match="no subagent"):
        merge_tools(snapshot_tools(root), [REFUND], gated=(), subagent="../s")
    merge_tools(snapshot_tools(root), [REFUND], gated=(), subagent="s")
    assert json.loads(load_project(root).spec.files["subagents/s/tools.json"])["tools"] == [REFUND]


@pytest.mark.parametrize("content", ['{"tools": [],}', '{"tools": {}}'])
def test_merging_leaves_a_broken_file_alone(root, content):
    write_files(root, {"tools.json": content})
    with pytest.raises(DagoError, match=r"tools\.json"):
        merge_tools(snapshot_tools(root), [REFUND], gated=(), subagent=None)
    assert (root / "tools.json").read_text() == content
