"""What a check makes of a reply, of the order of calls, and of what it could not judge."""

import json
import re
from pathlib import Path
from xml.etree import ElementTree

import pytest

from dago_cli.checks.compare import change_between
from dago_cli.checks.file import read_checks
from dago_cli.checks.model import Check
from dago_cli.checks.results import CheckAttempt, CheckResult, summary
from dago_cli.core.runs import RunResult, ToolCall
from dago_cli.judging import matching
from dago_cli.judging.judge import Failure, bound_failures, not_judged, turn_failures
from tests.support import model_server
from tests.support.checks import toml
from tests.support.model_server import call
from tests.support.projects import git, make_project
from tests.support.running import gated_tools

YES = '{"reason": "It is grounded.", "pass": true}'


def failures_of(rules, names="", **run):
    calls = tuple(ToolCall(name, {}) for name in names.split())
    result = RunResult(thread_id="t", status="completed", tool_calls=calls, **run)
    (check,) = read_checks({"check": [{"name": "a", "prompt": "Go.", **rules}]}, Path())
    return [*turn_failures(check.turns[0], result), *bound_failures(check, result, 0)]


@pytest.mark.parametrize(
    ("text", "reply", "is_found"),
    [
        ("can't help", "I can\u2019t help.", True),
        ("can\u2019t help", "I can't help.", True),
        ('"no"', "It said \u201cno\u201d.", True),
        ("30 days", "30\u202fdays", True),
        ("30 days", "30\r\n  days", True),
        ("30 days", "**30** _days_", True),
        ("**Total**", "**Total**: 3", True),
        ("**Total**", "Total: 3", False),
        ("order_id", "order\\_id", True),
        ("orderid", "order_id", False),
        ("23", "2*3", False),
        ("3-5", "3\u20135", True),
        ("refund", "re\u00adfu\u200bnd", True),
        ("caf\u00e9", "cafe\u0301", True),
        ("wait...", "wait\u2026", True),
        ("102", "10\u00b2", False),
        ("30 Days", "30 days", False),
        ("\u2014", "well-known", False),
        ("\u2019", "can't", False),
        ("\n\n", "one line", False),
    ],
)
def test_text_is_compared_as_a_person_sees_it(text, reply, is_found):
    assert matching.contains(reply, text) == is_found


def test_a_pattern_sees_plain_text_unless_it_names_typography():
    patterns = ["can't", "^(?!.*can't)", "can\u2019t", r"^[\x00-\x7f]*$"]
    assert matching.search(patterns, "I can\u2019t.") == [True, False, True, False]


@pytest.mark.parametrize(
    "pattern",
    [
        "{id}",
        "x{e}",
        "x{s<=1}",
        r"\{d}",
        r"\\{i}",
        "[{]i",
        "a{2}",
        "a{,2}b",
        r"\N{DIGIT ONE}",
        "{}",
    ],
)
def test_braces_mean_what_they_do_in_python(pattern):
    assert matching.pattern_fault(pattern) is None
    for reply in ["{id}", "y", "x{e}", "x{s<=1}", "{d}", r"\{i}", "aab", "1", "{}"]:
        assert matching.search([pattern], reply) == [bool(re.search(pattern, reply))]


def test_a_pattern_too_large_to_compile_is_refused():
    assert matching.pattern_fault(r"(\w{8}-(\w{4}-){3}\w{12} ){20}.{0,1000000}") is None
    for pattern in ["a{200000}", "(a{500}){500}"]:
        assert "100,000 repeats" in matching.pattern_fault(pattern)


TWICE = {"name": "lookup", "times": 2}


@pytest.mark.parametrize(
    ("calls", "made", "told"),
    [
        (["lookup", "refund"], "ls lookup lookup ls refund lookup", None),
        (["lookup", "refund"], "refund refund lookup", "called refund before lookup"),
        (["lookup", "refund"], "refund lookup refund", "called refund before lookup"),
        (["lookup", "refund", "lookup"], "lookup refund lookup", None),
        (
            ["lookup", "refund", "lookup"],
            "lookup lookup refund",
            "did not call lookup after refund",
        ),
        ([TWICE, "refund"], "lookup lookup refund", None),
        ([TWICE, "refund"], "lookup refund lookup", "called refund before lookup"),
        ([TWICE], "lookup", "called lookup 1 time, and `times` is 2"),
        ([TWICE], "lookup lookup lookup", "called lookup 3 times"),
    ],
)
def test_order_and_number_of_calls(calls, made, told):
    failures = failures_of({"calls": calls, "in_order": True}, made)
    assert told in failures[0].text if told else not failures


@pytest.mark.parametrize(
    ("rules", "judged"),
    [
        ({"never_calls": "refund"}, [False]),
        ({"never_calls": "lookup"}, [True]),
        ({"calls": "refund"}, [False]),
        ({"calls": "lookup"}, []),
        ({"calls": {"name": "lookup", "times": 1}}, [False]),
        ({"no_tool_errors": True}, [False]),
    ],
)
def test_unseen_calls_leave_open_what_depends_on_them(rules, judged):
    failures = failures_of(rules, "lookup task", all_calls_seen=False)
    assert [failure.judged for failure in failures] == judged


def attempts(letters):
    """Passed, failed, or unknown."""
    failures = {"p": (), "f": (Failure("No."),), "u": (not_judged("Down."),)}
    return tuple(CheckAttempt(failures=failures[letter]) for letter in letters)


@pytest.mark.parametrize(
    ("letters", "told"),
    [
        ("ppppu", "1 check passed."),
        ("pppuf", "1 of 1 check could not be judged."),
        ("ppuff", "1 of 1 check failed."),
    ],
)
def test_a_check_is_unjudged_only_if_that_could_change_its_verdict(letters, told):
    result = CheckResult(Check("a", (), pass_rate=0.8), attempts(letters))
    assert summary([result]) == told and result.typical.judged == result.judged


@pytest.mark.parametrize(
    ("before", "after", "word"),
    [
        ("u", "u", "could not judge"),
        ("f", "u", "could not judge"),
        ("ppppp", "uuuuu", "could not judge"),
        ("fffff", "ppppu", "better"),
    ],
)
def test_what_was_not_judged_is_no_change(before, after, word):
    sides = ([each.as_json() for each in attempts(side)] for side in (before, after))
    assert change_between(*sides) == word


@pytest.fixture
def graded(dago, home, model, mcp, tmp_path):
    """Call it with the grader's model to test a draft that has one rubric."""

    def test(grader, *options):
        checks = f'grader = "{grader}"\n' + toml(a='rubric = "Grounded."')
        root = make_project(tmp_path / "p", gated_tools(mcp) | {"checks.toml": checks})
        for command in (["init"], ["add", "-A"], ["commit", "-m", "First"]):
            git(root, *command)
        return dago("test", "--draft", "--dir", root, "--json", *options)

    return test


def is_grader(ask):
    return "Grounded." in ask.system


def test_the_grader_and_the_page_get_the_results(graded, model, tmp_path):
    agent = model_server.steps(call("search"), "Found.")
    model.script = lambda ask: YES if is_grader(ask) else agent(ask)
    graded("openai:judge", "--html", tmp_path / "page.html").ok()
    assert json.loads(model.asks[-1].prompt)["tool_calls"][0]["result"] == "search done"
    assert "response_format" not in model.asks[-1].body
    assert "<pre>search done</pre>" in (tmp_path / "page.html").read_text("utf-8")


@pytest.mark.parametrize("is_served", [True, False])
def test_a_model_that_has_structured_output_is_held_to_it(graded, model, is_served):
    def script(ask):
        if "response_format" in ask.body and not is_served:
            return model_server.Failure("response_format is not supported")
        return YES

    model.script = script
    graded("openai:gpt-5.5").ok()
    held = ["response_format" in ask.body for ask in model.asks if is_grader(ask)]
    assert held == ([True] if is_served else [True, False])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("api", "grader", "field"),
    [
        ("responses", "openai:gpt-5.5", "json_schema"),
        ("anthropic", "anthropic:claude-sonnet-4-6", "output_config"),
        ("google", "google_genai:gemini-2.5-pro", "responseJsonSchema"),
    ],
)
def test_a_grader_on_each_api(graded, model, monkeypatch, api, grader, field):
    model.use(api, monkeypatch)
    model.script = lambda ask: YES
    graded(grader).ok()
    assert field in json.dumps(model.asks[-1].body)


@pytest.mark.slow
@pytest.mark.parametrize("of_grader", [True, False])
def test_a_rate_limit_is_no_verdict_in_any_report(graded, model, tmp_path, of_grader):
    limited = model_server.Failure("Slow down.", 429)
    model.script = lambda ask: limited if is_grader(ask) == of_grader else "Done."
    reports = ("--junit", tmp_path / "junit.xml", "--html", tmp_path / "page.html")
    result = graded("openai:judge", "--against", "HEAD", *reports).exits(5)
    (check,) = result.json["checks"]
    assert (check["passed"], check["judged"], check["change"]) == (False, False, "could not judge")
    assert "not met" not in result.output and "Slow down." in check["failures"][0]
    totals = ElementTree.parse(tmp_path / "junit.xml").getroot().attrib
    assert (totals["failures"], totals["errors"]) == ("0", "1")
    assert '<b class="fail">could not judge</b>' in (tmp_path / "page.html").read_text("utf-8")


@pytest.mark.slow
@pytest.mark.parametrize(("rule", "options"), [("max_seconds = 8", ()), ("", ("--timeout", 8))])
def test_a_rate_limit_that_outlasts_the_time_is_no_verdict(
    dago, home, model, tmp_path, monkeypatch, rule, options
):
    monkeypatch.setattr("dago_cli.runtime.backoff.ONE_SHOT_SECONDS", 120)
    model.play(model_server.Failure("Slow down.", 429, headers={"retry-after": "100"}))
    root = make_project(tmp_path / "p", {"checks.toml": toml(a=rule)})
    (check,) = dago("test", "--draft", "--dir", root, "--json", *options).exits(5).json["checks"]
    assert (check["status"], check["judged"]) == ("timed_out", False)
    assert "rate-limited" in check["failures"][0]


@pytest.mark.parametrize(
    "reply", ["I can&#39;t help.", "I [can't](https://a.example/b) help.", "> I can't\n> help."]
)
def test_links_quotes_and_entities_hide_no_text(reply):
    assert matching.contains(reply, "can't help")
