import contextlib
import os
import subprocess
from pathlib import Path

import pytest

from dago_cli.commands import main
from dago_cli.core.errors import DagoError
from dago_cli.core.runs import Text
from dago_cli.ui.output import Output
from dago_cli.ui.transcript import LiveTranscript
from tests.support import cli
from tests.support.projects import make_project

full_disk = pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")


def closed_pipe():
    reader, writer = os.pipe()
    os.close(reader)
    return os.fdopen(writer, "w")


def test_a_closed_pipe_does_not_stop_a_command(served, tmp_path):
    make_project(tmp_path)
    with (
        closed_pipe() as out,
        closed_pipe() as err,
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
    ):
        assert main.run(["deploy", "--debug"]) == 0
    assert len(served.agents) == 1


def test_a_stream_ends_when_its_reader_has_gone():
    with closed_pipe() as out:
        transcript = LiveTranscript(Output(stdout=out))
        transcript.show(Text("One line.\n", True))
        with pytest.raises(DagoError, match="nothing takes the output"):
            transcript.show(Text("Another.\n", False))


@full_disk
@pytest.mark.slow
@pytest.mark.parametrize("args", ["--help", "--version", "plan --help", "validate --json"])
def test_a_process_ends_in_its_own_words(tmp_path, monkeypatch, args):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    make_project(tmp_path)
    command = cli.command_line(*args.split())
    with Path("/dev/full").open("w") as full:
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.stderr == "Error: Could not write the output: No space left on device.\n"
    assert done.returncode == 1
    with closed_pipe() as pipe:
        assert subprocess.run(command, stdout=pipe, stderr=subprocess.PIPE).stderr == b""
