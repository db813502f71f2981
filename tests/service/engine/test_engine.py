"""The parts of durable runs that need no second process. test_durable.py has the whole."""

import asyncio
import queue
import subprocess
from datetime import timedelta

import pytest

from dago_cli.core.errors import NotFoundError, UnreachableError
from dago_cli.core.runs import Started
from dago_cli.core.threads import ThreadQuery
from dago_cli.providers.dago.in_process import LocalWorkspace
from dago_cli.runtime.execute import in_background
from dago_cli.service.caller import IN_PROCESS
from dago_cli.service.engine import replica as replicas
from dago_cli.service.engine.admission import admit
from dago_cli.service.engine.attempt import Attempt
from dago_cli.service.engine.replica import Replica
from dago_cli.service.engine.revisions import live_revision
from dago_cli.service.runs import RunService
from dago_cli.service.store import runs
from dago_cli.wire.runs import RunRequest
from tests.support.cli import command_line
from tests.support.model_server import call
from tests.support.running import add_agent, gated_tools, said_by_tools, tools_json
from tests.support.waiting import until


def test_a_replica_is_dead_only_after_a_silence_that_was_watched(local, monkeypatch):
    now = [0]
    monkeypatch.setattr(replicas, "monotonic", lambda: now[0])
    watcher, silent = (Replica(local.database, dead_after=5) for _ in range(2))
    silent.beat()

    def watch(seconds):
        removed = []
        for _ in range(seconds):
            now[0] += 1
            removed += watcher.beat()
        return removed

    def unreachable():
        raise UnreachableError("The database is away.")

    assert watch(4) == []
    with monkeypatch.context() as outage, pytest.raises(UnreachableError):
        outage.setattr(watcher, "_exchange", unreachable)
        watch(1)
    assert watch(4) == []
    now[0] += 60  # the watcher itself was held up
    assert (watch(5), watch(1)) == ([], [silent.id])


@pytest.mark.parametrize(("tool", "times"), [("send", 1), ("search", 2)])
def test_a_call_in_flight_is_made_again_only_if_that_is_safe(local, model, mcp, tool, times):
    lost, heir = Replica(local.database, 5), Replica(local.database, 5)

    def lose_the_replica(arguments):
        if len(mcp.calls) == 2:
            lost.leave()
        return "done"

    mcp.set_tool(tool, read_only=tool == "search", result=lose_the_replica)
    model.play(call(tool, query="finished"), call(tool, query="in flight"), said_by_tools)
    agent = add_agent(local, {"tools.json": tools_json(mcp, tool)})
    thread = local.runs.create_thread(agent)
    with local.database.write() as db:
        request = RunRequest(thread_id=thread, prompt="Go.")
        admit(db, request, IN_PROCESS, "run", live_revision(local.store, agent), durable=True)
    rows = queue.SimpleQueue()

    async def work(run):
        rows.put(await Attempt(local, run).work())

    for replica, status in ((lost, "running"), (heir, "completed")):
        replica.beat()
        with local.database.write() as db:
            in_background(work(runs.claim(db, "run", replica.id)))
        assert rows.get(timeout=60).status == status

    assert [sent["query"] for _, sent in mcp.calls] == ["finished", *["in flight"] * times]
    turn = local.runs.thread(thread).turn
    assert (turn.number, "outcome is unknown" in turn.response) == (1, tool == "send")


@pytest.mark.slow
def test_the_engine_bounds_runs_and_forgets_old_streams(location, model, monkeypatch):
    from dbos import DBOS

    from dago_cli.service.engine import queue as engine
    from dago_cli.service.engine import upkeep

    ended, options = [], engine.EngineOptions(concurrency=1, dead_after=30, max_steps=40)
    with (
        LocalWorkspace(location) as workspace,
        engine.Engine(workspace, options, ended.append, lambda *_, **__: None),
    ):
        agent = add_agent(workspace, model="openai:engine")  # a model is bound to its event loop

        def run():
            thread = workspace.runs.create_thread(agent)
            run_id = RunService(workspace).submit(RunRequest(thread_id=thread, prompt="Go."))
            return until(lambda: next((run for run in ended if run.id == run_id), None))

        monkeypatch.setattr(engine, "MAX_ATTEMPTS", 0)
        given_up = run()
        assert (given_up.status, model.asks) == ("failed", [])
        assert given_up.max_steps == 40

        with workspace.database.write() as db:
            db.execute("UPDATE runs SET frames = 1")
            db.execute(
                "INSERT INTO run_frames VALUES (?, 1, ?)", (given_up.id, '[{"type": "started"}]')
            )

        def first_frame():
            return asyncio.run(anext(RunService(workspace).follow(given_up.id)))

        until(lambda: DBOS.list_workflows(status="SUCCESS"))
        upkeep.forget_the_past(workspace.database)
        assert first_frame() == (1, Started()) and DBOS.list_workflows()
        monkeypatch.setattr(upkeep, "KEEP", timedelta(seconds=-1))
        upkeep.forget_the_past(workspace.database)
        assert not DBOS.list_workflows()
        with pytest.raises(NotFoundError, match="not kept"):
            first_frame()


@pytest.mark.slow
def test_a_one_shot_run_starts_no_engine_and_fails_when_it_is_killed(local, model, mcp):
    model.play(call("search"))
    agent = add_agent(local, gated_tools(mcp))
    command = command_line("run", "--agent", agent, "-w", "local", "Go.")
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            until(lambda: len(mcp.calls) > 2)
            (thread,) = local.threads.list(ThreadQuery(status="running")).threads
        finally:
            process.kill()
    transcript = local.threads.transcript(thread.id)
    assert transcript.thread.status == "failed" and "process ended" in transcript.entries[-1].text
    assert transcript.runs[0].usage[0].input_tokens >= 200
    with local.database.read() as db:
        assert not runs.get(db, transcript.runs[0].id).durable
    assert not list(local.database.folder.glob("*queue*"))
