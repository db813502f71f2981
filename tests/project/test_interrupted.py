"""After a kill in the middle of a pull or an import, the same command finishes the job."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from dago_cli.project.own_files import JOURNAL
from dago_cli.project.write.editor import editing
from tests.support.projects import skill, write_files

pytestmark = pytest.mark.slow

OLD = {"skills/a/SKILL.md": skill("a"), "skills/a/notes.md": "Notes.\n"}
THEIRS = {
    "AGENTS.md": "Theirs.\n",
    "skills/b/SKILL.md": skill("b"),
    "skills/b/.hidden": "Needs a line in .dagoignore.\n",
    "subagents/s/AGENTS.md": "---\ndescription: Looks.\n---\n\nGo.\n",
}


@pytest.fixture
def moments(dago, tmp_path_factory, monkeypatch):
    """Run a command, and copy the folder before each change: what a kill there would leave."""

    def run(folder, *args):
        copies, last = [], [None]

        def copying(change):
            def changed(*given, **options):
                if folder.exists() and (now := sorted(folder.rglob("*"))) != last[0]:
                    last[0] = now
                    copies.append(tmp_path_factory.mktemp("killed"))
                    shutil.copytree(folder, copies[-1], dirs_exist_ok=True)
                return change(*given, **options)

            return changed

        with monkeypatch.context() as patch:
            for name in ("replace", "unlink", "rmdir"):
                patch.setattr(os, name, copying(getattr(os, name)))
            dago(*args, "--dir", folder).ok()
        return copies

    return run


@pytest.fixture
def behind(dago, served, root):
    """A project whose agent was edited elsewhere."""
    agent_id = dago("deploy", "--dir", write_files(root, OLD), "--json").ok().json["agent_id"]
    served.edit(agent_id, THEIRS | dict.fromkeys(OLD), {"description": "Theirs."})
    return root


def contents(folder):
    return {p.relative_to(folder): p.is_file() and p.read_bytes() for p in folder.rglob("*")}


def half_way(copies):
    """AGENTS.md has been pulled, and agent.json has not."""
    return next(copy for copy in copies if (copy / "AGENTS.md").read_text() == "Theirs.\n")


def test_pull_is_finished_from_any_moment(dago, moments, behind):
    copies = moments(behind, "pull")
    assert len(copies) > 10
    for copy in copies:
        dago("pull", "--dir", copy).ok()
        assert contents(copy) == contents(behind)


@pytest.mark.parametrize("command", [["import", "export"], ["pull", "made"]])
def test_a_new_project_is_finished_from_any_moment(
    dago, served, moments, tmp_path, monkeypatch, command
):
    for module in ("commands.import_", "project.write.folder"):
        monkeypatch.setattr(f"dago_cli.{module}.new_deployment_id", lambda: "id1")
    write_files(tmp_path / "export", THEIRS | {"config.json": {"name": "made"}})
    served.add_agent("made", THEIRS)
    folder = tmp_path / "new"
    copies = moments(folder, *command)
    assert len(copies) > 10
    for copy in copies:
        # Once the last list is gone, the command has made its report.
        reported = not list(copy.glob(f"{JOURNAL}/*.json")) and (copy / "agent.json").exists()
        files = dago(*command, "--dir", copy, "--json").ok().json["files"]
        assert reported or "AGENTS.md" in str(files)
        assert contents(copy) == contents(folder)


def test_half_a_pull_is_never_deployed(dago, served, moments, behind):
    copy = half_way(moments(behind, "pull"))
    assert "stopped half way" in dago("deploy", "--overwrite", "--dir", copy).exits(1).stderr


def test_an_edit_made_after_the_kill_is_kept(dago, moments, behind):
    copy = half_way(moments(behind, "pull"))
    write_files(copy, {"skills/b/SKILL.md": skill("b", "Mine.\n")})
    assert dago("pull", "--dir", copy, "--json").exits(4).json["conflicts"] == ["skills/b/SKILL.md"]
    assert "Mine." in (copy / "skills/b/SKILL.md").read_text()


def test_a_file_restored_after_the_kill_is_pulled_again(dago, moments, behind):
    before = (behind / "AGENTS.md").read_bytes()
    copy = write_files(half_way(moments(behind, "pull")), {"AGENTS.md": before})
    dago("pull", "--dir", copy).ok()
    assert contents(copy) == contents(behind)


def test_a_run_in_progress_is_not_taken_for_a_killed_one(dago, behind):
    with editing(behind, "other") as editor:
        editor.apply({"skills/a/notes.md": b"Other.\n"}, {})
        assert "Another dago is writing" in dago("pull", "--dir", behind).exits(4).stderr


@pytest.mark.parametrize("path", ["../outside", ".git/config", "Makefile"])
def test_a_list_of_steps_reaches_only_the_projects_files(dago, root, path):
    batch = {
        "name": "",
        "creates": False,
        "steps": [[path, None, False]],
        "changed": [],
        "kept": [],
    }
    steps = json.dumps({"schema_version": 1, **batch})
    write_files(root, {f"{JOURNAL}/steps.json": steps, f"{JOURNAL}/0": "x"})
    dago("pull", "--dir", root).exits(1)
    assert not (root / path).exists()


KILLED = """
import os, sys
from dago_cli.launcher import main
replace = os.replace
def killing(source, target):
    if str(target).endswith("SKILL.md"):
        os.kill(os.getpid(), 9)
    replace(source, target)
os.replace = killing
main()
"""


def test_a_killed_process_leaves_no_lock_behind(dago, tmp_path):
    write_files(tmp_path / "export", THEIRS | {"config.json": {"name": "made"}})
    assert subprocess.run([sys.executable, "-c", KILLED, "import", "export"]).returncode
    assert Path("made/AGENTS.md").exists()
    dago("import", "export").ok()
    assert not Path("made", JOURNAL).exists()
