"""The first release's launcher stays on users' machines, so these never change."""

import os
import shutil
from datetime import UTC, datetime
from pathlib import Path

import pytest

from dago_cli import pointer
from dago_cli.selfupdate.keys import load_keys
from dago_cli.selfupdate.manifest import Download, open_manifest
from dago_cli.selfupdate.replay import read_seen

SAMPLES = Path(__file__).parent / "samples"
PACKAGE = "/opt/tools/lib/python3.11/site-packages/dago_cli"
PUBLISHED = datetime(2026, 8, 17, 12, tzinfo=UTC)


def test_the_pointer_is_read_and_written_as_in_version_1(tmp_path):
    shutil.copyfile(SAMPLES / "update-pointer-1", tmp_path / "pointer")
    found = pointer.read_pointer(str(tmp_path))
    assert (found.current, found.previous) == ("1.2.3_0a1b2c3d", "1.1.0_4e5f6a7b")
    assert (found.installed, found.package) == ("1.0.0", PACKAGE)
    assert found.encode() == (SAMPLES / "update-pointer-1").read_bytes()


@pytest.mark.skipif(os.name == "nt", reason="the sample is a POSIX path")
def test_an_install_keeps_its_store(home):
    assert Path(pointer.store_of(PACKAGE)) == home / "data" / "updates" / "2fac55cb11e6e67f"


def test_the_channel_manifest_opens(tmp_path):
    key_file = shutil.copyfile(SAMPLES / "update-key.pub", tmp_path / "key.pub")
    key_file.chmod(0o644)
    release = open_manifest((SAMPLES / "update-channel-1.json").read_bytes(), load_keys(key_file))
    assert (release.channel, str(release.version)) == ("stable", "1.2.3")
    assert release.published_at == PUBLISHED
    url = "https://example.com/dago/1.2.3/requirements.txt"
    assert release.artifacts[0].requirements == Download(url, "b" * 64, 45)


def test_the_record_of_manifests_opens():
    seen = read_seen(SAMPLES / "update-seen-1.json")
    assert seen == {"https://example.com/dago/stable.json": PUBLISHED}
