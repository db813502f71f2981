"""Checking and verifying through the command, against a real host."""

import base64
import json
import os
from pathlib import Path

import pytest

from dago_cli.version import __version__
from tests.support.releases import Publisher


def test_a_check_reports_the_release_and_downloads_only_the_manifest(dago, publisher, host):
    publisher.publish(publisher.payload("v99.0", expires_at="2999-01-01T01:00:00+01:00"))
    assert dago("update", *publisher.flags, "--json").ok().json == {
        "schema_version": 1,
        "status": "available",
        "version": __version__,
        "previous_version": None,
        "release": {
            "channel": "stable",
            "artifact": "dago",
            "version": "99.0",
            "published_at": "2020-01-02T00:00:00+00:00",
            "expires_at": "2999-01-01T00:00:00+00:00",
        },
    }
    assert host.requests == ["/stable.json"]
    assert "dago 99.0 is available" in dago("update", *publisher.flags).ok().stdout


def test_the_running_version_is_up_to_date(dago, publisher):
    publisher.publish(publisher.payload(__version__))
    assert "is up to date" in dago("update", *publisher.flags).ok().stdout


def test_a_dry_run_verifies_both_files_and_installs_nothing(dago, publisher, host, home):
    publisher.publish()
    assert dago("update", "--dry-run", *publisher.flags, "--json").ok().json["status"] == "verified"
    assert host.requests == ["/stable.json", "/dago.whl", "/requirements.txt"]
    assert not [path for path in (home / "data" / "updates").iterdir() if path.is_dir()]


def test_a_channel_and_an_artifact_can_be_named(dago, publisher):
    payload = publisher.payload(channel="beta")
    payload["artifacts"][0]["name"] = "slim"
    publisher.publish(payload, channel="beta")
    release = dago("update", "beta", "slim", *publisher.flags, "--json").ok().json["release"]
    assert (release["channel"], release["artifact"]) == ("beta", "slim")
    assert "It has: slim" in dago("update", "beta", *publisher.flags).exits(1).stderr


def test_a_checkout_cannot_apply(dago, publisher, host):
    publisher.publish()
    result = dago("update", "--apply", *publisher.flags, "--json").exits(1)
    assert result.json["error"]["code"] == "editable_install"
    assert host.requests == []


def test_the_users_config_gives_the_source_and_a_flag_beats_it(dago, publisher, host):
    publisher.publish()
    config = Path(os.environ["DAGO_CONFIG"])
    config.parent.mkdir()
    publisher.key_file.rename(config.parent / "trusted.pub")
    config.write_text(f'[update]\nmanifest_base = "{host.base}/"\npublic_key = "trusted.pub"\n')
    assert dago("update", "--json").ok().json["status"] == "available"
    assert "HTTP 404" in dago("update", "--manifest-base", f"{host.base}/other").exits(1).stderr


def test_a_project_cannot_give_the_source(dago, publisher, host, tmp_path):
    publisher.publish()
    settings = f'[update]\nmanifest_base = "{host.base}"\npublic_key = "keys.pub"\n'
    (tmp_path / "dago.toml").write_text(settings)
    (tmp_path / ".env").write_text("DAGO_CONFIG=dago.toml\n")
    assert "Pass --manifest-base and --public-key" in dago("update").exits(1).stderr
    assert host.requests == []


@pytest.mark.parametrize(
    "args", [["--apply", "--dry-run"], ["--apply", "--rollback"], ["../stable"], ["a?b"]]
)
def test_wrong_usage_makes_no_request(dago, publisher, host, args):
    dago("update", *args, *publisher.flags).exits(2)
    assert host.requests == []


def test_any_key_of_the_file_may_have_signed(dago, publisher, host, tmp_path):
    newer = Publisher(host, tmp_path / "newer.pub")
    in_base64 = base64.b64encode(newer.key.public_key().public_bytes_raw()).decode()
    text = f"# both\r\n{publisher.key_file.read_text().strip().upper()}\r\n\r\n {in_base64}"
    publisher.key_file.write_bytes(text.encode("utf-8-sig"))
    for signer in (publisher, newer):
        signer.publish()
        dago("update", *publisher.flags).ok()


def test_an_older_manifest_is_refused_on_that_channel_only(dago, publisher):
    earlier = "2020-01-01T00:00:00Z"
    publisher.publish()
    dago("update", *publisher.flags).ok()
    publisher.publish(publisher.payload(published_at=earlier))
    result = dago("update", *publisher.flags, "--json").exits(1)
    assert result.json["error"]["code"] == "replayed"
    publisher.publish(publisher.payload(published_at=earlier, channel="beta"), channel="beta")
    dago("update", "beta", *publisher.flags).ok()


@pytest.mark.parametrize(
    ("content", "message"),
    [("{", "is damaged"), ("[]", "is damaged"), (json.dumps({"schema_version": 2}), "newer dago")],
)
def test_an_unusable_record_of_manifests_is_not_passed_over(
    dago, publisher, home, content, message
):
    publisher.publish()
    record = home / "data" / "updates" / "seen.json"
    record.parent.mkdir(parents=True)
    record.write_text(content)
    assert message in dago("update", *publisher.flags).exits(1).stderr
    assert record.read_text() == content
