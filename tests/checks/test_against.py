"""Comparing a draft with a git revision, and the page that shows it."""

import os
import shutil
import subprocess
import sys

import pytest

from dago_cli.checks.compare import change, table_rows
from dago_cli.project.git.revision import copy_revision
from dago_cli.project.load.loader import load_project
from tests.support.checks import toml
from tests.support.projects import git, make_project, skill, write_files

pytestmark = pytest.mark.slow

HOSTILE = '</pre><script>document.title="ran"</script><img src=x onerror="document.title=1">\x1b'


def commit(top):
    git(top, "add", "-A")
    git(top, "commit", "-m", "Change")
    return git(top, "rev-parse", "HEAD")


@pytest.fixture
def project(home, model, tmp_path):
    """The committed prompt is OLD, and the folder's is NEW. The agent answers with it."""
    git(tmp_path, "init", "repo")
    root = make_project(tmp_path / "repo" / "shop", {"AGENTS.md": "OLD"})
    commit(root)
    model.script = lambda ask: ask.system[:3]
    return write_files(root, {"AGENTS.md": "NEW", "checks.toml": toml(a='contains = "NEW"')})


@pytest.fixture
def compare(dago, project):
    return lambda *more: dago("test", "--draft", "--against", "HEAD", "--dir", project, *more)


@pytest.mark.parametrize(
    ("before", "after", "repeats", "word"),
    [
        (0, 1, 1, "unclear"),
        (0, 3, 3, "unclear"),
        (0, 4, 4, "better"),
        (3, 5, 5, "unclear"),
        (5, 1, 5, "worse"),
        (4, 4, 5, "same"),
        (80, 88, 100, "unclear"),
    ],
)
def test_no_small_difference_is_a_win(before, after, repeats, word):
    assert change(before, after, repeats) == word


def test_the_present_checks_run_on_both_and_the_folder_decides(compare, project):
    before = git(project, "status", "--porcelain"), git(project, "worktree", "list")
    report = compare("--repeat", 4, "--json").ok().json
    (row,) = table_rows(report)
    assert row[:4] == ["a", "0 of 4 → 4 of 4", "110 → 110", "$0.0008 → $0.0008"]
    assert row[-1] == report["checks"][0]["change"] == "better"
    assert (git(project, "status", "--porcelain"), git(project, "worktree", "list")) == before
    write_files(project, {"checks.toml": toml(a='contains = "OLD"')})
    shown = compare().exits(5).stdout
    assert "HEAD:\n      | OLD\n      Folder:\n      | NEW\n" in shown and "\tunclear" in shown


def test_a_revision_that_cannot_run_does_not_fail_the_folder(dago, compare, project):
    fresh = make_project(project.parent / "fresh", {"checks.toml": toml(a="")})
    result = dago("test", "--draft", "--against", "HEAD", "--dir", fresh, "--json").ok()
    assert "not in that revision" in result.json["against"]["error"]
    assert "no commit named" in compare("--against=--all").exits(2).stderr


@pytest.mark.skipif(sys.platform == "win32", reason="needs links")
def test_a_copied_revision_loads_as_its_checkout_did(project, tmp_path):
    top, library = project.parent, tmp_path / "library"
    git(tmp_path, "init", library)
    commit(write_files(library, {"pdf/SKILL.md": skill("pdf")}))
    git(top, "-c", "protocol.file.allow=always", "submodule", "add", library, "vendor")
    files = {
        "shared/greet/SKILL.md": skill("greet"),
        "shared/greet/private.txt": "left out",
        "shop/.dagoignore": "private.txt\n",
        "shop/skills/own/SKILL.md": skill("own"),
        "shop/agent.staging.json": {"model": "openai:other"},
        ".gitattributes": "*.md export-ignore\n",
    }
    write_files(top, files)
    (top / "alias").symlink_to("shared")
    (project / "skills" / "greet").symlink_to("../../alias/greet")
    (project / "skills" / "pdf").symlink_to("../../vendor/pdf")
    revision, then = commit(top), load_project(project, env="staging")
    write_files(top, {"shared/greet/SKILL.md": "edited", "vendor/pdf/SKILL.md": "edited"})
    (empty := tmp_path / "copy").mkdir()
    assert load_project(copy_revision(then, revision, empty), env="staging").spec == then.spec
    assert len(then.spec.files) == 4


@pytest.fixture
def page(compare, project, model, tmp_path):
    model.script = lambda ask: ask.system[:3] + HOSTILE
    compare("--html", tmp_path / "page.html").ok()
    return tmp_path / "page.html"


def test_replies_stay_text_on_the_page(page):
    html = page.read_text(encoding="utf-8")
    assert "OLD&lt;/pre&gt;&lt;script&gt;" in html and "NEW&lt;/pre&gt;" in html
    assert not any(part in html for part in ("<script", "<img", "\x1b", "href=", "url("))


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_the_page_in_a_browser(page, tmp_path):
    quiet = ("background-networking", "component-update", "sync", "quic", "gpu")
    options = ["--headless", "--no-first-run", *(f"--disable-{name}" for name in quiet)]
    options += ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    command = ["chromium", *options, f"--user-data-dir={tmp_path / 'profile'}", "--dump-dom"]
    dom = subprocess.run([*command, page.as_uri()], capture_output=True, encoding="utf-8").stdout
    assert "<title>Checks of shop</title>" in dom and "<td>0 of 1 → 1 of 1</td>" in dom
    assert "&lt;script&gt;" in dom and "<script" not in dom and "<img" not in dom
