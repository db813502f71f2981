"""What dago stores about threads stays readable."""

from pathlib import Path

import pytest

from dago_cli.core.errors import WorkspaceError
from dago_cli.providers.langsmith.pauses import PauseNote
from dago_cli.providers.local.workspace import LocalWorkspace
from dago_cli.system.disk import write_atomic
from tests.support.running import add_agent

SAMPLES = Path(__file__).parent / "samples"
NEWER = b'{"schema_version": 2}'


@pytest.fixture
def read_state():
    with LocalWorkspace() as workspace:
        threads = workspace.runs.threads
        thread = workspace.runs.create_thread(add_agent(workspace))
        threads.record(thread, "interrupted", values={})

        def read(content):
            threads.checkpoints(thread).with_name("state.json").write_bytes(content)
            return workspace.runs.thread(thread)

        yield read


def test_a_threads_state_in_version_1(read_state):
    thread = read_state((SAMPLES / "thread-state-v1.json").read_bytes())
    assert (thread.turn.response, thread.waiting) == ("I will.", {"i1": 1})
    assert thread.interrupts[0].calls[0].args == {"order": 1042}


@pytest.mark.parametrize(("content", "reason"), [(NEWER, "newer dago"), (b"{", "damaged")])
def test_a_state_that_cannot_be_read(read_state, content, reason):
    with pytest.raises(WorkspaceError, match=reason):
        read_state(content)


def test_the_note_of_a_pause():
    note = PauseNote("https://workspace.example", "thread")
    write_atomic(note.path, (SAMPLES / "pause-note-v1.json").read_bytes())
    assert note.read() == {"i1": 2}
    write_atomic(note.path, NEWER)
    with pytest.raises(WorkspaceError, match="newer dago"):
        note.read()
