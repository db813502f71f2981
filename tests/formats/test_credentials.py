from pathlib import Path

import pytest

from dago_cli.config.logins import credentials_file, key_of_login, load_logins
from dago_cli.core.errors import ConfigError
from dago_cli.system.disk import write_atomic
from tests.support.keyrings import FileKeyring, use_keyring

SAMPLE = (Path(__file__).parent / "samples" / "credentials-v1.json").read_bytes()


def test_version_1_opens_and_finds_its_keyring_entry(monkeypatch):
    use_keyring(monkeypatch, FileKeyring)
    FileKeyring().set_password("dago", "ci@https://ci.example.com", "sample-key-in-the-keyring")
    write_atomic(credentials_file(), SAMPLE)
    assert [(x.workspace, x.endpoint, key_of_login(x).value) for x in load_logins()] == [
        (None, "https://smith.example.com/api/v1", "sample-key-in-the-file"),
        ("ci", "https://ci.example.com", "sample-key-in-the-keyring"),
    ]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (SAMPLE.replace(b'"version": 1', b'"version": 2'), "newer dago"),
        (SAMPLE[:-20], "damaged"),
        (b"[]", "damaged"),
        (SAMPLE.replace(b'"ci"', b"5"), "damaged"),
    ],
    ids=["newer", "cut short", "a list", "a number for a name"],
)
def test_a_newer_or_damaged_file_is_named(content, cause):
    write_atomic(credentials_file(), content)
    with pytest.raises(ConfigError, match=cause):
        load_logins()
