"""What both kinds of database promise, and what is particular to PostgreSQL."""

import os
import signal
from contextlib import closing
from types import SimpleNamespace

import pytest

from dago_cli.core.errors import ConfigError, UnreachableError, WorkspaceError
from dago_cli.service.store import schema
from dago_cli.service.store.agents import AgentStore
from dago_cli.service.store.backup import back_up, restore
from dago_cli.service.store.database import timestamp
from dago_cli.service.store.location import open_database
from dago_cli.service.store.sealing import Sealer
from dago_cli.system.tasks import each
from tests.support.postgres import PASSWORD


def tick(database):
    with database.write() as db:
        return timestamp(db)


def test_writers_that_open_a_blank_database_together_take_turns(location):
    def ticks(_):
        with closing(open_database(location)) as database:
            return [tick(database) for _ in range(10)]

    assert len({moment for some in each(ticks, range(6)) for moment in some}) == 60


def test_a_failure_undoes_the_transactions_inside_it_too(location):
    with closing(open_database(location)) as database:
        before = tick(database)
        with pytest.raises(KeyError), database.write():
            tick(database)
            raise KeyError
        with database.read() as db:
            row = db.execute("SELECT latest, '100%' AS part, ? FROM clock", (b"\0",)).fetchone()
    assert (row["latest"], row[1], list(row)[2]) == (before, "100%", b"\0")


def test_a_read_keeps_its_view(location):
    with closing(open_database(location)) as one, closing(open_database(location)) as other:
        before = tick(one)
        tick_seen = "SELECT latest FROM clock"
        with one.read() as db:
            db.execute(tick_seen).fetchall()
            tick(other)
            assert db.execute(tick_seen).fetchone()[0] == before


@pytest.mark.parametrize(
    "url",
    [
        "mysql://me:hunter2@127.0.0.1/db",
        "postgresql://me:hun@ter2@127.0.0.1/db",
        "postgresql://me:hun/ter2@127.0.0.1/db",
        "postgresql://me:hun%ter2@127.0.0.1/db",
    ],
)
def test_a_wrong_url_is_refused_without_its_password(url):
    with pytest.raises(ConfigError) as caught:
        open_database(url)
    assert "ter2" not in f"{caught.value} {caught.value.__context__}"


@pytest.mark.slow
def test_postgresql_refuses_a_newer_schema_and_another_programs_tables(postgres):
    import psycopg

    for statement, reason in [
        (f"CREATE TABLE dago_schema AS SELECT {schema.VERSION + 1} AS version", "newer dago"),
        ("CREATE TABLE threads (yarn TEXT)", '"threads" already exists'),
    ]:
        url = postgres.new_database()
        with psycopg.connect(url, autocommit=True) as connection:
            connection.execute(statement)
            with pytest.raises(WorkspaceError, match=reason):
                tick(open_database(url))
            assert connection.execute("SELECT to_regclass('agents')").fetchone() == (None,)


@pytest.mark.slow
def test_a_restart_of_postgresql_is_an_error_only_while_it_lasts(
    postgres, postgres_url, monkeypatch
):
    monkeypatch.setattr("dago_cli.service.store.postgres.WAIT_SECONDS", 60)
    with closing(open_database(postgres_url)) as one, closing(open_database(postgres_url)) as idle:
        before = max(tick(one), tick(idle))
        postgres.stop()
        try:
            with monkeypatch.context() as outage, pytest.raises(UnreachableError) as caught:
                outage.setattr("dago_cli.service.store.postgres.WAIT_SECONDS", 3)
                tick(one)
        finally:
            postgres.start()
        assert one.name in caught.value.message and PASSWORD not in caught.value.message
        assert before < tick(idle) < tick(one)


@pytest.mark.slow
def test_a_crowd_waits_for_postgresql_instead_of_failing(postgres_url, monkeypatch):
    """Waits run out at once, but by this clock the database's last answer is never old."""
    monkeypatch.setattr(
        "dago_cli.service.store.postgres.time", SimpleNamespace(monotonic=lambda: 1000)
    )

    def work(number):
        with database.write() if number % 8 == 0 else database.read() as db:
            return db.execute("SELECT 1 FROM pg_sleep(0.2)").fetchone()[0]

    with closing(open_database(postgres_url)) as database:
        work(0)
        monkeypatch.setattr("dago_cli.service.store.postgres.WAIT_SECONDS", 0.1)
        assert sum(each(work, range(48), jobs=48)) == 48


def test_an_endless_query_is_stopped(location):
    endless = "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT count(*) FROM n"
    with closing(open_database(location)) as database:
        for transaction in (database.read, database.write):
            database.time_limit = 0.05
            with pytest.raises(WorkspaceError) as caught, transaction() as db:
                db.execute(endless)
            assert caught.value.status == 503
        database.time_limit = 30
        assert tick(database)


@pytest.mark.slow
def test_backups_and_restores_have_no_time_limit(location, tmp_path):
    with closing(open_database(tmp_path / "source.db")) as source:
        with source.write() as db:
            rows = ((str(number),) for number in range(30_000))
            db.executemany("INSERT INTO audit VALUES (?, NULL, 'run', 'agent', NULL)", rows)
        back_up(source, tmp_path / "first")
    with closing(open_database(location)) as database:
        database.time_limit = 0.001
        assert restore(database, tmp_path / "first", Sealer([]))["audit"] == 30_000
        assert back_up(database, tmp_path / "second")["audit"] == 30_001


@pytest.mark.slow
def test_deleting_an_agent_has_no_time_limit(location):
    with closing(open_database(location)) as database:
        agents = AgentStore(database)
        agent_id = agents.create({"name": "busy"}, {})[0].id
        with database.write() as db:
            db.executemany(
                "INSERT INTO threads (id, agent_id, status, created_at, updated_at)"
                " VALUES (?, ?, 'idle', '', '')",
                ((str(number), agent_id) for number in range(20_000)),
            )
        database.time_limit = 0.001
        agents.delete(agent_id, threads=True)
        database.time_limit = 30
        with database.read() as db:
            assert db.execute("SELECT count(*) FROM threads").fetchone()[0] == 0


@pytest.mark.slow
@pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals")
def test_a_frozen_postgres_is_given_up_on(postgres_url):
    with closing(open_database(postgres_url)) as database:
        database.time_limit = 1
        with pytest.raises(UnreachableError, match="no answer within"), database.read() as db:
            (backend,) = db.execute("SELECT pg_backend_pid()").fetchone()
            os.kill(backend, signal.SIGSTOP)
            try:
                db.execute("SELECT 1")
            finally:
                os.kill(backend, signal.SIGCONT)
        assert tick(database)
