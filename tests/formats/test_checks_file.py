import shutil
from pathlib import Path

import pytest

from dago_cli.checks.file import load_checks, load_monitors
from dago_cli.checks.model import Check, Exchange
from dago_cli.core.call_pattern import CallPattern
from dago_cli.core.errors import ProjectError
from dago_cli.core.mocks import MockResult

SAMPLE = Path(__file__).parent / "samples" / "checks-v1.toml"


def test_version_1_keeps_its_meaning(tmp_path):
    shutil.copy(SAMPLE, tmp_path / "checks.toml")
    plain, mocked = load_checks(tmp_path)
    texts = {"contains": ("30 days",), "not_contains": ("sorry",), "matches": (r"\d+",)}
    calls = {"calls": (CallPattern("lookup"),), "never_calls": (CallPattern("refund"),)}
    assert plain.turns == (Exchange("Refund it.", **texts, **calls),)
    assert mocked == Check(
        "mocked",
        (
            Exchange("My order is 7."),
            Exchange(
                "Refund it.", calls=(CallPattern("refund", {"order": 7}),), rubric="Says when."
            ),
        ),
        {
            "lookup": MockResult("Found."),
            "refund": [MockResult("Down.", failed=True), MockResult('{"days": 5}')],
        },
        only_mocks=True,
        no_tool_errors=True,
        pass_rate=0.8,
        max_tokens=20000,
        max_seconds=60,
        grader="openai:gpt-5.5",
        folder=tmp_path,
    )


def test_monitors_of_version_1(tmp_path):
    shutil.copy(SAMPLE.with_stem("checks-v1-monitors"), tmp_path / "checks.toml")
    refunds, polite = load_monitors(tmp_path)
    assert (refunds.not_contains, refunds.max_seconds) == (("full refund",), 60)
    assert refunds.never_calls == (CallPattern("close_account"),)
    assert (polite.rubric, polite.sample, polite.grader) == ("Is polite.", 0.5, "openai:gpt-5.5")


def test_a_file_may_state_its_version(tmp_path):
    shutil.copy(SAMPLE, tmp_path / "checks.toml")
    unstated = load_checks(tmp_path)
    (tmp_path / "checks.toml").write_bytes(b"version = 1\n" + SAMPLE.read_bytes())
    assert load_checks(tmp_path) == unstated


@pytest.mark.parametrize(
    ("text", "cause", "fix"),
    [
        ("version = 2\nlater = true\n[[check]]", "of version 2", "dago update"),
        ("version = 0", "cannot be 0", "1 or more"),
        ('version = "1"', 'cannot be "1"', "a whole number"),
    ],
)
def test_a_newer_or_wrong_version_is_the_one_problem(tmp_path, text, cause, fix):
    (tmp_path / "checks.toml").write_text(text)
    with pytest.raises(ProjectError) as raised:
        load_checks(tmp_path)
    (problem,) = raised.value.problems
    assert cause in problem.message and fix in problem.fix
