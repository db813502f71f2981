"""What holds for every command."""

import re
import shlex

import click
import pytest

from dago_cli.ui.text import one_line, plain
from scripts.reference import commands
from tests.support.cli import run_process
from tests.support.projects import make_project

COMMANDS = dict(commands())
LEAVES = [path for path, command in COMMANDS.items() if not isinstance(command, click.Group)]


@pytest.mark.parametrize("path", ["dago", *COMMANDS])
def test_help_fits_a_terminal_and_has_an_example(dago, path):
    text = dago(*path.split()[1:], "--help").ok().stdout
    assert re.search(rf"^Examples?:\n  .*{path}", text, re.MULTILINE)
    assert [line for line in text.splitlines() if len(line) > 80] == []
    assert not re.search(r"[a-z]\.\.\.$|[<>]=", text, re.MULTILINE)  # cut short, or click's ranges


@pytest.mark.parametrize("path", LEAVES)
def test_examples_use_real_options(path):
    known = {flag for param in COMMANDS[path].params for flag in param.opts}
    for example in COMMANDS[path].examples:
        own = re.split(r" [|&>#]| -- |\)\"", example.partition(path)[2])[0]
        assert {word for word in shlex.split(own) if word.startswith("--")} <= known


@pytest.mark.parametrize("path", LEAVES)
def test_wrong_usage_is_exit_2_and_one_json_object(dago, path):
    result = dago(*path.split()[1:], "--no-such-option", "--json").exits(2).json
    assert (result["schema_version"], result["error"]["code"]) == (1, "usage")
    assert result["error"]["hint"] == f"See `{path} --help`."


def test_bare_dago_prints_help(dago):
    assert dago().ok().stdout == dago("--help").ok().stdout
    assert "Usage: dago agents" in dago("agents").ok().stdout


def test_a_misspelt_command_gets_a_suggestion(dago):
    assert "Did you mean 'deploy'?" in dago("delpoy").exits(2).stderr


@pytest.mark.parametrize(
    "args",
    [["-w", "local", "--json", "agents", "list"], ["agents", "-w", "local", "list", "--json"]],
)
def test_common_options_may_come_before_the_command(dago, args):
    assert dago(*args).ok().json["agents"] == []


def test_a_fault_of_dagos_own_has_a_traceback_only_with_debug(dago, monkeypatch):
    monkeypatch.setattr("dago_cli.project.load.loader.load_project", lambda *args, **kwargs: 1 / 0)
    assert "Traceback" not in dago("plan").exits(1).stderr
    assert "Traceback of ZeroDivisionError" in dago("plan", "--debug").exits(1).stderr


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("dago de", {"deploy", "dev"}),
        ("dago deploy --ov", {"--overwrite"}),
        ("dago agents l", {"list"}),
    ],
)
def test_shell_completion(words, expected):
    env = {"_DAGO_COMPLETE": "bash_complete", "COMP_WORDS": words}
    lines = run_process(env=env | {"COMP_CWORD": str(words.count(" "))}).ok().stdout.split()
    assert {line.removeprefix("plain,") for line in lines} == expected


def test_the_completion_script_calls_dago(dago):
    assert "_DAGO_COMPLETE=zsh_complete" in dago("completion", "zsh").ok().stdout


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("\x1b]0;title\x07", "\\x1b]0;title\\x07"),
        ("a\rb\u202e", "a\\rb\\u202e"),
        ("x\n  ::add-mask::y", "x\n  :\\:add-mask::y"),
        ("see ##[error]", "see ##\\[error]"),
        ("URL::TOOL [bold]é", "URL::TOOL [bold]é"),
    ],
)
def test_text_stays_text(text, shown):
    assert plain(text) == shown


def test_a_cell_cannot_forge_a_row():
    assert one_line("a\tb\nc") == "a\\tb\\nc"


def test_a_suggested_command_keeps_the_workspace_and_the_folder(dago, tmp_path):
    make_project(tmp_path / "my agent")
    advice = dago("history", "--dir", "my agent", "-w", "local").exits(1).stderr
    suggested = re.search(r"`dago (.*?)`", advice)[1]
    assert "Created: my agent" in dago(*shlex.split(suggested)).ok().stdout
