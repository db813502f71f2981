"""dago behind a real PgBouncer on loopback."""

import contextlib
import os
import shutil
import socket
import subprocess

import pytest

from dago_cli.service.store.database import timestamp
from dago_cli.service.store.location import open_database
from tests.support.cluster import SECRET_KEY
from tests.support.postgres import PASSWORD
from tests.support.waiting import until

PROGRAM = shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not PROGRAM or os.name == "nt", reason="PgBouncer is not installed"),
]


@contextlib.contextmanager
def pooled(folder, postgres, url, settings):
    """The URL of the same database through PgBouncer."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    users, config, log = folder / "users.txt", folder / "pgbouncer.ini", folder / "pgbouncer.log"
    users.write_text(f'"dago" "{PASSWORD}"\n')
    config.write_text(
        f"[databases]\n* = host=127.0.0.1 port={postgres.port}\n"
        f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
        f"auth_type = plain\nauth_file = {users}\n{settings}\n"
    )
    user = ["--user", "nobody"] if os.geteuid() == 0 else []  # it refuses to run as root
    with (
        log.open("wb") as errors,
        subprocess.Popen([PROGRAM, *user, config], stderr=errors) as process,
    ):
        try:
            until(lambda: "process up" in log.read_text() or process.poll() is not None)
            assert process.poll() is None, log.read_text()
            yield url.replace(f":{postgres.port}/", f":{port}/")
        finally:
            process.kill()


@pytest.mark.parametrize("setting", ["", "server_round_robin = 1", "default_pool_size = 1"])
def test_transaction_mode_is_refused_before_any_write(
    dago, tmp_path, postgres, postgres_url, monkeypatch, setting
):
    import psycopg

    monkeypatch.setenv("DAGO_SECRET_KEY", SECRET_KEY)
    with pooled(tmp_path, postgres, postgres_url, f"pool_mode = transaction\n{setting}") as url:
        if "round_robin" in setting:  # it needs several sessions to choose from
            with contextlib.ExitStack() as stack:
                for _ in range(3):
                    stack.enter_context(psycopg.connect(url)).execute("SELECT 1")
        said = dago("serve", "--port", "0", "--database", url).exits(1).stderr
    assert "transaction mode" in said and "pool_mode = session" in said and PASSWORD not in said
    assert not open_database(postgres_url).exists()


def test_session_mode_works(tmp_path, postgres, postgres_url):
    with (
        pooled(tmp_path, postgres, postgres_url, "pool_mode = session") as url,
        contextlib.closing(open_database(url)) as database,
    ):
        moments = set()
        for _ in range(20):  # enough for the statements to be prepared
            with database.write() as db:
                moments.add(timestamp(db))
    assert len(moments) == 20
