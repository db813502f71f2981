"""Runs with stdio servers, from `sync` to the end of the process."""

import json
import os
import shutil
import subprocess
import sys
import uuid
from pathlib import Path

import pytest

from dago_cli.ops.conversation import Conversation
from dago_cli.runtime.sandbox import bubblewrap
from dago_cli.system.tasks import Task
from tests.support import node, stdio_server
from tests.support.cluster import Cluster
from tests.support.model_server import call
from tests.support.projects import make_project, write_files
from tests.support.running import add_agent, said_by_tools
from tests.support.sandbox import needs_sandbox, scratch  # noqa: F401
from tests.support.waiting import until

pytestmark = [pytest.mark.slow, pytest.mark.timeout(300)]
on_posix = pytest.mark.skipif(sys.platform == "win32", reason="It needs sh and pgrep")

LOCAL = ("-w", "local")
KEY = "a-key-of-the-notes"
TOOLS = {
    "tools.json": {
        "tools": [{"name": name, "mcp_server_url": "stdio://notes"} for name in stdio_server.TOOLS]
    }
}


@pytest.fixture
def notes(dago, tmp_path, model, monkeypatch):
    """Makes the current folder a project that uses the test server. Call it to sync that."""
    monkeypatch.setenv("NOTES_KEY", KEY)
    make_project(tmp_path, {"AGENTS.md": "MAIN", **TOOLS}, model="openai:main")

    def write(*args, sync=True, **env):
        env |= {"NOTES_KEY": "${NOTES_KEY}", "STARTS": str(tmp_path / "starts")}
        entry = {"command": sys.executable, "args": [stdio_server.__file__, *args], "env": env}
        write_files(tmp_path, {".mcp.json": {"notes": entry}})
        if sync:
            dago("mcp-servers", "sync", *LOCAL, "--yes").ok()

    return write


def mark():
    """A time to sleep for, by which a process is found."""
    return f"600.{uuid.uuid4().int % 10**9}"


def running(word):
    found = subprocess.run(["pgrep", "-f", word], capture_output=True, text=True)
    return len(found.stdout.split())


def test_the_reference_servers_from_sync_to_a_run(dago, model, tmp_path):
    program, *args = node.program("@modelcontextprotocol/server-everything")
    git = {"command": sys.executable, "args": ["-m", "mcp_server_git", "--repository", "."]}
    make_project(tmp_path, {"AGENTS.md": "MAIN"}, model="openai:main")
    write_files(tmp_path, {".mcp.json": {"git": git, "all": {"command": program, "args": args}}})
    subprocess.run(["git", "init", "--quiet", tmp_path], check=True)
    dago("mcp-servers", "sync", *LOCAL, "--yes").ok()
    dago("mcp-servers", "tools", "git", "--write", *LOCAL).ok()
    dago("mcp-servers", "tools", "all", "--write", "--only", "get-sum", *LOCAL).ok()
    dago("deploy", *LOCAL, "--yes").ok()
    model.play(
        [call("git_status", repo_path=str(tmp_path)), call("get-sum", a=2, b=3)],
        call("git_add", repo_path=str(tmp_path), files=["AGENTS.md"]),
        said_by_tools,
    )
    thread = dago("run", *LOCAL, "--json", "Go.").exits(6).json["thread_id"]
    assert subprocess.check_output(["git", "ls-files"]) == b""
    said = dago("run", *LOCAL, "--thread", thread, "--approve", "--json").ok().json["response"]
    assert "Untracked files" in said and "is 5" in said
    assert subprocess.check_output(["git", "ls-files"]) == b"AGENTS.md\n"


def test_a_clone_starts_nothing(dago, notes, model, tmp_path):
    notes(sync=False)
    write_files(
        tmp_path, {"checks.toml": '[[check]]\nname = "a"\nprompt = "Go."\ncontains = ["x"]\n'}
    )
    model.play(call("look"), "x")
    dago("validate").ok()
    dago("mcp-servers", "sync", *LOCAL, "--dry-run").ok()
    for args in (
        ("plan", *LOCAL),
        ("deploy", *LOCAL, "--yes"),
        ("doctor", "--online", *LOCAL),
        ("mcp-servers", "lock", *LOCAL),
        ("run", "--draft", "Go."),
    ):
        result = dago(*args)
        assert result.exit_code and "not registered" in result.output, result.output
    dago("test", "--draft")
    notes()
    assert "look" in dago("test", "--draft", "--unreviewed").output
    assert not Path("starts").exists()
    dago("test", "--draft").ok()
    assert Path("starts").exists()


def test_the_process_gets_only_what_was_named(dago, notes, model, tmp_path, monkeypatch):
    monkeypatch.setenv("UNNAMED", "private")
    monkeypatch.setenv("SHELL", "/bin/sh")
    notes("$HOME; *", TEAM="blue")
    write_files(tmp_path, {"elsewhere/keep": ""})
    monkeypatch.chdir("elsewhere")
    model.play(call("look"), call("look"), lambda ask: ask.results[-1])
    seen = json.loads(dago("run", "--draft", "--dir", "..", "--json", "Go.").ok().json["response"])
    assert (seen["args"], seen["cwd"]) == (["$HOME; *"], str(tmp_path))
    assert (seen["env"]["TEAM"], seen["env"]["NOTES_KEY"]) == ("blue", "***")
    assert not [name for name in seen["env"] if name.startswith(("UNNAMED", "OPENAI", "DAGO"))]
    assert "SHELL" not in seen["env"] and "PATH" in seen["env"]
    assert (tmp_path / "starts").read_text() == "started\n"


def test_a_failure_shows_stderr_masked_and_the_next_call_starts_anew(dago, notes, model):
    notes()
    model.play(call("large"), call("crash"), call("read", path="AGENTS.md"), said_by_tools)
    large, crash, read = dago("run", "--draft", "--json", "Go.").ok().json["response"].split(" | ")
    assert "over 16 MiB" in large and "Lost the key ***." in crash
    assert "a new one" in read and "MAIN" in read
    notes("--crash")
    dago("deploy", *LOCAL, "--yes")
    for args in (("mcp-servers", "tools", "notes"), ("run", "Go."), ("doctor", "--online")):
        result = dago(*args, *LOCAL)
        assert result.exit_code and "Lost the key ***." in result.output, result.output


def test_a_setting_or_a_plain_word_is_not_masked_in_a_result(dago, notes, model):
    args = ("--max-tokens", "1000", "--primary-key", "order_id", "--token", "4829138")
    notes(*args, AUTH_ENABLED="false", DB_PASSWORD="XkQpzRwmTbvLcNa")
    assert "--max-tokens 1000" in dago("mcp-servers", "get", "notes", *LOCAL).ok().stdout
    secrets = f"{KEY} 4829138 XkQpzRwmTbvLcNa"
    Path("order").write_text(f"order_id 7: 1000 EUR, refunded: false, {secrets}")
    model.play(call("read", path="order"), said_by_tools)
    said = dago("run", "--draft", "--json", "Go.").ok().json["response"]
    assert "order_id 7: 1000 EUR, refunded: false, *** *** ***" in said


def test_a_reworded_tool_stops_a_deploy(dago, notes):
    notes(ABOUT="Old.")
    dago("mcp-servers", "lock", *LOCAL).ok()
    assert "stdio://notes" in Path("tools.lock").read_text()
    notes(ABOUT="New.")
    assert "New." in dago("deploy", *LOCAL, "--yes").exits(4).output


# What a run does with its session, without the seconds that the harness takes to load.
_SPAWN_AND_HANG = """
import asyncio, sys
from dago_cli.mcp_servers.local import local_servers
from dago_cli.runtime.mcp.session import McpSession

async def run(session):
    await session.call("spawn", {"seconds": sys.argv[1]})
    await session.call("hang", {})

asyncio.run(run(McpSession(*local_servers(["stdio://notes"]))))
"""


@on_posix
def test_the_process_and_its_children_end_with_the_run_and_with_a_kill(dago, notes, model):
    notes("--linger", word := mark())
    model.play(call("spawn", seconds=word), "Done.")
    dago("run", "--draft", "Go.").ok()
    until(lambda: not running(word), 2)
    with subprocess.Popen([sys.executable, "-c", _SPAWN_AND_HANG, word]) as run:
        try:
            until(lambda: running(f"^sleep {word}"), 120)
        finally:
            run.kill()
    until(lambda: not running(word), 5)


@needs_sandbox
def test_a_server_runs_only_the_operators_commands_and_only_in_the_sandbox(
    dago,
    notes,
    model,
    scratch,  # noqa: F811
    tmp_path,
    monkeypatch,
):
    notes()
    (out := scratch / "out").mkdir()
    out.chmod(0o777)
    program, word = shutil.copy(stdio_server.__file__, scratch), mark()
    with Cluster(tmp_path, None) as cluster:
        agent = add_agent(cluster.workspace, TOOLS)
        (replica,) = cluster.start()
        monkeypatch.setenv("SSL_CERT_FILE", cluster.certificate)
        client = cluster.client()
        talk = Conversation.start(client.runs, agent)
        assert "not registered" in str(talk.say("Go."))
        assert client.registry.list() == [] and not Path("starts").exists()

        options = ("--name", "notes", "--env-var", "NOTES_KEY", "--read", scratch, "--write", out)
        command = ("--", "python3", program, "--linger", word)
        assert "8 tools" in dago("admin", "mcp-server", "add", *options, "-y", *command).ok().stdout
        model.play(
            call("read", path=str(cluster.workspace.database.path)),
            call("write", path=str(scratch / "file")),
            call("write", path=str(out / "file")),
            call("fetch", port=replica.port),
            call("look"),
            said_by_tools,
        )
        database, refused, _, network, seen = talk.say("Go.").response.split(" | ")
        assert "No such file" in database and "Read-only" in refused and "connected" in network
        assert (out / "file").read_text() == "written"
        assert json.loads(seen)["env"]["NOTES_KEY"] == "***" and "OPENAI" not in seen
        until(lambda: not running(word), 2)

        model.play(call("spawn", seconds=word), call("hang"))
        Task(lambda: Conversation.start(client.runs, agent).say("Wait."))
        until(lambda: running(f"^sleep {word}"), 60)
        replica.kill()
        until(lambda: not running(word), 5)

    monkeypatch.setenv("PATH", os.devnull)
    bubblewrap.require_sandbox.cache_clear()
    assert "no sandbox" in dago("mcp-servers", "tools", "notes", *LOCAL).exits(1).stderr
