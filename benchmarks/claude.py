"""Deploying to the stand-in for Claude Managed Agents."""

import contextlib
import os
from statistics import median

from benchmarks.bench import ROUND_TRIP, Bench, program
from benchmarks.relay import Relay
from tests.support.claude.https import HttpsPort
from tests.support.claude.service import StandIn
from tests.support.machine import machine_env
from tests.support.projects import edit_agent, git


class ClaudeBench(Bench):
    def __init__(self, folder, port):
        self.folder, self.served = folder, StandIn()
        relay = Relay(port.server_port, ROUND_TRIP)
        self._variables = port.attach(self.served) | {
            "ANTHROPIC_BASE_URL": f"https://127.0.0.1:{relay.port}",
            "DAGO_WORKSPACE": "claude",
            "NO_PROXY": "127.0.0.1",
        }

    def machine(self, tool="claude"):
        return os.environ | self._variables | machine_env(self.scratch())

    def project(self, parent, name):
        project = super().project(parent, name)
        edit_agent(project, model="anthropic:claude-sonnet-4-6")
        return project


@contextlib.contextmanager
def _bench(folder):
    with HttpsPort(folder) as port:
        yield ClaudeBench(folder, port)


def claude(folder, runs):
    print("\n| job on Claude | median | requests | writes |" + "\n|" + " --- |" * 4)

    def row(job, b, env, *args, edited=None):
        taken = []
        for _ in range(runs):
            if edited:
                edited.write_text(edited.read_text() + "One more line.\n")
            taken.append(b.time([program("claude", *args)], env))
        counts = f"{max(s.requests for s in taken)} | {max(s.writes for s in taken)}"
        print(f"| {job} | {median(s.seconds for s in taken):.2f} s | {counts} |")

    with _bench(folder) as b:
        env, project = b.machine(), b.project(b.scratch(), "single")
        deploy = ("deploy", "--dir", project)
        b.time([program("claude", *deploy)], env)
        row("deploy, nothing changed", b, env, *deploy)
        row("deploy, one skill changed", b, env, *deploy, edited=project / "skills/greet/SKILL.md")
    with _bench(folder) as b:
        env = b.machine()
        git(repository := b.scratch(), "init")
        for number in range(100):
            b.project(repository, f"team-{number:03}")
        git(repository, "add", ".")
        git(repository, "commit", "-m", "Add agents")
        b.time([program("claude", "deploy", "--all", "--dir", repository)], env)
        for command in ("plan", "deploy"):
            row(f"{command} --all, 100 unchanged", b, env, command, "--all", "--dir", repository)
