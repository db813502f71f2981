"""A deploy to a server loads the client, and none of the service behind it."""

import subprocess
import sys

import pytest

from tests.support.projects import make_project

PROGRAM = """import sys
from dago_cli.commands.main import run
code = run(["deploy", "--dir", sys.argv[1]])
print(*sys.modules, file=sys.stderr)
sys.exit(code)"""
UNNEEDED = {
    *("sqlite3", "pydantic", "rich", "keyring", "cryptography"),
    *("dago_cli.service", "dago_cli.manifest.view", "dago_cli.providers.langsmith"),
}


@pytest.mark.slow
def test_a_deploy_to_a_server_loads_only_the_client(own_server, tmp_path):
    command = [sys.executable, "-c", PROGRAM, make_project(tmp_path / "triage")]
    loaded = set(subprocess.run(command, capture_output=True, text=True, check=True).stderr.split())
    assert len(own_server.agents) == 1 and "dago_cli.providers.dago.remote" in loaded
    assert loaded & UNNEEDED == set()
