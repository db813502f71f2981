"""`[[monitor]]` in checks.toml."""

import json

import pytest

from dago_cli.checks.file import load_checks, load_monitors
from dago_cli.core.call_pattern import CallPattern
from dago_cli.core.errors import ProjectError
from dago_cli.core.monitors import Monitor
from dago_cli.wire.values import dump, load


def test_a_file_may_hold_only_monitors_and_they_survive_their_json(tmp_path):
    (tmp_path / "checks.toml").write_text(
        'grader = "a:b"\n[[monitor]]\nname = "m"\nnot_contains = "full refund"\nmax_seconds = 2.5\n'
        'never_calls = [{name = "pay", args = {all = true}}]\nrubric = "Kind."\nsample = 0.5\n'
    )
    monitors = load_monitors(tmp_path)
    expected = Monitor(
        "m",
        not_contains=("full refund",),
        max_seconds=2.5,
        never_calls=(CallPattern("pay", {"all": True}),),
        rubric="Kind.",
        sample=0.5,
        grader="a:b",
    )
    assert (monitors, load_checks(tmp_path)) == ((expected,), ())
    assert load(tuple[Monitor, ...], json.loads(json.dumps(dump(monitors)))) == monitors


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("", "It expects nothing."),
        ("no_tool_errors = false\nmatches = []", "It expects nothing."),
        ('prompt = "Hi."\ncontains = "a"', "Unknown key `prompt`."),
        ('matches = "("', "is not a regular expression"),
        ('contains = "a"\nsample = 0.5', "`sample` has no `rubric` to grade."),
        ('rubric = "r"\nsample = 0', "`sample` must be above 0."),
        ('rubric = "r"\nsample = nan', "`sample` must be above 0."),
        ('rubric = "r"\nsample = 10', "`sample` cannot be 10."),
        ("max_seconds = inf", "`max_seconds` cannot be"),
        ('rubric = "r"\n[[monitor]]\nname = "m"\nrubric = "s"', '2 monitors are named "m".'),
    ],
)
def test_a_faulty_monitor_is_refused_with_its_cause(tmp_path, lines, message):
    (tmp_path / "checks.toml").write_text(f'[[monitor]]\nname = "m"\n{lines}\n')
    for read in (load_monitors, load_checks):
        with pytest.raises(ProjectError) as refused:
            read(tmp_path)
        (problem,) = refused.value.problems
        assert message in problem.message
