"""What one served run asks of PostgreSQL. Polls are left out, since runs share them."""

import asyncio
import threading

import psycopg
import pytest

from dago_cli.providers.dago.in_process import LocalWorkspace
from dago_cli.service.applications.calls import Call, Calls
from dago_cli.service.caller import IN_PROCESS
from dago_cli.service.engine import journal, streams
from dago_cli.service.engine.queue import Engine, EngineOptions
from dago_cli.service.runs import RunService
from dago_cli.wire.runs import RunRequest
from tests.support.model_server import call
from tests.support.running import _servers, add_agent, model  # noqa: F401
from tests.support.waiting import until

pytestmark = pytest.mark.slow


@pytest.fixture
def statements(monkeypatch):
    """dago's statements, and those of DBOS that change a workflow."""
    ours, of_dbos, execute = [], [], psycopg.Cursor.execute

    def noting(cursor, sql, *args, **kwargs):
        result = execute(cursor, sql, *args, **kwargs)
        if "dbos.workflow_" in sql and cursor.rowcount > 0 and not sql.startswith("SELECT"):
            of_dbos.append(sql)
        is_poll = threading.current_thread().name in ("dago-upkeep", "dago-watch")
        if type(cursor.connection) is not psycopg.Connection and not is_poll:
            ours.append(sql)
        return result

    monkeypatch.setattr(psycopg.Cursor, "execute", noting)
    return ours, of_dbos


def test_a_run_with_one_call_takes_few_statements(postgres_url, model, statements, monkeypatch):  # noqa: F811
    # Text is also written after a delay, so a slow machine would write more often.
    monkeypatch.setattr(journal, "DELAY", 600)
    monkeypatch.setattr(journal, "DELAY_UNDER_LOAD", 600)
    monkeypatch.setattr(streams, "QUIET_SECONDS", 600)
    model.play(["Noting. ", call("write_file", file_path="/note.md", content="A note.")], "Done.")
    ours, of_dbos = statements
    options = EngineOptions(concurrency=1, dead_after=30, max_steps=None)
    with (
        LocalWorkspace(postgres_url) as workspace,
        Engine(workspace, options, lambda run: None, lambda *_, **__: None),
    ):
        agent = add_agent(workspace, model="openai:counted")  # a model is bound to its event loop
        service = RunService(workspace)

        async def last_event(run_id):
            return [item async for item in service.follow(run_id)][-1].event

        for _ in range(2):  # the first fills the caches
            ours.clear()
            of_dbos.clear()
            request = RunRequest(thread_id=workspace.runs.create_thread(agent), prompt="Go.")
            assert asyncio.run(last_event(service.submit(request))).response == "Done."
            until(lambda: not workspace.engine.attempts and len(of_dbos) >= 4)

        transactions = sum(sql.startswith("BEGIN") for sql in ours)
        # It takes 16 and 67. On a slow machine the stream is read once or twice more.
        assert transactions <= 18
        assert len(ours) - transactions <= 72
        assert len(of_dbos) == 4


def test_an_outcome_takes_one_transaction_and_no_messages(
    postgres_url,
    model,  # noqa: F811
    statements,
    monkeypatch,
):
    from langchain_core.messages import AIMessage

    model.play(call("write_file", file_path="/note.md", content="A note."), "Done.")
    ours, options = statements[0], EngineOptions(concurrency=1, dead_after=30, max_steps=None)
    with LocalWorkspace(postgres_url) as workspace:
        add_agent(workspace, model="openai:outcome")
        calls = Calls(workspace, IN_PROCESS)
        with Engine(workspace, options, lambda run: None, lambda *_, **__: None):
            run_id = calls.start(Call(agent="helper", prompt="Go."))
            asyncio.run(calls.wait(run_id))
        ours.clear()
        loaded = []
        monkeypatch.setattr(AIMessage, "__init__", lambda self, **fields: loaded.append(fields))
        assert [file.path for file in calls.outcome(run_id).files] == ["/note.md"]
    assert sum(sql.startswith("BEGIN") for sql in ours) == 1
    assert not loaded
