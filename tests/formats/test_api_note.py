"""The note of which API an endpoint answered on."""

from pathlib import Path

import pytest

from dago_cli.core.target import Target
from dago_cli.providers.langsmith.routes import Route, candidates, recall, remember

SAMPLE = Path(__file__).parent / "samples" / "api-note-v1.json"
ROUTES = candidates(Target("https://smith.example.com"))


def test_version_1_is_read():
    assert recall(SAMPLE, ROUTES) == Route("https://smith.example.com/api", "deepagents")


def test_a_note_cannot_name_another_host():
    assert recall(SAMPLE, candidates(Target("https://other.example.com"))) is None


@pytest.mark.parametrize("content", [b"", b"[]", b"\xff{", b'{"version": 1, "api": []}'])
def test_a_damaged_note_is_replaced(tmp_path, content):
    note = tmp_path / "note.json"
    note.write_bytes(content)
    assert recall(note, ROUTES) is None
    remember(note, ROUTES[1])
    assert recall(note, ROUTES) == ROUTES[1]


def test_a_newer_note_is_neither_used_nor_replaced(tmp_path):
    note, newer = tmp_path / "note.json", SAMPLE.read_text().replace('"version": 1', '"version": 2')
    note.write_text(newer)
    assert recall(note, ROUTES) is None
    remember(note, ROUTES[0])
    assert note.read_text() == newer
