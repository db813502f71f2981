"""An agent with a sandbox, and a thread's files with or without one."""

import shutil
import subprocess

import pytest

from dago_cli.core.errors import NotFoundError, WorkspaceError
from dago_cli.core.thread_files import MAX_FILE_BYTES
from dago_cli.ops.conversation import Conversation
from dago_cli.providers.dago.in_process import LocalWorkspace
from dago_cli.runtime.sandbox import bubblewrap
from dago_cli.service.caller import Caller, Rights
from dago_cli.service.store import thread_files
from dago_cli.service.thread_files import ThreadFileService
from tests.support.checks import toml
from tests.support.cli import command_line
from tests.support.mcp_server import McpTestServer
from tests.support.model_server import call, delegate, steps
from tests.support.projects import edit_agent, make_project, skill, write_files
from tests.support.running import add_agent, by_role, gated_tools, said_by_tools
from tests.support.sandbox import index, needs_sandbox, scratch, wheel  # noqa: F401

LOCAL = ("-w", "local")
SANDBOX = {"type": "sandbox"}
GATED = {"tools.json": {"tools": [], "interrupt_config": {"execute": True}}}
COUNT = {
    "skills/count/SKILL.md": skill("count"),
    "skills/count/count.py": "#!/usr/bin/env python\nprint(len(open(0).readlines()))\n",
}
BINARY = bytes(range(256))


def sandboxed(test):
    return pytest.mark.slow(needs_sandbox(pytest.mark.usefixtures("scratch")(test)))


def execute(command, **more):
    return call("execute", command=command, **more)


@pytest.fixture
def project(tmp_path):
    """Call it for the current folder as a project with a sandbox."""
    write_files(tmp_path, {"in/sales.csv": "a\nb\nc\n"})
    return lambda files=(), backend=SANDBOX: make_project(
        tmp_path, {"AGENTS.md": "MAIN", **dict(files)}, name="helper", backend=backend
    )


@pytest.fixture
def no_bubblewrap(monkeypatch):
    which = shutil.which
    monkeypatch.setattr(shutil, "which", lambda n, **k: None if n == "bwrap" else which(n, **k))
    bubblewrap.require_sandbox.cache_clear()


def rows(workspace):
    with workspace.database.read() as db:
        tables = ("thread_files", "thread_blobs")
        return [db.execute(f"SELECT count(*) FROM {table}").fetchone()[0] for table in tables]


@sandboxed
@pytest.mark.parametrize("where", [("--draft",), LOCAL])
def test_the_tools_and_the_shell_share_the_files(dago, model, project, where):
    project(COUNT)
    if where == LOCAL:
        dago("deploy", *LOCAL).ok()
    main = steps(
        call("write_file", file_path="/workspace/more.csv", content="d\n"),
        delegate("general-purpose"),
        call("read_file", file_path="/workspace/total"),
        call("write_file", file_path="/skills/count/SKILL.md", content="Changed."),
        [call("grep", pattern="total="), call("glob", pattern="**/*.csv")],
        execute("exit 3"),
        execute("true", timeout=601),
        said_by_tools,
    )
    count = execute("cat *.csv | /skills/count/count.py | sed 's/^/total=/' > total")
    model.script = by_role(main, steps(count, said_by_tools))
    said = dago("run", *where, "--file", "in/sales.csv", "--json", "Go.").ok().json["response"]
    assert "total=4" in said and "Read-only" in said
    assert "/workspace/total" in said and "/workspace/sales.csv" in said and "/usr" not in said
    assert "[Exit code 3.]" in said and "1 to 600 seconds" in said
    assert "/skills/count/SKILL.md" in model.asks[0].system


@sandboxed
def test_files_outlast_a_pause_and_a_backup_and_go_with_the_thread(
    dago, model, project, new_machine, tmp_path
):
    project(GATED), dago("deploy", *LOCAL).ok()
    model.play(
        call("write_file", file_path="/memories/note.md", content="Kept."),
        call("write_file", file_path="/workspace/note.md", content="Before."),
        execute("cat note.md sales.csv > both; cp both copy; ls /memories"),
        said_by_tools,
    )
    thread = (
        dago("run", *LOCAL, "--file", "in/sales.csv", "--json", "Go.").exits(6).json["thread_id"]
    )
    listed = dago("threads", "files", "list", thread, *LOCAL).ok().stdout
    assert listed == "/workspace/note.md\t7\n/workspace/sales.csv\t6\n"
    dago("admin", "backup", tmp_path / "backup.db").ok()
    new_machine()
    dago("admin", "restore", tmp_path / "backup.db").ok()
    assert "No such file" in dago("run", *LOCAL, "--thread", thread, "--approve").ok().stdout
    got = subprocess.check_output(command_line("threads", "files", "get", thread, "both", *LOCAL))
    assert got == b"Before.a\nb\nc\n"
    assert "cat note.md" in dago("threads", "show", thread, *LOCAL).ok().stdout
    dago("threads", "to-check", thread, "--name", "again", *LOCAL).ok()
    assert "execute" in (tmp_path / "checks.toml").read_text()
    assert dago("memory", "show", "note.md", *LOCAL).ok().stdout == "Kept.\n"
    with LocalWorkspace() as workspace:
        assert rows(workspace) == [4, 3]
        dago("threads", "delete", thread, *LOCAL, "--yes").ok()
        assert rows(workspace) == [0, 0]


@sandboxed
def test_a_threads_files_follow_it_to_a_sandbox_and_back(dago, model, project):
    def turn(backend, *calls):
        edit_agent(root, backend=backend), dago("deploy", *LOCAL).ok()
        model.play(*calls, said_by_tools)
        return dago("run", *LOCAL, "--thread", thread, "--json", "Again.").ok().json["response"]

    def listed():
        files = dago("threads", "files", "list", thread, *LOCAL, "--json").ok().json["files"]
        return [file["path"] for file in files]

    root = project(backend=None)
    dago("deploy", *LOCAL).ok()
    paths = ("/a", "/b", "/workspace/b", "/workspace/c", "/large_tool_results/d")
    model.play([call("write_file", file_path=path, content=f"<{path}>") for path in paths], "Done.")
    thread = dago("run", *LOCAL, "--json", "Go.").ok().json["thread_id"]
    assert "</a></workspace/b></workspace/c>" in turn(SANDBOX, execute("cat *; mv c e"))
    turn(SANDBOX, execute("true"))
    moved = [f"/workspace/{name}" for name in (".dago/large_tool_results/d", "a", "b", "e")]
    assert listed() == ["/b", *moved]  # its place was taken
    assert "</workspace/c>" in turn({"type": "state"}, call("read_file", file_path="/workspace/e"))


@sandboxed
def test_calls_that_are_asked_for_together_run_in_their_order(local, model):
    talk = Conversation.start(local.runs, add_agent(local, **{"backend.type": "sandbox"}))
    script = call("write_file", file_path="/workspace/add", content="echo $1 >> log")
    model.play([script, *(execute(f"sh add {n}") for n in range(9))], "Done.")
    talk.say("Go.")
    assert local.thread_files.read(talk.thread_id, "log").split() == [b"%d" % n for n in range(9)]


@sandboxed
def test_a_command_that_changes_nothing_stores_nothing(local, model, monkeypatch):
    agent = add_agent(local, **{"backend.type": "sandbox"})
    talk = Conversation.start(local.runs, agent)
    local.thread_files.put(talk.thread_id, "a/b.txt", b"Text.")
    monkeypatch.setattr(thread_files, "write", lambda *args: pytest.fail("It stored something."))
    model.play(execute("touch a/b.txt; cat a/b.txt"), said_by_tools)
    assert talk.say("Go.").response == "Text.\n[Exit code 0.]"


@sandboxed
def test_a_skills_packages_are_there(dago, model, project, index):  # noqa: F811
    wheel(index, "plots", "1.0")
    project(COUNT | {"skills/count/requirements.txt": "plots"})
    model.play(execute("python -c 'import plots; print(plots.VERSION)'"), said_by_tools)
    assert dago("run", "--draft", "--json", "Go.").ok().json["response"].startswith("1.0\n")
    write_files(project(), {"requirements.txt": "absent==1"})
    asked = len(model.asks)
    assert "absent==1" in dago("run", "--draft", "Go.").exits(1).stderr
    assert len(model.asks) == asked


@sandboxed
def test_a_check_can_mock_a_command_or_forbid_it(dago, model, project):
    mocked = 'contains = ["Mocked."]\n[check.mock]\nexecute = "Mocked."'
    project({"checks.toml": toml(a='never_calls = ["execute"]', b='contains = ["42"]', c=mocked)})
    model.play(execute("echo $((6 * 7))"), said_by_tools)
    forbidden, real, mock = dago("test", "--draft", "--json").exits(5).json["checks"]
    assert forbidden["failures"][0].startswith("The agent called execute")
    assert real["failures"] == mock["failures"] == []


@pytest.mark.slow
def test_unreviewed_code_is_never_run_and_needs_no_sandbox(
    dago, model, project, no_bubblewrap, monkeypatch
):
    monkeypatch.setattr("asyncio.create_subprocess_exec", lambda *a, **k: pytest.fail("It ran."))
    mocked = 'contains = ["Mocked.", "count.py"]\n[check.mock]\nexecute = "Mocked."'
    project(COUNT | GATED | {"requirements.txt": "plots", "checks.toml": toml(b=mocked)})
    model.play(call("ls", path="/skills/count"), execute("true"), said_by_tools)
    dago("test", "--draft", "--unreviewed").ok()
    project({"tools.json": None, "checks.toml": toml(a="")})
    (check,) = dago("test", "--draft", "--unreviewed", "--json").exits(5).json["checks"]
    assert "execute, which has no mock" in check["failures"][0]


@pytest.mark.slow
def test_without_bubblewrap_a_run_is_refused(dago, model, project, no_bubblewrap):
    project()
    assert "no sandbox" in dago("deploy", *LOCAL, "--json").ok().json["health"]["hints"][0]
    for where in (("--draft",), LOCAL):
        error = dago("run", *where, "--json", "Go.").exits(1).json["error"]
        assert error["code"] == "no_sandbox" and error["hint"]
    assert not model.asks
    assert "no sandbox" in dago("doctor", *LOCAL).exits(1).stdout


def test_a_blocked_bubblewrap_and_another_system_say_how_to_mend_it(tmp_path, monkeypatch):
    bubblewrap.require_sandbox.cache_clear()
    monkeypatch.setattr("sys.platform", "darwin")
    assert "Linux" in bubblewrap.sandbox_problem().hint
    assert "namespaces" in bubblewrap._remedy("bwrap: No permissions to create new namespace")


@pytest.mark.slow
def test_an_agent_with_no_sandbox_is_given_files_and_hands_over_its_own(dago, model, project):
    project(backend=None), dago("deploy", *LOCAL).ok()
    paths = ("/report.md", "/workspace/old.md")
    model.play([call("write_file", file_path=path, content="Mine.") for path in paths], "Done.")
    thread = dago("run", *LOCAL, "--json", "Go.").ok().json["thread_id"]
    dago("threads", "files", "put", thread, "in/sales.csv", *LOCAL).ok()
    model.play(
        call("edit_file", file_path="/workspace/sales.csv", old_string="b", new_string="B"),
        call("read_file", file_path="/workspace/old.md"),
        said_by_tools,
    )
    assert "Mine." in dago("run", *LOCAL, "--thread", thread, "Again.").ok().stdout
    assert "/workspace/" in model.asks[-1].system and "execute" not in model.asks[-1].tools
    files = dago("threads", "files", "list", thread, *LOCAL, "--json").ok().json["files"]
    assert [file["path"] for file in files] == [*paths, "/workspace/sales.csv"]
    for path, text in (("report.md", "Mine.\n"), ("sales.csv", "a\nB\nc\n")):
        assert dago("threads", "files", "get", thread, path, *LOCAL, terminal=True).stdout == text


@pytest.mark.slow
def test_a_paused_subagents_file_outlasts_a_put_and_not_its_deletion(dago, model, project):
    def listed():
        files = dago("threads", "files", "list", thread, *LOCAL, "--json").ok().json["files"]
        return [file["path"] for file in files]

    paths = ["/workspace/report.md", "/workspace/sales.csv"]
    scout = {
        "subagents/scout/AGENTS.md": "SCOUT",
        "subagents/scout/agent.json": {"description": "A."},
    }
    with McpTestServer() as mcp:
        mcp.set_tool("search"), mcp.set_tool("send")
        project({**scout, **gated_tools(mcp)}, backend=None)
        dago("mcp-servers", "add", mcp.url, *LOCAL).ok(), dago("deploy", *LOCAL).ok()
        write = call("write_file", file_path=paths[0], content="Mine.")
        scouting = steps(write, call("send"), call("read_file", file_path=paths[0]), said_by_tools)
        model.script = by_role(steps(delegate("scout"), said_by_tools), scouting)
        thread = dago("run", *LOCAL, "--json", "Go.").exits(6).json["thread_id"]
        assert listed() == paths[:1]
        dago("threads", "files", "put", thread, "in/sales.csv", *LOCAL).ok()
        assert "Mine." in dago("run", *LOCAL, "--thread", thread, "--approve").ok().stdout
        assert listed() == paths
        model.play([call("delete", file_path=path) for path in paths], "Done.")
        dago("run", *LOCAL, "--thread", thread, "Tidy up.").ok()
        assert listed() == []


@sandboxed
def test_a_file_that_was_cut_off_at_the_limit_is_not_kept(dago, model, project):
    project(), dago("deploy", *LOCAL).ok()
    model.play(execute("head -c 30000000 /dev/zero > big"), said_by_tools)
    run = dago("run", *LOCAL, "--json", "Go.").ok().json
    assert "more than 25 MiB" in run["response"]
    assert not dago("threads", "files", "list", run["thread_id"], *LOCAL).ok().stdout


@pytest.mark.slow
def test_the_model_is_told_why_it_cannot_read_a_text_in_another_encoding(dago, model, project):
    (project(backend=None) / "in/excel.csv").write_bytes("Müller;Köln\r\n".encode("cp1252"))
    model.play(call("read_file", file_path="/workspace/excel.csv"), said_by_tools)
    said = dago("run", "--draft", "--file", "in/excel.csv", "--json", "Go.").ok().json["response"]
    assert "13 bytes of" in said and "saved as UTF-8" in said


@pytest.fixture(params=["in_process", "remote"])
def door(request, own_in_process):
    """A workspace's files, and a thread in it."""
    inner = own_in_process.workspace
    thread = inner.runs.create_thread(add_agent(inner))
    return (own_in_process.connect() if request.param == "remote" else inner).thread_files, thread


def test_a_file_comes_back_as_it_was_put(door):
    files, thread = door
    files.put(thread, "data/é.bin", b"old"), files.put(thread, "empty", b"")
    put = files.put(thread, "/workspace/data/é.bin", BINARY)
    assert (put.path, put.size) == ("/workspace/data/é.bin", 256) and files.list(thread)[0] == put
    assert (files.read(thread, "data/é.bin"), files.read(thread, "empty")) == (BINARY, b"")
    for asked in ((thread, "absent"), ("absent", "empty")):
        with pytest.raises(NotFoundError):
            files.read(*asked)
    for path in ("../up", "/skills/a", "a//b", "a\nb", "x" * 256, "data", "empty/below", ""):
        with pytest.raises(WorkspaceError) as refused:
            files.put(thread, path, b"")
        assert refused.value.code == "file_refused"
    assert len(files.list(thread)) == 2
    for name in ("Screenshot 1.00\u202fPM.png", "会議\u3000資料.txt"):
        assert files.put(thread, name, b"").path == f"/workspace/{name}"


def test_an_application_reaches_only_its_own_threads_files(own_in_process):
    inner = own_in_process.workspace
    thread = inner.runs.create_thread(add_agent(inner))
    inner.thread_files.put(thread, "a", b"A")
    files = ThreadFileService(inner.database, Caller("shop", "app", Rights(agents=("helper",))))
    for use in (files.list, lambda t: files.read(t, "a"), lambda t: files.put(t, "a", b"")):
        with pytest.raises(NotFoundError):
            use(thread)


def test_a_file_that_cannot_be_given_starts_no_thread(dago, served, project, tmp_path):
    project({"other/sales.csv": "z"}, backend=None)
    with (tmp_path / "large").open("wb") as file:
        file.truncate(MAX_FILE_BYTES + 1)
    for names, code, words in (
        (["absent"], 2, "cannot be read"),
        (["large"], 1, "25 MiB"),
        (["in/sales.csv", "other/sales.csv"], 2, "Two of the files"),
        (["in/sales.csv"], 1, "cannot give a thread files"),
    ):
        options = [part for name in names for part in ("--file", name)]
        assert words in dago("run", *options, "Go.").exits(code).stderr
    assert served.writes == []
