import itertools
import os
import subprocess
import sys
from pathlib import Path

import pytest

from dago_cli.config.logins import save_login
from dago_cli.config.resolve import Resolver
from dago_cli.core.errors import ConfigError
from dago_cli.core.secret import Secret, hide_api_keys
from dago_cli.core.vendors import DEFAULT

KEY, ENDPOINT, ID = "LANGSMITH_API_KEY", "LANGSMITH_ENDPOINT", "LANGSMITH_WORKSPACE_ID"
A, B = "https://a.invalid", "https://b.invalid"
PROD = f'[workspaces.prod]\nendpoint = "{A}"\n'


def resolve(name=None, warnings=None):
    return Resolver().target(name, Path.cwd(), warn=([] if warnings is None else warnings).append)


def refusal(name=None):
    with pytest.raises(ConfigError) as caught:
        resolve(name)
    return caught.value


def test_a_key_alone_means_the_hosted_api_and_is_masked(machine):
    machine(shell={KEY: " the-shell-key\n"})
    target = resolve()
    assert (target.endpoint, target.api, target.workspace_id) == (DEFAULT.hosted, "auto", None)
    assert target.api_key.value == "the-shell-key"
    assert hide_api_keys("echo the-shell-key") == "echo ***"


def test_langsmith_names_come_before_langchain_names(machine):
    machine(shell={"LANGCHAIN_API_KEY": "old", "LANGCHAIN_ENDPOINT": A})
    assert (resolve().endpoint, resolve().api_key.value) == (A, "old")
    machine(shell={KEY: "new", ENDPOINT: B + "/"})
    assert (resolve().endpoint, resolve().api_key.value) == (B, "new")


def test_the_shell_comes_before_the_project_and_that_before_the_user(machine):
    for place in ("user", "project", "shell"):
        machine(**{place: {KEY: f"{place}-key", ID: f"{place}-id"}})
        assert (resolve().api_key.value, resolve().workspace_id) == (f"{place}-key", f"{place}-id")


def test_a_blank_variable_counts_as_unset(machine):
    machine(shell={KEY: "", ENDPOINT: " "}, project={KEY: "project-key"})
    assert (resolve().endpoint, resolve().api_key.value) == (DEFAULT.hosted, "project-key")


def test_a_missing_key_names_the_ways_on(dago):
    result = dago("agents", "list", "--json").exits(1)
    assert result.json["error"]["code"] == "missing_key"
    assert all(way in result.stderr for way in (KEY, "dago auth login", "-w local"))


@pytest.mark.parametrize(
    "endpoint",
    [
        "http://a.invalid/hunter2",
        "a.invalid/hunter2",
        "https://me:hunter2@a.invalid",
        "https://a.invalid?hunter2",
        "https://a.invalid/#hunter2",
        "https://a.invalid:hunter2",
        "https://a.invalid/hunter2\nx",
        "https:///hunter2",
        "https://[hunter2",
        "https://a..invalid/hunter2",
    ],
)
def test_a_bad_endpoint_is_refused_without_being_shown(machine, endpoint):
    machine(shell={KEY: "key", ENDPOINT: endpoint})
    assert ENDPOINT in refusal().message
    assert "hunter2" not in refusal().message


@pytest.mark.parametrize("key", ["hunter2 x", "hunter2\nx", "“hunter2”", "hunter2\u200b"])
def test_a_key_that_cannot_be_a_header_is_refused_without_being_shown(machine, key):
    machine(shell={KEY: key})
    assert KEY in refusal().message
    assert "hunter2" not in refusal().message


def test_local_needs_nothing_else_to_be_right(machine):
    machine(shell={ENDPOINT: "nonsense"}, project=b"\xff", config="[")
    assert resolve("local").is_local
    machine(shell={"DAGO_WORKSPACE": "local"})
    assert resolve().is_local


def test_an_empty_name_is_not_the_default_workspace(machine):
    machine(shell={KEY: "key"})
    assert "name is not valid" in refusal("").message


def test_a_named_workspace_uses_only_its_own_settings(machine):
    machine(
        shell={KEY: "other", ENDPOINT: B, ID: "other", "PROD_KEY": "own", "DAGO_WORKSPACE": "prod"},
        config=PROD + 'api_key_env = "PROD_KEY"\napi = "fleet"\n',
    )
    target = resolve()
    assert (target.name, target.endpoint, target.workspace_id) == ("prod", A, None)
    assert (target.api_key.value, target.api) == ("own", "fleet")
    assert resolve("local").is_local


def test_a_named_workspace_does_not_borrow_the_shells_key(machine):
    machine(shell={KEY: "other"}, config=PROD)
    assert "api_key_env" in refusal("prod").hint


def test_an_unknown_workspace_lists_the_known_ones(machine):
    machine(config=PROD)
    assert "prod, claude, local" in refusal("prd").message


def test_a_project_supplies_a_named_key_only_under_an_api_key_name(machine):
    machine(project={"TOKEN": "a", "PROD_API_KEY": "b"}, config=PROD + 'api_key_env = "TOKEN"')
    assert refusal("prod").code == "missing_key"
    machine(config=PROD + 'api_key_env = "PROD_API_KEY"')
    assert resolve("prod").api_key.value == "b"


def test_dago_api_comes_before_the_config(machine):
    machine(shell={KEY: "key"}, config='api = "fleet"')
    assert resolve().api == "fleet"
    machine(shell={"DAGO_API": "deepagents"})
    assert resolve().api == "deepagents"
    machine(shell={"DAGO_API": "flet"})
    assert "DAGO_API" in refusal().message


def test_top_level_settings_stay_with_their_endpoint(machine):
    machine(shell={KEY: "key", ENDPOINT: A}, config=f'endpoint = "{A}"\nworkspace_id = "of-a"')
    assert resolve().workspace_id == "of-a"
    machine(shell={ENDPOINT: B})
    assert resolve().workspace_id is None


def test_the_users_endpoint_serves_keys_from_anywhere(machine):
    machine(user={ENDPOINT: A}, project={KEY: "key"})
    assert resolve().endpoint == A


def test_a_projects_key_for_its_own_endpoint_does_not_go_to_the_hosted_api(machine):
    machine(project={KEY: "key", ENDPOINT: A})
    assert refusal().code == "key_withheld"
    machine(project={KEY: "key", ENDPOINT: DEFAULT.hosted + "/"})
    assert resolve().endpoint == DEFAULT.hosted


def test_only_the_shells_endpoint_settles_where_a_projects_key_goes(machine):
    machine(project={KEY: "key", ENDPOINT: B}, user={ENDPOINT: A})
    with pytest.raises(ConfigError, match="names a destination"):
        resolve()
    machine(shell={ENDPOINT: A})
    assert (resolve().endpoint, resolve().api_key.value) == (A, "key")


@pytest.mark.parametrize("place", ["shell", "project", "user"])
def test_a_bare_key_goes_to_the_configs_endpoint_unless_that_has_a_login(machine, place):
    machine(config=f'endpoint = "{A}"', **{place: {KEY: "key"}})
    assert (resolve().endpoint, resolve().api_key.value) == (A, "key")
    save_login(None, A, Secret("stored"), in_file=True)
    assert refusal().code == "key_withheld"


def test_a_login_made_under_a_variable_says_how_to_use_it_without(machine):
    save_login(None, A, Secret("stored"), in_file=True)
    assert f"dago config set endpoint {A}" in refusal().hint


def test_a_stored_key_is_found_under_another_spelling_of_its_endpoint(machine):
    save_login(None, A, Secret("stored"), in_file=True)
    for same in ("https://A.invalid:443/api/v1/", A + "/api", A + "/v1"):
        machine(shell={ENDPOINT: same})
        assert resolve().api_key.value == "stored"
    for other in (A + ":8443", A + "/team", A + "/team/api"):
        machine(shell={ENDPOINT: other})
        assert refusal().code == "missing_key"


@pytest.mark.parametrize("name", [None, "prod"])
def test_in_every_mix_a_key_reaches_only_its_own_endpoint(machine, name):
    key_for = {A: "key-a", B: "key-b"}
    save_login(None, A, Secret(key_for[A]), in_file=True)
    save_login("prod", B, Secret(key_for[B]), in_file=True)
    places = [
        {KEY: "", ENDPOINT: ""},
        *({KEY: key_for[url], ENDPOINT: url} for url in (A, B)),
        *({KEY: "", ENDPOINT: url} for url in (A, B)),
    ]
    configs = [
        f'{top}\n[workspaces.prod]\nendpoint = "{url}"\n{variable}'
        for url in (A, B)
        for top, variable in (("", ""), (f'endpoint = "{url}"', f'api_key_env = "{KEY}"'))
    ]
    reached = set()
    for shell, user, config in itertools.product(places, places, configs):
        machine(shell=shell, user=user, config=config)
        try:
            target = resolve(name)
        except ConfigError as error:
            assert error.code in ("missing_key", "key_withheld")
        else:
            assert target.api_key.value == key_for[target.endpoint], (shell, user, config)
            reached.add(target.endpoint)
    assert reached == {A, B}


def test_a_key_in_the_environment_loads_nothing_slow():
    script = (
        "import sys, pathlib; from dago_cli.config.resolve import Resolver;"
        "Resolver().target(None, pathlib.Path.cwd(), warn=print);"
        "print(*{'keyring', 'dotenv', 'tomllib', 'tomlkit', 'filelock'} & set(sys.modules))"
    )
    env = {**os.environ, KEY: "key"}
    assert subprocess.check_output([sys.executable, "-c", script], env=env).strip() == b""


@pytest.mark.parametrize(
    ("config", "name"),
    [
        (f'endpont = "{A}"\n', None),
        ('workspace = "local"\n', None),
        (f'[workspaces.prod]\nurl = "{A}"\napi_key_env = "{KEY}"\n', "prod"),
    ],
)
def test_a_misspelled_config_key_does_not_lead_to_the_hosted_service(machine, config, name):
    machine(shell={KEY: "the-shell-key"}, config=config)
    assert "no such config key" in refusal(name).message


def test_another_workspaces_unknown_key_stops_nothing(machine):
    machine(shell={KEY: "the-shell-key"}, config=PROD + 'colour = "red"\n')
    assert resolve().endpoint == DEFAULT.hosted
