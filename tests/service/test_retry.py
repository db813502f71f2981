"""`dago run --retry` takes a failed run on, and repeats no call."""

import asyncio
import threading

import pytest

from dago_cli.core.errors import UnsupportedError
from dago_cli.ops.conversation import Conversation
from dago_cli.providers.dago.in_process import LocalWorkspace
from dago_cli.providers.table import connect
from dago_cli.service.store import runs
from tests.support.cluster import SECRET_KEY
from tests.support.model_server import Failure, call, delegate, steps
from tests.support.running import add_agent, by_role, register, said_by_tools, tools_json
from tests.support.waiting import until

pytestmark = pytest.mark.slow

DOWN = Failure("Overloaded.", 503)


def shop(workspace, mcp, gates=()):
    mcp.set_tool("charge")
    mcp.set_tool("ship")
    return add_agent(workspace, {"tools.json": tools_json(mcp, "charge", "ship", gates=gates)})


def made(mcp):
    return [name for name, _ in mcp.calls]


@pytest.mark.parametrize("over_http", [False, True])
def test_the_suggested_command_finishes_the_work(dago, local, own_server, model, mcp, over_http):
    register(own_server.workspace, mcp)
    place = [] if over_http else ["-w", "local"]
    agent = shop(own_server.workspace if over_http else local, mcp)
    model.play(["Charging.", call("charge")], DOWN)
    failed = dago("run", "--agent", agent, "Go.", "--json", *place).json
    thread = failed["thread_id"]
    assert failed["error"]["code"] == "model_unavailable"
    assert f"dago run --thread {thread} --retry" in failed["error"]["hint"]
    retry = ("run", "--thread", thread, "--retry", *place)
    assert dago(*retry, "--json").json["error"]["code"] == "model_unavailable"

    model.play(None, call("ship"), "Shipped.")
    done = dago(*retry).ok()
    assert (done.stdout, made(mcp)) == ("Shipped.\n", ["charge", "ship"])
    assert "charge" not in done.stderr and model.asks[-1].prompts == ["Go."]
    assert dago(*retry, "--json").json["error"]["code"] == "not_failed"


def test_a_subagent_goes_on_where_it_was_and_an_approval_is_not_asked_for_again(local, model, mcp):
    main = steps(delegate("general-purpose"), said_by_tools)
    model.script = by_role(main, steps(call("charge"), DOWN))
    talk = Conversation.start(local.runs, shop(local, mcp, gates=["charge", "ship"]))
    assert (talk.say("Go.").status, talk.decide(True).status) == ("paused", "failed")

    model.script = by_role(main, steps(None, call("ship"), said_by_tools))
    assert [call.name for call in talk.retry().pending] == ["ship"]
    assert made(mcp) == ["charge"]
    assert talk.decide(True).response == "charge done | ship done"
    assert made(mcp) == ["charge", "ship"]
    entries = local.threads.transcript(talk.thread_id).entries
    assert [entry.kind for entry in entries].count("approved") == 2


@pytest.fixture
def anywhere(location, mcp, monkeypatch):
    """A workspace on each kind of database."""
    monkeypatch.setenv("DAGO_SECRET_KEY", SECRET_KEY)
    with LocalWorkspace(location) as workspace:
        register(workspace, mcp)
        yield workspace


def test_a_call_that_was_under_way_is_not_sent_again(anywhere, model, mcp):
    answer = threading.Event()

    async def slow(arguments):
        while not answer.is_set():
            await asyncio.sleep(0.02)
        return "late"

    def helper(ask):
        if ask.prompt == "charge":
            return steps(call("charge"), said_by_tools)(ask)
        until(lambda: mcp.calls)
        return "Fine." if answer.is_set() else DOWN

    agent = shop(anywhere, mcp)
    mcp.set_tool("charge", result=slow)
    both = [delegate("general-purpose", "charge"), delegate("general-purpose", "fail")]
    model.script = by_role(steps(both, said_by_tools), helper)
    talk = Conversation.start(anywhere.runs, agent)
    assert talk.say("Go.").status == "failed"
    answer.set()
    assert "the outcome is unknown" in talk.retry().response
    assert made(mcp) == ["charge"]


def test_a_call_that_was_asked_for_and_never_sent_is_made(local, model, mcp):
    def break_off(ask):
        with local.database.write() as db:
            db.execute("CREATE TRIGGER full BEFORE INSERT ON run_calls BEGIN SELECT missing(); END")
        return call("ship")

    model.play(break_off, said_by_tools)
    talk = Conversation.start(local.runs, shop(local, mcp))
    assert (talk.say("Go.").status, made(mcp)) == ("failed", [])
    with local.database.write() as db:
        db.execute("DROP TRIGGER full")
    assert (talk.retry().response, made(mcp), len(model.asks)) == ("ship done", ["ship"], 2)


def test_what_a_retry_needs_is_kept_only_while_it_can_be_retried(local, model, mcp):
    def kept():
        with local.database.read() as db:
            (calls,) = db.execute("SELECT count(*) FROM run_calls").fetchone()
            return len(runs.select(db, "input IS NOT NULL")), calls

    model.play(call("charge"), DOWN)
    talk = Conversation.start(local.runs, shop(local, mcp))
    for _ in range(2):
        talk.say("Go.")
        assert kept() == (1, 1)
    local.threads.delete(talk.thread_id)
    assert kept() == (0, 0)


def test_a_run_whose_calls_are_not_known_is_not_retried(local, model, mcp):
    model.play(DOWN)
    talk = Conversation.start(local.runs, shop(local, mcp))
    talk.say("Go.")
    with local.database.write() as db:
        db.execute("UPDATE runs SET input = NULL")  # as an older dago left it
    assert (talk.retry().error.code, len(model.asks)) == ("cannot_retry", 1)


def test_langsmith_cannot_retry(served):
    with connect(served.target()) as client, pytest.raises(UnsupportedError):
        Conversation.start(client.runs, served.add_agent().id).retry()


@pytest.mark.parametrize(
    "more", [[], ["--thread", "t", "Hi."], ["--thread", "t", "--approve"], ["--draft"]]
)
def test_retry_needs_a_thread_and_nothing_else(dago, more):
    assert dago("run", "--retry", *more).exit_code == 2
