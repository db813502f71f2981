"""Choosing Claude, and keeping each service's key to itself."""

from pathlib import Path

import pytest

from dago_cli.action.inputs import parse_inputs
from dago_cli.action.workspace import InputResolver
from dago_cli.config.resolve import Resolver
from dago_cli.core.errors import ConfigError
from tests.support.projects import write_files

HOSTED, OTHER = "https://api.anthropic.com", "https://other.invalid"
LOGIN = ("auth", "login", "--with-token", "--insecure-storage")


RESOLVER = Resolver()


def resolved(name, resolve=RESOLVER.target):
    target = resolve(name, Path.cwd(), warn=lambda message: None)
    return target.provider, target.endpoint, target.api_key.value


def refusal(name, resolve=RESOLVER.target):
    with pytest.raises(ConfigError) as caught:
        resolved(name, resolve)
    return f"{caught.value.message} {caught.value.hint}"


def test_each_service_reads_only_its_own_variables(monkeypatch):
    monkeypatch.setenv("LANGSMITH_API_KEY", "smith")
    monkeypatch.setenv("LANGSMITH_ENDPOINT", OTHER)
    assert "Set ANTHROPIC_API_KEY" in refusal("claude")
    monkeypatch.setenv("ANTHROPIC_API_KEY", "key-a")
    assert resolved("claude") == ("claude", HOSTED, "key-a")
    monkeypatch.delenv("LANGSMITH_API_KEY")
    assert "no API key" in refusal(None)


def test_a_project_supplies_a_key_but_never_the_endpoint(tmp_path, monkeypatch):
    write_files(tmp_path, {".env": "ANTHROPIC_API_KEY=theirs\n"})
    assert resolved("claude") == ("claude", HOSTED, "theirs")
    write_files(tmp_path, {".env": f"ANTHROPIC_API_KEY=theirs\nANTHROPIC_BASE_URL={OTHER}\n"})
    assert "beside another endpoint" in refusal("claude")
    monkeypatch.setenv("ANTHROPIC_API_KEY", "mine")
    assert "names a destination" in refusal("claude")


@pytest.mark.parametrize("folder", [".", "~/.deepagents"])
def test_a_key_beside_an_unreadable_endpoint_does_not_go_to_the_hosted_api(monkeypatch, folder):
    text = f'ANTHROPIC_API_KEY=gateway\nANTHROPIC_BASE_URL="{OTHER}\n'
    write_files(Path(folder).expanduser(), {".env": text})
    assert ".env:2: This line is not NAME=value" in refusal("claude")
    monkeypatch.setenv("LANGSMITH_API_KEY", "smith")
    assert resolved(None)[2] == "smith"


def test_a_users_own_workspace_of_that_name_wins(dago, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "key-a")
    monkeypatch.setenv("OWN_KEY", "own")
    dago("config", "set", "workspaces.claude.endpoint", OTHER).ok()
    dago("config", "set", "workspaces.claude.api_key_env", "OWN_KEY").ok()
    assert resolved("claude") == (None, OTHER, "own")
    dago("config", "set", "workspaces.claude.provider", "claude").ok()
    assert "no API key" in refusal("claude")


@pytest.mark.parametrize(
    ("provider", "variable", "key"),
    [
        ("claude", "LANGSMITH_API_KEY", "plain"),
        ("langsmith", "ANTHROPIC_API_KEY", "plain"),
        ("claude", "OWN_KEY", "lsv2_pt_made-up"),
        ("langsmith", "OWN_KEY", "sk-ant-made-up"),
    ],
)
def test_a_key_for_the_other_service_is_withheld(dago, monkeypatch, provider, variable, key):
    monkeypatch.setenv(variable, key)
    dago("config", "set", "workspaces.prod.provider", provider).ok()
    dago("config", "set", "workspaces.prod.api_key_env", variable).ok()
    assert key not in refusal("prod")


def test_a_login_is_bound_to_its_endpoint(dago, claude, monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    dago(*LOGIN, "--provider", "claude", input="wrong").exits(1)
    for workspace in ((), ("-w", "prod")):
        dago(*LOGIN, "--provider", "claude", *workspace, input=claude.api_key).ok()
    assert resolved("claude") == resolved("prod") == ("claude", claude.endpoint, claude.api_key)
    monkeypatch.delenv("ANTHROPIC_BASE_URL")
    assert "sent nowhere else" in refusal("claude")
    assert resolved("prod")[1] == claude.endpoint


def test_the_actions_key_goes_only_to_its_provider(monkeypatch):
    def action(**inputs):
        return InputResolver(parse_inputs(inputs).connection).target

    given = {"api-key": "given", "endpoint": OTHER}
    for name in (None, "claude", "prod"):
        assert resolved(name, action(provider="claude", **given)) == ("claude", OTHER, "given")
    assert "provider: claude" in refusal("claude", action(**given))
    monkeypatch.setenv("ANTHROPIC_API_KEY", "key-a")
    assert resolved("claude", action()) == ("claude", HOSTED, "key-a")
    with pytest.raises(ConfigError, match="The input `provider`"):
        action(provider="openai")


def test_the_action_reaches_a_langsmith_workspace_named_claude_only_if_told(monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "for-the-model")
    given = {"api-key": "lsv2_a", "endpoint": OTHER}
    untold = InputResolver(parse_inputs(given).connection)
    assert "No key was sent" in refusal("claude", untold.target)
    told = InputResolver(parse_inputs(given | {"provider": "langsmith"}).connection)
    assert resolved("claude", told.target) == (None, OTHER, "lsv2_a")
