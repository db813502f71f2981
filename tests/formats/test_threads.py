"""What dago stores about threads stays readable."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from filelock import FileLock

from dago_cli.config.paths import local_database
from dago_cli.core.errors import WorkspaceError
from dago_cli.core.runs import Interrupt, pause_id
from dago_cli.core.threads import ThreadQuery
from dago_cli.ops.conversation import Conversation
from dago_cli.providers.dago.in_process import LocalWorkspace
from dago_cli.providers.langsmith.runs import PauseNote
from dago_cli.system.disk import write_atomic
from tests.support.model_server import call
from tests.support.running import _servers, model, said_by_tools  # noqa: F401

SAMPLES = Path(__file__).parent / "samples"
NEWER = b'{"schema_version": 2}'


@pytest.fixture
def folder():
    """That of a thread in a workspace of format 1. It waits to edit /memories/order.md."""
    shutil.copytree(SAMPLES / "threads-v1", local_database().parent)
    for dump in list(local_database().parent.rglob("*.sql")):
        with closing(sqlite3.connect(dump.with_suffix(".db"))) as db:
            db.executescript("PRAGMA synchronous = OFF;" + dump.read_text(encoding="utf-8"))
    return next(local_database().with_name("workspace-threads").iterdir())


@pytest.fixture
def workspace(folder):
    with LocalWorkspace() as opened:
        yield opened


def test_a_paused_thread_of_format_1_moves_into_the_database_and_goes_on(folder, workspace, model):  # noqa: F811
    (thread,) = workspace.threads.list(ThreadQuery()).threads
    assert (thread.status, thread.prompt) == ("paused", "Close order 1042.")
    assert [waiting.name for waiting in thread.waiting] == ["edit_file"]
    assert not folder.parent.exists()
    assert (folder.parent.with_name("workspace-format-1-threads") / folder.name).is_dir()
    assert workspace.memory.list(thread.agent_id) == []  # the file was the thread's own

    model.play(None, None, call("read_file", file_path="/memories/order.md"), said_by_tools)
    result = Conversation.join(workspace.runs, thread.id, thread.agent_id).decide(True)
    assert "Order 1042 is closed." in result.response
    assert model.asks[-1].prompts == ["Close order 1042."]
    assert [entry.kind for entry in workspace.threads.transcript(thread.id).entries] == [
        *("prompt", "call", "result", "reply", "call"),
        *("approved", "result", "call", "result", "reply"),
    ]


def test_a_threads_state_in_version_1(folder, workspace):
    shutil.copyfile(SAMPLES / "thread-state-v1.json", folder / "state.json")
    thread = workspace.runs.thread(folder.name)
    assert (thread.turn.response, thread.waiting) == ("I will.", {"i1": 1})
    assert thread.interrupts[0].calls[0].args == {"order": 1042}


@pytest.mark.parametrize(
    ("name", "content"),
    [("state.json", NEWER), ("state.json", b"{"), ("checkpoints.db", b"?" * 999)],
)
def test_files_that_cannot_be_read_are_left_and_stop_nothing_else(folder, workspace, name, content):
    (folder / name).write_bytes(content)
    thread = workspace.runs.thread(folder.name)
    assert thread.status == "failed" and str(folder) in thread.error
    assert (folder / name).read_bytes() == content


def test_the_migration_waits_for_a_run_of_the_older_dago(folder, workspace):
    with FileLock(folder / "lock"), pytest.raises(WorkspaceError, match="older dago is running"):
        workspace.runs.thread(folder.name)
    assert not [*local_database().parent.glob("*-format-*")]
    assert workspace.runs.thread(folder.name).status == "paused"


def test_a_workspace_of_format_2_opens_whole(tmp_path, model):  # noqa: F811
    with closing(sqlite3.connect(tmp_path / "workspace.db")) as db:
        dump = (SAMPLES / "workspace-v2.sql").read_text(encoding="utf-8")
        db.executescript(f"PRAGMA synchronous = OFF; {dump}")
    with LocalWorkspace(tmp_path / "workspace.db") as workspace:
        (thread,) = workspace.threads.list(ThreadQuery(status="paused")).threads
        agent = thread.agent_id
        (live,) = workspace.schedules.list(agent)
        assert (live.schedule.timezone, live.last_thread_id) == ("Europe/Berlin", thread.id)
        (row,) = workspace.usage.rows(agent, since=thread.created_at)
        assert (row.runs, row.usage[0].input_tokens) == (1, 200)
        assert workspace.pausing.is_paused(agent)
        workspace.pausing.resume(agent)
        assert Conversation.join(workspace.runs, thread.id, agent).decide(True).error is None
        assert workspace.memory.read(agent, "/memories/order.md") == b"Order 1042 is closed."
        assert workspace.threads.transcript(thread.id).entries[0].by == "sample"


def test_the_note_of_a_pause():
    note = PauseNote("https://workspace.example", "thread")
    write_atomic(note.path, (SAMPLES / "pause-note-v1.json").read_bytes())
    assert note.read() == (pause_id([Interrupt("i1")]), {"i1": 2})
    write_atomic(note.path, NEWER)
    with pytest.raises(WorkspaceError, match="newer dago"):
        note.read()
