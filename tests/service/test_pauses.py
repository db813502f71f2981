"""An answer reaches only the pause that it was meant for, and a prompt ends none."""

import shlex

import pytest

from dago_cli.ops.conversation import Conversation
from dago_cli.providers.table import connect
from tests.providers.langsmith.test_streams import without_search
from tests.support.machine import machine_env
from tests.support.model_server import call
from tests.support.running import add_agent, gated_tools, register

KINDS = ["local", *(pytest.param(kind, marks=pytest.mark.slow) for kind in ("served", "fleet"))]


@pytest.fixture
def open_with(request, dago, model, mcp):
    """Gives `dago run` on a kind of workspace whose agent pauses twice."""
    model.play(call("search"), call("send", query="refund"), call("send", query="close"), "Done.")

    def open_with(kind):
        if kind == "local":
            add_agent(request.getfixturevalue("local"), gated_tools(mcp))
            return lambda *args, **more: dago("run", *args, "-w", "local", **more)
        server = request.getfixturevalue("own_server" if kind == "served" else "served")
        server.apis = (kind,)
        register(server.workspace, mcp)
        add_agent(server.workspace, gated_tools(mcp))
        return lambda *args, **more: dago("run", *args, **more)

    return open_with


def sent(mcp):
    return [args["query"] for name, args in mcp.calls if name == "send"]


def printed(result, flag):
    return shlex.split(next(line for line in result.stderr.splitlines() if flag in line))[1:]


@pytest.mark.parametrize("kind", KINDS)
def test_a_command_that_is_pasted_twice_answers_one_pause(dago, open_with, mcp, kind):
    first = open_with(kind)("Go.", "--agent", "helper").exits(6)
    second = dago(*printed(first, "--approve")).exits(6)
    for flag in ("--approve", "--reject"):
        late = dago(*printed(first, flag), "--json").exits(1)
        assert late.json["error"]["code"] == "not_paused"
    assert sent(mcp) == ["refund"]
    dago(*printed(second, "--approve")).ok()
    assert sent(mcp) == ["refund", "close"]


@pytest.mark.parametrize("kind", KINDS)
def test_a_script_must_name_any_pause_but_the_first(dago, open_with, mcp, kind):
    run = open_with(kind)
    thread = ("--thread", run("Go.", "--agent", "helper", "--json").exits(6).json["thread_id"])
    if kind == "fleet":  # it does not say whether the search was approved
        dago(*printed(run(*thread, "--approve").exits(4), "--pause")).exits(6)
    else:
        run(*thread, "--approve").exits(6)
    again = run(*thread, "--approve").exits(4)
    assert sent(mcp) == ["refund"]
    dago(*printed(again, "--pause")).ok()


def test_on_a_terminal_a_bare_approval_shows_the_calls_and_asks(open_with, mcp):
    run = open_with("local")
    paused = run("Go.", "--agent", "helper", "--json").exits(6).json
    thread = ("--thread", paused["thread_id"])
    declined = run(*thread, "--approve", terminal=True, input="n\n").exits(4)
    assert '"refund"' in declined.stderr and sent(mcp) == []
    assert run(*thread, "--json").exits(6).json["pause_id"] == paused["pause_id"]
    run(*thread, "--approve", terminal=True, input="y\nn\n").ok()
    assert sent(mcp) == ["refund"]


@pytest.mark.slow
def test_a_pause_that_the_workspace_hides_takes_no_stale_answer(
    dago, open_with, served, mcp, home, new_machine, monkeypatch
):
    run = open_with("deepagents")
    without_search(served)
    served.check_contract = False  # the answer goes by interrupt id, which no spec has
    first = run("Go.", "--agent", "helper", "--json").exits(6)
    approve = printed(first, "--approve")
    new_machine()
    assert "does not show" in dago(*approve).exits(6).stderr and sent(mcp) == []
    runs, thread_id = served.workspace.runs, first.json["thread_id"]
    Conversation.join(runs, thread_id, str).decide(True)
    for name, value in machine_env(home).items():
        monkeypatch.setenv(name, value)
    assert dago(*approve).exit_code != 0
    assert sent(mcp) == ["refund"]


@pytest.mark.parametrize("kind", ["own_server", pytest.param("served", marks=pytest.mark.slow)])
def test_a_prompt_does_not_end_a_pause_that_began_unseen(request, model, mcp, kind):
    server = request.getfixturevalue(kind)
    register(server.workspace, mcp)
    agent = add_agent(server.workspace, gated_tools(mcp))
    model.play(call("send", query="refund"), "Done.")
    with connect(server.target()) as remote:
        one = Conversation.start(remote.runs, agent)
        other = Conversation.join(remote.runs, one.thread_id, agent)
        paused = one.say("Go.")
        assert other.say("Never mind.").error.code == "paused"
        posts = [sent for sent in server.requests if "/runs" in sent.path]
        assert len(posts) == (2 if kind == "own_server" else 1)  # which answers the second with 409
        assert one.decide(True, paused.pause_id).response == "Done."
