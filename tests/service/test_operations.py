"""Operating agents on dago's own workspace: in process and through `dago serve`."""

import threading
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import pytest

from dago_cli.core.errors import DagoError, NotFoundError, WorkspaceError
from dago_cli.core.runs import Remark
from dago_cli.core.schedules import Schedule
from dago_cli.core.threads import ThreadQuery
from dago_cli.core.usage import Tokens
from dago_cli.ops.conversation import Conversation
from dago_cli.providers.table import connect
from dago_cli.service.store import memories
from dago_cli.service.store.audit import read_audit
from dago_cli.system.tasks import Task, each
from tests.support.model_server import Failure, call, delegate, steps
from tests.support.running import add_agent, by_role, gated_tools, redeploy, register, said_by_tools
from tests.support.waiting import until

pytestmark = pytest.mark.slow

LONG_AGO = datetime(2000, 1, 1, tzinfo=UTC)
ON_POSTGRES = pytest.param("postgres", marks=pytest.mark.slow)

# For what happens inside a run, which is the same however it is asked for.
in_process = pytest.mark.parametrize("workspace", ["local", ON_POSTGRES], indirect=True)


@pytest.fixture(params=["local", "served", ON_POSTGRES])
def workspace(request, own_server, mcp, model, monkeypatch):
    monkeypatch.setenv("USER", "api-key")  # the name of the served key
    if request.param == "postgres":
        own_server.move_to(request.getfixturevalue("postgres_url"))
    register(own_server.workspace, mcp)
    with connect(own_server.target()) as client:
        yield client if request.param == "served" else own_server.workspace


@pytest.fixture
def agent(workspace, own_server, mcp):
    return add_agent(own_server.workspace, gated_tools(mcp))


@pytest.fixture
def plain(workspace, own_server):
    return add_agent(own_server.workspace)


def say(workspace, agent, prompt="Go.", **options):
    return Conversation.start(workspace.runs, agent, **options).say(prompt)


def listed(workspace, **filters):
    return [thread.id for thread in workspace.threads.list(ThreadQuery(**filters)).threads]


def test_threads_are_found_by_agent_status_and_time(workspace, agent, plain, model):
    model.script = lambda ask: {"Send.": call("send", query="é")}.get(ask.prompt, Failure("no"))
    paused, failed = say(workspace, agent, "Send.").thread_id, say(workspace, plain).thread_id
    ended = datetime.now(UTC)
    middle = until(lambda: (now := datetime.now(UTC)) > ended and now)  # some clocks are coarse
    idle, test = (workspace.runs.create_thread(plain, test=test) for test in (False, True))

    assert listed(workspace) == [idle, failed, paused]
    assert listed(workspace, agent_id=plain, tests=True) == [test, idle, failed]
    assert listed(workspace, status="failed") == [failed]
    assert (listed(workspace, since=middle), listed(workspace, before=middle)[0]) == (
        [idle],
        failed,
    )
    first = workspace.threads.list(ThreadQuery(limit=2))
    rest = workspace.threads.list(ThreadQuery(limit=2, cursor=first.cursor))
    (thread,) = rest.threads
    assert (rest.cursor, thread.status, thread.prompt) == (None, "paused", "Send.")
    assert [(c.name, c.args) for c in thread.waiting] == [("send", {"query": "é"})]


def test_a_transcript_has_subagents_approvals_tokens_and_revisions(
    workspace, own_server, agent, model
):
    helper = steps([call("send", query="1"), call("send", query="2")], "Sent one.")
    model.script = by_role(steps(["Asking.", delegate("general-purpose")], "Done.\0"), helper)
    talk = Conversation.start(workspace.runs, agent)
    (pause,) = talk.say("Go.").interrupts
    before = workspace.threads.transcript(talk.thread_id).entries
    redeploy(own_server.workspace, agent, {"notes.md": "More."})
    talk.answer({pause.id: [True, Remark("reject", "Too many.")]})

    transcript = workspace.threads.transcript(talk.thread_id)
    entries, sub = transcript.entries, "general-purpose"
    assert entries[: len(before)] == before
    assert [(e.kind, e.call.name if e.call else e.text, e.subagent or e.by) for e in entries] == [
        ("prompt", "Go.", "api-key"),
        *[("reply", "Asking.", None), ("call", "task", None), *[("call", "send", sub)] * 2],
        *[("approved", "send", "api-key"), ("rejected", "send", "api-key")],
        *[("result", "send", sub)] * 2,
        *[("reply", "Sent one.", sub), ("result", "task", None), ("reply", "Done.\0", None)],
    ]
    assert {e.call.args["query"]: e.failed for e in entries[7:9]} == {"1": False, "2": True}
    first, second = transcript.runs
    assert (first.status, second.status) == ("paused", "completed")
    assert (
        first.revision
        != second.revision
        == own_server.workspace.agents.observe(agent).live_revision
    )
    assert first.usage == second.usage == (Tokens("openai:main", 200, 20),)
    deeds = [entry.action for entry in read_audit(own_server.workspace.database, limit=3)]
    assert deeds == ["reject", "approve", "run"]


STOPS = {
    "cancel": lambda workspace, agent, thread: workspace.threads.cancel(thread),
    "delete": lambda workspace, agent, thread: workspace.threads.delete(thread),
    "pause": lambda workspace, agent, thread: workspace.pausing.pause(agent),
    "delete the agent": lambda workspace, agent, thread: workspace.agents.retire(agent),
}


@in_process
@pytest.mark.parametrize("how", STOPS)
def test_a_stopped_run_makes_no_further_call(
    workspace, own_server, agent, model, mcp, monkeypatch, how
):
    """The model answers after the stop, and the run has not been told of it."""
    monkeypatch.setattr("dago_cli.service.engine.attempt.Attempt.stop", lambda self: None)
    talk = Conversation.start(workspace.runs, agent)

    def stop_then_call(ask):
        assert listed(workspace, status="running") == [talk.thread_id]
        STOPS[how](workspace, agent, talk.thread_id)
        return call("search")

    model.play(stop_then_call)
    assert talk.say("Go.").error.code == "cancelled"
    until(lambda: not list(own_server.workspace.database.folder.glob("running/*")))
    assert (len(model.asks), mcp.calls, listed(workspace, status="running")) == (1, [], [])


def test_cancel_cuts_a_call_short_and_leaves_the_thread_usable(workspace, plain, model):
    release, talk = threading.Event(), Conversation.start(workspace.runs, plain)
    model.play(lambda ask: release.wait(60) and "Late.")
    running = Task(lambda: talk.say("Go."))
    until(lambda: model.asks)
    try:
        assert workspace.threads.cancel(talk.thread_id)
        assert running.result(30).error.message == "The run was cancelled by api-key."
    finally:
        release.set()
    assert not workspace.threads.cancel(talk.thread_id)
    model.play("Next.")
    assert talk.say("Again.").response == "Next."
    transcript = workspace.threads.transcript(talk.thread_id)
    assert [entry.kind for entry in transcript.entries] == ["prompt", "error", "prompt", "reply"]
    assert [run.status for run in transcript.runs] == ["cancelled", "completed"]


def test_a_paused_agent_keeps_its_approvals_for_later(workspace, agent, model, mcp):
    model.play(call("send"), "Done.")
    talk, before = Conversation.start(workspace.runs, agent), workspace.agents.observe(agent)
    talk.say("Go.")
    assert not workspace.pausing.pause(agent) and workspace.pausing.is_paused(agent)
    assert "until it is resumed" in talk.decide(True).error.message
    with pytest.raises(WorkspaceError, match="until it is resumed"):
        workspace.runs.create_thread(agent)
    assert (mcp.calls, workspace.agents.observe(agent).revision) == ([], before.revision)
    workspace.pausing.resume(agent)
    assert talk.decide(True).response == "Done."


@in_process
def test_an_approval_counts_once_and_outlasts_a_run_that_cannot_start(workspace, agent, model, mcp):
    model.play(call("send"), "Done.")
    thread = say(workspace, agent).thread_id

    def approve(_=None):
        with suppress(DagoError):
            return Conversation.join(workspace.runs, thread, agent).decide(True).status

    mcp.list_error = "down"
    assert (approve(), listed(workspace, status="paused")) == ("failed", [thread])
    mcp.list_error = None
    assert each(approve, range(8)).count("completed") == 1
    assert len(mcp.calls) == 1


def test_the_step_limit_is_exact_and_usage_outlasts_the_thread(workspace, plain, agent, model):
    model.play(call("ls", path="/"))
    talk = Conversation.start(workspace.runs, plain)
    talk.max_steps = 3
    assert (talk.say("Go.").error.code, len(model.asks)) == ("step_limit", 3)
    model.play("Fine.")
    talk.say("Again.")
    workspace.threads.delete(talk.thread_id)

    (row,) = workspace.usage.rows(None, since=LONG_AGO)
    assert (row.agent_id, row.model, row.runs, row.failures) == (plain, "openai:main", 2, 1)
    assert row.usage == (Tokens("openai:main", 400, 40),) and row.seconds > 0
    assert not workspace.usage.rows(agent, since=LONG_AGO)
    assert not workspace.usage.rows(plain, since=datetime.now(UTC) + timedelta(seconds=1))


def test_memory_lasts_across_threads_and_a_check_changes_only_its_own(workspace, plain, model):
    path, before = "/memories/notes/café.md", workspace.agents.observe(plain)
    model.play(call("write_file", file_path=path, content="Tea."), "Noted.")
    say(workspace, plain)
    edit = call("edit_file", file_path=path, old_string="Tea", new_string="Coffee")
    model.play(
        edit, call("read_file", file_path=path), call("delete", file_path=path), said_by_tools
    )
    assert "Coffee." in say(workspace, plain, test=True).response

    assert [(file.path, file.size) for file in workspace.memory.list(plain)] == [(path, 4)]
    assert workspace.memory.read(plain, path) == b"Tea."
    assert workspace.agents.observe(plain).revision == before.revision
    workspace.memory.delete(plain, path)
    for missing in (workspace.memory.read, workspace.memory.delete):
        with pytest.raises(NotFoundError, match="has no file"):
            missing(plain, path)


@in_process
def test_memory_is_bounded_and_edits_side_by_side_all_count(workspace, plain, model, monkeypatch):
    monkeypatch.setattr(memories, "MAX_BYTES", 10)
    writes = [call("write_file", file_path=f"/memories/{text}", content=text * 6) for text in "ab"]
    model.play(*writes, call("grep", pattern="aaa", path="/memories/"), said_by_tools)
    response = say(workspace, plain).response
    assert "would not fit" in response and response.rpartition("|")[2].strip() == "/memories/a"

    together, six = threading.Barrier(4, timeout=60), "a" * 6

    def edit(ask):
        together.wait()
        return call(
            "edit_file", file_path="/memories/a", old_string=six, new_string=six + ask.prompt
        )

    model.play(edit, "Done.")
    each(lambda digit: say(workspace, plain, digit), "1234")
    assert sorted(workspace.memory.read(plain, "/memories/a")) == list(b"1234aaaaaa")
    assert len(workspace.memory.list(plain)) == 1


def test_a_schedule_is_stored_and_fired_by_hand(workspace, agent, model, mcp):
    digest = Schedule(name="a/b c", cron="0 8 * * 1-5", timezone="Asia/Tokyo", prompt="Sum up.")
    workspace.schedules.put(agent, Schedule(name=digest.name, cron="* * * * *", prompt="Old."))
    workspace.schedules.put(agent, digest)
    with pytest.raises(DagoError, match="wrong cron"):
        workspace.schedules.put(agent, Schedule(name="x", cron="61 * * * *", prompt="Never."))
    model.play(call("send"))
    thread = workspace.schedules.fire(agent, digest.name)
    until(lambda: listed(workspace, status="paused") == [thread])

    (live,) = workspace.schedules.list(agent)
    assert (live.schedule, live.last_thread_id, live.next_run.hour) == (digest, thread, 23)
    assert (model.asks[0].prompt, mcp.calls) == ("Sum up.", [])
    workspace.schedules.remove(agent, digest.name)
    with pytest.raises(NotFoundError, match="no schedule"):
        workspace.schedules.fire(agent, digest.name)


@in_process
def test_a_tick_counts_once_and_only_when_it_is_due(workspace, plain):
    night = Schedule(name="night", cron="30 2 * * *", timezone="Europe/Berlin", prompt="Go.")
    workspace.schedules.put(plain, night)
    (live,) = workspace.schedules.list(plain)
    moment = datetime(2027, 10, 31, 0, 30, tzinfo=UTC)  # the clocks show 02:30 twice that night
    ticks = [moment, moment, moment + timedelta(hours=1), moment - timedelta(minutes=1)]
    assert [bool(workspace.schedules.tick(live.id, at)) for at in ticks] == [True] + [False] * 3
    workspace.pausing.pause(plain)
    assert not workspace.schedules.tick(live.id, moment - timedelta(days=1))


def test_what_does_not_exist(workspace):
    for part in (workspace.threads.transcript, workspace.threads.cancel, workspace.memory.list):
        for unknown in ("nothing", "no/such", ".."):
            with pytest.raises(NotFoundError):
                part(unknown)
    workspace.threads.delete("nothing")


def test_a_deleted_conversation_leaves_the_disk_while_the_workspace_is_open(local, model):
    agents = [add_agent(local), add_agent(local)]
    thread, _ = (say(local, agent, f"Private {agent}").thread_id for agent in agents)

    def on_disk():
        content = b"".join(file.read_bytes() for file in local.database.folder.glob("workspace*"))
        return [f"Private {agent}".encode() in content for agent in agents]

    assert on_disk() == [True, True]
    local.threads.delete(thread)
    assert on_disk() == [False, True]
    local.agents.retire(agents[1])
    assert on_disk() == [False, False]
