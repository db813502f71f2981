"""Usage: python -m benchmarks.soak [RUNS] [KILLS]

Runs on three replicas and PostgreSQL, through `kill -9` and a crash of the database. It fails if
a run is lost, a call that is not safe to repeat is repeated, or a client's text is wrong.
"""

import asyncio
import os
import random
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from dago_cli.core.errors import DagoError
from dago_cli.core.runs import Text
from dago_cli.ops.conversation import Conversation
from dago_cli.service.store import runs
from tests.support.cluster import SECRET_KEY, Cluster
from tests.support.machine import machine_env
from tests.support.mcp_server import McpTestServer
from tests.support.model_server import ModelServer, call
from tests.support.postgres import Postgres
from tests.support.running import add_agent, register, tools_json
from tests.support.waiting import until

REPLICAS = 3
CLIENTS = 24
SAID = "Looking. Sending. Done."


def soak(folder, count, kills):
    """Gives what went wrong."""
    os.environ.update(machine_env(folder), DAGO_SECRET_KEY=SECRET_KEY, NO_PROXY="127.0.0.1")
    with (
        Postgres(fsync=True) as postgres,
        ModelServer(_script) as model,
        McpTestServer() as mcp,
        Cluster(folder, postgres.new_database(), "--dead-after", "5") as cluster,
        ThreadPoolExecutor(CLIENTS) as clients,
    ):
        os.environ.update(model.env, SSL_CERT_FILE=cluster.certificate)
        for name in ("search", "send", "pay"):
            mcp.set_tool(name, read_only=name == "search", result=_answer)
        register(cluster.workspace, mcp)
        tools = tools_json(mcp, "search", "send", "pay", gates=["pay"])
        agent = add_agent(cluster.workspace, {"tools.json": tools})
        live, asked = cluster.start(REPLICAS), []

        # One batch for each kill and one for the database, each hit once it is under way.
        for batch in range(kills + 1):
            live[-1].wait_until_ready()
            numbers = range(len(asked), count * (batch + 1) // (kills + 1))
            asked += [clients.submit(_ask, cluster, agent, number) for number in numbers]
            _wait_for_a_call(mcp, f"{random.choice(numbers)} first")
            if batch == kills // 2:
                postgres.stop()
                postgres.start()
            else:
                live.pop(random.randrange(REPLICAS)).kill()
                live += cluster.start(wait=False)
            done = sum(future.done() for future in asked)
            print(f"{batch + 1} of {kills + 1} faults, {done} runs done", file=sys.stderr)
        return _judge(cluster.workspace, [future.result() for future in asked], mcp.calls)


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


def _ask(cluster, agent, number):
    """Gives the thread, and the text that was shown if no request had to be made again.

    A request that meets a kill before its answer has begun may not have arrived. As a careful
    client would, this reads the thread before it sends anything again.
    """
    events, thread_id, clean = [], None, True
    deadline = time.monotonic() + 600
    while time.monotonic() < deadline:
        with suppress(DagoError), cluster.client() as client:
            thread_id = thread_id or client.runs.create_thread(agent)
            thread = client.runs.thread(thread_id)
            talk = Conversation.join(client.runs, thread_id, agent, on_event=events.append)
            is_new = thread.status == "idle" and not thread.turn.number
            result = talk.say(str(number)) if is_new else talk.catch_up()
            result = talk.decide(True) if result.status == "paused" else result
            if result.status == "completed" or thread.status == "failed":
                break
        clean = False
        time.sleep(0.5)
    return thread_id, "".join(e.text for e in events if isinstance(e, Text)) if clean else None


def _judge(workspace, results, calls):
    made, faults, unknown = Counter(arguments["query"] for _, arguments in calls), [], 0
    for number, (thread_id, text) in enumerate(results):
        entries = workspace.threads.transcript(thread_id).entries
        story = [e.text for e in entries if e.kind in ("prompt", "reply", "error")]
        if story != [str(number), "Looking. ", "Sending. ", "Done."]:
            faults.append(f"Run {number} was lost, or its thread is wrong: {story}")
        if text not in (None, SAID):
            faults.append(f"The client of run {number} was shown {text!r}.")
        for entry in entries:
            if entry.kind == "result" and entry.call.name != "search":
                query, doubted = entry.call.args["query"], "unknown" in entry.text
                unknown += doubted
                if made[query] > 1 or not (made[query] or doubted):
                    faults.append(f"The call {query!r} was made {made[query]} times.")
    with workspace.database.read() as db:
        recovered = len(runs.select(db, "attempt > 1"))
    retried = sum(text is None for _, text in results)
    print(f"{len(results)} runs; {recovered} went on with another replica")
    print(f"{unknown} calls were reported as of unknown outcome; {retried} clients asked again")
    return faults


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
