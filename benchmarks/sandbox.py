"""What a command in a sandbox costs, and the memory of 50 at once on one replica."""

import contextlib
import os
import subprocess
import time
from itertools import pairwise
from pathlib import Path
from statistics import median
from unittest import mock

from dago_cli.ops.conversation import Conversation
from dago_cli.runtime.sandbox.bubblewrap import sandbox_problem
from dago_cli.system.tasks import Task
from tests.support.cluster import SECRET_KEY, Cluster
from tests.support.machine import machine_env
from tests.support.model_server import ModelServer, call
from tests.support.postgres import Postgres, programs
from tests.support.running import add_agent
from tests.support.waiting import until

AT_ONCE = 50
STEPS = 30
COMMAND = "date +%N > now"  # a change, so that every command has something to store
WAITING = "import time; time.sleep(590)"


def sandbox(folder, runs):
    if sandbox_problem() or not programs():
        return print("\nThe sandbox is measured with bubblewrap and PostgreSQL installed.")
    with Postgres(fsync=True) as postgres, ModelServer() as model:
        env = machine_env(folder) | model.env
        env |= {"NO_PROXY": "127.0.0.1", "DAGO_SECRET_KEY": SECRET_KEY}
        with mock.patch.dict(os.environ, env), Cluster(folder, postgres.new_database()) as cluster:
            os.environ["SSL_CERT_FILE"] = cluster.certificate
            agent = add_agent(cluster.workspace, **{"backend.type": "sandbox"})
            (replica,) = cluster.start()
            client = cluster.client()
            _cost(lambda: Conversation.start(client.runs, agent), model, folder, runs)
            return _memory(client, agent, model, replica.process.pid)


def _cost(start, model, folder, rounds):
    """A step is the time between two requests to the model. An empty command is not run."""

    def steps(command):
        asked = []

        def script(ask):
            asked.append(time.perf_counter())
            return call("execute", command=command) if ask.step <= STEPS else "Done."

        model.script = script
        assert start().say("Go.").status == "completed"
        return [later - earlier for earlier, later in pairwise(asked[1:])]

    def outside():
        started = time.perf_counter()
        subprocess.run(["bash", "-c", COMMAND], cwd=folder, check=True)
        return time.perf_counter() - started

    samples = {"a step with the command": [], "a step without": [], "the command outside": []}
    for _ in range(rounds):
        taken = (steps(COMMAND), steps(""), [outside() for _ in range(STEPS)])
        for kept, new in zip(samples.values(), taken, strict=True):
            kept += new
    print("\n| what | median |\n| --- | --- |")
    for name, seconds in samples.items():
        print(f"| {name} | {median(seconds) * 1000:.0f} ms |")


def _memory(client, agent, model, pid):
    """Every run is inside a command, with a Python of its own, at the same moment."""
    model.play(call("execute", command=f"python3 -c '{WAITING}'", timeout=600), "Done.")
    talks = [Conversation.start(client.runs, agent) for _ in range(AT_ONCE)]
    runs = [Task(lambda talk=talk: talk.say("Go.")) for talk in talks]
    until(
        lambda: sum(WAITING in _read(p, "cmdline") for p in _family(pid)) == AT_ONCE, 300, every=1
    )
    time.sleep(2)
    own, whole = _megabytes([pid]), _megabytes(_family(pid))
    print(f"\n{AT_ONCE} commands at once: {whole:.0f} MB, of which {own:.0f} MB is the replica")
    for talk, run in zip(talks, runs, strict=True):
        client.threads.cancel(talk.thread_id)
        run.result(60)


def _family(pid):
    table = subprocess.check_output(["ps", "-eo", "pid=,ppid="], text=True)
    pairs = [tuple(map(int, line.split())) for line in table.splitlines()]
    family = [pid]
    for member in family:
        family += [child for child, parent in pairs if parent == member]
    return family


def _megabytes(pids):
    """A page that processes share is counted once among them."""
    sizes = (_read(pid, "smaps_rollup").partition("Pss:")[2].split()[0] for pid in pids)
    return sum(map(int, sizes)) * 1024 / 1e6


def _read(pid, name):
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/{name}").read_text()
    return ""
