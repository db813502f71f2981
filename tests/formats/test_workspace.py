import sqlite3
from contextlib import closing
from pathlib import Path

from dago_cli.core.threads import ThreadQuery
from dago_cli.providers.local.workspace import LocalWorkspace

SAMPLE = Path(__file__).parent / "samples" / "workspace-v1.sql"


def test_version_1_opens_and_can_be_written_to(tmp_path):
    with closing(sqlite3.connect(tmp_path / "workspace.db")) as db:
        db.executescript(SAMPLE.read_text(encoding="utf-8"))

    with LocalWorkspace(tmp_path / "workspace.db") as workspace:
        agents = workspace.trees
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
