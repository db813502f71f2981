"""A run acts only on whole replies, whichever API they come through."""

import pytest

from dago_cli.ops.talk import Conversation
from tests.support.model_server import call
from tests.support.running import add_agent, said_by_tools, tools_json

OTHER_APIS = [pytest.param(a, marks=pytest.mark.slow) for a in ("responses", "anthropic", "google")]


@pytest.fixture(params=["chat", *OTHER_APIS])
def api(request):
    return request.param


@pytest.fixture
def talk(local, model, mcp, api, monkeypatch):
    files = {"tools.json": tools_json(mcp, "search", "send")}
    agent = add_agent(local, files, model=model.use(api, monkeypatch))
    return Conversation.start(local.runs, agent)


def test_a_whole_reply_is_acted_on(talk, model, mcp, api):
    model.play(["Looking.", call("search", query="é😀"), call("send")], said_by_tools)
    result = talk.say("Go.")
    assert (result.status, result.response) == ("completed", "search done | send done")
    assert sorted(mcp.calls) == [("search", {"query": "é😀"}), ("send", {})]
    assert [(ask.api, ask.prompt, ask.step) for ask in model.asks] == [
        (api, "Go.", n) for n in (0, 1)
    ]
    assert [(tokens.input_tokens, tokens.output_tokens) for tokens in result.usage] == [(200, 20)]
