"""Suggested commands that work as they stand."""

from __future__ import annotations

import re
from collections.abc import Mapping

# In backticks, or alone on an indented line.
_COMMAND = re.compile(r"(?<=`)dago [^`\n]+(?=`)|(?<=^    )dago .+", re.MULTILINE)
_PROJECT = ("adopt", "deploy", "history", "plan", "pull", "rollback", "status", "test", "doctor")
_TAKEN_BY = {
    "-w": (*_PROJECT, "agents", "mcp-servers"),
    "--dir": (*_PROJECT, "validate", "mcp-servers lock"),
}


def with_options(text: str, options: Mapping[str, str]) -> str:
    """Give each `dago ...` in the text the -w and --dir that the user gave, where it takes them."""

    def completed(match: re.Match[str]) -> str:
        import shlex

        command = match[0]
        for flag, value in options.items():
            if (
                command.removeprefix("dago ").startswith(_TAKEN_BY[flag])
                and flag not in command.split()
            ):
                command += f" {flag} {shlex.quote(value)}"
        return command

    return _COMMAND.sub(completed, text) if options else text
