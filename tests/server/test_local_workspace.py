"""The database under the local workspace. tests/workspace has what all workspaces share."""

import os
import sqlite3
import stat
import subprocess
import sys
from contextlib import closing
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dago_cli.config.paths import local_database
from dago_cli.core.errors import (
    ConflictError,
    MissingExtraError,
    NotFoundError,
    WorkspaceError,
)
from dago_cli.providers.dago.in_process import LocalWorkspace
from dago_cli.service.store import database, schema, sqlite
from dago_cli.system.tasks import each
from tests.support.local_trees import LocalTrees
from tests.support.served import InProcess


@pytest.fixture
def local():
    with LocalWorkspace() as workspace:
        yield workspace


def create(workspace, files=None, name="triage"):
    return LocalTrees(workspace).create({"name": name}, files or {}, idempotency_key="")


def count(workspace, table):
    with workspace.database.read() as db:
        return db.execute(f"SELECT count(*) FROM {table}").fetchone()[0]


def test_nothing_is_created_before_the_first_call(local):
    assert LocalTrees(local).capabilities
    assert not local_database().parent.exists()


@pytest.mark.skipif(os.name == "nt", reason="no file modes")
def test_the_database_is_owner_only(local):
    create(local)
    assert stat.S_IMODE(local_database().stat().st_mode) == 0o600
    assert stat.S_IMODE(local_database().parent.stat().st_mode) == 0o700


def newer(path):
    with closing(sqlite3.connect(path)) as db:
        db.execute(f"PRAGMA user_version = {schema.VERSION + 1}")


def foreign(path):
    path.unlink()
    with closing(sqlite3.connect(path)) as db:
        db.execute("CREATE TABLE recipes (name)")


@pytest.mark.parametrize(
    ("spoil", "code"),
    [
        (newer, "newer_workspace"),
        (foreign, "corrupt_workspace"),
        (lambda path: path.write_text("not a database\n" * 99), "corrupt_workspace"),
        (lambda path: path.write_bytes(path.read_bytes()[:9000]), "corrupt_workspace"),
    ],
)
def test_an_unusable_file_is_named_and_left_alone(local, spoil, code):
    create(local)
    local.close()
    spoil(local_database())
    before = local_database().read_bytes()
    with pytest.raises(WorkspaceError) as caught:
        create(local)
    assert caught.value.code == code
    assert str(local_database()) in caught.value.message
    assert local_database().read_bytes() == before


def test_a_folder_in_the_place_of_the_file_is_explained(local):
    local_database().mkdir(parents=True)
    with pytest.raises(WorkspaceError, match=r"workspace\.db cannot be used"):
        LocalTrees(local).list()


def test_a_lock_that_is_never_released_is_explained(monkeypatch):
    monkeypatch.setattr(sqlite, "WAIT_SECONDS", 0.01)
    with LocalWorkspace() as holder, LocalWorkspace() as other:
        with holder.database.write(), pytest.raises(WorkspaceError, match="stayed locked"):
            create(other)
        assert create(other).name == "triage"


WORKER = """
import sys
from pathlib import Path
from dago_cli.service.store import sqlite
from dago_cli.providers.dago.in_process import LocalWorkspace

sqlite.PRAGMAS += ("synchronous = OFF",)
for line in sys.stdin:
    with LocalWorkspace(Path(line.strip())) as workspace:
        agent, _ = workspace.store.create({"name": "a"}, {"a": b"a"})
    print(agent.id, flush=True)
"""


def test_several_processes_can_be_the_first_to_open_it(tmp_path):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    workers = [subprocess.Popen([sys.executable, "-c", WORKER], **pipes) for _ in range(3)]
    try:
        for round_ in range(10):
            path = tmp_path / str(round_) / "workspace.db"
            for worker in workers:
                worker.stdin.write(f"{path}\n")
            made = {worker.stdout.readline().strip() for worker in workers}
            with LocalWorkspace(path) as workspace:
                assert {agent.id for agent in LocalTrees(workspace).list()} == made
            assert len(made) == 3
    finally:
        for worker in workers:
            worker.communicate()


def test_one_of_several_commits_on_the_same_parent_wins(local):
    agent = create(local)

    def attempt(number):
        with LocalWorkspace() as own:
            workspace = own if number % 2 else local
            try:
                return LocalTrees(workspace).commit(agent.id, {"a": b"a"}, parent=agent.tree.commit)
            except ConflictError:
                return None

    assert [*filter(None, each(attempt, range(8)))] == [LocalTrees(local).snapshot(agent.id).commit]


def test_times_follow_the_order_of_writes_when_the_clock_goes_back(local, monkeypatch):
    first = create(local)

    class Stopped(datetime):
        @classmethod
        def now(cls, tz=None):
            return datetime(2001, 1, 1, tzinfo=UTC)

    monkeypatch.setattr(database, "datetime", Stopped)
    assert first.created_at < create(local).created_at < create(local).created_at


def test_a_refused_write_changes_nothing(local):
    agent = create(local, {"a": b"a"})
    with pytest.raises(WorkspaceError, match="not a plain relative path"):
        LocalTrees(local).update(agent, {"name": "new"}, {"a": None, "../b": b"b"})
    assert LocalTrees(local).get(agent.id) == agent


CHANGES = st.dictionaries(st.sampled_from(["a", "b", "c/d"]), st.none() | st.binary(max_size=2))


@given(st.lists(CHANGES, max_size=6))
def test_every_commit_reads_back_as_it_was_written(tmp_path_factory, steps):
    with closing(InProcess(tmp_path_factory.getbasetemp())) as server:
        agents, agent = LocalTrees(server.workspace), create(server.workspace)
        commit, files = agent.tree.commit, {}
        expected = {commit: files}
        for changes in steps:
            commit = agents.commit(agent.id, changes, parent=commit)
            files = {path: data for path, data in (files | changes).items() if data is not None}
            expected[commit] = files
        assert {commit: agents.snapshot(agent.id, commit).files for commit in expected} == expected
        assert [c.hash for c in agents.commits(agent.id, limit=99)] == list(expected)[::-1]


def test_a_commit_stores_only_what_changed_and_agents_share_contents(local):
    files = {f"skills/{number}/SKILL.md": b"%d" % number for number in range(200)}
    first, second = create(local, files), create(local, files)
    for number in range(10):
        LocalTrees(local).commit(first.id, {"AGENTS.md": b"version %d" % number}, parent=None)
    assert (count(local, "entries"), count(local, "blobs")) == (410, 210)

    LocalTrees(local).delete(first.id)
    assert LocalTrees(local).get(second.id).tree.files == files
    assert [count(local, table) for table in ("entries", "blobs", "commits")] == [200, 200, 1]
    with pytest.raises(NotFoundError):
        LocalTrees(local).commits(first.id, limit=1)


def test_the_work_of_a_deploy_does_not_depend_on_the_other_agents(local):
    def steps():
        taken = []
        with local.database.write() as db:
            db.set_progress_handler(lambda: taken.append(1), 1)
            agent = create(local, {"a": b"a"})
            LocalTrees(local).commit(agent.id, {"a": b"b"}, parent=agent.tree.commit)
            LocalTrees(local).delete(
                LocalTrees(local).update(LocalTrees(local).get(agent.id), {"name": "b"}).id
            )
            db.set_progress_handler(None, 0)
        return len(taken)

    alone = steps()
    for number in range(200):
        create(local, {"a": b"%d" % number})
    assert steps() < alone * 1.2


def test_health_is_unknown_without_the_extra(local, monkeypatch):
    def check(registry, urls):
        raise MissingExtraError("MCP", "local")

    monkeypatch.setattr(type(local.registry), "check", check)
    tools = b'{"tools": [{"name": "a", "mcp_server_url": "https://localhost/mcp"}]}'
    able = {"name": "triage", "model": "openai:gpt-5.5"}
    with_tools = LocalTrees(local).create(able, {"tools.json": tools}, idempotency_key="")
    assert LocalTrees(local).health(with_tools.id) is None
    assert LocalTrees(local).health(LocalTrees(local).create(able, {}, idempotency_key="").id).ok
    assert not LocalTrees(local).health(create(local, {"tools.json": tools}).id).ok
