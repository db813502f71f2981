"""checks.toml, the verdict on a run, and `dago test`."""

import threading
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dago_cli.checks.junit import junit_xml
from dago_cli.checks.run import Check, judge, load_checks
from dago_cli.core.errors import DagoError, ProjectError
from dago_cli.core.runs import Interrupt, RunResult, ToolCall
from tests.support.model_server import Failure, call, delegate, steps
from tests.support.projects import make_project, write_files
from tests.support.running import by_role, deployed, gated_tools

HEAD = '[[check]]\nname = "a"\nprompt = "Go."\n'
SEND = ToolCall("send", {})
PAUSED = {"status": "paused", "tool_calls": (SEND,), "interrupts": (Interrupt("i", (SEND,)),)}


def toml(**checks):
    return "".join(
        f'[[check]]\nname = "{n}"\nprompt = "{n}"\n{rules}\n' for n, rules in checks.items()
    )


def test_no_file_means_no_checks(tmp_path):
    assert load_checks(tmp_path) == ()


def test_a_file_as_windows_saves_it(tmp_path):
    text = "\ufeff" + (HEAD + 'contains = "30 days"\ncalls = ["x",]\n').replace("\n", "\r\n")
    (check,) = load_checks(write_files(tmp_path, {"checks.toml": text}))
    assert check == Check("a", "Go.", contains=("30 days",), calls=("x",), folder=tmp_path)


@pytest.mark.parametrize(
    ("content", "told"),
    [
        (HEAD + "contains = [\n=", "checks.toml:5"),
        (HEAD.encode("utf-16"), "not UTF-8"),
        (HEAD + 'never_call = ["x"]', "Did you mean `never_calls`"),
        (HEAD + 'matches = ["("]', "not a regular expression"),
        (HEAD + "contains = [30]", "list of texts"),
        (HEAD + 'not_contains = [""]', "none empty"),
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


@pytest.mark.parametrize(
    ("rules", "run", "failure"),
    [
        ({"contains": ("30 days",), "matches": (r"\d+ d",), "not_contains": ("Sure",)}, {}, None),
        ({"contains": ("30 Days",)}, {}, "does not contain"),
        ({"not_contains": ("days",)}, {}, "reply contains"),
        ({"matches": ("^30",)}, {}, "does not match"),
        ({"calls": ("send",)}, {}, "did not call send"),
        ({"never_calls": ("send",)}, {"tool_calls": (ToolCall("send__2", {}),)}, "called send"),
        ({"never_calls": ("send",)}, {"tool_calls": (ToolCall("send_mail", {}),)}, None),
        ({"calls": ("send",)}, PAUSED, None),
        ({"contains": ("30 days",)}, PAUSED, "paused for approval of send"),
        ({}, {"status": "paused"}, "does not say why"),
        ({}, {"status": "paused", "interrupts": (Interrupt("i", (), "Sign in."),)}, "Sign in."),
        ({"not_contains": ("x",)}, {"status": "failed", "error": DagoError("Broke.")}, "Broke."),
    ],
)
def test_verdicts(rules, run, failure):
    run = RunResult(**{"thread_id": "t", "status": "completed", "response": "In 30 days.", **run})
    result = judge(Check("a", "Go.", **rules), run)
    assert failure in result.failures[0] if failure else result.passed
    assert bool(result.notes) == (result.passed and run.status == "paused")


@given(st.text(st.characters() | st.sampled_from('\0\x1b\ud800\uffff<&]>\r"')))
def test_junit_is_valid_whatever_the_reply_holds(text):
    run = RunResult(thread_id=text, status="completed", response=text + "]]>")
    result = judge(Check(text, "Go.", not_contains=(text,)), run)
    failure = ElementTree.fromstring(junit_xml(text, [result])).find("testsuite/testcase/failure")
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
    assert mcp.calls == [("search", {})]
    threads = local.runs.threads.list()
    assert [thread["metadata"] for thread in threads] == [{"is_test_run": True}] * 5
    totals = ElementTree.parse(report).getroot().attrib
    assert (totals["tests"], totals["failures"], totals["errors"]) == ("5", "2", "1")


def test_a_failure_shows_the_reply(dago, served, model, tmp_path):
    project = deployed(dago, tmp_path / "p", {"checks.toml": toml(late='contains = ["30 days"]')})
    model.play("Sure,\n##[error]refunded.")
    shown = dago("test", "--dir", project).exits(5).stdout
    assert "FAIL  late" in shown and "      | Sure,\n      | ##\\[error]refunded.\n" in shown
    model.play("In 30 days.")
    assert "1 check passed." in dago("test", "--dir", project).ok().stdout


def test_no_checks_is_no_pass(dago, tmp_path):
    result = dago("test", "--dir", make_project(tmp_path / "p"), "-w", "local", "--json").exits(1)
    assert (result.json["error"]["code"], result.json["checks"]) == ("no_checks", [])
