"""The time and memory that 100 checks with mocks take on a draft."""

import os
import subprocess
import time
from statistics import median

from benchmarks.bench import peak_mib, program
from tests.support.machine import machine_env
from tests.support.model_server import ModelServer, call
from tests.support.projects import make_project

CHECKS, JOBS, MODEL_SECONDS = 100, 32, 1
URL = "https://orders.example/mcp"  # never reached, since its one tool is locked and mocked
CHECK = """[[check]]
name = "order {0}"
prompt = "{0}"
calls = [{{name = "lookup", args = {{order = {0}}}}}]
contains = ["Order {0} has shipped."]
mock.lookup = "Order {0} has shipped."
"""


def checks(folder, runs):
    """Each check takes two model calls: one asks for the tool, and one repeats its result."""
    tool = {"url": URL, "name": "lookup", "description": "Finds an order.", "input_schema": {}}
    files = {
        "tools.json": {"tools": [{"name": "lookup", "mcp_server_url": URL}]},
        "tools.lock": {"version": 1, "tools": [tool]},
        "checks.toml": "".join(map(CHECK.format, range(CHECKS))),
    }
    project = make_project(folder / "shop", files)
    command = program("dago", "test", "--draft", "--jobs", JOBS, "--dir", project)
    with ModelServer(_script) as model:
        env = os.environ | machine_env(folder) | model.env | {"NO_PROXY": "127.0.0.1"}
        seconds = []
        for _ in range(runs):
            started = time.perf_counter()
            subprocess.run(command, env=env, check=True, capture_output=True)
            seconds.append(time.perf_counter() - started)
        assert len(model.asks) == 2 * CHECKS * runs
        peak = peak_mib(command, env, folder)
    job = f"{CHECKS} checks with mocks, `--jobs {JOBS}`, a model that takes {MODEL_SECONDS} s"
    print("\n| job | median | peak memory |\n|" + " --- |" * 3)
    print(f"| {job} | {median(seconds):.1f} s | {peak:.0f} MiB |")


def _script(ask):
    time.sleep(MODEL_SECONDS)
    return ask.results[0] if ask.step else call("lookup", order=int(ask.prompt))
