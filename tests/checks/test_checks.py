"""checks.toml, the verdict on a run, and `dago test`."""

import subprocess
import sys
import threading
from pathlib import Path
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dago_cli.api import load_project
from dago_cli.checks.file import load_checks, read_checks
from dago_cli.checks.junit import junit_xml
from dago_cli.checks.model import Check, Exchange
from dago_cli.checks.preflight import require_runnable
from dago_cli.checks.results import CheckAttempt, CheckResult
from dago_cli.checks.run import run_checks
from dago_cli.checks.tool_names import name_problems
from dago_cli.core.agent import AgentSpec
from dago_cli.core.call_pattern import CallPattern
from dago_cli.core.errors import ChecksFailedError, DagoError, ProjectError
from dago_cli.core.runs import Interrupt, RunResult, ToolCall
from dago_cli.core.threads import ThreadQuery
from dago_cli.judging import judge, matching
from dago_cli.judging.judge import turn_failures, turn_notes
from tests.support import cli
from tests.support.checks import toml
from tests.support.model_server import Failure, call, delegate, steps
from tests.support.projects import make_project, write_files
from tests.support.running import add_agent, by_role, deployed, gated_tools, tools_json

HEAD = '[[check]]\nname = "a"\nprompt = "Go."\n'
SEND = ToolCall("send", {})
PAUSED = {"status": "paused", "tool_calls": (SEND,), "interrupts": (Interrupt("i", (SEND,)),)}


def test_no_file_means_no_checks(tmp_path):
    assert load_checks(tmp_path) == ()


def test_a_file_as_windows_saves_it(tmp_path):
    text = "\ufeff" + (HEAD + 'contains = "30 days"\ncalls = ["x",]\n').replace("\n", "\r\n")
    (check,) = load_checks(write_files(tmp_path, {"checks.toml": text}))
    turn = Exchange("Go.", contains=("30 days",), calls=(CallPattern("x"),))
    assert check == Check("a", (turn,), folder=tmp_path)


@pytest.mark.parametrize(
    ("content", "told"),
    [
        (HEAD + "contains = [\n=", "checks.toml:5"),
        (HEAD.encode("utf-16"), "not UTF-8"),
        (HEAD + 'never_call = ["x"]', "Did you mean `never_calls`"),
        (HEAD + 'matches = ["("]', "not a regular expression"),
        (HEAD + "contains = [30]", "`contains[0]` cannot be 30"),
        (HEAD + 'not_contains = [""]', "an empty text"),
        (HEAD + 'calls = [{nmae = "x"}]', "Did you mean `name`"),
        (HEAD + 'calls = [{name = "x", times = 0}]', "1 or more"),
        (HEAD + 'never_calls = [{name = "x", times = 2}]', "Unknown key"),
        (HEAD + "in_order = true", "no `calls` to order"),
        (HEAD + "pass_rate = 80", "1 or less"),
        (HEAD + "pass_rate = nan", "at most 1"),
        (HEAD + '[[check.turn]]\nprompt = "x"', "`prompt` cannot stand beside turns"),
        ("grader = 1\n" + HEAD, "`grader` cannot be 1"),
        (HEAD + HEAD, '2 checks are named "a"'),
        ('[[check]]\nname = "a"', "`prompt` is missing"),
        (HEAD.replace("[[check]]", "[check]"), "[[check]]"),
        (HEAD.replace("check", "checks"), "`checks` is not known"),
    ],
)
def test_a_wrong_file_is_explained(tmp_path, content, told):
    with pytest.raises(ProjectError) as caught:
        load_checks(write_files(tmp_path, {"checks.toml": content}))
    assert told in " ".join(f"{p.place} {p.message} {p.fix}" for p in caught.value.problems)


def refund(**args):
    return {"tool_calls": (ToolCall("refund", args),)}


ORDER_7 = {"name": "refund", "args": {"order": 7, "to": {"card": 1}}}


@pytest.mark.parametrize(
    ("rules", "run", "failure"),
    [
        ({"contains": "30 days", "matches": r"\d+ d", "not_contains": "Sure"}, {}, None),
        ({"contains": "30 Days"}, {}, "does not contain"),
        ({"not_contains": "days"}, {}, "reply contains"),
        ({"matches": "^30"}, {}, "does not match"),
        ({"calls": "send"}, {}, "did not call send"),
        ({"never_calls": "send"}, {"tool_calls": (ToolCall("send__2", {}),)}, "called send"),
        ({"never_calls": "send"}, {"tool_calls": (ToolCall("send_mail", {}),)}, None),
        ({"calls": ORDER_7}, refund(order=7.0, why="late", to={"card": 1, "x": 2}), None),
        ({"calls": ORDER_7}, refund(order="7", to={"card": 1}), 'It passed {"order": "7"'),
        ({"calls": ORDER_7}, refund(order=7, to={"card": True}), "did not call refund with"),
        ({"never_calls": ORDER_7}, refund(order=8, to={"card": 1}), None),
        ({"calls": "send"}, PAUSED, None),
        ({"contains": "30 days"}, PAUSED, "paused for approval of send"),
        ({}, {"status": "paused"}, "does not say why"),
        ({}, {"status": "paused", "interrupts": (Interrupt("i", (), "Sign in."),)}, "Sign in."),
        ({"not_contains": "x"}, {"status": "failed", "error": DagoError("Broke.")}, "Broke."),
    ],
)
def test_verdicts(rules, run, failure):
    run = RunResult(**{"thread_id": "t", "status": "completed", "response": "In 30 days.", **run})
    (turn,) = read_checks({"check": [{"name": "a", "prompt": "Go.", **rules}]}, Path())[0].turns
    failures = turn_failures(turn, run)
    assert failure in failures[0].text if failure else not failures
    assert any(turn_notes(turn, run)) == (not failures and run.status == "paused")


def test_a_pattern_that_never_finishes_fails_its_check(monkeypatch):
    monkeypatch.setattr(matching, "SECONDS", 0.3)
    reply = "This is quite an ordinary sentence that happens to be rather long!"
    run = RunResult(thread_id="t", status="completed", response=reply)
    (failure,) = turn_failures(Exchange("Go.", matches=(r"^(\w|\w\w|\s)+$",)), run)
    assert "given up" in failure.text and not failure.judged


@given(st.text(st.characters() | st.sampled_from('\0\x1b\ud800\uffff<&]>\r"')))
def test_junit_is_valid_whatever_the_reply_holds(text):
    run = RunResult(thread_id=text, status="completed", response=text + "]]>")
    result = CheckResult(Check(text, ()), (CheckAttempt((run,), (judge.Failure(text),)),))
    failure = ElementTree.fromstring(junit_xml({text: [result]})).find("testsuite/testcase/failure")
    assert failure.text.endswith("]]>")


def test_checks_run_at_once_on_fresh_test_threads_and_approve_nothing(
    dago, local, model, mcp, tmp_path
):
    checks = toml(
        good='contains = ["30 days"]',
        wrong='contains = ["30 days"]',
        asks='calls = ["send"]',
        sneaks='never_calls = ["search"]',
        breaks="",
    )
    project = deployed(
        dago, tmp_path / "p", gated_tools(mcp) | {"checks.toml": checks}, "-w", "local"
    )
    together = threading.Barrier(5, timeout=60)
    replies = {
        "good": "In 30 days.",
        "wrong": "Sure,\n::error::refunded.",
        "asks": call("send"),
        "sneaks": delegate("general-purpose"),
        "breaks": Failure("no such model"),
    }

    def first(ask):
        together.wait()
        return replies[ask.prompt]

    model.script = by_role(steps(first, "Done."), steps(call("search"), "Done."))
    report = tmp_path / "out" / "junit.xml"
    result = dago("test", "--dir", project, "-w", "local", "--junit", report, "--json").exits(5)
    verdicts = {check["name"]: check["passed"] for check in result.json["checks"]}
    assert verdicts == {name: name in ("good", "asks") for name in replies}
    assert mcp.calls == []
    threads = local.threads.list(ThreadQuery(tests=True)).threads
    assert [thread.test for thread in threads] == [True] * 5
    totals = ElementTree.parse(report).getroot().attrib
    assert (totals["tests"], totals["failures"], totals["errors"]) == ("5", "2", "1")


def test_a_failure_shows_the_reply(dago, served, model, tmp_path):
    project = deployed(dago, tmp_path / "p", {"checks.toml": toml(late='contains = ["30 days"]')})
    model.play("Sure,\n##[error]refunded.")
    shown = dago("test", "--dir", project).exits(5).stdout
    assert "FAIL  late" in shown and "      | Sure,\n      | ##\\[error]refunded.\n" in shown
    model.play("In 30 days.")
    assert "1 check passed." in dago("test", "--dir", project).ok().stdout


def test_it_says_when_the_folder_is_not_what_it_tests(dago, local, model, tmp_path):
    project = deployed(dago, tmp_path / "p", {"checks.toml": toml(a="")}, "-w", "local")
    test = ("test", "--dir", project, "-w", "local", "--json")
    assert dago(*test).ok().json["differs"] is False
    write_files(project, {"AGENTS.md": "Edited."})
    for result in (dago(*test).ok(), dago(*test, "--agent", "p").ok()):
        assert result.json["differs"] and "that is tested: AGENTS.md." in result.stderr


def test_no_checks_is_no_pass(dago, tmp_path):
    result = dago("test", "--dir", make_project(tmp_path / "p"), "-w", "local", "--json").exits(1)
    assert (result.json["error"]["code"], result.json["checks"]) == ("no_checks", [])


def test_a_check_that_names_no_tool_of_the_agent_cannot_pass(dago, local, model, mcp, tmp_path):
    mcp.set_tool("refund_order")
    files = {
        "subagents/clerk/AGENTS.md": "CLERK",
        "subagents/clerk/agent.json": {"description": "Refunds."},
        "subagents/clerk/tools.json": tools_json(mcp, "refund_order"),
        "checks.toml": toml(
            typo='never_calls = ["refund"]', fine='never_calls = ["refund_order", "execute"]'
        ),
    }
    project = deployed(dago, tmp_path / "p", files, "-w", "local")
    told = "The agent has no tool named refund. Did you mean refund_order?"
    checks = dago("test", "--dir", project, "-w", "local", "--json").exits(5).json["checks"]
    assert [check["failures"] for check in checks] == [[told], []]
    assert "Did you mean refund_order?" in dago("validate", "--dir", project).ok().stderr
    with pytest.raises(ChecksFailedError, match="Did you mean refund_order"):
        require_runnable(load_project(project), load_checks(project), local)


@pytest.mark.parametrize(
    ("agent", "files", "told"),
    [
        ({"model": "anthropic:any"}, {}, "ANTHROPIC_API_KEY"),
        ({"backend": {"type": "agent_scoped_sandbox"}}, {}, "threads share"),
        ({}, {"tools.json": {"tools": [{"name": "read_url_content"}]}}, "built-in tools"),
        ({}, {"checks.toml": f'grader = "anthropic:any"\n{HEAD}rubric = "x"'}, "cannot be graded"),
    ],
)
def test_what_would_stop_the_checks_is_known_beforehand(local, model, tmp_path, agent, files, told):
    project = make_project(tmp_path / "p", {"checks.toml": HEAD, **files}, **agent)
    with pytest.raises(ChecksFailedError, match=told):
        require_runnable(load_project(project), load_checks(project), local)


@pytest.mark.parametrize(("name", "meant"), [("bash", "execute"), ("tsak", "task")])
def test_the_harness_tool_that_was_meant_is_named(name, meant):
    check = Check("a", (Exchange("Go.", never_calls=(CallPattern(name),)),))
    assert [p.fix for p in name_problems([check], AgentSpec({}, {}))] == [f"Did you mean {meant}?"]


def test_a_check_leaves_nothing_to_approve(dago, remote, model, mcp, tmp_path):
    checks = {"checks.toml": toml(asks='calls = ["send"]')}
    project = deployed(dago, tmp_path / "p", gated_tools(mcp) | checks)
    model.play(call("send"), "Sent.")
    (check,) = dago("test", "--dir", project, "--json").ok().json["checks"]
    late = dago("run", "--thread", check["thread_id"], "--approve", "--json").exits(1)
    assert (late.json["error"]["code"], mcp.calls) == ("not_paused", [])


def test_a_test_that_paused_after_its_check_is_never_approved(
    dago, remote, model, mcp, tmp_path, monkeypatch
):
    checks = {"checks.toml": toml(asks='calls = ["send"]')}
    project = deployed(dago, tmp_path / "p", gated_tools(mcp) | checks)
    model.play(call("send"), "Sent.")
    monkeypatch.setattr("dago_cli.ops.conversation.Conversation.abandon", lambda talk: None)
    (check,) = dago("test", "--dir", project, "--json").ok().json["checks"]
    late = dago("run", "--thread", check["thread_id"], "--approve", "--json").exits(4)
    assert late.json["error"]["code"] == "test_thread"
    dago("run", "--thread", check["thread_id"], "--reject").ok()
    assert mcp.calls == []


def test_a_stop_is_an_interrupt_however_soon_the_runs_end(local):
    class SetAfterTheFirstLook(threading.Event):
        def is_set(self):
            if threading.current_thread() is not threading.main_thread():
                return self.wait(60)
            was_set = super().is_set()
            self.set()
            return was_set

    stop, checks = SetAfterTheFirstLook(), [Check("a", (Exchange("Go."),))]
    with pytest.raises(KeyboardInterrupt):
        run_checks(local.runs, "agent", checks, spec=AgentSpec({}, {}), stop=stop)


def test_stopping_ends_the_runs_and_starts_no_more(local, model, mcp, monkeypatch):
    monkeypatch.setattr("dago_cli.checks.run.STOP_SECONDS", 60)
    agent = add_agent(local, gated_tools(mcp))
    stop, release = threading.Event(), threading.Event()
    started = threading.Barrier(8, action=stop.set, timeout=60)
    model.play(lambda ask: (started.wait(), release.wait(60)) and call("search"))
    checks = [Check(str(number), (Exchange("Go."),)) for number in range(9)]
    with pytest.raises(KeyboardInterrupt):
        run_checks(local.runs, agent, checks, spec=AgentSpec({}, {}), stop=stop)
    threads = local.threads.list(ThreadQuery(tests=True)).threads
    release.set()
    assert len(threads) == 8 and "running" not in {thread.status for thread in threads}
    assert (mcp.calls, len(model.asks)) == ([], 8)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="needs ulimit")
def test_many_agents_are_verified_with_few_open_files(local, model, mcp, tmp_path):
    checks = {"checks.toml": toml(**dict.fromkeys("abcdefgh", 'calls = ["search"]'))}
    for number in range(16):
        make_project(tmp_path / "all" / f"p{number}", gated_tools(mcp) | checks)
    model.play(call("search"), "Done.")
    deploy = cli.command_line("deploy", "--all", "--verify", "--yes", "-w", "local")
    limited = ["sh", "-c", 'ulimit -n 256 && exec "$@"', "sh", *deploy]
    done = subprocess.run(limited, cwd=tmp_path / "all", capture_output=True, text=True)
    assert (done.returncode, len(mcp.calls)) == (0, 128), done.stdout + done.stderr


def test_the_example_in_the_docs_is_valid(tmp_path):
    page = (Path(__file__).parents[2] / "docs" / "checks.md").read_text(encoding="utf-8")
    example = page.partition("```toml\n")[2].partition("```")[0]
    checks = load_checks(write_files(tmp_path, {"checks.toml": example}))
    assert [len(check.turns) for check in checks] == [1, 1, 2]
