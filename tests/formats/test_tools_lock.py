from pathlib import Path

import pytest

from dago_cli.core.errors import DagoError
from dago_cli.mcp_servers.lock_file import LockedTool, read_lock, write_lock
from dago_cli.project.write.snapshot import FileSnapshot

SAMPLE = (Path(__file__).parent / "samples" / "tools-v1.lock").read_bytes()
SCHEMA = {"type": "object", "properties": {"query": {"type": "string"}}}
DESCRIPTION = "Search the notes.\nIt knows café."
TOOLS = (
    LockedTool(None, "https://notes.example/mcp?team=***", "search", DESCRIPTION, SCHEMA),
    LockedTool("staging", "https://staging.example/mcp", "search", "", {}),
)


def test_version_1_opens(tmp_path):
    (tmp_path / "tools.lock").write_bytes(SAMPLE)
    assert read_lock(tmp_path) == TOOLS


def test_the_same_tools_in_any_order_give_the_same_bytes(tmp_path):
    write_lock(tmp_path, reversed(TOOLS), FileSnapshot(tmp_path, []))
    assert (tmp_path / "tools.lock").read_bytes() == SAMPLE


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b'{"version": 2}', "has version 2"),
        (b"[]", "has no version"),
        (b'{"version": 1}', "no list of tools"),
        (b'{"version": 1, "tools": [{"url": "u"}]}', "`name` in tool 1"),
        (b"<<<<<<< ours\n", r"tools\.lock"),
    ],
)
def test_a_newer_or_damaged_lock_is_an_error_and_not_an_absent_one(tmp_path, content, cause):
    (tmp_path / "tools.lock").write_bytes(content)
    with pytest.raises(DagoError, match=cause):
        read_lock(tmp_path)


def test_a_lock_that_is_no_regular_file_is_not_opened(tmp_path):
    (tmp_path / "tools.lock").mkdir()
    with pytest.raises(DagoError, match=r"tools\.lock is not a regular file"):
        read_lock(tmp_path)


def test_a_lock_that_could_not_be_read_back_is_not_written(tmp_path):
    with pytest.raises(DagoError):
        write_lock(
            tmp_path,
            [LockedTool(None, "https://a.example", "a", "half \ud800", {})],
            FileSnapshot(tmp_path, []),
        )
    assert read_lock(tmp_path) is None
