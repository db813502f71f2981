"""Runs under real `dago serve` processes, which are killed, frozen and stopped."""

import asyncio
import os
import signal
import ssl
import threading
import time
import uuid
from collections import Counter, defaultdict
from datetime import UTC, datetime

import httpx
import pytest

from dago_cli.core.runs import Text
from dago_cli.core.schedules import Schedule
from dago_cli.core.threads import ThreadQuery
from dago_cli.ops.conversation import Conversation
from dago_cli.providers.dago import remote_runs
from dago_cli.service.store.database import as_text
from dago_cli.system.tasks import Task, each
from tests.support.cluster import SECRET_KEY, Cluster
from tests.support.model_server import call, delegate, steps
from tests.support.running import add_agent, register, said_by_tools, tools_json
from tests.support.waiting import until

pytestmark = [
    pytest.mark.slow,
    pytest.mark.timeout(400),
    pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals"),
]


@pytest.fixture
def gates(mcp):
    """A call whose query starts with `slow` is answered once `gates[query]` is set."""
    gates = defaultdict(threading.Event)

    async def answer(arguments):
        while arguments["query"].startswith("slow") and not gates[arguments["query"]].is_set():
            await asyncio.sleep(0.02)
        return f"did {arguments['query']}"

    for name in ("search", "send", "pay"):
        mcp.set_tool(name, read_only=name == "search", result=answer)
    yield gates
    for _, arguments in mcp.calls:
        gates[arguments["query"]].set()


@pytest.fixture
def open_cluster(tmp_path, mcp, model, gates, monkeypatch):
    """Gives the cluster and an agent whose `pay` needs approval."""
    monkeypatch.setenv("DAGO_SECRET_KEY", SECRET_KEY)
    monkeypatch.setattr(remote_runs, "REJOIN_SECONDS", 300)  # a replica can be slow to start

    def open_(url, *arguments):
        cluster = Cluster(tmp_path, url, "--dead-after", "5", *arguments)
        monkeypatch.setenv("SSL_CERT_FILE", cluster.certificate)
        register(cluster.workspace, mcp)
        tools = tools_json(mcp, "search", "send", "pay", gates=["pay"])
        return cluster, add_agent(cluster.workspace, {"tools.json": tools})

    return open_


def queries(mcp):
    return Counter(arguments["query"] for _, arguments in mcp.calls)


def play_by_prompt(model, **scripts):
    model.script = lambda ask: steps(*scripts[ask.prompt], said_by_tools)(ask)


class Asking:
    """One prompt on a thread of its own, approving whatever asks."""

    def __init__(self, client, agent, prompt):
        self.events = []
        self.talk = Conversation.start(client.runs, agent, on_event=self.events.append)
        self.task = Task(lambda: self._finish(self.talk.say(prompt)))

    def _finish(self, result):
        return self.talk.decide(True) if result.status == "paused" else result

    def reply(self):
        result = self.task.result(90)
        assert result.status == "completed", result.error
        return result.response

    @property
    def text(self):
        return "".join(event.text for event in self.events if isinstance(event, Text))


def test_runs_outlast_their_replica_and_the_database(
    open_cluster, postgres, postgres_url, model, mcp, gates
):
    play_by_prompt(
        model,
        unsafe=[["Sending. ", call("send", query="done")], call("send", query="slow unsafe")],
        safe=[[call("search", query="slow safe"), call("search", query="sibling")]],
        approved=[delegate("general-purpose", "inner")],
        inner=[call("send", query="inner"), call("pay", query="slow approved")],
        outage=[call("send", query="slow outage")],
        moved=[call("send", query="slow moved"), call("send", query="after")],
        eight=[call("pay", query="eight")],
        endless=[call("search", query="slow endless")],
    )
    cluster, agent = open_cluster(postgres_url)
    with cluster:
        (first,) = cluster.start()
        client = cluster.client()
        unsafe, safe, approved = (Asking(client, agent, p) for p in ("unsafe", "safe", "approved"))
        until(lambda: len(queries(mcp)) == 6)
        (second,) = cluster.start()
        first.kill()
        until(lambda: queries(mcp)["slow safe"] == 2)
        gates["slow safe"].set()
        assert safe.reply() == "did slow safe | did sibling"
        assert "outcome is unknown" in unsafe.reply() and "unknown" in approved.reply()
        assert unsafe.text == f"Sending. {unsafe.reply()}"
        assert queries(mcp).total() == 7

        # A result that arrives while the database is down is kept.
        outage = Asking(client, agent, "outage")
        until(lambda: queries(mcp)["slow outage"])
        postgres.stop()
        try:
            gates["slow outage"].set()
            until(lambda: second.events("upkeep-failed"))
        finally:
            postgres.start()
        assert outage.reply() == "did slow outage"

        # Approving and cancelling work through the replica that does not have the run.
        moved, endless = (Asking(client, agent, prompt) for prompt in ("moved", "endless"))
        until(lambda: queries(mcp)["slow moved"] and queries(mcp)["slow endless"])
        (third,) = cluster.start()
        cluster.workspace.threads.cancel(endless.talk.thread_id)
        assert endless.task.result(30).error.code == "cancelled"
        paused = Conversation.start(client.runs, agent).say("eight")
        talks = [
            Conversation.join(cluster.client().runs, paused.thread_id, agent) for _ in range(8)
        ]
        answer = {paused.interrupts[0].id: [True]}
        results = each(lambda talk: talk._resume(answer).status, talks)
        assert (results.count("completed"), queries(mcp)["eight"]) == (1, 1)

        # SIGTERM waits for the unsafe call, and the next one is made elsewhere.
        second.process.terminate()
        until(lambda: second.events("leaving"))
        gates["slow moved"].set()
        assert second.process.wait(60) == 0
        assert moved.reply() == moved.text == "did slow moved | did after"
        # A run is logged only after its end is stored, so the reply can come first.
        (line,) = until(
            lambda: [e for e in third.events("run") if e["thread_id"] == moved.talk.thread_id]
        )
        assert (line["attempt"], line["steps"], line["key"]) == (2, 3, "tester")
        assert queries(mcp)["slow moved"] == queries(mcp)["after"] == 1


def test_a_frozen_replica_is_fenced_off_and_ticks_fire_once(open_cluster, postgres_url, model, mcp):
    thawed = threading.Event()

    def first_reply(ask):
        if len(model.asks) == 1:
            thawed.wait(90)
        return call("send", query="once")

    play_by_prompt(model, go=[first_reply], tick=[])
    cluster, agent = open_cluster(postgres_url)
    with cluster:
        replicas = cluster.start(2)
        client = cluster.client()
        asking = Asking(client, agent, "go")
        until(lambda: model.asks)
        frozen = next(r for r in replicas if "dago_runs_running 1" in metrics(cluster, r))
        frozen.process.send_signal(signal.SIGSTOP)
        thawed.set()  # its model asks for the call, which it will read when it wakes
        until(lambda: cluster.workspace.runs.thread(asking.talk.thread_id).status == "idle")
        frozen.process.send_signal(signal.SIGCONT)
        assert asking.reply() == "did once"
        until(lambda: "dago_runs_running 0" in metrics(cluster, frozen))
        assert len(mcp.calls) == 1

        began = time.monotonic()
        client.schedules.put(agent, Schedule(name="often", cron="* * * * * *", prompt="tick"))
        until(lambda: len(model.asks) >= 3 + 4)
        client.schedules.remove(agent, "often")
        fired = client.threads.list(ThreadQuery(limit=1000)).threads
        assert len(fired) - 1 <= time.monotonic() - began + 1
        assert client.threads.transcript(fired[0].id).runs[0].started_by == "schedule often"


def metrics(cluster, replica):
    trust = ssl.create_default_context(cafile=cluster.certificate)
    url, key = (
        f"https://127.0.0.1:{replica.port}/metrics",
        {"Authorization": f"Bearer {cluster.key.value}"},
    )
    return httpx.get(url, headers=key, verify=trust, trust_env=False, timeout=60).text


def moments_of(schedule_id, threads, since):
    """When the ticks that made these threads were due, which a thread's id tells."""
    seconds = range(int(since.timestamp()), int(time.time()) + 1)
    moments = (datetime.fromtimestamp(second, UTC) for second in seconds)
    by_id = {str(uuid.uuid5(uuid.UUID(schedule_id), as_text(m))): m for m in moments}
    return [by_id[thread.id] for thread in threads if thread.prompt == "tick"]


@pytest.fixture
def receivers(monkeypatch):
    """Those that clients have made. One can join its stream again once it has its run's id."""
    made, real = [], remote_runs.Receiver

    def make(*given):
        made.append(real(*given))
        return made[-1]

    monkeypatch.setattr(remote_runs, "Receiver", make)
    return made


def test_on_sqlite_runs_queue_and_go_on_after_a_restart(open_cluster, model, mcp, gates, receivers):
    play_by_prompt(
        model,
        first=[call("search", query="slow")],
        loop=[call("search", query="loop")] * 9,
        tick=[],
    )
    cluster, agent = open_cluster(None, "--concurrency", "1", "--max-steps", "3")
    with cluster:
        (server,) = cluster.start()
        client = cluster.client()
        first = Asking(client, agent, "first")
        until(lambda: mcp.calls)
        loop = Asking(client, agent, "loop")
        until(lambda: "dago_runs_queued 1" in metrics(cluster, server))
        until(lambda: sum(bool(each.run_id) for each in receivers) == 2)
        began = datetime.now(UTC)
        client.schedules.put(agent, Schedule(name="often", cron="* * * * * *", prompt="tick"))
        until(lambda: client.schedules.list(agent)[0].last_run)
        assert len(model.asks) == 1

        server.process.terminate()
        assert server.process.wait(60) == 0
        stopped = datetime.now(UTC)
        gates["slow"].set()
        time.sleep(3)  # ticks that are missed
        restarted = datetime.now(UTC)
        cluster.start()
        assert first.reply() == "did slow"
        assert (loop.task.result(90).error.code, queries(mcp)["loop"]) == ("step_limit", 3)
        until(lambda: client.schedules.list(agent)[0].last_run > restarted)
        (often,) = client.schedules.list(agent)
        due = moments_of(often.id, client.threads.list(ThreadQuery(limit=1000)).threads, began)
        assert min(due) < stopped and max(due) > restarted
        assert not [moment for moment in due if stopped < moment < restarted]
        queue = cluster.workspace.database.folder / "workspace-queue.db"
        assert queue.stat().st_mode & 0o077 == 0
