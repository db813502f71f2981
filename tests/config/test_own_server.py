"""Which settings lead to dago's own server, and where its key may go. No connection is opened."""

from pathlib import Path

import pytest

from dago_cli.config.logins import save_login
from dago_cli.config.resolve import Resolver
from dago_cli.core.errors import ConfigError
from dago_cli.core.secret import Secret

KEY = f"dago_{'0123456789ab' * 4}"
OWN, OTHER = "https://127.0.0.1:1", "https://127.0.0.1:2"
VARIABLES = {"DAGO_ENDPOINT": OWN, "DAGO_API_KEY": KEY}
TRACING = {"LANGSMITH_ENDPOINT": OTHER, "LANGSMITH_API_KEY": "key", "LANGSMITH_WORKSPACE_ID": "w"}


def resolve(name=None):
    target = Resolver().target(name, Path(), warn=lambda message: None)
    return target.provider, target.endpoint, target.api_key.value, target.workspace_id


@pytest.mark.parametrize(
    "places",
    [
        {"shell": VARIABLES | TRACING},
        {"shell": TRACING, "user": VARIABLES},
        {"shell": {"DAGO_ENDPOINT": OWN}, "project": {"DAGO_API_KEY": KEY} | TRACING},
        {"shell": VARIABLES, "config": f'endpoint = "{OTHER}"\nworkspace_id = "w"'},
        {"shell": VARIABLES, "config": 'workspace_id = "w"'},
        {"shell": {"DAGO_API_KEY": KEY}, "config": f'provider = "dago"\nendpoint = "{OWN}"'},
    ],
)
def test_dagos_variables_set_up_the_default_workspace(machine, places):
    machine(**places)
    assert resolve() == ("dago", OWN, KEY, None)


@pytest.mark.parametrize(
    ("places", "said"),
    [
        ({"shell": TRACING | {"DAGO_API_KEY": KEY}}, "no endpoint is"),
        ({"shell": {"DAGO_API_KEY": KEY}, "config": f'endpoint = "{OTHER}"'}, "no endpoint is"),
        ({"config": 'provider = "dago"'}, "no endpoint is"),
        ({"shell": TRACING | {"DAGO_ENDPOINT": OWN}}, "no API key"),
        ({"shell": {"DAGO_ENDPOINT": OTHER}, "user": VARIABLES}, "goes only to the endpoint"),
        ({"shell": TRACING, "project": VARIABLES}, "names a destination"),
        ({"shell": {"DAGO_API_KEY": KEY}, "project": VARIABLES}, "names a destination"),
        ({"user": VARIABLES, "project": {"DAGO_ENDPOINT": OTHER}}, "names a destination"),
        ({"shell": TRACING, "user": f'DAGO_ENDPOINT="{OWN}\n'}, "not NAME=value"),
        ({"shell": VARIABLES | {"DAGO_API_KEY": "lsv2_pt_1"}}, "The key is LangSmith's"),
        (
            {"shell": VARIABLES | {"DAGO_ENDPOINT": "https://api.smith.langchain.com"}},
            "No key was sent",
        ),
    ],
)
def test_half_a_setup_stops_and_falls_back_on_no_other_workspace(machine, places, said):
    machine(**places)
    with pytest.raises(ConfigError, match=said) as caught:
        resolve()
    assert KEY not in f"{caught.value.message} {caught.value.hint}"


@pytest.mark.parametrize("stem", ["LANGSMITH", "LANGCHAIN"])
def test_the_old_variables_give_an_error_that_names_the_new_ones(machine, stem):
    machine(shell={f"{stem}_ENDPOINT": OWN, f"{stem}_API_KEY": KEY})
    with pytest.raises(ConfigError, match="No key was sent") as caught:
        resolve()
    assert "DAGO_ENDPOINT and DAGO_API_KEY" in caught.value.hint


@pytest.mark.parametrize("name", [None, "own"])
def test_a_login_stored_as_langsmiths_is_known_by_its_key(machine, name):
    table = f"[workspaces.{name}]\n" if name else ""
    machine(config=f'{table}endpoint = "{OWN}"\nworkspace_id = "w"\napi = "fleet"')
    save_login(name, OWN, Secret(KEY), in_file=True)
    assert resolve(name) == ("dago", OWN, KEY, "w")


def test_a_key_that_a_named_workspace_reads_leaves_the_default_one_alone(machine):
    config = f'[workspaces.own]\nendpoint = "{OWN}"\napi_key_env = "DAGO_API_KEY"'
    machine(shell=TRACING | {"DAGO_API_KEY": KEY}, config=config)
    assert resolve("own") == ("dago", OWN, KEY, None)
    assert resolve() == (None, OTHER, "key", "w")
    machine(shell={"DAGO_ENDPOINT": OTHER})
    with pytest.raises(ConfigError, match="beside another endpoint"):
        resolve("own")
