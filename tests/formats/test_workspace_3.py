"""The sample is a dump of a served workspace, whose backup held the same rows."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from dago_cli.config.paths import local_database
from dago_cli.service.store.keys import KeyStore
from dago_cli.service.store.location import open_database
from tests.support.running import _servers, model  # noqa: F401

SAMPLE = Path(__file__).parent / "samples" / "workspace-v3.sql"
APP_KEY = "dago_509c7854c373553b7681583ce863f6c8ba1c78816cdf79c5"  # opens only this sample


@pytest.fixture(params=["as it is", pytest.param("from a backup", marks=pytest.mark.slow)])
def ask(request, dago, tmp_path, monkeypatch):
    """Runs a command on the sample, and gives its JSON."""
    monkeypatch.setenv("DAGO_SECRET_KEY", "the secret key of this frozen sample")
    monkeypatch.setenv("DAGO_WORKSPACE", "local")
    path = local_database() if request.param == "as it is" else tmp_path / "backup"
    path.parent.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(path)) as db:
        db.executescript(SAMPLE.read_text(encoding="utf-8"))
    if request.param == "from a backup":
        dago("admin", "restore", path).ok()
    return lambda *args: dago(*args, "--json").ok().json


def test_keys_servers_and_webhooks(ask):
    with closing(open_database(None)) as database:
        caller = KeyStore(database).find(APP_KEY).caller
    assert (caller.name, caller.role, caller.rights.may_approve) == ("web", "app", True)
    assert ask("mcp-servers", "get", "notes")["forward_user"] is True
    assert ask("mcp-servers", "get", "mail")["login"]["account"] == "ci"
    assert "serve" in str(ask("admin", "mcp-server", "list"))
    [webhook] = ask("admin", "webhook", "list")["webhooks"]
    assert (webhook["events"], webhook["waiting"]) == (["run.paused"], 1)


def test_users_threads_files_and_memory(ask, dago, model):  # noqa: F811
    owner = ("--agent", "shop", "--app", "web", "--user")
    [first] = ask("threads", "list", *owner, "user-1")["threads"]
    ask("threads", "files", "get", first["id"], "orders.csv", "-o", "copy.csv")
    assert Path("copy.csv").read_bytes() == b"order\n7\n"
    assert "Tea." in dago("memory", "show", "/memories/likes.md", *owner, "user-1").ok().stdout

    [paused] = ask("threads", "list", *owner, "user-2")["threads"]
    model.play(None, "Not sent.")
    answer = ("--thread", paused["id"], "--pause", paused["pause_id"], "--reject")
    assert ask("run", "--agent", "shop", *answer)["response"] == "Not sent."


def test_a_rollout_goes_on(ask, dago):
    status = ask("rollout", "status", "--agent", "shop")
    assert (status["state"], status["share"]) == ("running", 99)
    assert status["monitors"][0]["candidate"]["failed"] == 1
    assert ask("rollout", "promote", "--agent", "shop", "--yes")["state"] == "promoted"
    assert "Be generous." in dago("agents", "get", "shop", "--include-files").ok().stdout
