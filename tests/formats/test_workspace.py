import os
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from dago_cli.core.errors import WorkspaceError
from dago_cli.core.threads import ThreadQuery
from dago_cli.providers.dago.in_process import LocalWorkspace
from tests.support.local_trees import LocalTrees

SAMPLE = Path(__file__).parent / "samples" / "workspace-v1.sql"


def test_version_1_opens_and_can_be_written_to(tmp_path):
    with closing(sqlite3.connect(tmp_path / "workspace.db")) as db:
        db.executescript(SAMPLE.read_text(encoding="utf-8"))

    with LocalWorkspace(tmp_path / "workspace.db") as workspace:
        agents = LocalTrees(workspace)
        [summary] = agents.list(name="TRI")
        assert [agent.name for agent in agents.list(archived=True)] == ["Retired"]
        assert summary.settings == {
            "name": "Triage",
            "model": "openai:gpt-5.5",
            "permissions.visibility": "user",
            "extras.dago_deployment_id": "0123456789abcdef0123456789abcdef",
        }
        tree = agents.get(summary.id).tree
        assert tree.links == {"skills/shared"}
        assert tree.files == {
            "AGENTS.md": b"Be kind.\n",
            "logo.png": b"\x89PNG\0",
            "skills/shared/SKILL.md": b"Help.\n",
        }
        [server] = workspace.registry.list()
        assert (server.name, server.headers["Authorization"].value) == ("docs", "Bearer sample")
        [thread] = workspace.threads.list(ThreadQuery(agent_id=summary.id, tests=True)).threads
        assert (thread.status, thread.test) == ("idle", True)

        agents.commit(summary.id, {"logo.png": None}, parent=tree.commit)
        *_, first = commits = agents.commits(summary.id, limit=10)
        assert len(commits) == 3
        assert agents.snapshot(summary.id, first.hash).files == {
            "AGENTS.md": b"Be brief.\n",
            "notes.md": b"Old.\n",
        }


def write_version_1(path):
    """The connection stays open, so that the last change is only in the write-ahead log."""
    db = sqlite3.connect(path, isolation_level=None)
    db.executescript(SAMPLE.read_text(encoding="utf-8"))
    db.executescript("PRAGMA journal_mode = WAL; UPDATE mcp_servers SET name = 'logged'")
    return closing(db)


def test_a_migration_keeps_a_whole_private_copy_and_replaces_no_earlier_one(tmp_path, caplog):
    earlier, copy = tmp_path / "workspace-format-1.db", tmp_path / "workspace-format-1-2.db"
    earlier.write_bytes(b"Earlier.")
    with write_version_1(tmp_path / "workspace.db") as old:
        before = list(old.iterdump())
        for _ in range(2):
            with LocalWorkspace(tmp_path / "workspace.db") as workspace:
                assert workspace.registry.list()[0].name == "logged"
    assert {*tmp_path.glob("*-format-*")} == {earlier, copy}
    assert caplog.text.count(str(copy)) == 1
    assert earlier.read_bytes() == b"Earlier."
    assert os.name == "nt" or copy.stat().st_mode & 0o777 == 0o600
    with closing(sqlite3.connect(copy)) as db:
        assert list(db.iterdump()) == before
        assert db.execute("PRAGMA user_version").fetchone() == (1,)


def test_nothing_is_migrated_if_no_copy_can_be_made(tmp_path):
    (tmp_path / ".workspace-format-1.partial").mkdir()
    with write_version_1(tmp_path / "workspace.db") as old:
        workspace = LocalWorkspace(tmp_path / "workspace.db")
        with workspace, pytest.raises(WorkspaceError, match="cannot first copy"):
            workspace.agents.list()
        assert old.execute("PRAGMA user_version").fetchone() == (1,)


def test_a_new_workspace_needs_no_copy(tmp_path):
    with LocalWorkspace(tmp_path / "workspace.db") as workspace:
        workspace.agents.list()
    assert not [*tmp_path.glob("*-format-*")]
