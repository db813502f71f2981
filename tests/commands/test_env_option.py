"""Whatever -w can choose, --env can choose too."""

import click
import pytest

from scripts.reference import commands
from tests.support.projects import make_project, write_files

# These set a workspace up, or take their environments as arguments.
WITHOUT_ENV = {"dago auth login", "dago auth logout", "dago init", "dago diff"}
URL = "https://tools.example/mcp"
OPTIONS = {
    path: {flag for param in command.params for flag in param.opts}
    for path, command in commands()
    if not isinstance(command, click.Group)
}
WORKSPACE_COMMANDS = [
    p for p, flags in OPTIONS.items() if "--env" in flags and "--dir" not in flags
]


def test_a_command_that_takes_a_workspace_takes_an_environment():
    assert {
        p for p, flags in OPTIONS.items() if "-w" in flags and "--env" not in flags
    } == WITHOUT_ENV


@pytest.mark.parametrize("path", WORKSPACE_COMMANDS)
def test_the_environment_chooses_the_workspace_and_guards_it(dago, tmp_path, path):
    policy = '[env.staging]\nworkspace = "local"\nworkspace_id = "another"\n'
    write_files(tmp_path, {"dago.toml": policy, ".mcp.json": {"mcpServers": {}}})
    words = path.split()[1:]
    special = {"list": [], "sync": [], "add": [URL], "update": ["x", "--name", "y"]}
    words += special.get(words[-1], ["x"])
    error = dago(*words, "--env", "staging", "--json").exits(4).json["error"]
    assert error["code"] == "wrong_workspace" and "the local one" in error["message"]
    assert "Did you mean `staging`?" in dago(*words, "--env", "stagin").exits(1).stderr


def test_deleting_in_an_environment_spares_the_agent_of_another(dago, tmp_path):
    make_project(tmp_path, {"dago.toml": '[env.staging]\nworkspace = "local"\n'}, name="triage")
    dago("deploy", "-w", "local").ok()
    dago("deploy", "--env", "staging").ok()
    dago("agents", "delete", "triage", "--env", "staging", "--yes").exits(4)
    dago("agents", "delete", "triage-staging", "--env", "staging", "--yes").ok()
    listed = dago("agents", "list", "--env", "staging", "--json").ok().json["agents"]
    assert [agent["name"] for agent in listed] == ["triage"]
    assert "needs no key" in dago("auth", "status", "--env", "staging").ok().stdout
