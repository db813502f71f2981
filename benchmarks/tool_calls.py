"""The CPU that a local run of 100 tool calls takes, beside the bare harness."""

import os
import subprocess
import sys
import uuid
from collections import defaultdict
from pathlib import Path
from statistics import median

from benchmarks.bench import program
from tests.support.machine import machine_env
from tests.support.mcp_server import McpTestServer
from tests.support.model_server import ModelServer, call
from tests.support.projects import make_project

CALLS = 100
BARE = Path(__file__).with_name("bare_harness.py")


def tool_calls(folder, runs):
    """The prompt is the number of calls to make. A run with none shows what starting costs."""
    if os.name == "nt":
        return print("\nWindows does not report the CPU time of a child process.")
    samples = defaultdict(list)
    with ModelServer(_script) as model, McpTestServer() as mcp:
        env = os.environ | machine_env(folder) | model.env | {"NO_PROXY": "127.0.0.1"}
        tools = {"tools": [{"name": "search", "mcp_server_url": mcp.url}]}
        files = {"AGENTS.md": "MAIN", "tools.json": tools}
        place = ("--dir", make_project(folder / "looper", files), "-w", "local")
        _cpu(program("dago", "mcp-servers", "add", "--url", mcp.url, "-w", "local"), env)
        _cpu(program("dago", "deploy", "--yes", *place), env)
        for _ in range(runs):
            for calls in (0, CALLS):
                commands = {
                    "dago": program("dago", "run", *place, calls),
                    "bare": [sys.executable, BARE, mcp.url, folder / uuid.uuid4().hex, str(calls)],
                }
                for name, command in commands.items():
                    mcp.calls.clear()
                    samples[name, calls].append(_cpu(command, env))
                    assert len(mcp.calls) == calls, f"{name} made {len(mcp.calls)} calls"
    cpu = {key: median(taken) for key, taken in samples.items()}
    whole = [cpu[name, CALLS] for name in ("dago", "bare")]
    alone = [cpu[name, CALLS] - cpu[name, 0] for name in ("dago", "bare")]
    print(f"\n| CPU of {CALLS} tool calls | dago | bare harness | ratio |\n|" + " --- |" * 4)
    for part, (ours, bare) in {"whole process": whole, "the calls alone": alone}.items():
        print(f"| {part} | {ours:.2f} s | {bare:.2f} s | {ours / bare:.2f} |")
    return None


def _script(ask):
    return call("search", query=str(ask.step)) if ask.step < int(ask.prompt) else "Done."


def _cpu(command, env):
    before = os.times()
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    after = os.times()
    if done.returncode:
        sys.exit(f"{command} failed:\n{done.stdout}{done.stderr}")
    return (after.children_user + after.children_system) - (
        before.children_user + before.children_system
    )
