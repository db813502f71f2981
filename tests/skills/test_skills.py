"""`dago skills`, against real repositories on disk."""

import json
import os
import shutil
import signal
import socket
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from dago_cli.core.errors import UsageError
from dago_cli.project.load.loader import load_project
from dago_cli.project.write import journal
from dago_cli.skills.source import Source, parse_source
from tests.support import cli
from tests.support.projects import commit, git, make_project, skill, write_files

TOKEN = "s3cr3t-t0ken"
posix = pytest.mark.skipif(os.name == "nt", reason="needs links and shell scripts")


@pytest.fixture
def source(tmp_path):
    folder = tmp_path / "kit"
    folder.mkdir()
    git(folder, "init", "-q", "-b", "main")
    files = {
        "LICENSE": "Free to use.\n",
        "packs/office/mail/SKILL.md": skill("mail"),
        "packs/office/mail/logo.png": b"\x89PNG\0\r\n",
        "packs/office/mail/.env": "KEY=1\n",
        "notes/SKILL.md": skill("notes").replace("\n", "\r\n"),
        "notes/LICENSE.txt": "Its own terms.\n",
        "notes/examples/SKILL.md": skill("sample"),
    }
    commit(folder, files)
    return folder


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(make_project(tmp_path / "triage"))
    return tmp_path / "triage"


@pytest.fixture
def add(dago, source, project):
    return lambda *args, ref="": dago("skills", "add", source.as_uri() + ref, "--yes", *args)


def held(project):
    return {
        p.relative_to(project).as_posix(): p.read_bytes() for p in project.rglob("*") if p.is_file()
    }


def locked():
    return json.loads(Path("skills.lock").read_bytes())["skills"]


def states(dago):
    return {s["name"]: s["state"] for s in dago("skills", "list", "--json").ok().json["skills"]}


def test_skills_are_copied_from_anywhere_with_their_licence(dago, add, source, project):
    assert "skills/mail/logo.png" in add().ok().stdout
    entry = locked()["mail"]
    assert (entry["source"], entry["path"]) == (source.as_uri(), "packs/office/mail")
    assert entry["commit"] == git(source, "rev-parse", "HEAD")
    assert add("--json").ok().json["changed"] is False
    source.rename(source.with_name("gone"))
    assert load_project(project).spec.files == {
        "AGENTS.md": b"Be brief.\n",
        "skills/mail/SKILL.md": skill("mail").encode(),
        "skills/mail/logo.png": b"\x89PNG\0\r\n",
        "skills/mail/LICENSE": b"Free to use.\n",
        "skills/notes/SKILL.md": skill("notes").encode(),
        "skills/notes/LICENSE.txt": b"Its own terms.\n",
        "skills/notes/examples/SKILL.md": skill("sample").encode(),
    }
    assert not Path("skills/mail/.env").exists()


def test_without_a_confirmation_it_only_shows(dago, source, project):
    before = held(project)
    result = dago("skills", "add", "../kit", "--json").exits(4).json
    assert [s["name"] for s in result["skills"]] == ["mail", "notes"]
    assert held(project) == before


@pytest.mark.slow
def test_a_ref_is_followed_by_updates(dago, add, source):
    first = git(source, "rev-parse", "HEAD")
    git(source, "tag", "-a", "kit@1.0", "-m", "First")
    commit(source, {"notes/SKILL.md": skill("notes", "Second.\n")})
    for ref in ("kit@1.0", first[:8]):
        add("--only", "notes", ref=f"@{ref}").ok()
        assert (locked()["notes"]["ref"], locked()["notes"]["commit"]) == (ref, first)
    assert "No changes" in dago("skills", "update").ok().stdout
    add("--only", "notes", ref="@main").ok()
    assert "Second." in Path("skills/notes/SKILL.md").read_text()
    assert "nothing" in add(ref="@nothing").exits(1).stderr


def test_update_shows_a_diff_and_follows_a_move(dago, add, source):
    add().ok()
    untouched = locked()["notes"]
    git(source, "mv", "packs/office/mail", "mail")
    commit(source, {"mail/SKILL.md": skill("mail", "Be kind.\n"), "mail/logo.png": None})
    assert "-Do the thing.\n+Be kind.\n" in dago("skills", "update").exits(4).stdout
    dago("skills", "update", "--yes").ok()
    assert sorted(held(Path("skills/mail"))) == ["LICENSE", "SKILL.md"]
    assert (locked()["mail"]["path"], locked()["notes"]) == ("mail", untouched)
    git(source, "rm", "-r", "mail")
    commit(source)
    assert "dago skills remove mail" in dago("skills", "update", "--yes").exits(1).stderr


@pytest.mark.parametrize("edit", [{"SKILL.md": skill("mail", "Mine.\n")}, {"mine.md": "Mine.\n"}])
@pytest.mark.slow
def test_local_edits_are_listed_and_protected(dago, add, source, project, edit):
    add().ok()
    write_files(project, {"skills/own/SKILL.md": skill("own"), "skills/notes/.DS_Store": ""})
    write_files(project, {"skills/notes/SKILL.md": skill("notes").replace("\n", "\r\n")})
    write_files(project / "skills/mail", edit)
    assert states(dago) == {"mail": "edited", "notes": "unchanged", "own": "own"}
    before = held(project)
    assert "-Mine." in dago("skills", "update", "--yes").exits(4).stdout
    dago("skills", "remove", "mail", "--yes").exits(4)
    add().exits(4)
    assert held(project) == before
    dago("skills", "update", "mail", "--yes", "--force").ok()
    assert states(dago)["mail"] == "unchanged"


def test_remove_takes_only_what_came_from_git(dago, add, project):
    write_files(project, {"skills/own/SKILL.md": skill("own")})
    before = held(project)
    add().ok()
    dago("skills", "remove", "own", "--yes").exits(1)
    shutil.rmtree("skills/notes")
    assert states(dago)["notes"] == "missing"
    dago("skills", "remove", "mail", "notes", "--yes").ok()
    assert held(project) == before


def test_a_skill_of_the_project_is_not_replaced(add, project):
    write_files(project, {"skills/mail/SKILL.md": skill("mail", "Mine.\n")})
    assert add("--json").exits(4).json["error"]["code"] == "skill_exists"
    assert "It has: mail, notes." in add("--only", "male").exits(1).stderr


@pytest.mark.slow
def test_a_root_skill_and_skills_of_one_name(add, source):
    twins = {f"{where}/SKILL.md": skill("twin", where) for where in ("a", "b", ".tool/c")}
    commit(source, {"SKILL.md": skill("whole"), ".tool/notes/SKILL.md": skill("notes"), **twins})
    assert "twin:\n  a\n  b\n" in add().exits(1).stderr
    add("--only", "b", "--only", "whole", "--only", "notes").ok()
    assert {n: e["path"] for n, e in locked().items()} == {
        "twin": "b",
        "whole": ".",
        "notes": "notes",
    }
    assert sorted(held(Path("skills/whole"))) == ["LICENSE", "SKILL.md"]


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"notes/SKILL.md": "No frontmatter.\n"}, "no frontmatter"),
        ({"notes/key.txt": "ghp_" + "a1B2c3D4e5F6" * 3}, "GitHub"),
        ({"notes/big.bin": bytes(26 << 20)}, "25 MiB"),
    ],
    ids=["frontmatter", "key", "size"],
)
@pytest.mark.slow
def test_what_a_project_may_not_hold_is_not_written(add, source, project, files, cause):
    commit(source, files)
    assert cause in add().exits(1).stderr
    assert sorted(held(project)) == ["AGENTS.md", "agent.json"]
    add("--only", "mail").ok()


@posix
@pytest.mark.parametrize(
    ("target", "cause"),
    [
        ("../packs/office", None),
        ("../../triage/AGENTS.md", "outside"),
        ("/", "outside"),
        ("nothing", "dangles"),
        ("shared", "loops"),
        ("..", "holds it"),
    ],
)
@pytest.mark.slow
def test_links_are_followed_only_inside_the_repository(add, source, project, target, cause):
    (source / "notes/shared").symlink_to(target)
    commit(source)
    result = add("--only", "notes")
    if cause:
        assert cause in result.exits(1).stderr
        assert not Path("skills").exists()
    else:
        assert Path("skills/notes/shared/mail/SKILL.md").read_text() == skill("mail")
        assert not Path("skills/notes/shared").is_symlink()


@posix
@pytest.mark.slow
def test_no_hook_filter_or_submodule_runs(add, source, tmp_path, monkeypatch):
    git(source, "update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},notes/lib")
    write_files(source, {".gitattributes": "* filter=mark\n"})
    git(source, "add", ".gitattributes")
    git(source, "commit", "-m", "More")
    script = f"#!/bin/sh\ntouch '{tmp_path}/ran'\ncat\n"
    hooks = write_files(tmp_path / "hooks", dict.fromkeys(["post-checkout", "mark"], script))
    for path in hooks.iterdir():
        path.chmod(0o755)
    config = f'[core]\nhooksPath = {hooks}\n[filter "mark"]\nsmudge = {hooks}/mark\n'
    monkeypatch.setenv(
        "GIT_CONFIG_GLOBAL", str(write_files(tmp_path, {"config": config}) / "config")
    )
    add("--only", "mail").ok()
    assert "submodule" in add("--only", "notes").exits(1).stderr
    assert not (tmp_path / "ran").exists()
    git(tmp_path, "clone", source.as_uri(), "plain")
    assert (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("text", "url", "ref"),
    [
        ("team/kit", "https://github.com/team/kit.git", None),
        ("team/kit.git@feature/x", "https://github.com/team/kit.git", "feature/x"),
        ("git@git.example:team/kit.git@v1", "git@git.example:team/kit.git", "v1"),
        (f"ssh://git:{TOKEN}@git.example:22/kit", "ssh://git@git.example:22/kit", None),
        (f"https://me:p@{TOKEN}@git.example/@a/kit/@v1", "https://git.example/@a/kit/@v1", None),
        (f"https://{TOKEN}@git.example/kit@kit@2", "https://git.example/kit", "kit@2"),
    ],
)
def test_sources(text, url, ref):
    assert parse_source(text) == Source(url, ref) == parse_source(str(Source(url, ref)))


@pytest.mark.parametrize(
    "text",
    [
        *("ext::true", "fd::3", "other://git.example/kit", "--upload-pack=true", "kit", ""),
        *("ssh://-oOption=x/kit", "-oOption=x.y:kit", "team/kit@--all", "team/kit@a:b", "a/b@"),
        f"https://git.example/kit?token={TOKEN}",
        f"https://me:{TOKEN}/x@git.example/kit",
        f"my.name:{TOKEN}@git.example/kit",
        "https://github.com/team/kit/tree/main/notes",
    ],
)
def test_what_is_not_a_plain_address_is_refused_unquoted(text):
    with pytest.raises(UsageError) as raised:
        parse_source(text)
    assert TOKEN not in str(raised.value)


@pytest.fixture
def private(source, monkeypatch):
    """The source over HTTP, for those who give a password."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            body = self.rfile.read(int(self.headers["Content-Length"] or 0))
            if not self.headers["Authorization"]:
                self.wfile.write(b"HTTP/1.0 401 No\r\nWWW-Authenticate: Basic\r\n\r\n")
                return
            path, _, query = self.path.partition("?")
            env = os.environ | {
                "GIT_PROJECT_ROOT": str(source.parent),
                "GIT_HTTP_EXPORT_ALL": "1",
                "REQUEST_METHOD": self.command,
                "CONTENT_TYPE": self.headers["Content-Type"] or "",
                "PATH_INFO": path,
                "QUERY_STRING": query,
            }
            done = subprocess.run(["git", "http-backend"], input=body, env=env, capture_output=True)
            self.wfile.write(b"HTTP/1.0 200 OK\r\n" + done.stdout)

        def do_POST(self):
            self.do_GET()

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


@posix
@pytest.mark.slow
def test_a_token_is_used_but_never_shown_stored_or_asked_for(dago, private, project, monkeypatch):
    asker = write_files(project.parent, {"ask": f"#!/bin/sh\ntouch '{project}/asked'\n"}) / "ask"
    asker.chmod(0o755)
    monkeypatch.setenv("GIT_ASKPASS", str(asker))
    results = [
        dago("skills", "add", f"http://{TOKEN}@{private}/none", "--debug").exits(1),
        dago("skills", "add", f"http://me:{TOKEN}@{private}/kit@nothing", "--debug").exits(1),
        dago("skills", "add", f"http://me:{TOKEN}@{private}/kit", "--yes", "--debug").ok(),
        dago("skills", "update", "--yes").exits(1),
    ]
    assert "prompts disabled" in results[-1].stderr
    assert locked()["mail"]["source"] == f"http://{private}/kit"
    assert TOKEN not in "".join(result.output for result in results) + str(held(project))
    assert not Path("asked").exists()


@pytest.mark.parametrize("path", ["skills/notes/SKILL.md", "skills.lock"])
@pytest.mark.slow
def test_a_file_saved_during_the_question_is_a_conflict(dago, add, source, monkeypatch, path):
    add().ok()
    commit(source, {"notes/SKILL.md": skill("notes", "Theirs.\n")})
    monkeypatch.setattr(
        "dago_cli.commands.skills.confirm", lambda *_, yes: Path(path).write_text("Mine.")
    )
    assert dago("skills", "update", "--json").exits(4).json["conflicts"] == [path]
    assert Path(path).read_text() == "Mine."


@pytest.mark.parametrize(("verb", "step"), [("add", "_move"), ("remove", "_remove")])
@pytest.mark.slow
def test_an_interrupted_run_is_finished_by_the_next(dago, add, monkeypatch, verb, step):
    def run():
        return add() if verb == "add" else dago("skills", "remove", "mail", "--yes")

    def stop_after(*args):
        real(*args)
        raise KeyboardInterrupt

    if verb == "remove":
        add().ok()
    real = getattr(journal, step)
    with monkeypatch.context() as patch:
        patch.setattr(journal, step, stop_after)
        run().exits(130)
    dago("validate").exits(1)
    run().ok()
    assert states(dago) == dict.fromkeys(
        ["notes", "mail"][: 2 if verb == "add" else 1], "unchanged"
    )
    dago("validate").ok()


@posix
@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_ends_git_whose_arguments_have_no_token(project, monkeypatch, number):
    wrapper = f'#!/bin/sh\necho "$@" >> "{project.parent}/args"\nexec {shutil.which("git")} "$@"\n'
    write_files(project.parent, {"bin/git": wrapper})
    (project.parent / "bin/git").chmod(0o755)
    monkeypatch.setenv("PATH", f"{project.parent / 'bin'}{os.pathsep}{os.environ['PATH']}")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        silent.settimeout(60)
        url = f"http://me:{TOKEN}@127.0.0.1:{silent.getsockname()[1]}/kit"
        with subprocess.Popen(cli.command_line("skills", "add", url, "--yes")) as process:
            connection, _ = silent.accept()
            process.send_signal(number)
        with connection:
            connection.settimeout(10)
            while connection.recv(4096):  # it times out if git's helper still holds the other end
                pass
    arguments = (project.parent / "args").read_text()
    assert process.returncode == 130 and "fetch" in arguments and TOKEN not in arguments


def test_what_is_passed_over_or_invalid_is_named_and_can_be_left_out(add, source):
    files = {
        "quiet/skill.md": skill("quiet"),
        "tests/fixtures/broken/SKILL.md": "No frontmatter.\n",
        "notes/SKILL.md": skill("notes") + "See [the terms](../LICENSE).\n",
    }
    commit(source, files)
    said = add().exits(1).stderr
    assert "quiet/skill.md is passed over" in said
    assert "broken (at tests/fixtures/broken)" in said
    assert "--except broken" in said
    assert "refers to ../LICENSE" in add("--except", "tests", "--except", "mail").ok().stderr
    assert list(locked()) == ["notes"]
    assert "has no skill mial" in add("--except", "mial").exits(1).stderr
