"""What an operator sees of a replica: its readiness, the causes in its log, and its metrics."""

import json
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta
from math import isnan

import pytest

from dago_cli.core.secret import Secret
from dago_cli.server.telemetry import Telemetry
from dago_cli.service import readiness
from dago_cli.service.error_causes import cause_of
from dago_cli.service.runs import RunService
from dago_cli.service.store.database import as_text
from dago_cli.service.store.sealing import Sealer
from dago_cli.service.store.servers import ServerStore
from dago_cli.service.store.webhooks import WebhookStore
from dago_cli.wire.runs import RunRequest
from tests.support.postgres import PASSWORD
from tests.support.running import add_agent
from tests.support.waiting import until


@pytest.fixture
def ask(own_in_process, monkeypatch):
    """Gives the status of a request, and the cause in its line of the log."""
    monkeypatch.setattr(readiness, "FRESH_SECONDS", 0)

    def ask(path="/readyz"):
        own_in_process.log.clear()
        reply = own_in_process.call("GET", path)
        assert PASSWORD not in str([reply, own_in_process.log])
        return reply.status, json.loads(own_in_process.log[-1]).get("cause")

    return ask


@pytest.mark.parametrize(
    ("harm", "cure", "cause"),
    [
        ("query_only = ON", "query_only = OFF", "attempt to write a readonly database"),
        ("max_page_count = 1", "max_page_count = 100000", "database or disk is full"),
    ],
)
def test_a_database_that_takes_no_write_is_not_ready(own_in_process, ask, harm, cure, cause):
    with own_in_process.workspace.database.read() as db:
        pass
    db.execute("VACUUM")
    db.execute(f"PRAGMA {harm}")
    assert ask() == (503, cause)
    db.execute(f"PRAGMA {cure}")
    until(lambda: ask() == (200, None))
    assert not db.execute("SELECT * FROM blobs").fetchall()


def test_a_locked_database_is_not_waited_for(own_in_process, ask, monkeypatch, tmp_path):
    own_in_process.move_to(tmp_path / "locked.db")
    until(lambda: ask() == (200, None))
    monkeypatch.setattr(readiness, "WAIT_SECONDS", 0.1)
    with closing(sqlite3.connect(own_in_process.workspace.database.path)) as other:
        other.execute("BEGIN IMMEDIATE")
        assert ask() == (503, "the database did not answer within 0.1 seconds")
    until(lambda: ask() == (200, None))


def test_a_replica_whose_secret_key_was_rotated_away_is_not_ready(own_in_process, ask):
    store = ServerStore(own_in_process.workspace.database, Sealer([Secret("k" * 32)]))
    store.create("crm", "https://crm.example/mcp", {"X-Token": Secret(PASSWORD)}, "headers")
    status, cause = ask()
    assert (status, cause.split()[0]) == (503, "wrong_secret_key")


def test_a_replica_that_cannot_open_a_webhook_is_not_ready(own_in_process, ask):
    store = WebhookStore(own_in_process.workspace.database, Sealer([Secret("k" * 32)]))
    store.add("https://hooks.example/dago", [], "standard")
    status, cause = ask()
    assert (status, cause.split()[0]) == (503, "wrong_secret_key")


@pytest.mark.slow
def test_postgres_is_not_ready_while_it_is_read_only(own_in_process, ask, postgres_url):
    import psycopg

    own_in_process.move_to(postgres_url)
    until(lambda: ask() == (200, None))
    change = f"ALTER DATABASE {postgres_url.rpartition('/')[2]} SET default_transaction_read_only"
    with psycopg.connect(postgres_url, autocommit=True) as admin:
        admin.execute(f"{change} = on")
        own_in_process.workspace.database.close()
        until(lambda: ask() == (503, "cannot execute INSERT in a read-only transaction"))
        admin.execute(f"{change} = off")
    until(lambda: ask() == (200, None))


def test_a_failed_request_is_logged_with_its_cause(own_in_process, ask):
    with own_in_process.workspace.database.write() as db:
        db.execute("ALTER TABLE agents RENAME TO lost")
    assert ask("/v1/dago/agents") == (503, "no such table: agents")
    assert ask("/v1/dago/nothing") == (404, None)


def test_a_cause_quotes_no_text_that_may_be_a_secret():
    with pytest.raises(ValueError) as caught:
        int(PASSWORD)
    assert cause_of(caught.value).startswith("ValueError at test_monitoring.py:")
    assert cause_of(sqlite3.IntegrityError(PASSWORD)) == "IntegrityError"


@pytest.mark.slow
def test_metrics_show_tokens_the_backlog_and_a_failing_database(local, model):
    from dago_cli.server.engine_metrics import make_engine
    from dago_cli.service.engine.queue import EngineOptions

    log = []
    telemetry = Telemetry(log.append)
    value = telemetry.registry.get_sample_value
    agent = add_agent(local, model="openai:metered")  # a model is bound to its event loop
    with make_engine(local, EngineOptions(concurrency=1, dead_after=30, max_steps=None), telemetry):
        thread = local.runs.create_thread(agent)
        RunService(local).submit(RunRequest(thread_id=thread, prompt="Go."))
        until(lambda: value("dago_runs_total", {"status": "completed"}))
    (used,) = local.threads.transcript(thread).runs[0].usage
    for kind, tokens in (("input", used.input_tokens), ("output", used.output_tokens)):
        assert value("dago_tokens_total", {"model": used.model, "kind": kind}) == tokens > 0
    assert value("dago_oldest_run_seconds") == value("dago_approvals_waiting") == 0
    assert value("dago_ticks_dropped_total", {"reason": "missed"}) == 0

    yesterday = as_text(datetime.now(UTC) - timedelta(days=1))
    with local.database.write() as db:
        db.execute("UPDATE runs SET ended_at = NULL, created_at = ?", (yesterday,))
        db.execute("UPDATE threads SET status = 'paused'")
    assert value("dago_oldest_run_seconds") >= 86_400
    assert value("dago_approvals_waiting") == value("dago_runs_queued") == 1
    assert value("dago_database_errors_total") == 0

    with local.database.write() as db:
        db.execute("ALTER TABLE threads RENAME TO lost")
    assert value("dago_database_errors_total") >= 1
    assert isnan(value("dago_approvals_waiting"))
