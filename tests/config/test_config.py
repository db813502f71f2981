import os
import tomllib

import pytest

from dago_cli.config.edit import change_config
from dago_cli.config.file import load_config
from dago_cli.config.paths import config_file
from dago_cli.system.tasks import each
from dago_cli.system.tomlfile import TomlError, read_toml

A, B = "https://a.invalid", "https://b.invalid"
KEY = "lsv2_pt_hunter2"


def stored():
    return tomllib.loads(config_file().read_text())


def test_set_get_and_unset(dago):
    dago("config", "set", "workspaces.prod.endpoint", A + "/").ok()
    assert stored() == {"version": 1, "workspaces": {"prod": {"endpoint": A}}}
    got = dago("config", "get", "workspaces.prod.endpoint").ok()
    assert got.stdout == A + "\n" and str(config_file()) in got.stderr
    assert dago("config", "unset", "workspaces.prod", "--json").ok().json["removed"]
    assert not dago("config", "unset", "workspaces.prod", "--json").ok().json["removed"]
    assert "not set" in dago("config", "get", "workspaces.prod.endpoint").exits(1).stderr


def test_list_gives_each_value_with_its_source(dago, machine, tmp_path):
    machine(
        shell={"LANGSMITH_ENDPOINT": B, "LANGSMITH_API_KEY": KEY},
        project={"LANGSMITH_WORKSPACE_ID": "w1"},
        config=f'[workspaces.prod]\nendpoint = "{A}"\napi_key = "hunter2"',
    )
    result = dago("config", "list", "--json").ok()
    assert {s["key"]: (s["value"], s["source"]) for s in result.json["settings"]} == {
        "provider": ("langsmith", "LANGSMITH_ENDPOINT in the environment"),
        "endpoint": (B, "LANGSMITH_ENDPOINT in the environment"),
        "workspace_id": ("w1", f"LANGSMITH_WORKSPACE_ID in {tmp_path / '.env'}"),
        "api": ("auto", "default"),
        "workspaces.prod.endpoint": (A, str(config_file())),
        "workspaces.prod.api": ("auto", "default"),
    }
    assert "workspaces.prod.api_key" in result.stderr and "hunter2" not in result.output
    assert "api\tauto\tdefault\n" in dago("config", "list").ok().stdout


def test_path_follows_dago_config(dago, monkeypatch, tmp_path):
    monkeypatch.setenv("DAGO_CONFIG", str(tmp_path / "mine.toml"))
    assert dago("config", "path").ok().stdout == f"{tmp_path / 'mine.toml'}\n"


@pytest.mark.parametrize(
    ("key", "value", "cause"),
    [
        ("endpoint", "http://a.invalid", "https://"),
        ("endpoint", "https://me:hunter2@a.invalid", "password"),
        ("api", "flet", "auto, fleet or deepagents"),
        ("workspaces.prod.endpont", A, "Did you mean workspaces.prod.endpoint?"),
        ("workspace", "prod", "DAGO_WORKSPACE"),
        ("workspaces.local.endpoint", A, "reserved"),
        ("workspaces.a b.endpoint", A, "name is not valid"),
        ("workspaces.prod.api_key", "hunter2", "no keys or other secrets"),
        ("workspaces.prod.api_key_env", KEY, "no keys or other secrets"),
        ("workspace_id", KEY, "no keys or other secrets"),
        (KEY, "x", "no keys or other secrets"),
        ("update.public_key", "nowhere.pem", "names no file"),
    ],
)
def test_a_wrong_setting_is_refused_and_nothing_is_written(dago, key, value, cause):
    result = dago("config", "set", key, value)
    assert result.exit_code in (1, 2) and cause in result.stderr
    assert "hunter2" not in result.output and not config_file().exists()


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_set_keeps_comments_and_what_it_does_not_know(dago, machine, newline):
    text = f"""# mine
version = 1

[workspaces.prod]  # careful
endpoint = '{A}'
api = "auto"  # for now
colour = [1, 2]
""".replace("\n", newline)
    machine(config=text)
    dago("config", "set", "workspaces.prod.api", "fleet").ok()
    assert config_file().read_bytes().decode() == text.replace('"auto"', '"fleet"')


@pytest.mark.parametrize(
    "text",
    [
        f'workspaces.prod.endpoint = "{A}"',
        f'workspaces = {{ prod = {{ endpoint = "{A}" }} }}',
        f'[workspaces]\nprod = {{ endpoint = "{A}" }}',
        f'[workspaces]\nprod.endpoint = "{A}"',
        f'\ufeff[workspaces.prod]\nendpoint = "{A}"\n[update]\n[workspaces.other]',
    ],
)
def test_set_works_in_every_layout(machine, text):
    machine(config=text)
    changes = {"api": "fleet", "workspaces.prod.api": "auto", "workspaces.new.endpoint": B}
    change_config(changes)
    assert load_config().entries == {"workspaces.prod.endpoint": A, **changes}


def test_a_wrong_value_blocks_only_itself_and_can_be_mended(dago, machine):
    machine(config=f'api = 3\n[workspaces.prod]\nendpoint = "{A}"')
    listed = dago("config", "list").exits(1)
    assert A in listed.stdout and "must be text" in listed.stderr
    dago("config", "set", "api", "fleet").ok()
    dago("config", "list").ok()


@pytest.mark.parametrize(
    ("text", "cause"), [("\napi = fleet\n", "config.toml:2: "), ("version = 2\n", "newer dago")]
)
def test_a_damaged_or_newer_file_is_left_alone(dago, machine, text, cause):
    machine(config=text)
    assert cause in dago("config", "set", "api", "auto").exits(1).stderr
    assert config_file().read_text() == text


@pytest.mark.parametrize("change", [("set", B), ("unset",)])
def test_a_new_endpoint_does_not_inherit_the_keys_variable(dago, machine, change):
    machine(config=f'[workspaces.ci]\nendpoint = "{A}"\napi_key_env = "CI_KEY"')
    result = dago("config", change[0], "workspaces.ci.endpoint", *change[1:]).ok()
    assert "api_key_env" in result.stderr and "api_key_env" not in stored()["workspaces"]["ci"]


def test_set_says_when_a_variable_overrides_it(dago, machine):
    machine(shell={"DAGO_API": "deepagents"})
    assert "DAGO_API" in dago("config", "set", "api", "fleet").ok().stderr


def test_the_update_key_is_never_looked_for_in_the_project(dago, machine, tmp_path):
    machine(config='[update]\npublic_key = "release.pem"')
    assert load_config().update_public_key == str(config_file().parent / "release.pem")
    (tmp_path / "mine.pem").touch()
    dago("config", "set", "update.public_key", "mine.pem").ok()
    assert load_config().update_public_key == str(tmp_path / "mine.pem")


@pytest.mark.skipif(os.name != "posix", reason="needs links")
def test_a_linked_config_stays_a_link(dago, home):
    (home / "dotfile").touch()
    config_file().parent.mkdir()
    config_file().symlink_to(home / "dotfile")
    dago("config", "set", "api", "fleet").ok()
    assert config_file().is_symlink() and stored()["api"] == "fleet"


def test_changes_at_the_same_time_all_land():
    each(lambda n: change_config({f"workspaces.w{n}.endpoint": A}), range(6))
    assert len(load_config().workspaces) == 6


def test_toml_errors_carry_the_line(tmp_path):
    (tmp_path / "a.toml").write_text("a = 1\n\na = 2\n")
    with pytest.raises(TomlError) as caught:
        read_toml(tmp_path / "a.toml")
    assert caught.value.line == 3
