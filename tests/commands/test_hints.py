"""Every command that a message suggests can be run as it stands, and reaches the same agent."""

import ast
import re
import shlex
import sys
from pathlib import Path

import click
import pytest

import dago_cli
from dago_cli.commands.root import root
from dago_cli.core.hints import TAKES, invocation, suggest
from dago_cli.system.tasks import each
from tests.support.projects import make_project

SOURCE = Path(dago_cli.__file__).parent
SCOPE = {"agent": "an agent", "folder": "my dir", "env": "staging", "workspace": "eu"}
FLAGS = {"--agent": "agent", "--dir": "folder", "--env": "env", "-w": "workspace"}


def commands(group=root, words=()):
    for name in group.list_commands(None):
        command = group.get_command(None, name)
        if isinstance(command, click.Group):
            yield from commands(command, (*words, name))
        else:
            yield " ".join((*words, name)), command


@pytest.fixture(scope="module")
def modules():
    texts = {p.relative_to(SOURCE).as_posix(): p.read_text("utf-8") for p in SOURCE.rglob("*.py")}
    wanted = re.compile(r"suggest|dago [a-z]")
    return {name: ast.parse(text) for name, text in texts.items() if wanted.search(text)}


def test_a_suggestion_carries_just_the_options_that_its_command_takes():
    for name, command in commands():
        taken = FLAGS.keys() & {flag for param in command.params for flag in param.opts}
        if name.startswith("admin key"):
            taken -= {"--agent"}  # there it says what the key may reach
        with invocation(**SCOPE if "--dir" in taken else SCOPE | {"folder": None}):
            words = shlex.split(suggest(name).replace('"', "'"))
        carried = words[1 + len(name.split()) :]
        assert dict(zip(carried[::2], carried[1::2], strict=True)) == {
            flag: SCOPE[FLAGS[flag]] for flag in taken
        }, f"The line for `{name}` in hints.TAKES is missing or wrong."


def test_every_suggestion_in_the_source_parses(modules):
    known, seen = dict(commands()), 0
    for path, tree in modules.items():
        for call in ast.walk(tree):
            if not (isinstance(call, ast.Call) and getattr(call.func, "id", "") == "suggest"):
                continue
            if not isinstance(call.args[0], ast.Constant):
                continue
            args = [arg for arg in call.args[1:] if not isinstance(arg, ast.Starred)]
            values = [arg.value if isinstance(arg, ast.Constant) else "1" for arg in args]
            with invocation(**SCOPE):
                words = shlex.split(suggest(call.args[0].value, *values).replace('"', "'"))[1:]
            length = next(n for n in (1, 2, 3) if " ".join(words[:n]) in known)
            command = known[" ".join(words[:length])]
            context = click.Context(command)
            given, extra, _ = command.make_parser(context).parse_args(words[length:])
            lacking = [p.name for p in command.params if p.required and _absent(given.get(p.name))]
            assert not extra + lacking, f"{path}:{call.lineno}"
            seen += 1
    assert seen > 40


def _absent(value):
    return not isinstance(value, str | tuple | list)


def test_no_message_spells_out_a_command_that_needs_options(modules):
    spelt = re.compile(rf"(`|  |: )dago ({'|'.join(TAKES)})\b(?! --help)")
    found = []
    for path, tree in modules.items():
        # Help is about no agent, and the Action's advice is followed outside its job.
        if path.startswith(("action/", "commands/index")):
            continue
        waiting = [tree]
        while waiting:
            match waiting.pop():
                case ast.Expr(ast.Constant()) | ast.keyword("help" | "examples"):
                    pass
                case ast.Constant(str(text)) as node if spelt.search(text):
                    found.append(f"{path}:{node.lineno}")
                case node:
                    waiting += ast.iter_child_nodes(node)
    assert not found, "Use core.hints.suggest for these."


def test_a_command_without_env_gets_the_environments_workspace():
    with invocation(env="staging"), invocation(env_workspace="eu"):
        assert suggest("plan") == "dago plan --env staging"
        assert suggest("auth login") == "dago auth login -w eu"
        assert suggest("agents list") == "dago agents list --env staging"
        assert suggest("agents list", folder="b") == "dago agents list -w eu"
        assert suggest("plan", env=None, folder="b") == "dago plan --dir b -w eu"
    assert suggest("plan") == "dago plan"


def test_each_thread_keeps_its_own_project():
    def hint(folder):
        with invocation(folder=folder):
            return suggest("pull")

    with invocation(workspace="eu"):
        assert each(hint, "ab") == ["dago pull --dir a -w eu", "dago pull --dir b -w eu"]


@pytest.mark.parametrize(
    ("platform", "folder", "shown"),
    [
        ("linux", "a b", "'a b'"),
        ("linux", "$(x)\n", "'$(x)\\n'"),
        ("win32", r"agents\triage", r"agents\triage"),
        ("win32", r"R&D\my agent", r'"R&D\my agent"'),
    ],
)
def test_a_value_is_quoted_for_the_shell(monkeypatch, platform, folder, shown):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", platform)
        command = suggest("plan", folder=folder)
    assert command == f"dago plan --dir {shown}"


def test_json_and_text_give_the_same_hint(dago):
    result = dago("agents", "get", "nobody", "-w", "local", "--json").exits(1)
    assert "`dago agents list -w local`" in result.json["error"]["hint"]
    assert result.json["error"]["hint"] in result.stderr


def test_the_original_is_not_told_to_take_a_new_id(dago, tmp_path):
    original = make_project(tmp_path / "a")
    (make_project(tmp_path / "b") / "agent.json").write_bytes(
        (original / "agent.json").read_bytes()
    )
    said = dago("validate", "--all").exits(1).stderr
    assert set(re.findall("`(dago adopt.*?)`", said)) == {"dago adopt --dir COPY"}
