"""What a replica has loaded by the time that it takes runs."""

import subprocess
import sys

import pytest

from dago_cli.providers.dago.in_process import LocalWorkspace
from tests.support.running import _servers, add_agent, model  # noqa: F401

FIRST_RUN = """
import asyncio, sys
from dago_cli.service.applications.calls import Call, Calls
from dago_cli.service.caller import IN_PROCESS
from dago_cli.service.engine.queue import Engine, EngineOptions
from dago_cli.service.service import Service

service, options = Service(), EngineOptions(concurrency=1, dead_after=30, max_steps=None)
with Engine(service, options, lambda run: None, lambda *_, **__: None):
    print(*sys.modules)
    calls = Calls(service, IN_PROCESS)
    outcome = asyncio.run(calls.wait(calls.start(Call(agent="helper", prompt="Go."))))
    assert outcome.run.end.response == "Done."
    print(*sys.modules)
"""


@pytest.mark.slow
def test_the_first_run_finds_its_code_loaded(model):  # noqa: F811
    model.play("Done.")
    with LocalWorkspace() as local:
        add_agent(local)
    printed = subprocess.check_output([sys.executable, "-c", FIRST_RUN], text=True)
    before, after = (set(line.split()) for line in printed.splitlines())
    assert {"deepagents", "mcp", "langchain_openai", "genai_prices"} <= before
    assert len(after - before) < 150  # of some 3,000
    assert "langchain_anthropic" not in after  # it has no key
