"""Prints what a program can rely on in whichever dago it imports, one fact a line.

Its argument is the page that documents the Python API. Other attributes are no promise.
"""

import dataclasses
import inspect
import re
import sys
from pathlib import Path

import click

import dago_cli
from dago_cli.commands.root import root


def command_facts(command, name):
    if isinstance(command, click.Group):
        for word in command.list_commands(None):
            yield from command_facts(command.get_command(None, word), f"{name} {word}")
    arguments = [param for param in command.params if isinstance(param, click.Argument)]
    for param in command.params:
        if param in arguments:
            labels = [f"{name} argument {arguments.index(param)}"]
        else:
            kind = "flag" if param.is_flag else "option"
            labels = [f"{name} {kind} {flag}" for flag in (*param.opts, *param.secondary_opts)]
        for label in labels:
            yield label
            yield from (f"{label} takes {choice}" for choice in getattr(param.type, "choices", ()))
            if not param.required:
                yield f"{label} may be left out"


def python_facts(name, value, documented):
    yield name
    if inspect.isfunction(value):
        for place, param in enumerate(inspect.signature(value).parameters.values()):
            yield f"{name}({param.name}=)"
            if param.kind is not param.KEYWORD_ONLY:
                yield f"{name} takes {param.name} as argument {place}"
            if param.default is not param.empty:
                yield f"{name} can do without {param.name}"
    elif inspect.isclass(value):
        yield from (f"{name} is a {base.__name__}" for base in value.__mro__ if _is_error(base))
        fields = dataclasses.fields(value) if dataclasses.is_dataclass(value) else ()
        members = {*dir(value), *(field.name for field in fields)}
        yield from (f"{name}.{member}" for member in members & documented)


def _is_error(kind):
    return issubclass(kind, Exception)


if __name__ == "__main__":
    print(*command_facts(root, "dago"), sep="\n")
    words = set(re.findall(r"`(\w+)[`(]", Path(sys.argv[1]).read_text("utf-8")))
    for exported in dago_cli.__all__:
        print(*python_facts(exported, getattr(dago_cli, exported), words), sep="\n")
