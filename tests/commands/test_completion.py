"""What the shell offers for a workspace and for an environment."""

import click
import pytest
from click.shell_completion import ShellComplete

from dago_cli.commands.root import root
from dago_cli.config.paths import config_file
from tests.support.projects import write_files


def offered(line):
    *words, typed = line.split(" ")
    items = ShellComplete(root, {}, "dago", "_DAGO_COMPLETE").get_completions(words, typed)
    return [item.value for item in items]


def configure(text):
    write_files(config_file().parent, {config_file().name: text})


def commands(command=root, words=()):
    if not isinstance(command, click.Group):
        return [(" ".join(words), command)]
    context = click.Context(command)
    return [
        found
        for name in command.list_commands(context)
        for found in commands(command.get_command(context, name), (*words, name))
    ]


@pytest.fixture(autouse=True)
def names(tmp_path):
    configure('[workspaces.prod]\n[workspaces."$(not a name)"]\n')
    files = ("agent.try.json", "agent.schema.json", "bot/agent.canary.json", ".git/HEAD")
    write_files(tmp_path, {"dago.toml": "[env.staging]\n"} | dict.fromkeys(files, "{}"))


def test_every_command_completes_its_workspace_and_environment():
    expected = {"-w": ["claude", "local", "prod"], "--env": ["staging", "try"]}
    takers = [(w, f) for w, c in commands() for p in c.params for f in p.opts if f in expected]
    assert len(takers) > 20
    assert [(w, f) for w, f in takers if offered(f"{w} {f} ") != expected[f]] == []


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("plan --workspace p", ["prod"]),
        ("plan --dir bot --env ", ["canary", "staging"]),
        ("plan --dir nowhere --env ", []),
        ("diff staging t", ["try"]),
    ],
)
def test_what_was_typed_narrows_it(line, expected):
    assert offered(line) == expected


def test_broken_files_offer_what_is_left_in_silence(tmp_path, capsys):
    configure("[")
    write_files(tmp_path, {"dago.toml": "["})
    assert (offered("plan -w "), offered("plan --env ")) == (["claude", "local"], ["try"])
    assert capsys.readouterr() == ("", "")
