"""`dago admin`, and the secret key."""

import os
import sqlite3
import stat
from contextlib import closing
from pathlib import Path

import pytest

from dago_cli.config.paths import local_database
from dago_cli.core.errors import ConfigError
from dago_cli.core.secret import Secret
from dago_cli.ops.conversation import Conversation, run_agent
from dago_cli.providers.dago.in_process import LocalWorkspace
from dago_cli.service.store import backup, schema
from dago_cli.service.store.keys import KeyStore
from tests.support.local_trees import LocalTrees
from tests.support.model_server import call
from tests.support.running import add_agent, gated_tools

OLD, NEW = "an old secret key, long enough — é", "n" * 32
HEADERS = {"X-Key": Secret("hunter2-marker")}


@pytest.fixture
def place(location, monkeypatch):
    """An empty database of each kind, which is the one that `dago admin` works on."""
    monkeypatch.setenv("DAGO_SECRET_KEY", OLD)
    if isinstance(location, Path):
        monkeypatch.setenv("DAGO_DATA_DIR", str(location.parent))
    else:
        monkeypatch.setenv("DAGO_DATABASE_URL", location)
    return location


def add_server(location=None):
    with LocalWorkspace(location) as workspace:
        workspace.registry.create(name="notes", url="https://notes.example", headers=HEADERS)


def headers(location=None):
    with LocalWorkspace(location) as workspace:
        return workspace.registry.list()[-1].headers


def dump(location=None):
    with LocalWorkspace(location) as workspace, workspace.database.read() as db:
        return {t: {tuple(row) for row in db.execute(f"SELECT * FROM {t}")} for t in schema.TABLES}


def test_a_key_is_shown_once_and_only_its_hash_is_stored(dago, place):
    added = dago("--json", "admin", "key", "add", "ci", "--role", "run", "--expires", "90d").ok()
    key = added.json["key"]
    with LocalWorkspace(place) as workspace:
        found = KeyStore(workspace.database).find(key)
    assert (found.name, found.role, (found.expires_at - found.created_at).days) == ("ci", "run", 89)
    assert key not in f"{dump(place)}{dago('admin', 'key', 'list').ok().output}{added.stderr}"

    assert "already" in dago("admin", "key", "add", "ci", "--role", "read").exits(1).stderr
    assert dago("admin", "key", "revoke", "ci", "--json").ok().json["changed"]
    assert dago("admin", "key", "add", "ci", "--role", "read").ok().stdout.startswith("dago_")
    listed = dago("admin", "key", "list", "--json").ok().json["keys"]
    assert [(key["role"], key["status"]) for key in listed] == [
        ("run", "revoked"),
        ("read", "active"),
    ]
    entries = dago("admin", "audit", "--since", "1h", "--limit", "2", "--json").ok().json["entries"]
    assert [entry["action"] for entry in entries] == ["add-key", "revoke-key"]


@pytest.mark.parametrize(
    ("words", "code", "said"),
    [
        (["key", "add", "a b", "--role", "read"], 2, "name"),
        (["key", "add", "api-key", "--role", "read"], 2, "kept"),
        (["key", "add", "a", "--role", "read", "--expires", "soon"], 2, "90d"),
        (["key", "add", "a", "--role", "read", "--expires", "99999999w"], 2, "100 years"),
        (["key", "revoke", "nobody"], 1, "no key named"),
        (["key", "list", "--database", "mysql://u:hunter2@h/d"], 1, "postgresql://"),
        (["backup", "missing/file"], 1, "no folder"),
        (["rotate-secret"], 1, "DAGO_SECRET_KEY is not set"),
    ],
)
def test_wrong_input_is_named(dago, words, code, said):
    add_server()
    stderr = dago("admin", *words).exits(code).stderr
    assert said in stderr and "hunter2" not in stderr


def test_the_secret_key_encrypts_and_can_be_rotated(dago, place, monkeypatch):
    add_server(place)
    assert "hunter2" not in str(dump(place))
    monkeypatch.setenv("DAGO_SECRET_KEY", NEW)
    with pytest.raises(ConfigError, match="does not open them"):
        headers(place)
    dago("admin", "rotate-secret").exits(1)
    monkeypatch.setenv("DAGO_OTHER_SECRET_KEY", OLD)
    assert headers(place) == HEADERS
    assert dago("admin", "rotate-secret", "--json").ok().json["encrypted"] == 1
    monkeypatch.delenv("DAGO_OTHER_SECRET_KEY")
    assert headers(place) == HEADERS


@pytest.mark.slow
def test_a_lost_secret_key_costs_only_the_headers(dago, monkeypatch):
    monkeypatch.setenv("DAGO_SECRET_KEY", OLD)
    add_server()
    monkeypatch.setenv("DAGO_SECRET_KEY", NEW)
    assert "--drop-unreadable" in dago("serve", "--port", "0").exits(1).stderr
    assert "notes lost" in dago("admin", "rotate-secret", "--drop-unreadable").ok().stderr
    assert headers() == {}


def test_encrypting_leaves_no_plain_value_on_the_disk(dago, monkeypatch):
    with LocalWorkspace() as serving:
        LocalTrees(serving).list()
        add_server()
        monkeypatch.setenv("DAGO_SECRET_KEY", "short")
        assert "at least 32" in dago("admin", "rotate-secret").exits(1).stderr
        monkeypatch.setenv("DAGO_SECRET_KEY", NEW)
        dago("admin", "rotate-secret").ok()
        files = local_database().parent.glob("workspace.db*")
        assert b"hunter2" not in b"".join(file.read_bytes() for file in files)


def test_a_laptops_workspace_moves_with_its_paused_thread(
    dago, local, model, mcp, location, request
):
    agent = add_agent(local, gated_tools(mcp) | {"a.bin": bytes(range(256))})
    model.play(call("send"), "Sent.")
    thread = run_agent(local, agent, "Go.").thread_id
    add_server()
    assert dago("admin", "backup", "first", "--json").ok().json["threads"] == 1
    assert os.name == "nt" or stat.S_IMODE(Path("first").stat().st_mode) == 0o600
    before, made = dump(), Path("first").read_bytes()

    place = request.getfixturevalue("place")
    dago("admin", "restore", "first").ok()
    after = dump(place)
    assert {t for t in before if before[t] != after[t]} == {"audit", "clock", "mcp_servers"}
    assert ("hunter2" in str(after), headers(place)) == (False, HEADERS)
    dago("admin", "restore", "first").exits(4)
    dago("admin", "backup", "first").exits(4)
    dago("admin", "backup", "second").ok()
    assert (dump(place), Path("first").read_bytes()) == (after, made)
    assert sorted(path.name for path in Path().iterdir()) == ["first", "second"]
    assert dump(Path("second")) == after

    with LocalWorkspace(place) as moved:
        assert Conversation.join(moved.runs, thread, agent).decide(True).response == "Sent."
    assert len(mcp.calls) == 1


def test_a_backup_is_of_one_moment(place, tmp_path, monkeypatch):
    batches = backup._batches
    with LocalWorkspace(place) as workspace, LocalWorkspace(place) as other:
        add_agent(workspace)
        before = dump(place)

        def while_others_write(*args, **kwargs):
            add_agent(other)
            return batches(*args, **kwargs)

        monkeypatch.setattr(backup, "_batches", while_others_write)
        backup.back_up(workspace.database, tmp_path / "backup")
    copied = dump(tmp_path / "backup")
    assert len(copied["agents"]) == len(copied["commits"]) == len(copied["audit"]) < 3
    assert before["agents"] <= copied["agents"]


def test_what_is_no_whole_backup_restores_nothing(dago, new_machine):
    add_server()
    dago("admin", "backup", "good").ok()
    good = Path("good").read_bytes()
    with closing(sqlite3.connect("good")) as db:
        db.execute(f"PRAGMA user_version = {schema.VERSION + 1}")
    new_machine()
    for content, said in [
        (b"", "not a backup"),
        (b"text\n" * 99, "not a backup"),
        (good[: len(good) // 2], "bad is damaged"),
        (Path("good").read_bytes(), "bad was written by a newer dago"),
    ]:
        Path("bad").write_bytes(content)
        assert said in dago("admin", "restore", "bad").exits(1).stderr
    assert not dump()["mcp_servers"]


def test_a_missing_database_does_not_pass_for_an_empty_one(dago, place, tmp_path):
    file = tmp_path / "dago.backup"
    commands = [["backup", file], ["audit"], ["key", "list"], ["key", "revoke", "ci"]]
    for command in (*commands, ["rotate-secret"]):
        failed = dago("admin", *command, "--json")
        assert (failed.exit_code, failed.json["error"]["code"]) == (1, "no_workspace")
    assert not file.exists()
    dago("admin", "key", "add", "ci", "--role", "read").ok()
    for command in commands:
        dago("admin", *command).ok()
