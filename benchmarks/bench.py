"""A served workspace, scratch machines, and timing a command against them."""

import contextlib
import os
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from benchmarks.relay import Relay
from tests.support.machine import machine_env
from tests.support.projects import make_project, skill
from tests.support.served import Port, Served
from tests.support.vendor import deepagents_env

ROUND_TRIP = 0.05

# Linux counts the parent's memory into a child's peak, so a small process starts the command.
_PEAK = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""


@dataclass(frozen=True)
class Sample:
    seconds: float
    requests: int
    writes: int


class Bench:
    def __init__(self, folder, port, others):
        self.folder = folder
        self.served = Served(self.scratch(), port)
        self.served.check_contract = False
        for number in range(others):
            self.served.add_agent(f"other-{number}")
        relay = Relay(int(self.served.endpoint.rpartition(":")[2]), ROUND_TRIP)
        self._endpoint = f"https://127.0.0.1:{relay.port}"

    def scratch(self):
        return Path(tempfile.mkdtemp(dir=self.folder))

    def machine(self, tool):
        """The environment of a new machine for `deepagents-cli`, or for dago on one API."""
        variables = self.served.variables | {"LANGSMITH_ENDPOINT": self._endpoint}
        variables |= machine_env(self.scratch()) | {"NO_PROXY": "127.0.0.1"}
        if tool == "deepagents-cli":
            return deepagents_env(variables)
        return os.environ | variables | {"DAGO_API": tool}

    def project(self, parent, name, *, files=0):
        """Instructions, a skill and a subagent, and `files` more files of 10 KiB."""
        contents = {
            "skills/greet/SKILL.md": skill("greet"),
            "subagents/scout/agent.json": {"description": "Looks around."},
            "subagents/scout/AGENTS.md": "Look around.\n",
        }
        contents |= {f"skills/greet/notes/{n}.md": f"Note {n:04}\n" * 1024 for n in range(files)}
        return make_project(parent / name, contents)

    def time(self, commands, env):
        self.served.requests.clear()
        started = time.perf_counter()
        for command in commands:
            done = subprocess.run(command, env=env, capture_output=True, cwd=self.folder)
            if done.returncode:
                sys.exit(f"{command} failed:\n{done.stdout.decode()}{done.stderr.decode()}")
        seconds = time.perf_counter() - started
        return Sample(seconds, len(self.served.requests), len(self.served.writes))

    def peak_mib(self, command, env):
        return peak_mib(command, env, self.folder)


def peak_mib(command, env, folder):
    if os.name == "nt":
        return float("nan")
    probe = [sys.executable, "-S", "-c", _PEAK, *command]
    done = subprocess.run(probe, env=env, capture_output=True, check=True, cwd=folder)
    return int(done.stdout) / (2**20 if sys.platform == "darwin" else 2**10)


@contextlib.contextmanager
def bench(folder, *, others):
    port = Port(folder)
    with port.listener:
        made = Bench(folder, port, others)
        yield made
        made.served.close()


def program(tool, *args):
    name = "deepagents" if tool == "deepagents-cli" else "dago"
    return [shutil.which(name, path=Path(sys.executable).parent), *map(str, args)]
