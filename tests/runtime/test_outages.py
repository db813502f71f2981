"""A run gets through a bad minute of its model."""

import pytest

from dago_cli.ops.talk import Conversation
from tests.support.model_server import Failure, call, steps
from tests.support.running import add_agent, tools_json

pytestmark = pytest.mark.slow


def test_a_run_outlasts_errors_after_its_call(local, model, mcp, waits):
    failures = [Failure("slow down", 429), Failure("oops", 500), Failure("busy", 529)] * 2
    model.script = steps(call("send"), lambda ask: failures.pop() if failures else "Sent.")
    agent = add_agent(local, {"tools.json": tools_json(mcp, "send")})
    result = Conversation.start(local.runs, agent).say("Go.")
    assert (result.status, result.response, len(mcp.calls)) == ("completed", "Sent.", 1)
    assert (len(waits), len(model.asks)) == (6, 8)


def test_a_one_shot_run_gives_up_after_two_minutes(local, model, waits):
    model.play(Failure("slow down", 429))
    result = Conversation.start(local.runs, add_agent(local)).say("Go.")
    assert "is rate-limited, and was tried for 120 s" in result.error.message
    assert sum(waits) == pytest.approx(120)
