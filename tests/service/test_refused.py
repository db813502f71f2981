"""A run that is refused leaves no thread behind."""

import pytest

from dago_cli.core.threads import ThreadQuery
from dago_cli.ops.conversation import Conversation
from tests.support.running import add_agent, gated_tools


@pytest.mark.parametrize("door", ["local", "own_server"])
def test_only_a_thread_that_no_prompt_reached_is_discarded(
    dago, request, door, model, mcp, monkeypatch
):
    opened = request.getfixturevalue(door)
    workspace, flags = (opened, ("-w", "local")) if door == "local" else (opened.workspace, ())
    if door == "own_server":
        monkeypatch.setenv("DAGO_API_KEY", opened.add_key("run"))
    for server in workspace.registry.list():
        workspace.registry.delete(server)
    agent = add_agent(workspace, gated_tools(mcp))

    refused = dago("run", "Go.", "--agent", agent, "--json", *flags).json
    assert refused["error"] and refused["thread_id"] is None
    assert not workspace.threads.list(ThreadQuery()).threads

    talk = Conversation.start(workspace.runs, add_agent(workspace))
    assert talk.say("Go.").status == "completed"
    assert not workspace.runs.discard(talk.thread_id)
    assert len(workspace.threads.list(ThreadQuery()).threads) == 1
