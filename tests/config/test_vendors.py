"""A key or a prompt never goes to a vendor by mistake. No test here opens a connection."""

import hashlib
from pathlib import Path

import pytest

from dago_cli.config.resolve import Resolver
from dago_cli.config.variables import model_variables
from dago_cli.core.errors import ConfigError
from dago_cli.core.leaks import find_leak
from dago_cli.core.vendors import owner_of
from dago_cli.runtime.models.chat import make_model
from dago_cli.service.store.keys import new_secret

RANDOM = hashlib.sha256(b"key").hexdigest()
DAGO_KEY = f"dago_{RANDOM[:48]}"
OWN = "https://127.0.0.1:1"


def resolve(name=None):
    return Resolver().target(name, Path(), warn=lambda message: None)


def model(model_id):
    return make_model(model_id, model_variables(Path(), lambda message: None))


def test_a_key_that_dago_issues_is_found_in_a_file():
    assert len(new_secret().value) == len(DAGO_KEY)
    assert find_leak(f"Use\n{DAGO_KEY}.".encode()) == ("a dago key", 2)
    assert find_leak(f"key=AIza{RANDOM[:35]}".encode()) == ("a Google key", 1)
    assert find_leak(b"dago_deployment_id") is None


@pytest.mark.parametrize("key", [DAGO_KEY, f"sk-proj-{RANDOM}", f"ghp_{RANDOM}"])
@pytest.mark.parametrize("endpoint", ["", "https://EU.api.smith.langchain.com/api/v1"])
def test_another_vendors_key_is_not_for_hosted_langsmith(machine, key, endpoint):
    machine(shell={"LANGSMITH_API_KEY": key, "LANGSMITH_ENDPOINT": endpoint})
    with pytest.raises(ConfigError, match="No key was sent") as caught:
        resolve()
    assert caught.value.code == "key_withheld"


def test_a_dago_key_goes_to_a_server_of_ones_own_and_not_to_claude(machine):
    machine(
        shell={"DAGO_API_KEY": DAGO_KEY, "ANTHROPIC_API_KEY": DAGO_KEY},
        config=f'[workspaces.own]\nendpoint = "{OWN}"\napi_key_env = "DAGO_API_KEY"\n',
    )
    assert resolve("own").api_key.value == DAGO_KEY
    with pytest.raises(ConfigError, match="The key is dago's"):
        resolve("claude")


def test_a_variable_is_a_vendors_by_its_name():
    assert owner_of("DAGO_API_KEY").name == owner_of("DAGO_DATABASE_URL").name == "dago"
    assert owner_of("anthropic_auth_token").name == "claude"
    assert not any(map(owner_of, ("NOTES_API_KEY", "OPENAI_BASE_URL", "HIGH_KEY")))


@pytest.mark.parametrize(
    ("name", "value", "workspace"),
    [
        ("DAGO_WORKSPACE", "local", None),
        ("DAGO_CONFIG", "other.toml", None),
        ("LANGSMITH_ENDPOINT", OWN, None),
        ("ANTHROPIC_BASE_URL", OWN, "claude"),
    ],
)
def test_an_ignored_setting_that_names_another_workspace_stops(
    machine, monkeypatch, name, value, workspace
):
    monkeypatch.delenv(name, raising=False)
    machine(shell={"LANGSMITH_API_KEY": "key", "ANTHROPIC_API_KEY": "key"}, project={name: value})
    with pytest.raises(ConfigError, match=f"{name} in .* names a destination"):
        resolve(workspace)
    assert resolve("local").is_local
    machine(shell={name: value})
    assert resolve(workspace).endpoint


@pytest.mark.parametrize("key_in", ["shell", "project"])
@pytest.mark.parametrize(
    ("model_id", "key", "url"),
    [
        ("openai:m", "OPENAI_API_KEY", "OPENAI_BASE_URL"),
        ("openai:m", "OPENAI_API_KEY", "OPENAI_API_BASE"),
        ("anthropic:m", "ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL"),
        ("google_genai:m", "GOOGLE_API_KEY", "GOOGLE_GEMINI_BASE_URL"),
    ],
)
def test_a_model_whose_endpoint_is_ignored_is_not_made(machine, model_id, key, url, key_in):
    places = {"shell": {}, "project": {url: OWN}}
    places[key_in][key] = "key"
    machine(**places)
    with pytest.raises(ConfigError, match=url):
        model(model_id)


def test_a_model_uses_the_users_own_endpoint_whatever_another_vendors_is(machine):
    machine(
        user={"ANTHROPIC_API_KEY": "key", "ANTHROPIC_BASE_URL": OWN},
        project={"OPENAI_BASE_URL": "https://127.0.0.1:2"},
    )
    assert model("anthropic:m").anthropic_api_url == OWN


@pytest.mark.parametrize("line", ["DAGO_DATABASE_URL=postgresql:///dago", "DAGO_DATA_DIR=data"])
def test_an_ignored_database_is_not_replaced_by_the_local_one(
    dago, home, tmp_path, monkeypatch, line
):
    monkeypatch.delenv("DAGO_DATA_DIR", raising=False)
    monkeypatch.chdir(tmp_path)
    (tmp_path / ".env").write_text(line)
    refused = dago("admin", "key", "add", "ci", "--role", "deploy").exits(1)
    assert "names a destination" in refused.stderr
