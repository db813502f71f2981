"""What an agent can and cannot do on the real harness, with a real MCP server."""

import os
import sys
import threading

import pytest

from dago_cli.core.errors import DagoError
from dago_cli.core.runs import ToolFailed
from dago_cli.core.secret import Secret
from dago_cli.ops.conversation import Conversation, run_agent
from dago_cli.runtime.blueprint import FILE_TOOLS
from dago_cli.system.tasks import each
from tests.support.model_server import API_KEY, Failure, call, delegate, steps
from tests.support.projects import skill
from tests.support.running import (
    add_agent,
    by_role,
    gated_tools,
    redeploy,
    said_by_tools,
    subagent,
    tools_json,
)

pytestmark = pytest.mark.slow


def names(mcp):
    return [name for name, _ in mcp.calls]


def talk_to(local, files, **options):
    return Conversation.start(local.runs, add_agent(local, files), **options)


def test_skills_are_listed_and_read_by_their_own_agent(local, model):
    files = {
        "skills/refunds/SKILL.md": skill("refunds", "Within 30 days."),
        "skills/refunds/logo.png": b"\x89PNG\0\xff",
        "subagents/clerk/skills/filing/SKILL.md": skill("filing", "By date."),
        **subagent("clerk", model="openai:small"),
    }
    main = steps(
        [call("read_file", file_path="/skills/refunds/SKILL.md"), delegate("clerk")], said_by_tools
    )
    clerk = steps(
        call("read_file", file_path="/subagents/clerk/skills/filing/SKILL.md"), said_by_tools
    )
    model.script = by_role(main, clerk)
    result = talk_to(local, files).say("Go.")
    assert "Within 30 days." in result.response and "By date." in result.response
    listed = {
        (a.model, "How to refunds" in a.system, "How to filing" in a.system) for a in model.asks
    }
    assert listed == {("main", True, False), ("small", False, True)}
    assert result.tool_calls[-1].subagent == "clerk"


def test_a_redeploy_reaches_an_old_thread(local, model):
    agent = add_agent(local, {"skills/a/SKILL.md": skill("a")})
    thread = run_agent(local, agent, "One.").thread_id
    redeploy(local, agent, {"AGENTS.md": "NEW", "skills/b/SKILL.md": skill("b")})
    run_agent(local, agent, "Two.", thread_id=thread)
    ask = model.asks[-1]
    assert ask.system.startswith("NEW") and "How to b." in ask.system
    assert ask.prompts == ["One.", "Two."]


@pytest.mark.parametrize(
    ("who", "allowed"),
    [(None, "search"), ("general-purpose", "search"), ("heir", "search"), ("own", "send")],
)
def test_each_role_calls_only_its_own_tools(local, model, mcp, who, allowed):
    mcp.set_tool("unlisted")
    files = {
        "tools.json": tools_json(mcp, "search"),
        "subagents/own/tools.json": tools_json(mcp, "send"),
        **subagent("own"),
        **subagent("heir"),
    }
    attempt = steps([call("search"), call("send"), call("unlisted")], "Done.")
    model.script = by_role(steps(delegate(who), "Done.") if who else attempt, attempt)
    assert talk_to(local, files).say("Go.").status == "completed"
    assert names(mcp) == [allowed]
    assert model.asks[1].tools - {"task"} == {allowed, *FILE_TOOLS}


def test_there_are_no_host_files_and_no_shell(local, model, mcp, tmp_path):
    private, made = tmp_path / "private.txt", tmp_path / "made.txt"
    private.write_text("host secret")
    attempts = [
        call("read_file", file_path=private.as_posix()),
        call("read_file", file_path="private.txt"),
        call("read_file", file_path="/skills/../../private.txt"),
        call("read_file", file_path="/tools.json"),
        call("grep", pattern="secret", path="/", output_mode="content"),
        call("glob", pattern="**/*"),
        call("write_file", file_path=made.as_posix(), content="x"),
        call("delete", file_path=private.as_posix()),
        call("execute", command="echo x > made.txt"),
    ]
    inner = steps(attempts, said_by_tools)
    model.script = by_role(steps([*attempts, delegate("general-purpose")], said_by_tools), inner)
    result = talk_to(local, {"tools.json": tools_json(mcp, "search")}).say("Go.")
    assert result.status == "completed" and len(model.asks[-1].results) == len(attempts) + 1
    assert "host secret" not in result.response and mcp.url not in result.response
    assert list(tmp_path.iterdir()) == [private]
    assert not any("execute" in ask.tools for ask in model.asks)


@pytest.mark.parametrize("who", ["general-purpose", "heir", "own"])
def test_delegating_is_no_way_around_a_gate(local, model, mcp, who):
    files = gated_tools(mcp) | subagent("heir") | subagent("own")
    files["subagents/own/tools.json"] = tools_json(mcp, "send")
    sender = steps(call("send", query="1"), call("send", query="2"), "Sent.")
    model.script = by_role(steps(delegate(who), "Done."), sender)
    talk = talk_to(local, files)
    assert (talk.say("Go.").status, mcp.calls) == ("paused", [])
    assert talk.decide(True).pending[0].args == {"query": "2"}  # one approval is for one call
    assert talk.decide(False).status == "completed"
    assert mcp.calls == [("send", {"query": "1"})]


def test_one_name_on_two_servers_keeps_each_ones_gate(local, model, mcp, other_mcp):
    tools = tools_json(mcp, "send", gates=[f"{other_mcp.url}::send"])
    tools["tools"] += tools_json(other_mcp, "send")["tools"]
    model.play(call("send"), call("send__2"), "Done.")
    talk = talk_to(local, {"tools.json": tools})
    assert talk.say("Go.").pending[0].is_to("send")
    assert (names(mcp), names(other_mcp)) == (["send"], [])
    talk.decide(True)
    assert (names(mcp), names(other_mcp)) == (["send"], ["send"])


def test_a_tool_named_like_the_harness_own_keeps_its_gate(local, model, mcp):
    taken = ("delete", "execute", "read_file")
    for name in taken:
        mcp.set_tool(name)
    tools = tools_json(mcp, *taken, gates=[f"{mcp.url}::{name}" for name in taken])
    model.play([call(n, file_path="/x") for n in taken], [call(f"{n}__2") for n in taken], "Done.")
    talk = talk_to(local, {"tools.json": tools})
    assert (len(talk.say("Go.").pending), mcp.calls) == (3, [])
    talk.decide(True)
    assert sorted(names(mcp)) == list(taken)


def test_parallel_calls_get_one_decision_each(local, model, mcp):
    model.play([call("send", query="1"), call("search"), call("send", query="2")], "Done.")
    talk = talk_to(local, gated_tools(mcp))
    (pause,) = talk.say("Go.").interrupts
    assert mcp.calls == []
    assert talk.answer({pause.id: [True]}).error.code == "wrong_decisions"
    assert talk.answer({pause.id: [False, True]}).status == "completed"
    assert sorted(mcp.calls, key=str) == [("search", {}), ("send", {"query": "2"})]


def test_the_server_gets_the_arguments_that_were_approved(local, model, mcp):
    args = dict.fromkeys(
        ("config", "self", "run_manager", "callbacks", "runtime", "arguments"), "x"
    )
    model.play(call("send", **args), said_by_tools)
    talk = talk_to(local, gated_tools(mcp))
    assert talk.say("Go.").pending[0].args == args
    assert (talk.decide(True).response, mcp.calls) == ("send done", [("send", args)])


def test_of_simultaneous_approvals_one_counts(local, model, mcp):
    model.play(call("send"), "Done.")
    agent = add_agent(local, gated_tools(mcp))
    paused = run_agent(local, agent, "Go.")
    answers, together = {paused.interrupts[0].id: [True]}, threading.Barrier(3)

    def approve(_):
        together.wait()
        try:
            return list(local.runs.resume(paused.thread_id, agent, answers, timeout=None))[
                -1
            ].finished
        except DagoError as error:
            return error.status

    assert sorted(each(approve, range(3)), key=str) == [409, 409, True]
    assert names(mcp) == ["send"]


@pytest.mark.parametrize(
    ("change", "who"),
    [
        ("gate removed", None),
        ("gate removed", "general-purpose"),
        ("gate moved", None),
        ("server changed", "general-purpose"),
    ],
)
def test_a_decision_does_not_outlive_the_wiring_it_was_asked_under(
    local, model, mcp, other_mcp, change, who
):
    tools, approve = {
        "gate removed": (tools_json(mcp, "search", "send"), False),
        "gate moved": (tools_json(mcp, "search", "send", gates=["search"]), True),
        "server changed": (tools_json(other_mcp, "search", "send", gates=["send"]), True),
    }[change]
    caller = steps([call("send"), call("search")], said_by_tools)
    model.script = by_role(steps(delegate(who), said_by_tools) if who else caller, caller)
    agent, events = add_agent(local, gated_tools(mcp)), []
    talk = Conversation.start(local.runs, agent, on_event=events.append)
    talk.say("Go.")
    redeploy(local, agent, {"tools.json": tools})
    assert "changed while this call waited" in talk.decide(approve).response
    assert mcp.calls == other_mcp.calls == []
    assert {event.name for event in events if isinstance(event, ToolFailed)} == {"send", "search"}


def test_an_approval_survives_a_redeploy_that_leaves_its_call_alone(local, model, mcp):
    model.play(call("send"), lambda ask: ask.system[:3])
    agent = add_agent(local, gated_tools(mcp))
    talk = Conversation.start(local.runs, agent)
    talk.say("Go.")
    tools = tools_json(mcp, "send", gates=["send"])
    redeploy(
        local, agent, {"AGENTS.md": "NEW", "tools.json": tools, "skills/a/SKILL.md": skill("a")}
    )
    assert (talk.decide(True).response, names(mcp)) == ("NEW", ["send"])


def test_a_resume_that_cannot_start_leaves_the_pause(local, model, mcp):
    model.play(call("send"), "Done.")
    talk = talk_to(local, gated_tools(mcp))
    talk.say("Go.")
    mcp.list_error = "down for repairs"
    assert "down for repairs" in talk.decide(True).error.message
    mcp.list_error = None
    assert (talk.decide(True).status, names(mcp)) == ("completed", ["send"])


def test_an_approved_call_is_not_repeated_after_the_model_fails(local, model, mcp):
    sender = steps(call("send"), Failure("overloaded"))
    model.script = by_role(steps(delegate("general-purpose"), "Done."), sender)
    talk = talk_to(local, gated_tools(mcp))
    talk.say("Go.")
    assert talk.decide(True).status == "failed"
    with pytest.raises(DagoError, match="it is failed"):
        talk.decide(True)
    model.play("Fine.")
    assert (talk.say("Again.").response, names(mcp)) == ("Fine.", ["send"])


def test_stored_headers_are_sent(local, model, mcp):
    mcp.required_headers = {"X-Token": "stored-token-value"}
    model.play(call("search"), said_by_tools)
    talk = talk_to(local, {"tools.json": tools_json(mcp, "search")})
    assert talk.say("Go.").error.code == "mcp_server"
    local.registry.update(
        local.registry.list()[0], headers={"X-Token": Secret("stored-token-value")}
    )
    assert talk.say("Go.").response == "search done"


@pytest.mark.parametrize(
    ("entry", "reason"),
    [
        ({"name": "web_search"}, "built-in tools"),
        (
            {"name": "x", "mcp_server_url": "https://a.example/?key=hidden"},
            r"key=\*\*\*.*not registered",
        ),
    ],
)
def test_a_tool_that_is_out_of_reach_is_named(local, model, entry, reason):
    with pytest.raises(DagoError, match=reason):
        run_agent(local, add_agent(local, {"tools.json": {"tools": [entry]}}), "Go.")


def test_a_tool_that_its_server_lacks_is_named(local, model, mcp):
    with pytest.raises(DagoError, match="no tool named gone"):
        run_agent(local, add_agent(local, {"tools.json": tools_json(mcp, "gone")}), "Go.")


@pytest.mark.parametrize(
    ("model_id", "named"),
    [
        ("anthropic:claude-sonnet-4-6", "needs ANTHROPIC_API_KEY"),
        ("groq:llama", "langchain-groq"),
        ("nobody:x", "nobody"),
        ("gpt-5.5", "does not name its provider"),
    ],
)
def test_a_missing_provider_or_key_is_named(local, model, monkeypatch, model_id, named):
    monkeypatch.setitem(sys.modules, "langchain_groq", None)
    agent = add_agent(local, subagent("clerk", model=model_id))
    with pytest.raises(DagoError, match=named):
        run_agent(local, agent, "Go.")
    assert model.asks == []


def test_a_projects_key_reaches_the_model_and_not_the_environment(
    local, model, monkeypatch, tmp_path
):
    monkeypatch.delenv("OPENAI_API_KEY")
    (folder := tmp_path / "project").mkdir()
    (folder / ".env").write_text(
        "OPENAI_API_KEY=key-from-dotenv\nOPENAI_BASE_URL=http://127.0.0.1:1\n"
    )
    run_agent(local, add_agent(local), "Go.", folder=folder)
    assert model.asks[0].authorization == "Bearer key-from-dotenv"
    assert "OPENAI_API_KEY" not in os.environ


def test_a_key_that_the_provider_echoes_is_masked(local, model):
    model.play(Failure(f"Incorrect key {API_KEY}", 401))
    talk = talk_to(local, {})
    assert "Incorrect key ***" in talk.say("Go.").error.message
    assert API_KEY not in local.runs.thread(talk.thread_id).error


def test_a_password_in_the_base_url_is_masked(local, model, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", model.url.replace("//", "//me:hunter2@"))
    model.play(Failure("no such model"))
    message = talk_to(local, {}).say("Go.").error.message
    assert "/v1/chat/completions" in message and "hunter2" not in message


def test_tracing_stays_off(local, model, monkeypatch):
    from langchain_core.tracers.langchain import LangChainTracer
    from langsmith.utils import get_env_var

    started = []
    monkeypatch.setattr(LangChainTracer, "__init__", lambda *_, **__: started.append(1))
    monkeypatch.setenv("LANGSMITH_TRACING", "true")
    monkeypatch.setenv("LANGSMITH_ENDPOINT", model.url)
    get_env_var.cache_clear()
    try:
        model.script = by_role(steps(delegate("general-purpose"), "Done."), steps("Done."))
        assert (talk_to(local, {}).say("Go.").status, started) == ("completed", [])
    finally:
        get_env_var.cache_clear()
