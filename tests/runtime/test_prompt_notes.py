"""What a run has by default, and what its model is told."""

import json
import re

import pytest

from dago_cli.ops.conversation import Conversation
from tests.support.mcp_server import McpTestServer
from tests.support.model_server import call
from tests.support.projects import skill
from tests.support.running import add_agent, tools_json


def optional(server, *names, **more):
    document = tools_json(server, *names, **more)
    return document | {"tools": [tool | {"optional": True} for tool in document["tools"]]}


def test_the_model_is_told_of_its_memory_and_nothing_of_scripts(local, model):
    agent = add_agent(local, {"skills/greet/SKILL.md": skill("greet")})
    Conversation.start(local.runs, agent).say("Hello.")
    (ask,) = model.asks
    assert "/memories/" in ask.system and "/skills/greet/SKILL.md" in ask.system
    assert not re.findall(r".{30}\b(?:scripts?|shell|`execute`)\b.{30}", json.dumps(ask.body), re.I)


@pytest.mark.slow
def test_an_optional_tool_lets_a_run_start_while_its_server_is_down(local, model, mcp):
    with McpTestServer() as server:
        local.registry.create(name="flaky", url=server.url)
        tools = optional(server, "search")
        tools["tools"] += tools_json(mcp, "send")["tools"]
        agent = add_agent(local, {"tools.json": tools})
        talk = Conversation.start(local.runs, agent)
        talk.say("Hello.")
        gone = add_agent(local, {"tools.json": optional(server, "dropped")})
        assert Conversation.start(local.runs, gone).say("Hello.").status == "completed"
        assert "cannot use `dropped`" in model.asks.pop().system
    assert talk.say("Hello.").status == "completed"
    assert local.agents.health(agent).ok and local.agents.health(agent).faults
    up, down = model.asks
    assert up.tools - down.tools == {"search"} and "send" in down.tools
    assert "cannot use `search`" in down.system and "cannot use" not in up.system

    tools["tools"] += tools_json(server, "send")["tools"]
    needy = add_agent(local, {"tools.json": tools})
    assert Conversation.start(local.runs, needy).say("Hello.").status == "failed"
    assert not local.agents.health(needy).ok


@pytest.mark.slow
def test_a_run_that_is_given_no_limit_has_the_default(local, model, monkeypatch):
    monkeypatch.setattr("dago_cli.runtime.middleware.steps.DEFAULT_STEPS", 3)
    model.play(call("ls", path="/"))
    agent = add_agent(local)
    *_, end = local.runs.send(local.runs.create_thread(agent), agent, "Go.", timeout=None)
    assert (end.error, len(model.asks)) == ("The run reached its limit of 3 model calls.", 3)
