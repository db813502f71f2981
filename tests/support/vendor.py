"""Running the real `deepagents` CLI against a test server."""

import os
import subprocess
import sys
from pathlib import Path

from tests.support.cli import Result

_SITE = Path(__file__).with_name("vendor_site")


def deepagents_command(*args):
    program = "import deepagents_cli; deepagents_cli.cli_main()"
    return [sys.executable, "-c", program, *map(str, args)]


def deepagents_env(variables):
    """The CLI's environment, given the three variables that `dago serve` prints."""
    return {**os.environ, **variables, "PYTHONPATH": str(_SITE), "PYTHONUTF8": "1"}


def deepagents(served, *args, input=""):
    """`deepagents(served, "deploy", "--dir", project).ok()`, in the test's HOME."""
    done = subprocess.run(
        deepagents_command(*args),
        input=input,
        capture_output=True,
        encoding="utf-8",
        env=deepagents_env(served.variables),
        timeout=120,
    )
    return Result(done.returncode, done.stdout, done.stderr)
