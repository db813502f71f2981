import shutil
from pathlib import Path

from dago_cli.checks.file import load_checks
from dago_cli.checks.model import CallPattern, Check, Exchange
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
