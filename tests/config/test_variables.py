import os
from pathlib import Path

import pytest

from dago_cli.config.envfile import MAX_BYTES
from dago_cli.config.resolve import Resolver
from dago_cli.config.variables import provider_keys, read_variables
from dago_cli.core.errors import ConfigError

posix = pytest.mark.skipif(os.name != "posix", reason="needs links and pipes")


def read(*names, folder=".", warnings=None):
    return read_variables(names, Path(folder), warn=([] if warnings is None else warnings).append)


def test_each_name_comes_from_the_first_place_that_has_it(machine):
    machine(
        shell={"ONE": "shell", "BLANK": ""},
        project={"ONE": "project", "TWO": "project", "UNASKED": "x"},
        user={"TWO": "user", "THREE": "user"},
    )
    before = dict(os.environ)
    found = read("ONE", "TWO", "THREE", "FOUR", "BLANK")
    assert found == {"ONE": "shell", "TWO": "project", "THREE": "user", "BLANK": ""}
    assert dict(os.environ) == before


def test_only_the_nearest_file_counts_and_a_virtual_environment_is_none(machine, tmp_path):
    machine(project={"ONE": "far", "TWO": "far"})
    (tmp_path / "a/b/.env").mkdir(parents=True)
    assert read("ONE", folder="a/b") == {"ONE": "far"}
    (tmp_path / "a/.env").write_text("ONE=near")
    assert read("ONE", "TWO", folder="a/b") == {"ONE": "near"}


@pytest.mark.parametrize(
    "name",
    [
        "GROQ_API_BASE",
        "OPENAI_BASE_URL",
        "https_proxy",
        "NO_PROXY",
        "SSL_CERT_FILE",
        "DAGO_API",
    ],
)
def test_a_forbidden_name_is_ignored_and_reported_without_its_value(machine, name):
    machine(shell={"LANGSMITH_API_KEY": "key"}, project={name: "hunter2"})
    warnings = []
    assert "hunter2" not in repr(Resolver().target(None, Path(), warn=warnings.append))
    assert len(warnings) == 1 and name in warnings[0] and "hunter2" not in warnings[0]
    assert "hunter2" not in read(name).values()


def test_only_the_users_own_file_is_interpolated(machine):
    machine(shell={"SECRET": "hunter2"}, project={"A": "${SECRET}"}, user={"B": "${SECRET}"})
    assert read("A", "B") == {"A": "${SECRET}", "B": "hunter2"}
    machine(project={"LANGSMITH_API_KEY": "${SECRET}"})
    with pytest.raises(ConfigError, match="not expanded"):
        Resolver().target(None, Path(), warn=print)


def test_provider_keys_are_the_api_key_names(machine):
    machine(shell={"A_API_KEY": "1"}, project={"A_API_KEY": "2", "B_API_KEY": "3", "TOKEN": "4"})
    keys = provider_keys(Path(), warn=print)
    assert (keys["A_API_KEY"], keys["B_API_KEY"], "TOKEN" in keys) == ("1", "3", False)


@pytest.mark.parametrize(
    "content",
    [b"\xef\xbb\xbfA=1\r\nB=2\r\n", b"export A = '1' # one\rB=\"2\"", b"\n# c\nA=0\nA=1  \nB=2"],
)
def test_files_as_people_save_them(machine, content):
    machine(project=content)
    assert read("A", "B") == {"A": "1", "B": "2"}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("A=1".encode("utf-16"), "not UTF-8"),
        ("A=1".encode("utf-16-le"), "not UTF-8"),
        (b"#" * (MAX_BYTES + 1), "larger than 256 KiB"),
        (b'A=1\n\nLANGSMITH_API_KEY="hunter2\n', r"\.env:3: "),
    ],
    ids=["utf-16", "utf-16-le", "oversized", "open quote"],
)
def test_an_unusable_file_is_refused_with_its_cause(machine, content, cause):
    machine(project=content)
    with pytest.raises(ConfigError, match=cause) as caught:
        read("A")
    assert "hunter2" not in caught.value.message


def test_a_stray_line_is_reported_by_number(machine):
    machine(project="A=1\n\nhunter2\nset B=2\n")
    warnings = []
    assert read("A", warnings=warnings) == {"A": "1"}
    assert "line 3 and 1 more" in warnings[0] and "hunter2" not in warnings[0]


@posix
def test_a_linked_project_file_is_refused_but_the_users_own_may_be_one(tmp_path, home):
    (home / "real").write_text("A=1")
    (home / ".deepagents").mkdir()
    (home / ".deepagents/.env").symlink_to(home / "real")
    assert read("A") == {"A": "1"}
    (tmp_path / ".env").symlink_to(home / "real")
    with pytest.raises(ConfigError, match="is a link"):
        read("A")


@posix
def test_a_pipe_is_refused_without_waiting(tmp_path):
    os.mkfifo(tmp_path / ".env")
    with pytest.raises(ConfigError, match="not a regular file"):
        read("A")
