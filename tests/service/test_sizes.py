"""A thread costs bytes in proportion to what it holds, and loses nothing for that."""

import pytest

from benchmarks import sizes
from dago_cli.ops.conversation import Conversation
from dago_cli.providers.dago.in_process import LocalWorkspace
from tests.support.model_server import Failure, call, delegate, steps
from tests.support.running import (  # noqa: F401
    _servers,
    add_agent,
    gated_tools,
    mcp,
    model,
    register,
    said_by_tools,
)

pytestmark = pytest.mark.slow


# The harness moves a result of 200 kB into a file, and keeps one of 50 kB in the messages.
@pytest.mark.parametrize(("count", "length"), [(20, 200_000), (55, 50_000)])
def test_large_results_are_sent_and_stored_a_few_times(own_server, model, mcp, count, length):  # noqa: F811
    size = sizes.tool_results(own_server, model, mcp, count, length)
    assert size.sent < 1.5 * size.content
    assert size.content < size.stored < 4 * size.content


def test_a_turn_does_not_send_the_turns_before_it(own_server, model):  # noqa: F811
    size = sizes.turns(own_server, model, 10, 10_000)
    assert size.sent < 1.2 * size.content  # the reply, in pieces and as the run's answer


def test_dropping_old_checkpoints_loses_no_message_file_or_pause(location, model, mcp):  # noqa: F811
    notes = [call("write_file", file_path=f"/{n}.md", content=f"N{n}") for n in range(26)]
    scripts = {
        "Write.": steps(delegate("general-purpose", "Inner."), *notes, Failure("Down.")),
        "Inner.": steps(*[call("ls", path="/")] * 25, call("send"), "Sent."),
        "Read.": steps(call("read_file", file_path="/0.md"), said_by_tools),
    }
    model.script = lambda ask: scripts[ask.prompt](ask)
    with LocalWorkspace(location) as workspace:
        register(workspace, mcp)
        talk = Conversation.start(workspace.runs, add_agent(workspace, gated_tools(mcp)))
        assert talk.say("Write.").status == "paused"
        assert talk.decide(True).status == "failed"
        scripts["Write."] = steps(said_by_tools)
        results = talk.retry().response.split(" | ")
        assert (results[0], len(results), len(mcp.calls)) == ("Sent.", 1 + len(notes), 1)
        assert talk.say("Read.").response.endswith("N0")
        assert model.asks[-1].prompts == ["Write.", "Read."]
        with workspace.database.read() as db:
            assert db.execute("SELECT count(*) FROM checkpoints").fetchone()[0] < 40
