"""The sample is a dump of what `dago admin backup` wrote."""

import sqlite3
from contextlib import closing
from pathlib import Path

from dago_cli.service.store.keys import KeyStore
from dago_cli.service.store.location import open_database

SAMPLE = Path(__file__).parent / "samples" / "backup-v2.sql"
API_KEY = "dago_d2a2113f089ee77295d329b21a72cb44a8c81e615f6de2c4"  # opens only this sample


def test_format_2_restores_with_its_keys_and_headers(dago, tmp_path, monkeypatch):
    with closing(sqlite3.connect(tmp_path / "backup")) as db:
        db.executescript(SAMPLE.read_text(encoding="utf-8"))
    monkeypatch.setenv("DAGO_SECRET_KEY", "the secret key of this frozen sample")
    monkeypatch.setenv("DAGO_WORKSPACE", "local")
    dago("admin", "restore", tmp_path / "backup").ok()

    assert "Be brief." in dago("agents", "get", "shop", "--include-files").ok().stdout
    assert "Authorization" in dago("mcp-servers", "get", "notes").ok().stdout
    with closing(open_database(None)) as database:
        key = KeyStore(database).find(API_KEY)
    assert (key.name, key.role, key.status) == ("ci", "deploy", "active")
