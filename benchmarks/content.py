"""The requests and bytes of a deploy to dago's own server, each from a machine with no pin."""

import os
import random
import subprocess
import tempfile
import time
from pathlib import Path
from statistics import median

from benchmarks.bench import ROUND_TRIP, program
from benchmarks.relay import Relay
from tests.support.machine import machine_env
from tests.support.own_server import OwnServer
from tests.support.projects import git, make_project, skill, write_files
from tests.support.served import Port

SCHEDULE = '[[schedule]]\nname = "daily"\ncron = "0 9 * * *"\nprompt = "Report."\n'


def content(folder, runs):
    print("\n| job | median | requests | bytes on the socket |" + "\n|" + " --- |" * 4)
    port = Port(folder)
    with port.listener:
        server = OwnServer(folder, port)
        relay = Relay(int(server.endpoint.rpartition(":")[2]), ROUND_TRIP)
        variables = server.variables | {"DAGO_ENDPOINT": f"https://127.0.0.1:{relay.port}"}

        def deploy(*args):
            machine = machine_env(Path(tempfile.mkdtemp(dir=folder))) | {"NO_PROXY": "127.0.0.1"}
            server.requests.clear()
            relay.moved, started = 0, time.perf_counter()
            command, env = program("dago", "deploy", *args), os.environ | variables | machine
            subprocess.run(command, env=env, cwd=folder, capture_output=True, check=True)
            return time.perf_counter() - started, len(server.requests), relay.moved

        def row(job, samples):
            seconds, requests, moved = zip(*samples, strict=True)
            print(f"| {job} | {median(seconds):.2f} s | {max(requests)} | {max(moved):,} |")

        for number in range(100):
            make_project(folder / f"team/agent-{number:03}", {"schedules.toml": SCHEDULE})
        git(folder / "team", "init")
        everything = ("--all", "--dir", folder / "team")
        deploy(*everything)
        row("`deploy --all`, 100 unchanged", [deploy(*everything) for _ in range(runs)])

        for files in (100, 1000):
            project, samples = _ten_megabytes(folder / f"large-{files}", files), []
            deploy("--dir", project)
            for number in range(runs):
                write_files(project, {"AGENTS.md": f"Edit {number}.\n"})
                samples.append(deploy("--dir", project))
            row(f"One edit of 10 MB in {files:,} files", samples)
        server.close()


def _ten_megabytes(root, files):
    noise, size = random.Random(files), 10_000_000 // files
    notes = {f"skills/greet/notes/{n}.md": noise.randbytes(size // 2).hex() for n in range(files)}
    return make_project(root, {"skills/greet/SKILL.md": skill("greet"), **notes})
