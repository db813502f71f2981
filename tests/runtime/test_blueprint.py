"""Who may call what, decided from the files alone."""

import pytest

from dago_cli.core.agent import AgentSpec
from dago_cli.core.errors import WorkspaceError
from dago_cli.runtime.blueprint import HARNESS_TOOLS, make_blueprint
from tests.support.running import encoded, subagent

A, B = "https://a.example/mcp", "https://b.example/mcp"


def blueprint(files, **settings):
    return make_blueprint(AgentSpec({"model": "openai:x", **settings}, encoded(files)))


def tools(*pairs, rules=None):
    entries = [{"name": name, "mcp_server_url": url} for name, url in pairs]
    return {"tools": entries, "interrupt_config": rules}


@pytest.mark.parametrize(
    ("key", "rule", "gated"),
    [
        ("send", True, True),
        (f"{A}::send", True, True),
        (f"{A}/::send", True, True),
        ("HTTPS://A.EXAMPLE/mcp::send", True, True),
        (f"{A}::send::mail", True, True),
        (f"{A}::mail::send", True, True),
        (f"{A}::send", {"allowed_decisions": ["approve", "edit"]}, True),
        (f"{A}::send", False, False),
        (f"{B}::send", True, False),
    ],
)
def test_spellings_of_a_gate(key, rule, gated):
    agent = blueprint({"tools.json": tools(("send", A), rules={key: rule})}).agent
    assert agent.gated == ({"send"} if gated else set())


def test_one_gate_outweighs_a_false_one():
    rules = {"send": True, f"{A}::send": False}
    assert blueprint({"tools.json": tools(("send", A), rules=rules)}).agent.gated == {"send"}


def test_no_two_tools_share_a_name():
    listed = [("send", A), ("send", A + "/"), ("send", B), ("send__2", A)]
    listed += [(name, A) for name in HARNESS_TOOLS]
    aliases = [grant.alias for grant in blueprint({"tools.json": tools(*listed)}).agent.grants]
    assert aliases == ["send", "send__3", "send__2", *(f"{name}__2" for name in HARNESS_TOOLS)]


def test_gates_go_down_to_subagents_and_not_up():
    made = blueprint(
        {
            "tools.json": tools(("search", A), rules={f"{A}::send": True}),
            **subagent("own"),
            "subagents/own/tools.json": tools(("send", A), ("search", A), rules={"search": True}),
        }
    )
    assert (made.agent.gated, made.subagents[0].gated) == (set(), {"send", "search"})


def test_an_empty_tools_file_grants_nothing_and_a_missing_one_inherits():
    files = {"tools.json": tools(("send", A)), "subagents/a/tools.json": tools()}
    made = blueprint(files | subagent("a") | subagent("b"))
    assert [role.grants for role in made.subagents] == [(), made.agent.grants]


@pytest.mark.parametrize("content", ["{", "[]", tools(("send", A), rules=["send"])])
def test_a_malformed_tools_file_is_refused(content):
    with pytest.raises(WorkspaceError, match="which tools need approval"):
        blueprint({"tools.json": content})


@pytest.mark.parametrize(
    ("settings", "files", "words"),
    [
        ({"backend.type": "computer_environment"}, {}, "`computer_environment`"),
        ({"backend.sandbox_config.scope": "agent"}, {}, "that threads share"),
        ({"backend.sandbox_config.policy_ids": ["p"]}, {}, "`policy_ids`"),
        ({}, {"skills/a/requirements.txt": "six\n-i https://a.example"}, "Line 2 of skills/a/"),
    ],
)
def test_a_sandbox_that_would_not_be_as_asked_is_refused(settings, files, words):
    with pytest.raises(WorkspaceError, match=words):
        blueprint(files, **{"backend.type": "sandbox", **settings})


def test_an_agent_without_a_model_is_refused():
    with pytest.raises(WorkspaceError, match="no model"):
        blueprint({}, model=None)
