from pathlib import Path

import pytest

from dago_cli.core.errors import DagoError
from dago_cli.project.write.editor import editing
from tests.support.projects import make_project

SAMPLE = (Path(__file__).parent / "samples/writing-steps-v1.json").read_text()


def interrupted(folder, steps):
    staged = {".dago-writing/steps.json": steps, ".dago-writing/0": "", ".dago-writing/1": "New."}
    return make_project(folder, {"AGENTS.md": "x", "skills/a/old.md": "x", **staged})


def test_version_1_is_finished(tmp_path):
    with editing(interrupted(tmp_path, SAMPLE), "pull None") as editor:
        assert editor.finished == ["AGENTS.md", "skills/a/old.md"]
    assert {path.name for path in tmp_path.iterdir()} == {"AGENTS.md", "agent.json"}
    assert (tmp_path / "AGENTS.md").read_text() == "New."


def test_a_newer_version_is_left_alone(tmp_path):
    interrupted(tmp_path, SAMPLE.replace('"schema_version": 1', '"schema_version": 2'))
    with pytest.raises(DagoError, match="newer dago"), editing(tmp_path, "pull None"):
        pass
    assert (tmp_path / ".dago-writing/1").exists()
