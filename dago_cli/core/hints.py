"""Suggested commands that work as they stand.

A suggestion is its words plus the options of the invocation that it answers. It is rendered when
the message is made, so the terminal, --json and `error.hint` all hold the same text.
"""

from __future__ import annotations

import re
import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import PurePath
from typing import TypedDict, Unpack


class Scope(TypedDict, total=False):
    """The options that say which agent a command is about. None means not given."""

    agent: str | None
    folder: PurePath | str | None
    env: str | None
    workspace: str | None
    env_workspace: str | None  # the one that `env` names, for where --env cannot be given


_PROJECT = ("--dir", "--env", "-w")
# Which of those options each command takes. A subcommand with no line has its group's.
TAKES: dict[str, tuple[str, ...]] = {
    "adopt": _PROJECT,
    "agents": ("--env", "-w"),
    "agents pause": ("--agent", *_PROJECT),
    "agents resume": ("--agent", *_PROJECT),
    "auth": ("-w",),
    "auth status": _PROJECT,
    "deploy": _PROJECT,
    "dev": ("--dir", "--env"),
    "diff": ("--dir", "-w"),
    "doctor": _PROJECT,
    "history": ("--agent", *_PROJECT),
    "import": ("--dir",),
    "init": ("--dir", "-w"),
    "mcp-servers": ("--env", "-w"),
    "mcp-servers lock": _PROJECT,
    "mcp-servers tools": _PROJECT,
    "memory": ("--agent", *_PROJECT),
    "plan": _PROJECT,
    "pull": _PROJECT,
    "rollback": ("--agent", *_PROJECT),
    "rollout": ("--agent", *_PROJECT),
    "run": ("--agent", *_PROJECT),
    "skills": ("--dir",),
    "schedules": ("--agent", *_PROJECT),
    "status": ("--agent", *_PROJECT),
    "test": ("--agent", *_PROJECT),
    "threads": ("--agent", *_PROJECT),
    "threads show": _PROJECT,
    "threads to-check": _PROJECT,
    "usage": ("--agent", *_PROJECT),
    "validate": _PROJECT,
}

_scope: ContextVar[Scope] = ContextVar("scope")


@contextmanager
def invocation(**scope: Unpack[Scope]) -> Iterator[None]:
    """Suggestions made inside carry these options, on top of those that are already in force."""
    token = _scope.set(_scope.get({}) | scope)
    try:
        yield
    finally:
        _scope.reset(token)


def suggest(command: str, *values: object, **other: Unpack[Scope]) -> str:
    """A command line to copy, such as `suggest("agents delete", agent.id)`.

    `command` is fixed words. Each value is one more word, quoted for the shell. A keyword
    replaces an option of the invocation, and None drops it.
    """
    scope, words = _scope.get({}) | other, command.split()
    takes = TAKES.get(" ".join(words[:2]), TAKES.get(words[0], ()))
    folder = str(scope.get("folder") or ".")
    # A command with no --dir looks for environments here, so another folder's is given as -w.
    finds_env = "--env" in takes and ("--dir" in takes or folder == ".")
    env = scope.get("env") if finds_env else None
    implied = None if env else scope.get("env_workspace")
    options = {
        "--agent": scope.get("agent"),
        "--dir": folder != "." and folder,
        "--env": env,
        "-w": scope.get("workspace") or implied,
    }
    carried = [word for flag in takes if options[flag] for word in (flag, options[flag])]
    return " ".join(["dago", *words, *(quoted(str(word)) for word in (*values, *carried))])


def quoted(word: str) -> str:
    """As one word for this system's shell."""
    word = word.replace("\n", "\\n").replace("\t", "\\t")  # A value must not forge a line.
    if sys.platform != "win32":
        return shlex.quote(word)
    # cmd and PowerShell share only double quotes, and `&` or `;` needs them as a space does.
    return word if re.fullmatch(r"[\w+=:./\\~-]+", word) else '"' + word.replace('"', '""') + '"'
