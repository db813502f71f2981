"""A durable run gets through an MCP server that is down, and through a full disk."""

import queue
import sqlite3
import sys
import threading
import time
from contextlib import closing, suppress

import pytest
from starlette.responses import Response

from dago_cli.core.errors import WorkspaceError
from dago_cli.ops.conversation import Conversation
from dago_cli.providers.dago.in_process import LocalWorkspace
from dago_cli.runtime.execute import in_background
from dago_cli.service.caller import IN_PROCESS
from dago_cli.service.engine.admission import admit
from dago_cli.service.engine.attempt import Attempt
from dago_cli.service.engine.replica import Replica
from dago_cli.service.engine.revisions import live_revision
from dago_cli.service.runs import RunService
from dago_cli.service.store import runs
from dago_cli.wire.runs import RunRequest
from tests.service.engine.test_durable import Asking, gates, open_cluster, queries  # noqa: F401
from tests.support.model_server import Failure, call
from tests.support.running import add_agent, said_by_tools, tools_json
from tests.support.waiting import until

pytestmark = pytest.mark.slow


class Shop:
    """A durable run that is to charge and then ship, and loses its replica between the two."""

    def __init__(self, local, model, mcp):
        self.local, self.reports = local, []
        self.replica = Replica(local.database, 5)

        def ship(ask):
            if len(model.asks) == 2:
                self.replica.leave()
            return call("ship")

        mcp.set_tool("charge")
        mcp.set_tool("ship")
        model.play(call("charge"), ship, "Shipped.")
        agent = add_agent(local, {"tools.json": tools_json(mcp, "charge", "ship")})
        self.thread = local.runs.create_thread(agent)
        request = RunRequest(thread_id=self.thread, prompt="Go.")
        with local.database.write() as db:
            admit(db, request, IN_PROCESS, "run", live_revision(local.store, agent), durable=True)

    def attempt(self, on_wait=lambda: None):
        rows = queue.SimpleQueue()

        def report(reason):
            self.reports.append(reason)
            on_wait()

        async def work(run):
            rows.put(await Attempt(self.local, run, report=report).work())

        self.replica = Replica(self.local.database, 5)
        self.replica.beat()
        with self.local.database.write() as db:
            in_background(work(runs.claim(db, "run", self.replica.id)))
        return rows.get(timeout=120)


@pytest.fixture
def shop(local, model, mcp, waits):
    return Shop(local, model, mcp)


def test_a_recovered_run_waits_for_its_mcp_server(shop, mcp):
    assert shop.attempt().status == "running"
    mcp.intercept = Response(status_code=503)

    def come_back():
        if len(shop.reports) == 3:
            mcp.intercept = None

    assert shop.attempt(come_back).status == "completed"
    assert [name for name, _ in mcp.calls] == ["charge", "ship"]
    assert shop.reports == [f"The MCP server at {mcp.url} did not list its tools."] * 3


@pytest.mark.parametrize(("status", "seconds"), [(503, 900), (401, 0)])
def test_a_recovered_run_gives_up_in_the_end_and_at_once_on_a_refused_key(
    shop, mcp, waits, status, seconds
):
    shop.attempt()
    mcp.intercept = Response(status_code=status)
    assert f"HTTP {status}" in shop.attempt().error["message"]
    assert sum(waits) == pytest.approx(seconds)


def test_a_new_run_says_at_once_that_its_mcp_server_is_down(shop, mcp, waits):
    mcp.intercept = Response(status_code=503)
    assert (shop.attempt().status, waits) == ("failed", [])


def test_a_scheduled_run_waits_for_its_mcp_server(shop, local, model, mcp):
    with local.database.write() as db:
        db.execute("""UPDATE threads SET metadata = '{"schedule": "daily"}'""")
    model.play(call("ship"), "Shipped.")
    mcp.intercept = Response(status_code=503)
    assert shop.attempt(lambda: setattr(mcp, "intercept", None)).status == "completed"
    assert (len(shop.reports), len(mcp.calls)) == (1, 1)


def test_a_durable_run_waits_fifteen_minutes_for_its_model(shop, model, waits):
    model.play(Failure("busy", 503))
    assert shop.attempt().error["code"] == "model_unavailable"
    assert sum(waits) == pytest.approx(900) and len(shop.reports) == len(waits)


@pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit")
@pytest.mark.timeout(400)
def test_runs_go_on_after_a_full_disk(open_cluster, model, mcp, gates):  # noqa: F811
    import resource

    model.play(call("send", query="slow"), call("send", query="after"), said_by_tools)
    cluster, agent = open_cluster(None)
    with cluster:
        (server,) = cluster.start()
        client = cluster.client()
        asking = Asking(client, agent, "Go.")
        until(lambda: mcp.calls)
        # The log stays below this size, and the database's files are beyond it.
        room = resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (30_000, room[1]))
        gates["slow"].set()
        (line, *_) = until(lambda: server.events("run-waiting"))
        assert "workspace.db cannot be used" in line["reason"]
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, room)

        assert asking.reply() == "did slow | did after"
        assert queries(mcp) == {"slow": 1, "after": 1}
        assert Asking(client, agent, "Again.").reply() == "did slow | did after"


def test_a_one_shot_run_on_a_full_disk_fails_and_can_be_retried(local, model, mcp):
    def allow_pages(number):
        with local.database.read() as db:
            db.execute(f"PRAGMA max_page_count = {number}")

    def fill_the_disk(ask):
        if len(model.asks) == 2:
            allow_pages(1)  # SQLite takes that for the pages that it has
        return call("send", query="x" * 200_000)

    model.play(call("send"), fill_the_disk, "Sent.")
    agent = add_agent(local, {"tools.json": tools_json(mcp, "send")})
    talk = Conversation.start(local.runs, agent)
    assert "disk is full" in talk.say("Go.").error.message
    assert len(mcp.calls) == 1
    allow_pages(2**30)
    assert (talk.retry().response, len(mcp.calls)) == ("Sent.", 2)


def test_a_run_that_the_queue_cannot_take_yet_is_not_reported_as_failed(local, model):
    from dago_cli.service.engine import queue as engine

    ended, log = [], []
    options = engine.EngineOptions(concurrency=1, dead_after=30, max_steps=None)
    path = local.database.path.with_stem(f"{local.database.path.stem}-queue")
    with (
        engine.Engine(local, options, ended.append, lambda event, **_: log.append(event)),
        closing(sqlite3.connect(path, timeout=60)) as db,
    ):
        db.execute("CREATE TRIGGER full BEFORE INSERT ON workflow_status BEGIN SELECT none(); END")
        agent = add_agent(local, model="openai:unqueued")  # a model is bound to its event loop
        thread = local.runs.create_thread(agent)
        RunService(local).submit(RunRequest(thread_id=thread, prompt="Go."))
        db.execute("DROP TRIGGER full")
        (run,) = until(lambda: ended)
        assert (run.status, set(log)) == ("completed", {"upkeep-failed"})

        log.clear()
        crashing = threading.Thread(target=lambda: 1 / 0)
        crashing.start()
        crashing.join()
        assert log == ["upkeep-failed"]


def test_the_queue_goes_on_after_postgres_was_read_only(postgres_url, model):
    import psycopg

    from dago_cli.service.engine import queue as engine

    ended, name = [], postgres_url.rpartition("/")[2]
    options = engine.EngineOptions(concurrency=1, dead_after=30, max_steps=None)
    others = "FROM pg_stat_activity WHERE datname = %s AND pid <> pg_backend_pid()"
    with (
        LocalWorkspace(postgres_url) as workspace,
        engine.Engine(workspace, options, ended.append, lambda event, **_: None),
        psycopg.connect(postgres_url, autocommit=True) as admin,
    ):
        agent = add_agent(workspace, model="openai:failover")  # a model is bound to its event loop
        thread = workspace.runs.create_thread(agent)
        admin.execute(f"ALTER DATABASE {name} SET default_transaction_read_only = on")
        admin.execute(f"SELECT pg_terminate_backend(pid) {others}", (name,))
        time.sleep(6)  # for the queue to replace each of its sessions
        admin.execute(f"ALTER DATABASE {name} RESET default_transaction_read_only")
        until(lambda: submitted(workspace, thread))
        assert [run.status for run in until(lambda: ended, 30)] == ["completed"]


def submitted(workspace, thread):
    with suppress(WorkspaceError):
        return RunService(workspace).submit(RunRequest(thread_id=thread, prompt="Go."))


def test_a_run_whose_end_cannot_be_written_is_queued_again(local, model, monkeypatch):
    from dago_cli.service.engine import queue as engine

    real_end, failures = runs.end, [WorkspaceError("The file is read-only.")]

    def end(*given, **options):
        if failures:
            raise failures.pop()
        return real_end(*given, **options)

    monkeypatch.setattr(runs, "end", end)
    ended, log = [], []
    options = engine.EngineOptions(concurrency=1, dead_after=30, max_steps=None)
    with engine.Engine(local, options, ended.append, lambda event, **_: log.append(event)):
        agent = add_agent(local, model="openai:requeued")  # a model is bound to its event loop
        thread = local.runs.create_thread(agent)
        RunService(local).submit(RunRequest(thread_id=thread, prompt="Go."))
        (run,) = until(lambda: ended)
    assert (run.status, run.attempt, log) == ("completed", 2, ["attempt-failed"])
