"""Text on a terminal breaks at spaces, and fits."""

import pytest

from tests.support.projects import make_project, write_files

REASON = "Refunds have been looping since noon, and staging is down for the afternoon"


@pytest.fixture(autouse=True)
def narrow(monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.setenv("NO_COLOR", "1")
    monkeypatch.setenv("DAGO_WORKSPACE", "local")


def too_wide(text):
    return [line for line in text.splitlines() if len(line) > 80]


def test_a_long_value_wraps_only_on_a_terminal(dago, tmp_path, monkeypatch):
    files = {"agent.live.json": f'{{"name": "{REASON}"}}', "agent.next.json": "{}"}
    monkeypatch.chdir(make_project(tmp_path / "shop", files))
    for env in ("live", "next"):
        dago("deploy", "--env", env).ok()
    shown = dago("diff", "live", "next", terminal=True).ok().stdout.partition("\n\n")[0]
    assert too_wide(shown) == []
    assert REASON in " ".join(shown.split())
    assert f"  live: {REASON}" in dago("diff", "live", "next").ok().stdout


def test_a_question_wraps_with_its_choices(dago, tmp_path, monkeypatch):
    monkeypatch.chdir(make_project(tmp_path / "shop"))
    dago("deploy").ok()
    write_files(tmp_path / "shop", {"AGENTS.md": "Second.\n"})
    dago("deploy").ok()
    monkeypatch.setenv("COLUMNS", "40")
    asked = dago("rollback", terminal=True, input="n\n").exits(4).stderr.partition("[y/N]:")[0]
    assert "Roll" in asked
    assert max(map(len, f"{asked}[y/N]:".splitlines())) <= 40


def test_a_quoted_command_stays_on_one_line(dago, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    dago("admin", "key", "add", "nightly-release-job", "--role", "read").ok()
    monkeypatch.setenv("COLUMNS", "60")
    again = dago("admin", "key", "add", "nightly-release-job", "--role", "read", terminal=True)
    assert "\n  `dago admin key revoke nightly-release-job`." in again.exits(1).stderr


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("history --limit 0", "'0' is not a whole number of 1 or more."),
        ("plan --jobs many", "'many' is not a whole number from 1 to 64."),
        ("completion", "Choose from: bash, zsh, fish"),
    ],
)
def test_wrong_usage_is_told_in_plain_words(dago, line, said):
    assert said in dago(*line.split()).exits(2).stderr
