"""Running dago as a user does."""

import contextlib
import io
import json
import os
import subprocess
import sys
from dataclasses import dataclass
from unittest import mock

from dago_cli.commands import main


@dataclass
class Result:
    exit_code: int
    stdout: str
    stderr: str

    @property
    def json(self):
        return json.loads(self.stdout)

    @property
    def output(self):
        return self.stdout + self.stderr

    def ok(self):
        return self.exits(0)

    def exits(self, code):
        assert self.exit_code == code, f"exit {self.exit_code}, not {code}:\n{self.output}"
        return self


class _Stream(io.StringIO):
    def __init__(self, text="", *, terminal):
        super().__init__(text)
        self._terminal = terminal

    def isatty(self):
        return self._terminal


def run(*args, input="", terminal=False):
    """Run in this process. With `terminal`, all three streams claim to be one."""
    out, err = _Stream(terminal=terminal), _Stream(terminal=terminal)
    with (
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
        mock.patch.object(sys, "stdin", _Stream(input, terminal=terminal)),
    ):
        code = main.run([str(arg) for arg in args])
    return Result(code, out.getvalue(), err.getvalue())


def command_line(*args):
    return [sys.executable, "-m", "dago_cli", *map(str, args)]


def run_process(*args, input="", env=None, cwd=None, timeout=120):
    """Run as a process of its own. `env` is added to this one's."""
    done = subprocess.run(
        command_line(*args),
        input=input,
        capture_output=True,
        encoding="utf-8",
        env={**os.environ, **(env or {})},
        cwd=cwd,
        timeout=timeout,
    )
    return Result(done.returncode, done.stdout, done.stderr)
