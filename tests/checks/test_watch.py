"""`dago test --draft --watch`."""

import json
import queue
import signal
import subprocess
import sys
import threading

import pytest

from dago_cli.checks import watcher
from dago_cli.checks.watcher import Watcher
from tests.support.cli import command_line
from tests.support.projects import git, make_project, skill, write_files
from tests.support.waiting import until

CHECKS = '[[check]]\nname = "echoes"\nprompt = "{}"\ncontains = "good"\n'


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.setattr(watcher, "PAUSE_SECONDS", 0.005)
    files = {"checks.toml": CHECKS.format("good"), "skills/a/SKILL.md": skill("a")}
    return make_project(tmp_path / "triage", files | {".gitignore": "*.log\n"}).resolve()


@pytest.mark.parametrize(
    "edit",
    [
        {"AGENTS.md": "Be long.\n\n"},
        {"checks.toml": "broken"},
        {"agent.staging.json": {}},
        {"../dago.toml": ""},
        {".env": "OPENAI_API_KEY=new\n"},
        {"skills/a/new.md": "New."},
        {"skills/a/SKILL.md": None},
    ],
    ids=lambda edit: next(iter(edit)),
)
def test_a_save_is_noticed_and_named(project, edit):
    watching = Watcher(project, "staging", False, [])
    with watching.next_save() as saved:
        write_files(project, edit)
        assert saved.wait(30)
    assert watching.changed == [(project / name).resolve() for name in edit]


def test_ignored_files_and_reports_are_no_save(project):
    watching = Watcher(project, None, False, [project / "skills/a/report.html"])
    noise = ["report.html", "run.log", ".SKILL.md.swp", "SKILL.md~", "__pycache__/a.pyc"]
    with watching.next_save() as saved:
        write_files(project, {f"skills/a/{name}": "x" for name in noise} | {"README.md": "x"})
        assert not saved.wait(0.2)
        (project / "next").write_text("Be BRIEF.\n")  # as long as the old text
        (project / "next").replace(project / "AGENTS.md")
        assert saved.wait(30)
    assert watching.changed == [project / "AGENTS.md"]


def test_with_all_a_new_project_is_a_save(project):
    with Watcher(project.parent, None, True, []).next_save() as saved:
        make_project(project.parent / "new")
        assert saved.wait(30)


@pytest.mark.skipif(sys.platform == "win32", reason="links need a privilege")
def test_a_linked_skill_is_watched(project):
    git(project.parent, "init", "-q")
    write_files(project.parent, {"common/b/SKILL.md": skill("b")})
    (project / "skills/b").symlink_to("../../common/b")
    with Watcher(project, None, False, []).next_save() as saved:
        write_files(project.parent, {"common/b/SKILL.md": skill("b", "Other.")})
        assert saved.wait(30)


def test_it_needs_a_draft_and_a_project(dago):
    assert "--watch needs --draft" in dago("test", "--watch").exits(2).stderr
    assert "no project" in dago("test", "--draft", "--watch").exits(1).stderr


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGINT")
def test_an_authors_session(project, model):
    release, lines = threading.Event(), queue.Queue()
    model.script = lambda ask: release.wait(100) and "late" if ask.prompt == "hang" else ask.prompt
    command = command_line("test", "--draft", "--watch", "--json", "--junit", "skills/a/out.xml")
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, cwd=project, text=True, **pipes) as process:
        reader = threading.Thread(target=lambda: [*map(lines.put, process.stdout)])
        reader.start()

        def after(checks):
            write_files(project, {"checks.toml": checks})
            return json.loads(lines.get(timeout=60))

        try:
            assert json.loads(lines.get(timeout=100))["passed"]
            assert after("[[check")["error"]["code"] == "invalid_project"
            assert after(CHECKS.format("bad"))["error"]["code"] == "checks_failed"
            write_files(project, {"checks.toml": CHECKS.format("hang")})
            until(lambda: model.asks[-1].prompt == "hang")
            assert after(CHECKS.format("good again"))["passed"]  # the run that hung has no result
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == 130
        finally:
            release.set()
            process.kill()
            reader.join()
        told = process.stderr.read()
    assert lines.empty()
    assert [ask.prompt for ask in model.asks] == ["good", "bad", "hang", "good again"]
    assert told.count("checks.toml changed.") == 4 and "Traceback" not in told
