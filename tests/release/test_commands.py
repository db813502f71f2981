"""The maintainer's commands."""

import base64
import json
import os
import stat
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from click.testing import CliRunner

from dago_cli.selfupdate.keys import load_keys
from dago_cli.selfupdate.manifest import open_manifest
from release import site
from release.cli import main
from tests.support.releases import Host, make_wheel
from tests.support.wheelhouse import copy_source

BASE = ["--manifest-base", "https://example.com/dago/"]
MANIFEST = Path("build/site/stable.json")


def release(*args, exits=0):
    result = CliRunner().invoke(main, list(map(str, args)), catch_exceptions=False)
    assert result.exit_code == exits, result.output
    return result.output


def verify(key="key.pub", exits=0):
    return release("verify", *BASE, "--public-key", key, exits=exits)


@pytest.fixture
def built():
    release("keygen", "key")
    Path("dist").mkdir()
    Path("dist/dago_cli-99.0+x-py3-none-any.whl").write_bytes(make_wheel("99.0+x"))
    Path("dist/requirements.txt").write_text("# none\n")


@pytest.fixture
def signed(built):
    release("sign", *BASE, "--key", "key")


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX modes")
def test_keygen_makes_an_owner_only_key_and_a_usable_key_file():
    before = os.umask(0)
    try:
        output = release("keygen", "keys/key")
    finally:
        os.umask(before)
    assert stat.S_IMODE(Path("keys/key").stat().st_mode) == 0o600
    assert len(load_keys(Path("keys/key.pub"))) == 1
    assert Path("keys/key").read_text().splitlines()[1] not in output


def test_keygen_never_overwrites_or_writes_in_a_repository(built):
    key = Path("key").read_bytes()
    assert "never overwritten" in release("keygen", "key", exits=1)
    assert Path("key").read_bytes() == key
    Path("repo/.git").mkdir(parents=True)
    assert "inside the repository" in release("keygen", "repo/secrets/key", exits=1)
    assert not Path("repo/secrets").exists()


def test_a_signed_folder_serves_the_client(built, dago, tmp_path, monkeypatch):
    host = Host(tmp_path / "host")
    monkeypatch.setenv("SSL_CERT_FILE", str(host.cert))
    monkeypatch.setenv("DAGO_RELEASE_KEY", Path("key").read_text())
    try:
        release("sign", "beta", "--manifest-base", host.base, "--site", host.site)
        flags = ["--manifest-base", host.base, "--public-key", "key.pub"]
        assert dago("update", "beta", "--dry-run", "--json", *flags).json["status"] == "verified"
    finally:
        host.close()


def test_sign_refuses_what_it_cannot_vouch_for(signed):
    before = MANIFEST.read_bytes()
    assert "DAGO_RELEASE_KEY" in release("sign", *BASE, exits=1)
    assert "not an unencrypted Ed25519" in release("sign", *BASE, "--key", "key.pub", exits=1)
    plain = ["--manifest-base", "http://example.com"]
    assert "HTTPS" in release("sign", *plain, "--key", "key", exits=1)
    Path("dist/requirements.txt").write_text("# changed\n")
    assert "other content" in release("sign", *BASE, "--key", "key", exits=1)
    Path("dist/requirements.txt").write_text("click\n")
    assert "not of the form" in release("sign", *BASE, "--key", "key", exits=1)
    assert MANIFEST.read_bytes() == before


def build_instead(version):
    next(Path("dist").glob("*.whl")).unlink()
    Path(f"dist/dago_cli-{version}-py3-none-any.whl").write_bytes(make_wheel(version))


def test_sign_never_lowers_a_channel(signed):
    before = MANIFEST.read_bytes()
    release("keygen", "next-key")
    build_instead("98.1")
    for key in ("key", "next-key"):
        assert "offers dago 99.0+x" in release("sign", *BASE, "--key", key, exits=1)
    assert MANIFEST.read_bytes() == before and not Path("build/site/98.1").exists()
    release("sign", "old", *BASE, "--key", "key")
    build_instead("100.0")
    release("sign", *BASE, "--key", "key")
    assert "100.0 on stable" in release("sign", *BASE, "--key", "key")
    MANIFEST.write_text("[]")
    assert "is not a manifest" in release("sign", *BASE, "--key", "key", exits=1)


@pytest.mark.parametrize(
    ("tag", "channels"),
    [("v2.0", "beta stable"), ("v2.0b2", "beta"), ("v1.10.1", "stable"), ("v1.9.1", "")],
)
def test_a_tag_is_signed_only_where_it_is_the_highest(tag, channels):
    assert release("channels", tag, "v1.9", "v1.10", "v2.0b1", "v3-try", tag) == f"{channels}\n"


def test_verify_finds_a_wrong_key_a_changed_file_and_an_empty_folder(signed):
    assert "Verified dago 99.0+x on stable" in verify()
    release("keygen", "other")
    assert "matches no key" in verify("other.pub", exits=1)
    Path("build/site/99.0+x/requirements.txt").write_text("# nine\n")
    assert "digest" in verify(exits=1)
    MANIFEST.unlink()
    assert "holds no manifest" in verify(exits=1)


def test_renew_revives_an_expired_manifest_and_keeps_its_files(built, monkeypatch):
    past = datetime(2020, 1, 1, tzinfo=UTC)
    with monkeypatch.context() as then:
        then.setattr(site, "_validity", lambda days: (past, past + timedelta(days)))
        release("sign", *BASE, "--key", "key")
    assert "expired" in verify(exits=1)
    old = open_manifest(MANIFEST.read_bytes(), load_keys(Path("key.pub")))
    release("renew", "--key", "key", "--days", 7)
    verify()
    new = open_manifest(MANIFEST.read_bytes(), load_keys(Path("key.pub")))
    assert new.artifacts == old.artifacts
    assert new.expires_at - new.published_at == timedelta(7)
    assert new.published_at > old.published_at


def test_renew_moves_a_channel_to_a_new_key(signed):
    release("keygen", "new")
    assert "not signed with this key" in release("renew", "--key", "new", exits=1)
    release("renew", "--key", "new", "--public-key", "key.pub")
    verify("new.pub")
    verify("key.pub", exits=1)


def test_renew_does_not_sign_a_changed_payload(signed):
    document = json.loads(MANIFEST.read_bytes())
    payload = base64.b64decode(document["payload"]).replace(b"99.0", b"99.1")
    MANIFEST.write_text(json.dumps(document | {"payload": base64.b64encode(payload).decode()}))
    assert "not signed with this key" in release("renew", "--key", "key", exits=1)


@pytest.mark.slow
def test_build_makes_files_that_sign_and_verify(tmp_path):
    copy_source(tmp_path, version="7.0")
    Path("dist").mkdir()
    Path("dist/dago_cli-6.0-py3-none-any.whl").touch()
    assert "source's version is 7.0" in release("build", "--tag", "v7.1", exits=1)
    release("build", "--tag", "v7.0")
    release("keygen", "key")
    release("sign", *BASE, "--key", "key")
    assert "Verified dago 7.0" in verify()
