"""What an operator sees of a replica: its readiness, the causes in its log, and its metrics."""

import json
import sqlite3
from contextlib import closing

import pytest

from dago_cli.core.secret import Secret
from dago_cli.service import readiness
from dago_cli.service.causes import cause_of
from dago_cli.service.store.sealing import Sealer
from dago_cli.service.store.servers import ServerStore
from tests.support.postgres import PASSWORD
from tests.support.waiting import until


@pytest.fixture
def ask(in_process, monkeypatch):
    """Gives the status of a request, and the cause in its line of the log."""
    monkeypatch.setattr(readiness, "FRESH_SECONDS", 0)

    def ask(path="/readyz"):
        in_process.log.clear()
        reply = in_process.call("GET", path)
        assert PASSWORD not in str([reply, in_process.log])
        return reply.status, json.loads(in_process.log[-1]).get("cause")

    return ask


@pytest.mark.parametrize(
    ("harm", "cure", "cause"),
    [
        ("query_only = ON", "query_only = OFF", "attempt to write a readonly database"),
        ("max_page_count = 1", "max_page_count = 100000", "database or disk is full"),
    ],
)
def test_a_database_that_takes_no_write_is_not_ready(in_process, ask, harm, cure, cause):
    with in_process.workspace.database.read() as db:
        pass
    db.execute("VACUUM")
    db.execute(f"PRAGMA {harm}")
    assert ask() == (503, cause)
    db.execute(f"PRAGMA {cure}")
    until(lambda: ask() == (200, None))
    assert not db.execute("SELECT * FROM blobs").fetchall()


def test_a_locked_database_is_not_waited_for(in_process, ask, monkeypatch, tmp_path):
    in_process.move_to(tmp_path / "locked.db")
    until(lambda: ask() == (200, None))
    monkeypatch.setattr(readiness, "WAIT_SECONDS", 0.1)
    with closing(sqlite3.connect(in_process.workspace.database.path)) as other:
        other.execute("BEGIN IMMEDIATE")
        assert ask() == (503, "the database did not answer within 0.1 seconds")
    until(lambda: ask() == (200, None))


def test_a_replica_whose_secret_key_was_rotated_away_is_not_ready(in_process, ask):
    store = ServerStore(in_process.workspace.database, Sealer([Secret("k" * 32)]))
    store.create("crm", "https://crm.example/mcp", {"X-Token": Secret(PASSWORD)}, "headers")
    status, cause = ask()
    assert (status, cause.split()[0]) == (503, "wrong_secret_key")


@pytest.mark.slow
def test_postgres_is_not_ready_while_it_is_read_only(in_process, ask, postgres_url):
    import psycopg

    in_process.move_to(postgres_url)
    until(lambda: ask() == (200, None))
    change = f"ALTER DATABASE {postgres_url.rpartition('/')[2]} SET default_transaction_read_only"
    with psycopg.connect(postgres_url, autocommit=True) as admin:
        admin.execute(f"{change} = on")
        in_process.workspace.database.close()
        until(lambda: ask() == (503, "cannot execute INSERT in a read-only transaction"))
        admin.execute(f"{change} = off")
    until(lambda: ask() == (200, None))


def test_a_failed_request_is_logged_with_its_cause(in_process, ask):
    with in_process.workspace.database.write() as db:
        db.execute("ALTER TABLE agents RENAME TO lost")
    assert ask("/v1/fleet/agents") == (500, "no such table: agents")
    assert ask("/v1/fleet/nothing") == (404, None)


def test_a_cause_quotes_no_text_that_may_be_a_secret():
    with pytest.raises(ValueError) as caught:
        int(PASSWORD)
    assert cause_of(caught.value).startswith("ValueError at test_monitoring.py:")
    assert cause_of(sqlite3.IntegrityError(PASSWORD)) == "IntegrityError"
