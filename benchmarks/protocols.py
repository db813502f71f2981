"""What each protocol for applications adds to the server's CPU time for a run. It needs Linux."""

import os
import random
import re
import sys
from collections import defaultdict
from statistics import median
from unittest.mock import patch

import httpx

from benchmarks.serving import WORDS
from dago_cli.system.tasks import each
from tests.support.applications import headers_of, trust
from tests.support.cluster import SECRET_KEY, Cluster
from tests.support.machine import machine_env
from tests.support.model_server import ModelServer, call
from tests.support.postgres import Postgres, programs
from tests.support.running import add_agent

RUNS = 8  # of one kind at once, so that what an idle server spends counts for little
ROUNDS = 10  # for each of the job's runs
OWN = "`/v1/dago`, streamed"


def protocols(folder, runs):
    if not (programs() and sys.platform == "linux"):
        return print("\nThe protocols are measured on Linux, with PostgreSQL installed.")
    with (
        patch.dict(os.environ, machine_env(folder), DAGO_SECRET_KEY=SECRET_KEY),
        Postgres(fsync=True) as postgres,
        ModelServer() as model,
        Cluster(folder, postgres.new_database()) as cluster,
    ):
        os.environ.update(model.env, NO_PROXY="127.0.0.1", SSL_CERT_FILE=cluster.certificate)
        model.play(["Noting. ", call("write_file", file_path="/note.md", content="A note.")], WORDS)
        agent = add_agent(cluster.workspace)
        cluster.start()
        place = {"base_url": cluster.endpoint, "headers": headers_of(cluster.key.value)}
        with httpx.Client(**place, verify=trust(), timeout=300) as http:
            samples = _measure(http, _doors(http, agent), runs * ROUNDS)
    print("\n| protocol | CPU for a run | more than `/v1/dago` |\n|" + " --- |" * 3)
    for name, taken in samples.items():
        more = median(ours / own - 1 for ours, own in zip(taken, samples[OWN], strict=True))
        print(f"| {name} | {median(taken) * 1000:.0f} ms | {more:+.0%} |")
    return None


def _doors(http, agent):
    """Each makes one run on a new thread, and gives the reply."""

    def own():
        thread = http.post("/v1/dago/threads", json={"agent_id": agent}).json()["id"]
        return http.post(f"/v1/dago/threads/{thread}/runs", json={"prompt": "Go.", "stream": True})

    def posting(path, **body):
        return lambda: http.post(path, json=body)

    messages = [{"role": "user", "content": "Go."}]
    params = {"name": "helper", "arguments": {"message": "Go."}}
    return {
        OWN: own,
        "Responses, streamed": posting("/v1/responses", model="helper", input="Go.", stream=True),
        "Responses": posting("/v1/responses", model="helper", input="Go."),
        "Chat Completions, streamed": posting(
            "/v1/chat/completions", model="helper", messages=messages, stream=True
        ),
        "MCP": posting("/mcp", jsonrpc="2.0", id=1, method="tools/call", params=params),
    }


def _measure(http, doors, rounds):
    """In a new order each round, so that noise falls on all alike. The first warms up."""

    def cpu():
        metrics = http.get("/metrics").text
        return float(re.search(r"^process_cpu_seconds_total (\S+)", metrics, re.MULTILINE)[1])

    samples = defaultdict(list)
    for _ in range(rounds + 1):
        for name, run in random.sample([*doors.items()], len(doors)):
            before = cpu()
            replies = each(lambda _, run=run: run().text, range(RUNS), jobs=RUNS)
            samples[name].append((cpu() - before) / RUNS)
            assert all(WORDS[-1] in reply for reply in replies), replies
    return {name: samples[name][1:] for name in doors}
