"""An ignore file that is not UTF-8 stops whatever would act on the files that it names."""

from pathlib import Path

import pytest

from dago_cli.core.errors import ProjectError
from dago_cli.project.load.discover import find_projects
from dago_cli.project.write.editor import editing
from dago_cli.skills.changes import ProjectSkills
from tests.support.projects import make_project, skill, write_files

RULES = "# Café\nprivate*\n"
PRIVATE = {"skills/a/SKILL.md": skill("a"), "skills/a/private.txt": "Mine."}


@pytest.fixture(params=["cp1252", "utf-16", "utf-16-le"])
def rules(request):
    return RULES.encode(request.param)


@pytest.mark.parametrize("name", [".gitignore", ".dagoignore", "skills/a/.gitignore"])
def test_the_project_does_not_load(root, errors, rules, name):
    (error,) = errors(write_files(root, {**PRIVATE, name: rules}))
    assert error.path == name
    assert "not UTF-8" in error.message


def test_an_import_writes_nothing(dago, tmp_path, rules):
    skills = {f".claude/{path}": text for path, text in PRIVATE.items()}
    write_files(tmp_path / "shop", {"CLAUDE.md": "Be brief.", ".gitignore": rules, **skills})
    said = dago("import", "shop", "--dir", "new").exits(1).stderr
    assert ".gitignore" in said
    assert "not UTF-8" in said
    assert not Path("new").exists()


def test_an_ignored_file_is_not_taken_for_part_of_a_skill(root, rules):
    write_files(root, {**PRIVATE, ".gitignore": rules})
    with pytest.raises(ProjectError, match="gitignore"):
        ProjectSkills(root)
    with pytest.raises(ProjectError, match="gitignore"), editing(root, "test") as editor:
        editor.apply({"skills/a/private.txt": None}, {})
    assert (root / "skills/a/private.txt").exists()


def test_a_search_stops_only_for_a_file_over_a_project(tmp_path, rules):
    project = make_project(tmp_path / "private-bot")
    write_files(tmp_path, {"vendor/.gitignore": rules, "vendor/lib/a.c": ""})
    assert find_projects(tmp_path) == [project]
    write_files(tmp_path, {".gitignore": rules})
    with pytest.raises(ProjectError, match="gitignore"):
        find_projects(tmp_path)
