"""dago.kept."""

from pathlib import Path

import pytest

from tests.support.projects import make_project

SAMPLE = (Path(__file__).parent / "samples" / "kept-v1.json").read_text()


@pytest.mark.parametrize(
    ("content", "code", "words"),
    [
        (SAMPLE, 0, "Kept as it was pulled"),
        (SAMPLE.replace('"schema_version": 1', '"schema_version": 2'), 1, "A newer dago"),
        ('{"schema_version": 1, "files": []}', 1, "damaged"),
    ],
)
def test_only_version_1_is_read(dago, tmp_path, content, code, words):
    make_project(tmp_path, {"dago.kept": content}, backend={"type": "cluster"})
    assert words in dago("validate").exits(code).stderr
