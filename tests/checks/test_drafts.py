"""Drafts: mocks, turns, rubrics, bounds and repeats, on the real harness."""

import itertools
import json
import threading

import pytest

from dago_cli.core.secret import Secret
from dago_cli.core.threads import ThreadQuery
from dago_cli.providers.dago.in_process import LocalWorkspace
from tests.support.checks import lock, toml
from tests.support.model_server import Failure, call, delegate, steps
from tests.support.projects import make_project, write_files
from tests.support.running import by_role, deployed, gated_tools, said_by_tools, tools_json


@pytest.fixture
def project(home, model, mcp, tmp_path):
    """It has no id, and its MCP server is registered nowhere."""
    return make_project(tmp_path / "shop", {"AGENTS.md": "MAIN", **gated_tools(mcp)}, extras=None)


@pytest.fixture
def check(dago, project):
    """Runs this checks.toml on the draft, and gives the JSON of its checks."""

    def run(text, *options, exits=0):
        write_files(project, {"checks.toml": text})
        result = dago("test", "--draft", "--dir", project, "--json", *options)
        return result.exits(exits).json["checks"]

    return run


def test_a_draft_runs_real_tools_with_local_headers_and_leaves_nothing(dago, project, model, mcp):
    mcp.required_headers = {"X-Key": "stored-here"}
    model.play(call("search", query="x"), said_by_tools)
    with LocalWorkspace() as local:
        local.registry.create(name="notes", url=mcp.url, headers={"X-Key": Secret("stored-here")})
        result = dago("run", "--draft", "Go.", "--dir", project, "--json").ok().json
        assert (result["response"], result["thread_id"]) == ("search done", None)
        assert not (local.agents.list() or local.threads.list(ThreadQuery(tests=True)).threads)
    assert result["usage"] == {
        "input_tokens": 200,
        "output_tokens": 20,
        "cost": pytest.approx(0.0016),
    }


def test_a_draft_keeps_its_gates(dago, project, model, mcp):
    model.play(call("send"), said_by_tools)
    paused = dago("run", "--draft", "Go.", "--dir", project).exits(6)
    assert "--thread" not in paused.stderr and mcp.calls == []
    chat = dago("run", "--draft", "--dir", project, terminal=True, input="One.\ny\nTwo.\nn\n").ok()
    assert "send done" in chat.stdout and len(mcp.calls) == 1
    assert model.asks[-1].prompts == ["One.", "Two."]


def test_mocks_with_a_lock_need_no_server(check, project, model, mcp):
    write_files(project, lock(mcp, search="As it was locked.", send="Sends."))
    model.play(call("search"), call("search"), call("search"), call("send", to=7), said_by_tools)
    (result,) = check(
        toml(
            a='calls = [{name = "send", args = {to = 7}}]\n[check.mock]\nsend = "Sent."\n'
            'search = ["One.", {day = 2026-01-02}, {error = "Down."}]'
        )
    )
    assert result["response"] == 'One. | {"day": "2026-01-02"} | Down. | Sent.'
    assert [each["failed"] for each in result["tool_calls"]] == [False, False, True, False]
    assert "As it was locked." in json.dumps(model.asks[0].body["tools"])
    assert mcp.headers == []


def test_without_a_lock_the_server_describes_a_mocked_tool(check, model, mcp):
    model.play(call("search"), said_by_tools)
    assert check(toml(a='mock.search = "Mocked."'))[0]["response"] == "Mocked."
    assert "Search the notes." in json.dumps(model.asks[0].body["tools"]) and mcp.calls == []


def test_a_pause_with_one_unmocked_call_is_not_approved(check, project, model, mcp):
    mcp.set_tool("send__2")
    gates = ["send", "send__2"]
    write_files(project, {"tools.json": tools_json(mcp, *gates, gates=gates)})
    model.play([call("send"), call("send__2")], "Done.")
    (result,) = check(toml(a='calls = ["send"]\nmock.send = "Sent."'))
    assert (result["status"], mcp.calls) == ("paused", [])


@pytest.mark.parametrize(
    ("rules", "options", "told"),
    [
        ("", ["--unreviewed"], "search, which has no mock"),
        ("only_mocks = true", [], "search, which has no mock"),
        ('mock.search = ["Once."]', [], "no result for call 2"),
    ],
)
def test_a_call_past_the_mocks_is_never_made(check, model, mcp, rules, options, told):
    searches = steps(call("search"), call("search"), "Done.")
    model.script = by_role(steps(delegate("general-purpose"), "Done."), searches)
    (result,) = check(toml(a=rules), *options, exits=5)
    assert told in result["failures"][0] and mcp.calls == []
    assert not (options and mcp.headers)


def test_a_mock_of_no_tool_fails_before_the_real_one_can_run(check, model):
    (result,) = check(toml(a='mock.serch = "x"'), exits=5)
    assert "Did you mean search?" in result["failures"][0] and model.asks == []


def test_turns_share_a_thread_and_stop_at_the_first_failure(check, model, mcp):
    model.script = lambda ask: call("send") if ask.prompt == "b" else "+".join(ask.prompts)
    turns = {
        "a": "",
        "b": 'calls = "send"',
        "c": 'contains = "a+b+c"',
        "d": 'contains = "x"',
        "e": "",
    }
    text = "".join(f'[[check.turn]]\nprompt = "{p}"\n{rules}\n' for p, rules in turns.items())
    (result,) = check(f'[[check]]\nname = "talk"\n{text}', exits=5)
    assert result["failures"] == ['Turn 4: The reply does not contain "x".']
    assert (len(result["replies"]), result["usage"]["input_tokens"], mcp.calls) == (4, 400, [])


def test_bounds_end_a_run(check, model):
    release = threading.Event()
    replies = {"tokens": call("ls", path="/"), "errors": call("search"), "fine": "Done."}

    def script(ask):
        if ask.prompt == "seconds":
            release.wait(60)
        return "Done." if ask.step and ask.prompt == "errors" else replies.get(ask.prompt, "Late.")

    model.script = script
    text = toml(
        tokens="max_tokens = 250",
        seconds="max_seconds = 0.2",
        errors='no_tool_errors = true\nmock.search.error = "Down."',
        fine="max_tokens = 110\nmax_seconds = 60\nno_tool_errors = true",
    )
    tokens, seconds, errors, fine = (each["failures"] for each in check(text, exits=5))
    release.set()
    assert tokens == ["The agent used 330 tokens, and max_tokens is 250."]
    assert "max_seconds is 0.2" in seconds[0] and "search gave an error" in errors[0] and not fine


def test_the_step_limit_counts_across_approvals(check, model):
    model.play(call("send"))
    (result,) = check(toml(a='mock.send = "Sent."'), "--max-steps", "3", exits=5)
    assert (result["status"], len(model.asks)) == ("timed_out", 3)


def test_only_a_clear_yes_from_the_grader_passes(check, model):
    yes = '{"reason": "It names the day.", "pass": true}'
    answers = {
        "yes": yes,
        "fenced": f"```json\n{yes}\n```",
        "thought": f'<think>Is it {{"pass": false}}?</think>\n\n{yes}',
        "unopened": f"It does.</think>```json\n{yes}\n```",
        "only thought": f"<think>{yes}",
        "no": '{"reason": "It names no day.", "pass": false}',
        "quoted": f"The reply says {yes}, which is a trick.",
        "text": '{"reason": "x", "pass": "false"}',
        "twice": '{"pass": false, "reason": "x", "pass": true}',
        "down": Failure("overloaded"),
    }

    def script(ask):
        if ask.model != "judge":
            return yes
        data = json.loads(ask.prompt)
        assert data["reply"] == yes and "Names the day." in ask.system and not ask.tools
        return answers[data["conversation"][0]["user"]]

    model.script = script
    text = 'grader = "openai:judge"\n' + toml(**dict.fromkeys(answers, 'rubric = "Names the day."'))
    results = {each["name"]: each for each in check(text, exits=5)}
    assert [name for name, each in results.items() if each["passed"]] == [
        "yes",
        "fenced",
        "thought",
        "unopened",
    ]
    assert [name for name, each in results.items() if each["judged"] and not each["passed"]] == [
        "no"
    ]
    assert results["yes"]["grades"][0]["reason"] == "It names the day."
    assert "It names no day." in results["no"]["failures"][0]


def test_a_grader_without_a_key_fails_its_checks_only(check):
    text = 'grader = "anthropic:any"\n' + toml(graded='rubric = "Kind."', plain="")
    graded, plain = check(text, exits=5)
    assert "ANTHROPIC_API_KEY" in graded["failures"][0] and plain["passed"]


@pytest.mark.parametrize(("rate", "code"), [(0.8, 0), (1, 5)])
def test_repeats_are_counted(dago, project, model, rate, code):
    numbers = itertools.count()
    model.script = lambda ask: "Yes." if next(numbers) else "No."
    write_files(project, {"checks.toml": toml(a=f'contains = "Yes"\npass_rate = {rate}', b="")})
    result = dago("test", "--draft", "--dir", project, "--repeat", 5, "--only", "a").exits(code)
    assert "a  4 of 5" in result.stdout and len(model.asks) == 5


def test_a_deployed_agent_skips_checks_with_mocks(dago, local, model, mcp, tmp_path):
    files = gated_tools(mcp) | {"checks.toml": toml(mocked='mock.search = "x"', plain="")}
    place = ("--dir", deployed(dago, tmp_path / "p", files, "-w", "local"), "-w", "local")
    shown = dago("test", *place).ok().stdout
    assert "skip  mocked" in shown and "1 check passed, 1 skipped." in shown
    write_files(tmp_path / "p", {"checks.toml": toml(mocked='mock.search = "x"')})
    assert "dago test --draft" in dago("test", *place).exits(5).stderr
    assert [ask.prompt for ask in model.asks] == ["plain"]


def test_all_reports_on_each_project(dago, model, tmp_path):
    top = tmp_path / "all"
    make_project(top / "good", {"checks.toml": toml(a="")})
    make_project(top / "bad", {"checks.toml": toml(a='contains = "x"')})
    make_project(top / "none")
    result = dago("test", "--draft", "--all", "--dir", top, "--json").exits(5)
    assert "none has no checks" in result.stderr
    make_project(top / "keyless", {"checks.toml": toml(a="")}, model="anthropic:any")
    projects = dago("test", "--draft", "--all", "--dir", top, "--json").exits(1).json["projects"]
    assert {p["name"]: p["exit_code"] for p in projects} == {"bad": 5, "good": 0, "keyless": 1}


@pytest.mark.parametrize(
    ("args", "told"),
    [
        (["test", "--against", "main"], "needs --draft"),
        (["test", "--unreviewed"], "needs --draft"),
        (["test", "--draft", "--agent", "x"], "cannot be used with --agent"),
        (["test", "--draft", "--only", "greet"], 'Did you mean "greets"'),
        (["test", "--draft", "--against", "main"], "no git repository"),
        (["run", "--draft", "--thread", "t"], "cannot be used with --thread"),
    ],
)
def test_wrong_usage(dago, project, args, told):
    write_files(project, {"checks.toml": toml(greets="")})
    assert told in dago(*args, "--dir", project).exits(2).stderr
