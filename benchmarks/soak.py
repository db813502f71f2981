"""Usage: python -m benchmarks.soak [RUNS] [KILLS]

OpenAI's client on three replicas and PostgreSQL, through `kill -9` and a crash of the database. It
fails if a run or its webhook is lost, a run or a call that is not safe to repeat is repeated, or a
client's text is wrong.
"""

import asyncio
import json
import os
import random
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import openai

from dago_cli.service.store import runs
from dago_cli.service.store.keys import KeyStore
from dago_cli.service.store.sealing import Sealer
from dago_cli.service.store.webhooks import WebhookStore
from tests.support.applications import approving, openai_client
from tests.support.cluster import SECRET_KEY, Cluster
from tests.support.machine import machine_env
from tests.support.mcp_server import McpTestServer
from tests.support.model_server import ModelServer, call
from tests.support.postgres import Postgres
from tests.support.receiver import Receiver
from tests.support.running import add_agent, register, tools_json
from tests.support.waiting import until

REPLICAS = 3
CLIENTS = 24
SAID = "Looking. Sending. Done."


class Told(NamedTuple):
    """What a client was streamed, and how many requests it had to make again."""

    thread_id: str
    text: str
    repeats: int


def soak(folder, count, kills):
    """Gives what went wrong."""
    os.environ.update(machine_env(folder), DAGO_SECRET_KEY=SECRET_KEY, NO_PROXY="127.0.0.1")
    with (
        Postgres(fsync=True) as postgres,
        ModelServer(_script) as model,
        McpTestServer() as mcp,
        Receiver() as receiver,
        Cluster(folder, postgres.new_database(), "--dead-after", "5") as cluster,
        ThreadPoolExecutor(CLIENTS) as clients,
    ):
        os.environ.update(model.env, SSL_CERT_FILE=cluster.certificate)
        for name in ("search", "send", "pay"):
            mcp.set_tool(name, read_only=name == "search", result=_answer)
        register(cluster.workspace, mcp)
        tools = tools_json(mcp, "search", "send", "pay", gates=["pay"])
        add_agent(cluster.workspace, {"tools.json": tools})
        database = cluster.workspace.database
        _, key = KeyStore(database).add("shop", "app", agents=("helper",), may_approve=True)
        webhooks = WebhookStore(database, Sealer.from_environment())
        webhooks.add(receiver.url, (), "standard")
        live, asked = cluster.start(REPLICAS), []

        # One batch for each kill and one for the database, each hit once it is under way.
        for batch in range(kills + 1):
            live[-1].wait_until_ready()
            numbers = range(len(asked), count * (batch + 1) // (kills + 1))
            asked += [clients.submit(_ask, cluster, key.value, number) for number in numbers]
            _wait_for_a_call(mcp, f"{random.choice(numbers)} first")
            if batch == kills // 2:
                postgres.stop()
                postgres.start()
            else:
                live.pop(random.randrange(REPLICAS)).kill()
                live += cluster.start(wait=False)
            done = sum(future.done() for future in asked)
            print(f"{batch + 1} of {kills + 1} faults, {done} runs done", file=sys.stderr)
        faults = _judge(cluster.workspace, [future.result() for future in asked], mcp.calls)
        until(lambda: webhooks.all()[0].waiting == 0, 600, every=0.5)
        return faults + _judge_webhooks(database, receiver.posts)


def _wait_for_a_call(mcp, query):
    until(lambda: ("send", {"query": query}) in mcp.calls, 600)


def _script(ask):
    """A read, and two calls that must not be repeated. One run in five needs an approval."""
    number, last = ask.prompt, "send" if int(ask.prompt) % 5 else "pay"
    return [
        ["Looking. ", call("search", query=f"{number} read")],
        ["Sending. ", call("send", query=f"{number} first")],
        call(last, query=f"{number} second"),
        "Done.",
    ][ask.step]


async def _answer(arguments):
    await asyncio.sleep(0.2)  # so that kills land inside calls
    return "ok"


def _ask(cluster, key, number):
    with openai_client(cluster.endpoint, key, f"user-{number}", max_retries=0) as client:
        events, repeats = _stream(client, f"ask {number}", model="helper", input=str(number))
        if (answer := approving(events[-1].response))["input"]:
            more, again = _stream(client, f"approve {number}", **answer)
            events, repeats = events + more, repeats + again
    text = "".join(event.delta for event in events if event.type == "response.output_text.delta")
    return Told(events[-1].response.conversation.id, text, repeats)


def _stream(client, idempotency_key, **request):
    """A response's events, and how often it was asked for again or rejoined."""
    events, headers = [], {"Idempotency-Key": idempotency_key}
    for repeats in range(1200):
        with suppress(openai.APIConnectionError, openai.InternalServerError):
            if events:
                after = {"stream": True, "starting_after": events[-1].sequence_number}
                stream = client.responses.retrieve(events[0].response.id, **after)
            else:
                stream = client.responses.create(**request, stream=True, extra_headers=headers)
            for event in stream:
                events.append(event)
                if event.type in ("response.completed", "response.failed"):
                    return events, repeats
        time.sleep(0.5)
    raise TimeoutError(f"The request {idempotency_key!r} was never answered.")


def _judge(workspace, results, calls):
    made, faults, unknown = Counter(arguments["query"] for _, arguments in calls), [], 0
    for number, (thread_id, text, _) in enumerate(results):
        entries = workspace.threads.transcript(thread_id).entries
        story = [e.text for e in entries if e.kind in ("prompt", "reply", "error")]
        if story != [str(number), "Looking. ", "Sending. ", "Done."]:
            faults.append(f"Run {number} was lost, or its thread is wrong: {story}")
        if text != SAID:
            faults.append(f"The client of run {number} was shown {text!r}.")
        for entry in entries:
            if entry.kind == "result" and entry.call.name != "search":
                query, doubted = entry.call.args["query"], "unknown" in entry.text
                unknown += doubted
                if made[query] > 1 or not (made[query] or doubted):
                    faults.append(f"The call {query!r} was made {made[query]} times.")
    with workspace.database.read() as db:
        recovered = len(runs.select(db, "attempt > 1"))
        threads = {run.thread_id for run in runs.select(db, "1 = 1")}
    if extra := threads - {told.thread_id for told in results}:
        faults.append(f"Repeated requests started runs on {len(extra)} more threads.")
    retried = sum(told.repeats > 0 for told in results)
    print(f"{len(results)} runs; {recovered} went on with another replica")
    print(f"{unknown} calls were reported as of unknown outcome; {retried} clients asked again")
    return faults


def _judge_webhooks(database, posts):
    """Each run has one event. It may be delivered again, under the same id."""
    events = {post.headers["webhook-id"]: json.loads(post.body) for post in posts}
    told = Counter((event["type"], event["data"]["run_id"]) for event in events.values())
    with database.read() as db:
        ended = Counter((f"run.{run.status}", run.id) for run in runs.select(db, "1 = 1"))
    print(f"{len(events)} webhooks for {len(ended)} ends and pauses, in {len(posts)} deliveries")
    lost = [f"The webhook {kind} of run {run} was lost." for kind, run in ended - told]
    return lost + [f"Run {run} had one {kind} too many." for kind, run in told - ended]


def main(count="1000", kills="20"):
    if not int(count) > int(kills) >= 0:
        sys.exit(__doc__)
    started = time.monotonic()
    with tempfile.TemporaryDirectory() as folder:
        faults = soak(Path(folder), int(count), int(kills))
    print(*faults, sep="\n", end="\n" * bool(faults))
    print(f"{len(faults)} faults, in {time.monotonic() - started:.0f} s")
    sys.exit(bool(faults))


if __name__ == "__main__":
    main(*sys.argv[1:])
