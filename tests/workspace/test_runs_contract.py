"""One suite for the Runs protocol on dago's own service through both doors, and on LangSmith."""

import threading
import uuid

import pytest

from dago_cli.core.errors import NotFoundError, TimeLimitError, UsageError, WorkspaceError
from dago_cli.core.runs import Text
from dago_cli.ops.conversation import Conversation, run_agent
from dago_cli.providers.table import connect
from tests.support.model_server import Failure, call, delegate, steps
from tests.support.running import add_agent, by_role, gated_tools, register
from tests.support.waiting import until

pytestmark = pytest.mark.slow

ON_POSTGRES = pytest.param("postgres", marks=pytest.mark.slow)
# For what does not depend on how a thread is read: both APIs share the route that runs.
one_api = pytest.mark.parametrize(
    "workspace", ["local", "own", "fleet", ON_POSTGRES], indirect=True
)


@pytest.fixture(params=["local", "own", "deepagents", "fleet", ON_POSTGRES])
def workspace(request, mcp, model):
    hosted = request.param in ("deepagents", "fleet")
    server = request.getfixturevalue("served" if hosted else "own_server")
    if request.param == "postgres":
        server.move_to(request.getfixturevalue("postgres_url"))
    server.apis = (request.param,)
    register(server.workspace, mcp)
    with connect(server.target()) as client:
        opened = server.workspace if request.param == "local" else client
        opened.server = server
        yield opened


@pytest.fixture
def agent(workspace, mcp):
    return add_agent(workspace.server.workspace, gated_tools(mcp))


@one_api
def test_a_thread_streams_and_remembers(workspace, agent, model):
    model.play(
        ["Looking.", call("search", query="é\u2028")], lambda ask: f"Seen {len(ask.prompts)}."
    )
    first, events = run_agent(workspace, agent, "One."), []
    second = run_agent(workspace, agent, "Two.", thread_id=first.thread_id, on_event=events.append)
    assert (first.response, second.response, second.status) == ("Seen 1.", "Seen 2.", "completed")
    assert [(c.name, c.args) for c in second.tool_calls] == [("search", {"query": "é\u2028"})]
    assert [e.text if isinstance(e, Text) else e.call.name for e in events] == [
        *("Look", "ing.", "search", "See", "n 2.")
    ]
    thread = workspace.runs.thread(first.thread_id)
    assert (thread.status, thread.agent_id, thread.turn.number) == ("idle", agent, 2)


@pytest.mark.parametrize("approve", [True, False])
def test_a_pause_is_answered_once_by_someone_who_knows_only_the_thread(
    workspace, agent, model, mcp, new_machine, approve
):
    model.play(["Sending.", call("send", query="1"), call("send", query="2")], "Done.")
    paused = run_agent(workspace, agent, "Go.")
    assert (paused.status, len(paused.pending), mcp.calls) == ("paused", 2, [])
    new_machine()
    talk = Conversation.join(workspace.runs, paused.thread_id, agent)
    result = talk.decide(approve)
    assert (result.response, result.tool_calls) == ("Done.", paused.tool_calls)
    with pytest.raises(WorkspaceError, match="waiting for approval"):
        list(workspace.runs.resume(paused.thread_id, agent, {"": [True, True]}, timeout=None))
    assert len(mcp.calls) == (2 if approve else 0)


# LangSmith takes a decision for whatever waits, so there `Conversation` has to look first.
@pytest.mark.parametrize("workspace", ["local", "own", ON_POSTGRES], indirect=True)
def test_a_late_answer_does_not_land_on_the_next_pause(workspace, agent, model, mcp):
    model.play(call("send", query="1"), call("send", query="2"))
    talk = Conversation.start(workspace.runs, agent)
    answers = {talk.say("Go.").interrupts[0].id: [True]}
    assert talk.answer(answers).status == "paused"
    with pytest.raises(WorkspaceError, match="other calls wait"):
        list(workspace.runs.resume(talk.thread_id, agent, answers, timeout=None))
    assert mcp.calls == [("send", {"query": "1"})]


@one_api
def test_subagents_that_pause_side_by_side(workspace, agent, model, mcp):
    workspace.server.check_contract = False  # the contract has no form for answering two pauses
    tasks = [delegate("general-purpose", "a"), delegate("general-purpose", "b")]
    sender = steps(lambda ask: call("send", query=ask.prompt), "Private to the subagent.")
    model.script = by_role(steps(tasks, "Done."), sender)
    events = []
    talk = Conversation.start(workspace.runs, agent, on_event=events.append)
    paused = talk.say("Go.")
    result = talk.answer({i.id: [i.calls[0].args["query"] == "b"] for i in paused.interrupts})
    assert mcp.calls == [("send", {"query": "b"})]
    assert [c.subagent for c in result.tool_calls] == [None, None, *["general-purpose"] * 2]
    assert result.all_calls_seen
    assert "".join(event.text for event in events if isinstance(event, Text)) == "Done."


def test_a_failed_run_says_why(workspace, agent, model):
    model.play(Failure("no such model"))
    result = Conversation.start(workspace.runs, agent).say("Go.")
    assert result.status == "failed" and "no such model" in result.error.message
    assert workspace.runs.thread(result.thread_id).status == "failed"


def test_the_time_limit_stops_a_local_run_and_leaves_a_remote_one(workspace, model):
    release, agent = threading.Event(), add_agent(workspace.server.workspace)
    model.play(lambda ask: release.wait() and "Late.")
    thread = workspace.runs.create_thread(agent)
    try:
        with pytest.raises(TimeLimitError):
            list(workspace.runs.send(thread, agent, "Go.", timeout=0.3))
        if workspace.api == "local":
            until(lambda: workspace.runs.thread(thread).status in ("failed", "idle"))
            model.play("Next.")
            assert run_agent(workspace, agent, "Again.", thread_id=thread).response == "Next."
            return
        until(lambda: model.asks)
        with pytest.raises(WorkspaceError, match="busy"):
            run_agent(workspace, agent, "Again.", thread_id=thread)
    finally:
        release.set()
    assert Conversation.join(workspace.runs, thread, agent).catch_up().response == "Late."


def test_a_run_that_is_stopped_at_any_moment_frees_its_thread(served, model):
    release, agent, runs = threading.Event(), add_agent(served.workspace), served.workspace.runs
    model.play(lambda ask: release.wait() and "Late.")
    try:
        for milliseconds in range(40, 240, 4):
            thread = runs.create_thread(agent)
            with pytest.raises(TimeLimitError):
                list(runs.send(thread, agent, "Go.", timeout=milliseconds / 1000))
            until(lambda thread=thread: runs.thread(thread).status in ("failed", "idle"))
    finally:
        release.set()


def test_what_does_not_exist(workspace, agent):
    with pytest.raises(NotFoundError):
        workspace.runs.create_thread(str(uuid.uuid4()))
    for thread in (str(uuid.uuid4()), "no-uuid"):
        with pytest.raises(NotFoundError, match="no thread"):
            workspace.runs.thread(thread)
    with pytest.raises(UsageError, match=f"belongs to agent {agent}"):
        run_agent(workspace, "other", "Go.", thread_id=workspace.runs.create_thread(agent))
