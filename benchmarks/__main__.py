"""Usage: python -m benchmarks [RUNS] [PART]

The parts are compare, scale, history, content, tool_calls, claude, checks, threads, serving,
protocols, sandbox, sizes and action_setup.
"""

import os
import platform
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import median

from benchmarks.action_setup import action_setup
from benchmarks.bench import ROUND_TRIP, bench, program
from benchmarks.checks import checks
from benchmarks.claude import claude
from benchmarks.content import content
from benchmarks.protocols import protocols
from benchmarks.sandbox import sandbox
from benchmarks.serving import serving
from benchmarks.sizes import sizes
from benchmarks.threads import threads
from benchmarks.tool_calls import tool_calls
from tests.support.projects import git

VENDOR = "deepagents-cli"
TOOLS = (VENDOR, "deepagents", "fleet")


def touch(project):
    with (project / "AGENTS.md").open("a") as file:
        file.write("One more line.\n")


def compare(folder, runs):
    """Each round times every job once for every tool, so that noise falls on all alike."""
    samples = defaultdict(list)
    with bench(folder, others=200) as b:
        machines = {tool: b.machine(tool) for tool in TOOLS}
        jobs = {tool: _jobs(b, tool, index) for index, tool in enumerate(TOOLS)}
        for round_ in range(runs + 1):
            for job in jobs[VENDOR]:
                for tool in TOOLS:
                    changed, commands = jobs[tool][job]
                    for project in changed:
                        touch(project)
                    # --help needs no certificate, and so none of the vendor's start-up hook.
                    env = machines["fleet" if job == "--help" else tool]
                    for _ in range(5 if job == "--help" else 1):
                        sample = b.time(commands, env)
                        if round_:  # the first creates the agents and warms the caches
                            samples[job, tool].append(sample)
    print("\n| job | tool | median | times as fast | requests | writes |" + "\n|" + " --- |" * 6)
    for (job, tool), taken in samples.items():
        seconds, vendors = (median(s.seconds for s in t) for t in (taken, samples[job, VENDOR]))
        name = tool if tool == VENDOR else f"dago on `{tool}`"
        counts = f"{max(s.requests for s in taken)} | {max(s.writes for s in taken)}"
        print(f"| {job} | {name} | {seconds:.3f} s | {vendors / seconds:.2f} | {counts} |")


def _jobs(b, tool, index):
    alone, together = b.scratch(), b.scratch()
    for repository in (alone, together):
        git(repository, "init")
    one = b.project(alone, f"single-{index}")
    many = [b.project(together, f"team-{index}-{number:02}") for number in range(20)]
    for repository in (alone, together):
        git(repository, "add", ".")
        git(repository, "commit", "-m", "Add agents")
    deploy = [program(tool, "deploy", "--dir", one)]
    loop = [program(tool, "deploy", "--dir", project) for project in many]
    return {
        "deploy, nothing changed": ([], deploy),
        "deploy, one file changed": ([one], deploy),
        "20 agents, 2 changed": (
            many[:2],
            loop if tool == VENDOR else [program(tool, "deploy", "--all", "--dir", together)],
        ),
        "--help": ([], [program(tool, "--help")]),
    }


def scale(folder, runs):
    print("\n| job | size | median | peak memory | requests |" + "\n|" + " --- |" * 5)

    def row(job, size, b, command, machine):
        taken = [b.time([command], machine()) for _ in range(runs)]
        seconds, peak = median(s.seconds for s in taken), b.peak_mib(command, machine())
        print(f"| {job} | {size} | {seconds:.2f} s | {peak:.0f} MiB | {taken[-1].requests} |")

    def deployed(job, size, b, *args):
        command = program("fleet", "deploy", *args)
        b.time([command], b.machine("fleet"))
        row(job, size, b, command, lambda: b.machine("fleet"))

    for others in (20, 2000):
        with bench(folder, others=others) as b:
            project = b.project(b.scratch(), "single")
            deployed("deploy", f"{others:,} other agents", b, "--dir", project)
    for agents in (30, 300):
        with bench(folder, others=0) as b:
            git(repository := b.scratch(), "init")
            for number in range(agents):
                b.project(repository, f"team-{number:03}")
            deployed("deploy --all", f"{agents} agents", b, "--all", "--dir", repository)
    for files in (200, 2000):
        with bench(folder, others=0) as b:
            project = b.project(b.scratch(), "large", files=files)
            size = f"{files:,} files of 10 KiB"
            command = program("fleet", "validate", "--dir", project)
            row("validate", size, b, command, lambda b=b: b.machine("fleet"))
            deployed("deploy", size, b, "--dir", project)


def history(folder, runs):
    """200 revisions of an agent of 1 MiB."""
    print("\n| job | median | requests |" + "\n|" + " --- |" * 3)
    with bench(folder, others=0) as b:
        project, machine = b.project(b.scratch(), "long", files=100), b.machine("fleet")
        b.time([program("fleet", "deploy", "--dir", project)], machine)
        [agent] = b.served.agents
        for number in range(199):
            b.served.edit(agent.id, {"AGENTS.md": f"Edit {number}.\n"})
        for limit in (["--limit", "20"], []):
            command = program("fleet", "history", "--dir", project, *limit)
            taken = [b.time([command], machine) for _ in range(runs)]
            seconds = median(s.seconds for s in taken)
            print(f"| {' '.join(['history', *limit])} | {seconds:.2f} s | {taken[-1].requests} |")


def main(runs="9", part=None):
    machine = f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores"
    print(f"{machine}, Python {platform.python_version()}, {ROUND_TRIP * 1000:.0f} ms round trip")
    few = min(int(runs), 3)
    for job, times in (
        (compare, int(runs)),
        (scale, few),
        (history, few),
        (content, few),
        (tool_calls, few),
        (claude, few),
        (checks, few),
        (threads, few),
        (serving, few),
        (protocols, few),
        (sandbox, few),
        (sizes, 1),
        (action_setup, int(runs)),
    ):
        if part in (None, job.__name__):
            with tempfile.TemporaryDirectory() as folder:
                job(Path(folder), times)


if __name__ == "__main__":
    main(*sys.argv[1:])
