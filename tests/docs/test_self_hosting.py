"""docs/self-hosting.md, from top to bottom, on a real PostgreSQL."""

import json
import os
import shutil
import sys
from pathlib import Path

import pytest

from tests.docs.test_pages import blocks, shell_with_servers
from tests.support import postgres as support
from tests.support.model_server import ModelServer


@pytest.mark.slow
@pytest.mark.skipif(not all(map(shutil.which, ("sh", "curl", "openssl"))), reason="needs a shell")
def test_the_commands_lead_from_nothing_to_two_replicas(postgres):
    folders = [Path(sys.executable).parent, support.programs(), os.environ["PATH"]]
    env = os.environ | {
        "PATH": os.pathsep.join(map(str, folders)),
        "PGHOST": "127.0.0.1",
        "PGPORT": str(postgres.port),
        "PGUSER": "dago",
        "PGPASSWORD": support.PASSWORD,
    }
    script = "\n".join(blocks("docs/self-hosting.md", "sh"))
    with ModelServer() as model:
        code = shell_with_servers(script, env | model.env, Path("output"), seconds=600)
    said, log = Path("output").read_text(), Path("two.log").read_text()
    assert code == 0, said + log
    expected = (
        "You said: Hello",
        "key ci",
        "create-agent",
        "Revoked",
        "Restored 1 agent, 1 thread",
    )
    assert [text for text in expected if text not in said] == []
    assert "API_KEY" not in Path("one.env").read_text()
    lines = [json.loads(line) for line in log.splitlines() if line.startswith("{")]
    assert {line["key"] for line in lines if "key" in line} == {"ci", None}
    assert "Hello" not in log and "dago_" not in log
