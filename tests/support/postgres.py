"""A real PostgreSQL server in a scratch folder, on loopback.

Mark a test that takes `postgres_url` as slow. One that takes `location` runs on both databases.
"""

import itertools
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest

PASSWORD = "test-database-password"


def programs():
    """The folder of PostgreSQL's programs, which Debian keeps off the PATH."""
    found = shutil.which("initdb") or max(
        Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None
    )
    return Path(found).resolve().parent if found else None


class Postgres:
    def __init__(self, *, fsync=False):
        self._settings = f"-c listen_addresses=127.0.0.1 -c unix_socket_directories= -c {fsync=}"
        self._numbers = itertools.count(1)
        # PostgreSQL refuses to run as root.
        self._user = "nobody" if os.name == "posix" and os.geteuid() == 0 else None

    def __enter__(self):
        self._folder = Path(tempfile.mkdtemp(prefix="dago-postgres-"))
        if self._user:
            shutil.chown(self._folder, self._user)
        (self._folder / "password").write_text(PASSWORD)
        self._run("initdb", "-Udago", "-Apassword", "--pwfile=password", "-EUTF8", "--no-sync")
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.start()
        return self

    def __exit__(self, *_):
        try:
            self.stop()
        finally:
            shutil.rmtree(self._folder, ignore_errors=True)

    def start(self):
        self._run("pg_ctl", "start", "--log=log", "-o", f"-p {self.port} {self._settings}")

    def stop(self):
        """As in a crash: no transaction finishes, and the next start recovers from the log."""
        self._run("pg_ctl", "stop", "--mode=immediate")

    def url(self, name):
        return f"postgresql://dago:{PASSWORD}@127.0.0.1:{self.port}/{name}"

    def new_database(self):
        """The URL of an empty one."""
        import psycopg

        name = f"dago_{next(self._numbers)}"
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url(name)

    def _run(self, program, *arguments):
        done = subprocess.run(
            [programs() / program, *arguments, "--pgdata=data"],
            cwd=self._folder,
            user=self._user,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture(scope="session")
def postgres():
    if programs() is None:
        pytest.skip("PostgreSQL is not installed")
    with Postgres() as server:
        yield server


@pytest.fixture
def postgres_url(postgres):
    return postgres.new_database()


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.slow)])
def location(request, tmp_path_factory):
    """Where to open a LocalWorkspace, once for each kind of database."""
    if request.param == "sqlite":
        return tmp_path_factory.mktemp("workspace") / "workspace.db"
    return request.getfixturevalue("postgres_url")
