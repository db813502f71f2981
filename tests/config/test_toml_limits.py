import pytest

from dago_cli.config.paths import config_file
from dago_cli.system.tomlfile import TomlError, read_toml
from tests.support.projects import make_project, write_files

DOTS = "a" + ".a" * 20_000


@pytest.mark.parametrize(
    "line",
    [f"{DOTS} = 1", f"[{DOTS}]", f"[[{DOTS}]]", f"x = {{{DOTS} = 1}}", "a" + ' . \'.\'."\\""' * 9],
    ids=["key", "table", "list", "inline", "quoted"],
)
def test_a_long_key_is_refused_with_its_line(tmp_path, line):
    write_files(tmp_path, {"a.toml": f'# it\'s\nx = """\n"a"""" # "\n{line}\n'})
    with pytest.raises(TomlError, match=r"a\.toml:4: A key is over the limit of 16 dotted parts"):
        read_toml(tmp_path / "a.toml")


@pytest.mark.parametrize("quote", ['"', "'", '"""', "'''"])
def test_dots_in_texts_comments_and_numbers_do_not_count(tmp_path, quote):
    text = f"# {DOTS}\n'{DOTS}' = {quote}{DOTS}{quote}\nn = {[1.5] * 99}\n{DOTS[:31]} = 1\n"
    write_files(tmp_path, {"a.toml": text})
    assert read_toml(tmp_path / "a.toml")[DOTS] == DOTS


def test_too_many_tables_are_refused(tmp_path):
    write_files(tmp_path, {"a.toml": "".join(f"[t{n}.a.a.a.a]\n" for n in range(10_001))})
    with pytest.raises(TomlError, match="50,000 keys"):
        read_toml(tmp_path / "a.toml")


@pytest.mark.parametrize("name", ["checks.toml", "dago.toml"])
def test_a_long_key_fails_validation(dago, tmp_path, name):
    make_project(tmp_path, {name: f"{DOTS} = 1\n", "agent.prod.json": {}})
    result = dago("validate", "--env", "prod")
    assert (result.exit_code, "16 dotted parts" in result.stdout + result.stderr) == (1, True)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (f"{DOTS} = 1\n", "16 dotted parts"),
        ("a.b.c.d.e = 1\n", "4 dotted parts"),
        ("#\n" * 40_000, "64 KiB"),
        (f"a = {[1] * 1_000}\n", "1,000 keys"),
    ],
    ids=["unreadable", "deep", "long", "many"],
)
def test_a_config_that_is_too_costly_to_edit_is_left_alone(dago, text, words):
    write_files(config_file().parent, {config_file().name: text})
    result = dago("config", "set", "api", "fleet")
    assert (result.exit_code, words in result.stderr) == (1, True)
    assert config_file().read_text() == text
