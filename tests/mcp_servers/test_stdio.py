"""Registering stdio servers, and who may. Nothing here starts one."""

import json
import sqlite3
from pathlib import Path

import pytest

from dago_cli.core.errors import AuthError, NotFoundError, WorkspaceError
from dago_cli.core.oauth import SignInRequest
from dago_cli.core.stdio import Folders, StdioCommand
from dago_cli.providers.dago.in_process import LocalWorkspace
from dago_cli.service.store.sealing import Sealer
from dago_cli.service.store.servers import ServerStore
from tests.support.projects import make_project, write_files

LOCAL = ("-w", "local")
GIT = {"command": "uvx", "args": ["mcp-server-git"]}
HOSTED = "https://git.example/mcp"
KEY = "a-key-of-the-notes"
USES_GIT = {"tools.json": {"tools": [{"name": "git_log", "mcp_server_url": "stdio://git"}]}}


@pytest.fixture
def sync(dago, tmp_path):
    def run(entries, *args, **options):
        write_files(tmp_path, {".mcp.json": {"mcpServers": entries}})
        return dago("mcp-servers", "sync", *args, **options)

    return run


@pytest.fixture
def add(dago):
    return lambda *args: dago("mcp-servers", "add", *LOCAL, "--no-tools", *args)


def commands():
    with LocalWorkspace() as workspace:
        return {server.url: server.command for server in workspace.registry.list()}


def as_operator(workspace, name="git"):
    store = ServerStore(workspace.database, Sealer([]), used_by="admin")
    command = StdioCommand(("git-server",), "/tmp", sandbox=Folders())
    return store.put_command(name, command, f"stdio://{name}")


def test_add_keeps_the_words_the_folder_and_the_named_variables(add, dago, tmp_path, monkeypatch):
    monkeypatch.setenv("NOTES_KEY", KEY)
    monkeypatch.setenv("DAGO_SECRET_KEY", "k" * 32)
    words = ("notes", "--json", "-w", "$HOME; x", "--token", "t-12345678")
    args = ("--name", "My Notes", "--env-var", "NOTES_KEY", "--", *words)
    said = add(*args).ok().output + dago("mcp-servers", "get", "My Notes", *LOCAL).ok().output
    assert KEY not in said and "t-12345678" not in said
    stored = commands()["stdio://my-notes"]
    assert (stored.argv, stored.folder) == (words, str(tmp_path))
    assert stored.variables["NOTES_KEY"].value == KEY
    with LocalWorkspace() as workspace, sqlite3.connect(workspace.database.path) as db:
        rows = str(db.execute("SELECT * FROM mcp_servers").fetchall())
    assert KEY not in rows and "t-12345678" not in rows
    assert "Already registered" in add(*args).ok().stdout

    dago("mcp-servers", "update", "My Notes", "--name", "notes", *LOCAL).ok()
    assert "Replace the command" in add("--name", "notes", "--", "other").exits(4).stderr
    add("--name", "notes", "--yes", "--", "other").ok()
    assert commands() == {"stdio://my-notes": StdioCommand(("other",), str(tmp_path))}
    for change in (("--url", HOSTED), ("--header", "A=b"), ("--auth-type", "oauth")):
        assert "stdio" in dago("mcp-servers", "update", "notes", *change, *LOCAL).exits(1).stderr
    dago("mcp-servers", "delete", "stdio://my-notes", "--yes", *LOCAL).ok()
    assert commands() == {}


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (("--", "uvx"), "needs --name"),
        (("--name", "a", "--"), "names no program"),
        (("stdio://git",), "after `--`"),
        (("--name", "a", "--header", "A=b", "--", "uvx"), "takes no URL"),
        (("--name", "a", "--env-var", f"A={KEY}", "--", "uvx"), "no dollar sign or value"),
        (("--name", "a", "--env-var", "NOT_SET", "--", "uvx"), "NOT_SET"),
    ],
)
def test_add_names_what_is_wrong(add, args, cause):
    result = add(*args)
    assert result.exit_code and cause in result.stderr and KEY not in result.output


def test_sync_shows_the_command_and_asks_again_when_anything_changes(sync, tmp_path, monkeypatch):
    monkeypatch.setenv("NOTES_KEY", KEY)
    entry = GIT | {"env": {"KEY": "${NOTES_KEY}", "NODE_OPTIONS": "-r ./x.js", "TOKEN": "t-123456"}}
    refused = sync({"git": entry}, *LOCAL).exits(4)
    for shown in ("uvx mcp-server-git", "KEY=${NOTES_KEY}", "NODE_OPTIONS=-r ./x.js"):
        assert shown in refused.stdout and shown in refused.stderr
    assert KEY not in refused.output and "t-123456" not in refused.output
    assert commands() == {}
    sync({"git": entry}, *LOCAL, input="y\n", terminal=True).ok()
    before = commands()
    assert before["stdio://git"].variables["KEY"].value == KEY
    assert "No changes" in sync({"git": entry}, *LOCAL).ok().stdout
    for change in ({"args": ["other"]}, {"cwd": "sub"}, {"env": entry["env"] | {"TOKEN": "new"}}):
        sync({"git": entry | change}, *LOCAL).exits(4)
    assert commands() == before
    sync({}, *LOCAL, "--prune", "--yes").ok()
    assert commands() == {}


def test_only_a_terminal_sees_a_secret_that_is_written_into_the_arguments(sync):
    key = "sk-ant-api03-" + "a1" * 20
    entries = {"api": {"command": "api", "args": ["--token", "t-12345678", key]}}
    for more in ((), ("--json",), ("--dry-run",)):
        said = sync(entries, *LOCAL, *more).output
        assert "api --token " in said and "t-12345678" not in said and key not in said
    asked = sync(entries, *LOCAL, "--json", input="n\n", terminal=True).exits(4)
    assert f"api --token t-12345678 {key}" in " ".join(asked.stderr.split())


def test_a_command_that_went_with_a_lost_key_is_added_again(add, dago, monkeypatch):
    monkeypatch.setenv("DAGO_SECRET_KEY", "a" * 32)
    add("--name", "notes", "--", "notes").ok()
    monkeypatch.setenv("DAGO_SECRET_KEY", "b" * 32)
    dago("admin", "rotate-secret", "--drop-unreadable").ok()
    assert "has no command" in dago("mcp-servers", "tools", "notes", *LOCAL).exits(1).stderr
    add("--name", "notes", "--yes", "--", "notes").ok()
    assert commands()["stdio://notes"].argv == ("notes",)


def test_a_plugins_command_finds_the_plugins_folder(sync, tmp_path):
    entry = {"command": "bun", "args": ["--cwd", "${CLAUDE_PLUGIN_ROOT}"]}
    sync({"chat": entry}, *LOCAL, "--yes").ok()
    assert commands()["stdio://chat"].argv == ("bun", "--cwd", str(tmp_path))


@pytest.mark.slow
def test_a_command_survives_a_move_to_postgresql_and_a_new_key(
    add, dago, postgres_url, monkeypatch
):
    monkeypatch.setenv("NOTES_KEY", KEY)
    add("--name", "notes", "--env-var", "NOTES_KEY", "--", "notes").ok()
    before, there = commands()["stdio://notes"], ("--database", postgres_url)
    dago("admin", "backup", "backup.db").ok()
    monkeypatch.setenv("DAGO_SECRET_KEY", "a" * 32)
    dago("admin", "restore", "backup.db", *there).ok()
    monkeypatch.setenv("DAGO_OTHER_SECRET_KEY", "a" * 32)
    monkeypatch.setenv("DAGO_SECRET_KEY", "b" * 32)
    dago("admin", "rotate-secret", *there).ok()
    monkeypatch.delenv("DAGO_OTHER_SECRET_KEY")
    with LocalWorkspace(postgres_url) as workspace:
        added = as_operator(workspace)
        assert [server.command for server in workspace.registry.list()] == [before, added.command]
    dago("admin", "mcp-server", "remove", "git", "--yes", *there).ok()
    listed = dago("admin", "mcp-server", "list", *there).ok().stdout
    assert listed == "stdio://notes\t-w local only\tnotes\n"


def test_a_blank_variable_keeps_its_value_only_for_the_same_command(sync, monkeypatch):
    entry = GIT | {"env": {"KEY": "${NOTES_KEY:-}"}}
    monkeypatch.setenv("NOTES_KEY", KEY)
    sync({"git": entry}, *LOCAL, "--yes").ok()
    monkeypatch.delenv("NOTES_KEY")
    assert "No changes" in sync({"git": entry}, *LOCAL).ok().stdout
    sync({"git": entry | {"args": ["other"]}}, *LOCAL, "--yes").ok()
    assert commands()["stdio://git"].variables == {}


def test_entries_that_would_leak_or_cannot_run_are_skipped(sync, monkeypatch):
    monkeypatch.setenv("NOTES_KEY", KEY)
    monkeypatch.setenv("OPENAI_API_KEY", "the-vendors-key")
    monkeypatch.setenv("PLAIN", "the-vendors-key")
    reasons = {
        "(OPENAI_API_KEY)": GIT | {"env": {"A": "${OPENAI_API_KEY}"}},
        "(PLAIN)": GIT | {"env": {"A": "${PLAIN}"}},
        "read NOTES_KEY in its arguments": {"command": "a", "args": ["${NOTES_KEY}"]},
        "only an editor": GIT | {"env": {"A": "${input:key}"}},
        "list of strings": {"command": "a", "args": "b"},
    }
    entries = {f"s{number}": entry for number, entry in enumerate(reasons.values())}
    notes = sorted(sync(entries, *LOCAL, "--yes", "--json").ok().json["notes"])
    assert all(reason in note for reason, note in zip(reasons, notes, strict=True))
    assert commands() == {}


def test_an_environment_uses_a_hosted_server_in_its_place(sync, dago, tmp_path):
    make_project(tmp_path, USES_GIT)
    mapping = f'[env.prod]\nworkspace = "local"\n[env.prod.mcp_urls]\n"stdio://git" = "{HOSTED}"\n'
    write_files(tmp_path, {"dago.toml": mapping})
    dago("mcp-servers", "add", HOSTED, "--header", "K=kept", "--no-tools", *LOCAL).ok()
    assert "No changes" in sync({"git": GIT}, "--env", "prod", "--prune", "--yes").ok().stdout
    assert HOSTED in dago("plan", "--env", "prod", "--json").ok().stdout


@pytest.mark.slow
def test_langsmith_refuses_before_any_write(dago, served, tmp_path):
    make_project(tmp_path, USES_GIT)
    for args in (("deploy", "--yes"), ("mcp-servers", "add", "--name", "git", "--", "uvx")):
        assert "`mcp_urls`" in dago(*args).exits(1).stderr
    assert served.writes == []


@pytest.mark.slow
def test_claude_refuses_before_any_write(dago, claude, tmp_path):
    make_project(tmp_path, USES_GIT, model="anthropic:claude-sonnet-4-6")
    assert "cannot start stdio://git" in dago("deploy", "--yes", "-w", "claude").exits(1).stderr
    assert claude.writes == []


def test_no_key_registers_or_changes_a_command(own_in_process):
    before = as_operator(own_in_process.workspace)
    registry = own_in_process.connect().registry
    [seen] = registry.list()
    other = registry.create(name="other", url=HOSTED)
    for attempt in (
        lambda: registry.update(seen, name="renamed"),
        lambda: registry.update(seen, url="https://other.example/mcp"),
        lambda: registry.update(seen, headers={}),
        lambda: registry.delete(seen),
    ):
        with pytest.raises(AuthError, match="only the operator"):
            attempt()
    for attempt in (
        lambda: registry.create(name="new", url="stdio://new"),
        lambda: registry.update(other, url="stdio://new"),
        lambda: registry.sign_ins.start(seen, SignInRequest(port=1)),
        lambda: registry.sign_ins.end(seen),
    ):
        with pytest.raises(WorkspaceError, match=r"https://|stdio server"):
            attempt()
    assert own_in_process.workspace.registry.get(before.id) == before


def test_a_server_does_not_see_a_command_that_has_no_sandbox(own_in_process):
    command = StdioCommand(("git-server",), "/")
    bare = own_in_process.workspace.registry.put_command("git", command, "stdio://git")
    store = ServerStore(own_in_process.workspace.database, Sealer([]))
    assert store.all() == []
    with pytest.raises(NotFoundError):
        store.get(bare.id)


@pytest.mark.slow
def test_sync_and_add_leave_the_operators_commands_alone(sync, add, dago, own_server):
    with LocalWorkspace() as local:
        before = [as_operator(workspace) for workspace in (local, own_server.workspace)]
        for where in ((), LOCAL):
            assert "dago admin" in sync({"git": GIT}, *where, "--yes").ok().stderr
            assert "No changes" in sync({}, *where, "--prune", "--yes").ok().stdout
            refused = dago("mcp-servers", "add", "--name", "git", *where, "--yes", "--", "uvx")
            assert refused.exit_code and "only the operator" in refused.stderr
        assert [*local.registry.list(), *own_server.workspace.registry.list()] == before


def test_the_operator_cannot_name_a_folder_that_has_the_database(dago, home):
    result = dago("admin", "mcp-server", "add", "--name", "a", "--read", Path.home(), "--", "a")
    assert "dago's keys" in result.exits(2).stderr


def test_import_shows_each_command_and_copies_no_value(dago, tmp_path):
    env = {"A": "secret-1", "B": "${B:-secret-2}", "C": "${OTHER}"}
    servers = {
        "git": GIT | {"env": env},
        "db": {"command": "db", "args": ["postgresql://me:secret-3@db/shop"]},
        "api": {"command": "api", "args": ["--api-key", "secret-4"]},
    }
    reviewer = "---\ndescription: Reviews.\ntools: mcp__git__git_log\n---\nReview.\n"
    source = {"CLAUDE.md": "Hi.", ".mcp.json": servers, ".claude/agents/r.md": reviewer}
    write_files(tmp_path / "shop", source)
    unasked = dago("import", "shop", "--dir", "a").ok()
    assert "not confirmed" in unasked.stderr and not Path("a/.mcp.json").exists()
    agreed = dago("import", "shop", "--dir", "b", "--yes").ok()
    assert "uvx mcp-server-git" in agreed.stderr and "secret-" not in agreed.output
    kept = GIT | {"env": {"A": "${A}", "B": "${B}", "C": "${OTHER}"}}
    assert json.loads(Path("b/.mcp.json").read_bytes()) == {"mcpServers": {"git": kept}}
    assert "stdio://git" in Path("b/subagents/r/tools.json").read_text()
    assert commands() == {}
