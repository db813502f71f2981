"""`dago run`, as a user and a script meet it."""

import os
import select
import shlex
import sys
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dago_cli.core.runs import YES_OR_NO, ToolCall
from dago_cli.core.secret import api_key
from dago_cli.ui import chat
from dago_cli.ui.output import Output
from dago_cli.ui.text import plain
from dago_cli.ui.transcript import SafeText
from tests.support import cli
from tests.support.model_server import Chunks, Failure, call
from tests.support.projects import make_project
from tests.support.running import add_agent, deployed, gated_tools, said_by_tools


@pytest.fixture
def run(dago, local, model, mcp):
    add_agent(local, gated_tools(mcp))
    return lambda *args, **kw: dago("run", *args, "--agent", "helper", "-w", "local", **kw)


def printed_command(result, flag):
    line = next(line for line in result.stderr.splitlines() if flag in line)
    return shlex.split(line, posix=sys.platform != "win32")[1:]


def test_words_go_to_stdout_and_calls_to_stderr(run, model):
    model.play(["Looking.", call("search", query="x")], "Found it.")
    result = run("Go.").ok()
    assert result.stdout == "Looking.\nFound it.\n"
    assert '> search {"query": "x"}' in result.stderr and "Thread: " in result.stderr
    quiet = run("Go.", "--quiet").ok()
    assert (quiet.stdout, quiet.stderr) == ("Found it.\n", "")


def test_a_reply_and_a_call_to_approve_fit_a_terminal(run, model, monkeypatch):
    monkeypatch.setenv("COLUMNS", "40")
    monkeypatch.setenv("NO_COLOR", "1")
    text = "Every refund above the limit needs a second look by someone on the team."
    model.play([Chunks(text), call("send", to="ops", body=text)], text)
    result = run("Go.", terminal=True, input="n\n").ok()
    rows = "Every refund above the limit needs a\nsecond look by someone on the team.\n"
    assert result.stdout == rows * 2
    assert '  body: "Every refund above the limit\n      needs a second' in result.stderr
    model.play(text)
    assert run("Go.", "--quiet", terminal=True).ok().stdout == rows
    assert run("Go.").ok().stdout == f"{text}\n"


def test_a_piped_prompt_and_the_json_result(run):
    result = run("--json", input="Two\r\nlines\r\n").ok().json
    assert result == {
        "schema_version": 1,
        "thread_id": result["thread_id"],
        "status": "completed",
        "response": "You said: Two\nlines",
        "tool_calls": [],
        "pause_id": None,
        "pending": [],
        "cut_off": False,
        "usage": {"input_tokens": 100, "output_tokens": 10, "cost": None},
    }
    assert run("--thread", result["thread_id"]).ok().stdout == "You said: Two\nlines\n"


@pytest.mark.parametrize(
    ("args", "stdin", "reason"),
    [
        ([], "", "no prompt"),
        ([" "], "", "no prompt"),
        ([], "h\0i\0", "not UTF-8"),
        (["\udcff"], "", "not UTF-8"),
        pytest.param([], "x" * (4 * 2**20 + 1), "larger than 4 MiB", id="huge"),
        (["Go.", "--approve"], "", "need --thread"),
        (["--thread", "t", "--pause", "p"], "", "needs an answer"),
        (["--thread", "t", "--approve", "--reject"], "", "not both"),
        (["Go.", "--thread", "t", "--reject"], "", "take no prompt"),
        (["--thread", "t", "--approve", "--reason", "x"], "", "needs --reject"),
        (["--thread", "t", "--respond", " "], "", "is empty"),
        (["--thread", "t", "--respond", "x", "--reject"], "", "cannot be used with"),
        (["Go.", "--max-steps", str(2**63)], "", "to 1,000,000,000"),
        *[(["Go.", "--timeout", bad], "", "above 0") for bad in ("0", "nan", "soon")],
    ],
)
def test_wrong_usage(dago, args, stdin, reason):
    assert reason in dago("run", *args, "-w", "local", input=stdin).exits(2).stderr


@pytest.mark.slow
def test_a_second_process_approves_with_what_exit_6_printed(dago, local, model, mcp, tmp_path):
    project = deployed(dago, tmp_path / "shop", gated_tools(mcp), "-w", "local")
    model.play(call("send", query="hello"), said_by_tools)
    paused = dago("run", "Go.", "--dir", project, "-w", "local", "--json", input="y\n").exits(6)
    assert (paused.json["status"], mcp.calls) == ("paused", [])
    assert paused.json["pending"] == [
        {"name": "send", "args": {"query": "hello"}, "allowed_decisions": ["approve", "reject"]}
    ]
    approve = printed_command(paused, "--approve")
    second = cli.run_process(*approve, "--quiet").ok()
    assert (second.stdout, second.stderr) == ("send done\n", "")
    assert "waiting for approval: it is idle" in dago(*approve).exits(1).stderr
    assert mcp.calls == [("send", {"query": "hello"})]


def test_a_rejected_call_never_runs_and_a_prompt_does_not_skip_the_pause(dago, run, model, mcp):
    model.play(call("send", query="hello"), said_by_tools)
    paused = run("Go.").exits(6)
    assert 'query: "hello"' in paused.stderr
    thread = printed_command(paused, "--reject")[2]
    assert "not sent" in run("More.", "--thread", thread).exits(6).stderr
    assert "rejected" in dago("run", "--thread", thread, "--reject", "-w", "local").ok().stdout
    assert (mcp.calls, len(model.asks)) == ([], 2)


def test_the_agent_is_told_why_a_call_was_rejected(run, model, mcp):
    model.play(call("send"), said_by_tools)
    thread = run("Go.", "--json").exits(6).json["thread_id"]
    assert "does not take" in run("--thread", thread, "--respond", "Sent.").exits(6).stderr
    assert "Too late." in run("--thread", thread, "--reject", "--reason", "Too late.").ok().stdout
    assert mcp.calls == []


def test_a_failed_call_is_marked(run, model, mcp):
    mcp.set_tool("search", result=lambda args: args["query"])
    model.play([call("search"), call("search", query="x")], "Done.")
    calls = run("Go.", "--json").ok().json["tool_calls"]
    assert [each["failed"] for each in calls] == [True, False]


def test_the_step_limit(run, model):
    model.play(call("ls", path="/"))
    result = run("Go.", "--max-steps", "3", "--json").exits(124).json
    assert result["error"]["code"] == "step_limit" and result["usage"]["input_tokens"] >= 300


def test_a_terminal_is_asked_about_each_call_in_full(run, model, mcp):
    long = "x" * 500
    model.play([call("send", query=long), call("send", query="b\x1b[2J")], "Done.")
    result = run("Go.", terminal=True, input="y\n\n").ok()
    assert long in "".join(result.stderr.split()) and "\x1b[2J" not in result.output
    assert mcp.calls == [("send", {"query": long})]


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_a_yes_that_was_typed_ahead_approves_nothing(monkeypatch):
    keyboard, terminal = os.openpty()
    with os.fdopen(keyboard, "wb", buffering=0) as keys, os.fdopen(terminal) as stdin:
        monkeypatch.setattr(sys, "stdin", stdin)
        monkeypatch.setattr(chat, "show_waiting", lambda *_: keys.write(b"n\n"))
        keys.write(b"y\n")
        select.select([stdin], [], [])
        assert chat.ask_decision(Output(), ToolCall("send", {}), YES_OR_NO) is False


def test_leaving_at_the_question_approves_nothing(run, model, mcp):
    model.play(call("send"))
    assert "dago run --thread" in run("Go.", terminal=True).exits(130).stderr
    assert mcp.calls == []


def test_a_chat_keeps_one_thread_and_outlives_an_error(run, model):
    model.script = lambda ask: Failure("busy") if ask.prompt == "two" else "+".join(ask.prompts)
    result = run(terminal=True, input="one\n\ntwo\nthree\n").ok()
    assert "one+two+three" in result.stdout and "busy" in result.stderr


@pytest.mark.parametrize("limit", ["0.000001", "0.2"])  # it may pass before the model is asked
def test_the_time_limit(run, model, limit):
    release = threading.Event()
    model.play(lambda ask: release.wait() and "Late.")
    result = run("Go.", "--timeout", limit, "--json").exits(124).json
    release.set()
    assert (result["status"], result["response"], result["tool_calls"]) == ("timed_out", "", [])
    assert result["thread_id"] in result["error"]["hint"]


def test_a_runner_command_in_pieces_stays_text(run, model):
    model.play(Chunks([":", ":error::x\n#", "#", "[group]\x1b", "[2J a::b"]))
    assert run("Go.").ok().stdout == ":\\:error::x\n##\\[group]\\x1b[2J a::b\n"


@given(st.lists(st.sampled_from([*":#[ \n\r\t\x1bé日x", "::", "split-k", "ey-value"]), max_size=14))
def test_pieces_are_made_as_safe_as_the_whole(pieces):
    api_key("split-key-value")
    text = SafeText()
    streamed = "".join(map(text.feed, pieces)) + text.flush()
    assert streamed == plain("".join(pieces).replace("\r\n", "\n"))


def test_a_project_that_is_not_deployed(dago, tmp_path):
    result = dago("run", "Go.", "--dir", make_project(tmp_path / "new"), "-w", "local").exits(1)
    assert "not deployed" in result.stderr


def test_the_missing_extra_is_named(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "dago_cli.runtime.models.chat", None)
    assert "`local` extra" in run("Go.").exits(1).stderr
