"""Text on a terminal breaks at spaces, and fits."""

import io
import os
from pathlib import Path

import click
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dago_cli.ui.table import print_table
from dago_cli.ui.transcript import FlowingText
from dago_cli.ui.wrapping import width, wrapped
from tests.support.projects import edit_agent, make_project, write_files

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
    assert "\n  `dago admin key rotate nightly-release-job`." in again.exits(1).stderr


def test_a_long_path_breaks_after_a_slash_but_not_where_it_is_the_result(dago, monkeypatch):
    monkeypatch.setenv("COLUMNS", "30")
    path = "backups/of-the-workspace/nightly/the-first-one"
    Path(path).parent.mkdir(parents=True)
    dago("agents", "list", "-w", "local").ok()
    shown = dago("admin", "backup", path, terminal=True).ok().stdout
    broken = "backups/\n  of-the-workspace/nightly/\n  the-first-one\n"
    assert shown.endswith(broken.replace("/", os.sep))
    assert dago("config", "path", terminal=True).ok().stdout == dago("config", "path").stdout


def test_a_setting_in_a_plan_and_an_id_in_the_audit_log_stay_readable(dago, tmp_path, monkeypatch):
    monkeypatch.chdir(make_project(tmp_path / "shop"))
    edit_agent(tmp_path / "shop", description=REASON)
    shown = dago("plan", "--stat", terminal=True).ok().stdout
    assert too_wide(shown) == [] and 'down for\n    the afternoon"' in shown
    agent_id = dago("deploy", "--json").ok().json["agent_id"]
    shown = dago("admin", "audit", terminal=True).ok().stdout
    assert too_wide(shown) == [] and agent_id in shown
    assert dago("admin", "audit").stdout.endswith(f"\t-\tcreate-agent\t{agent_id}\tshop\n")


def test_colour_takes_no_room_and_no_row_becomes_a_runner_command():
    assert click.unstyle(wrapped(click.style("x" * 80, fg="red"))) == "x" * 80
    assert "\n" not in wrapped("x" * 79 + " ::error::y")
    assert "\n" not in wrapped("https://example.com" + "/path" * 30)


def flowed(pieces):
    flow = FlowingText()
    return "".join(map(flow.feed, pieces)) + flow.flush()


def test_a_streamed_list_item_hangs_and_code_stays_whole():
    code = f"```\n{REASON} {REASON}\n```\n"
    assert flowed(f"{code}1. {REASON} today") == f"{code}1. {REASON}\n   today"


@given(
    st.lists(st.sampled_from(["refund", "é" * 30, "日本語" * 9, "a/" * 30, " ", "\n"]), max_size=20)
)
def test_a_streamed_reply_fits_and_loses_nothing(pieces):
    shown = flowed(pieces)
    assert "".join(shown.split()) == "".join("".join(pieces).split())
    assert [row for row in shown.splitlines() if width(row.rstrip()) > 80] == []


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


def table_lines(headers, *rows):
    stream = io.StringIO()
    print_table(stream, headers, [[(text, "") for text in row] for row in rows], colour=False)
    return stream.getvalue().splitlines()


def test_a_table_wraps_its_widest_column_and_no_other(monkeypatch):
    monkeypatch.setattr("rich.console.detect_legacy_windows", lambda: False)  # one column fewer
    assert table_lines(["when", "why", "by"], ["2026-01-02 03:04", REASON, "key ci"]) == [
        "WHEN              WHY                                                     BY",
        "2026-01-02 03:04  Refunds have been looping since noon, and staging is    key ci",
        "                  down for the afternoon",
    ]


def test_a_column_with_no_room_goes_below_its_row():
    url = "https://tools.example.com/a/path/that/is/there/to/be/copied"
    assert table_lines(
        ["id", "url", "name"], ["1" * 36, url, "注文"], ["2" * 36, "-", "notes"]
    ) == [
        "ID                                    NAME",
        f"{'1' * 36}  注文",
        f"  url:  {url}",
        f"{'2' * 36}  notes",
    ]


@given(
    st.lists(st.lists(st.text("ab ", max_size=120), min_size=4, max_size=4), min_size=1, max_size=3)
)
def test_a_table_fits_and_loses_nothing(rows):
    lines = table_lines(["w", "x", "y", "z"], *rows)
    assert not too_wide("\n".join(lines))
    assert "".join(lines).count("a") == sum(cell.count("a") for row in rows for cell in row)
