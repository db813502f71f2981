"""A draft loads only what its run needs."""

import subprocess
import sys

import pytest

from tests.support.projects import make_project

PROGRAM = """import sys
from dago_cli.commands.main import run
code = run(sys.argv[1:])
print(*sys.modules, file=sys.stderr)
sys.exit(code)"""
CHECKS = '[[check]]\nname = "a"\nprompt = "Hello."\ncontains = "Hello"\n'
UNNEEDED = {
    *("mcp", "mcp_types", "jwt", "keyring", "dbos", "sqlalchemy", "psycopg"),
    *("fastapi", "starlette", "uvicorn", "google.genai"),
    *("dago_cli.service", "dago_cli.server", "dago_cli.runtime.sandbox"),
    *("dago_cli.providers.langsmith", "dago_cli.providers.claude"),
}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("words", "api", "used", "unused"),
    [
        (["run", "Hello."], "chat", "openai", "anthropic"),
        (["test"], "anthropic", "anthropic", "openai"),
    ],
)
def test_an_agent_without_tools(model, monkeypatch, tmp_path, words, api, used, unused):
    make_project(tmp_path, {"checks.toml": CHECKS}, model=model.use(api, monkeypatch))
    command = [sys.executable, "-c", PROGRAM, *words, "--draft"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[:1000]
    loaded = set(done.stderr.split())
    assert used in loaded and len(model.asks) == 1
    assert loaded & (UNNEEDED | {unused}) == set()
