"""Each provider's real client sends names and results in a form that its API takes."""

import json
import os
import re
from base64 import b64encode

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dago_cli.core.runs import ToolFailed
from dago_cli.ops.conversation import Conversation, run_agent
from dago_cli.runtime.hooks import MAY_HAVE_RUN, ToolResult
from dago_cli.runtime.mcp import session as mcp_session
from dago_cli.runtime.middleware.provider_format import aliases_for
from tests.support.model_server import call, delegate, steps
from tests.support.running import add_agent, by_role, said_by_tools, tools_json

LEGAL = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")
PNG, PDF, WAV, NOT_PNG = (
    b64encode(data).decode()
    for data in (b"\x89PNG\r\n\x1a\n....", b"%PDF-1.4 ...", b"RIFF....WAVE", b"<html>Oops..")
)


def text(words):
    return {"type": "text", "text": words}


def blob(data, mime_type):
    return {
        "type": "resource",
        "resource": {"uri": "demo://b", "blob": data, "mimeType": mime_type},
    }


def left_out(mime_type):
    return f"[The tool gave 12 bytes of {mime_type}, which cannot be shown to this model.]"


LINK = {"type": "resource_link", "uri": "demo://1", "name": "One", "mimeType": "image/png"}
IMAGE = {"type": "image", "data": PNG, "mimeType": "image/png"}
AUDIO = {"type": "audio", "data": WAV, "mimeType": "audio/wav"}
RESULTS = [
    ({"content": [], "structuredContent": {"in_stock": 17}}, '{"in_stock": 17}'),
    ({"content": [text('{ "a": 1 }')], "structuredContent": {"a": 1}}, '{ "a": 1 }'),
    ({"content": [text("hi")], "structuredContent": {"result": "hi"}}, "hi"),
    ({"content": [text("Found.")], "structuredContent": {"é": 1}}, 'Found.\n{"é": 1}'),
    ({"content": []}, "The tool gave no output."),
    ({"content": [text(" ")], "isError": True}, "The tool failed and gave no reason."),
    ({"content": [], "structuredContent": {"why": "no"}, "isError": True}, '{"why": "no"}'),
    ({"content": [text("See:"), LINK]}, "See:\nResource link: demo://1 (One; image/png)"),
    (
        {"content": [{"type": "resource", "resource": {"uri": "demo://t", "text": "Notes."}}]},
        "Resource demo://t:\nNotes.",
    ),
    ({"content": [blob(b64encode("é,1".encode()).decode(), "text/csv; charset=utf-8")]}, "é,1"),
    ({"content": [text(""), IMAGE]}, left_out("image/png")),
    ({"content": [IMAGE | {"data": NOT_PNG}]}, left_out("image/png")),
    ({"content": [AUDIO]}, left_out("audio/wav")),
    ({"content": [blob(PDF, "application/pdf")]}, left_out("application/pdf")),
    ({"content": [blob(WAV, None)]}, left_out("application/octet-stream")),
]


@pytest.fixture
def every_kind(local, model, mcp):
    """An agent, and its thread that holds every kind of result from a tool with a dotted name."""
    mcp.set_tool("orders.list", result=lambda arguments: RESULTS[arguments["n"]][0])
    agent = add_agent(local, {"tools.json": tools_json(mcp, "orders.list")})
    model.play([call("orders_list", n=n) for n in range(len(RESULTS))], "Done.")
    return agent, run_agent(local, agent, "Go.").thread_id


def test_chat_completions_get_every_kind_of_result_as_text(every_kind, model):
    ask = model.asks[-1]
    assert ask.results == [expected for _, expected in RESULTS]
    assert {type(m["content"]) for m in ask.body["messages"] if m["role"] == "tool"} == {str}
    assert '"name": "orders.list"' not in json.dumps(ask.body)


@pytest.mark.slow
@pytest.mark.parametrize("api", ["responses", "anthropic", "google"])
def test_other_apis_get_images_and_pdfs_and_the_rest_as_text(
    every_kind, local, model, monkeypatch, api
):
    from dago_cli.runtime.models.chat import make_model

    other = make_model(model.use(api, monkeypatch), os.environ)
    monkeypatch.setattr("dago_cli.runtime.models.chat.make_model", lambda *_, **__: other)
    agent, thread = every_kind
    model.play("Fine.")
    assert run_agent(local, agent, "Again.", thread_id=thread).response == "Fine."
    assert model.asks[-1].api == api
    sent = json.dumps(model.asks[-1].body)
    assert [sent.count(data) for data in (PNG, PDF, WAV, NOT_PNG)] == [1, 1, 0, 0]
    assert left_out("audio/wav") in sent and "Resource link: demo://1" in sent
    assert '"text": ""' not in sent
    assert json.dumps('{ "a": 1 }') in sent  # as text, though it could be parsed
    assert '"name": "orders_list"' in sent and '"name": "orders.list"' not in sent


def test_a_thread_that_holds_a_link_as_a_file_goes_on(local, model, mcp, monkeypatch):
    stored = [
        {"type": "file", "id": "lc_1", "url": "demo://1", "mime_type": "text/plain"},
        {"type": "image", "id": "lc_2", "url": "demo://2", "mime_type": "image/png"},
    ]
    results = [ToolResult(stored), ToolResult([])]
    monkeypatch.setattr(mcp_session, "read_result", lambda _: results.pop(0))
    model.play(call("search"), call("search"), said_by_tools)
    agent = add_agent(local, {"tools.json": tools_json(mcp, "search")})
    said = "Resource link: demo://1\nResource link: demo://2 | No output."
    assert run_agent(local, agent, "Go.").response == said


def test_a_call_that_a_stopped_run_left_open_may_have_taken_effect(local, model, mcp, monkeypatch):
    monkeypatch.setattr(mcp_session, "read_result", lambda _: 1 / 0)
    talk = Conversation.start(local.runs, add_agent(local, {"tools.json": tools_json(mcp, "send")}))
    model.play(call("send"))
    assert talk.say("Go.").status == "failed"
    model.play("Fine.")
    talk.say("Again.")
    assert model.asks[-1].body["messages"][-2]["content"].endswith(MAY_HAVE_RUN)


@pytest.mark.parametrize("who", [None, "general-purpose"])
@pytest.mark.slow
def test_an_alias_keeps_its_gate_and_only_the_model_sees_it(local, model, mcp, who):
    mcp.set_tool("orders.list", result={"content": [text("No.")], "isError": True})
    mcp.set_tool("orders_list")
    tools = tools_json(mcp, "orders.list", "orders_list", gates=[f"{mcp.url}::orders.list"])
    caller = steps(call("orders_list"), call("orders_list__2"), "Done.")
    model.script = by_role(steps(delegate(who), "Done.") if who else caller, caller)
    events = []
    agent = add_agent(local, {"tools.json": tools})
    talk = Conversation.start(local.runs, agent, on_event=events.append)
    assert [waiting.name for waiting in talk.say("Go.").pending] == ["orders.list"]
    assert mcp.calls == [("orders_list", {})]
    made = [made.name for made in talk.decide(True).tool_calls if made.name != "task"]
    assert made == [name for name, _ in mcp.calls] == ["orders_list", "orders.list"]
    assert ToolFailed("orders.list", "No.") in events
    assert all(LEGAL.fullmatch(name) for ask in model.asks for name in ask.tools)


def test_calling_the_real_name_is_no_way_around_the_gate(local, model, mcp):
    mcp.set_tool("orders.list")
    model.play(call("orders.list"))
    agent = add_agent(local, {"tools.json": tools_json(mcp, "orders.list", gates=["orders.list"])})
    assert (run_agent(local, agent, "Go.").status, mcp.calls) == ("paused", [])


@settings(max_examples=30, derandomize=True, deadline=None)
@given(
    st.sets(st.builds(str.__add__, st.sampled_from(["", "x" * 63]), st.text("a._2é", min_size=1)))
)
def test_every_tool_gets_a_legal_name_of_its_own(names):
    aliases = aliases_for(names)
    offered = {aliases.get(name, name) for name in names}
    assert len(offered) == len(names) and all(map(LEGAL.fullmatch, offered))
    assert not any(map(LEGAL.fullmatch, aliases))
