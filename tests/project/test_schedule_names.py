import pytest

from tests.support.projects import make_project


@pytest.mark.parametrize(
    ("name", "code"),
    [
        ("daily\\u00a0report", 0),
        ("\\U0001F469\\u200d\\U0001F4BB", 0),
        ("a\\u001b", 1),
        ("a\\u202e", 1),
    ],
)
def test_a_schedules_name_may_hold_all_but_control_characters(dago, tmp_path, name, code):
    root = make_project(tmp_path / "triage")
    schedule = f'[[schedule]]\nname = "{name}"\ncron = "0 9 * * *"\nprompt = "Report."\n'
    (root / "schedules.toml").write_text(schedule)
    said = dago("validate", "--dir", root).exits(code).stderr
    assert ("control character" in said) == bool(code)
