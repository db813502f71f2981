"""Vercel's AI SDK, which sends a conversation back as references to its items."""

import json
from pathlib import Path

import pytest

from tests.support import node
from tests.support.model_server import Failure, call

pytestmark = pytest.mark.slow


def test_a_conversation_with_approvals_stays_on_one_thread(shop, model, mcp, monkeypatch):
    first = {"Look.": call("search"), "Send.": call("send"), "Fail.": Failure("No.")}
    model.script = lambda ask: ask.results[0][:11] if ask.step else first[ask.prompt]
    key = shop.server.add_key("app", "web", agents=("helper",), may_approve=True, show_tools=True)
    monkeypatch.setenv("NODE_EXTRA_CA_CERTS", str(shop.server.cert))
    script = Path(__file__).with_name("vercel.mjs").read_text()
    printed = node.run(script, f"{shop.server.endpoint}/v1", key, needs=["ai", "@ai-sdk/openai"])
    *turns, failed, failed_chat, failed_stream = json.loads(printed)
    assert [turn["text"] for turn in turns] == [
        *("search done", "", "User reject", "search done", "", "send done"),
        *("search done", "search done"),
    ]
    assert {(turn["finish"], turn["errors"]) for turn in turns} == {("stop", 0)}
    assert (failed, failed_chat["finish"]) == ("run_failed", "error")
    assert failed_stream == {"text": "", "finish": "error", "errors": 1}
    assert ["Look.", "Send."] * 2 in [ask.prompts for ask in model.asks]
    assert [name for name, _ in mcp.calls].count("send") == 1
    assert len(shop.column("id")) == 11  # so no failed run was repeated
