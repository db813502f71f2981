"""Health says whether the agent can run."""

import pytest

from dago_cli.runtime.models.providers import PACKAGES, misspelt_provider
from tests.support.projects import edit_agent, write_files

pytestmark = pytest.mark.slow

LOCAL = ("-w", "local")
SCOUT = "subagents/scout/agent.json"


def health(dago, *args):
    return dago("deploy", "--json", *args).ok().json["health"]


@pytest.mark.parametrize(
    ("settings", "files", "words"),
    [
        ({"model": "opnai:gpt-5.5"}, {}, "Did you mean `openai`?"),
        ({"model": "gpt-5.5"}, {}, "does not name its provider"),
        ({"model": None}, {}, "no model"),
        ({"backend": {"type": "agent_scoped_sandbox"}}, {}, "threads share"),
        ({}, {SCOUT: {"description": "Looks.", "model": "acme:one"}}, "unknown provider"),
    ],
)
def test_an_agent_that_cannot_run_is_failing(dago, project, settings, files, words):
    edit_agent(write_files(project, files), **settings)
    found = health(dago, *LOCAL)
    assert (found["ok"], words in found["problems"][0]) == (False, True)
    assert dago("status", "--json", *LOCAL).ok().json["health"] == found


def test_a_server_judges_the_model_that_was_just_deployed(dago, own_server, project, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "any")
    assert health(dago) == {
        "ok": True,
        "servers": [],
        "problems": [],
        "hints": [],
        "day_spent": False,
    }
    edit_agent(project, model="acme:one")
    assert not health(dago)["ok"]


def test_a_key_that_this_machine_lacks_is_a_hint(dago, project, monkeypatch):
    deployed = dago("deploy", *LOCAL).ok()
    assert "OPENAI_API_KEY" in deployed.stderr and "Warning" not in deployed.stderr
    assert health(dago, *LOCAL)["ok"]
    monkeypatch.chdir(write_files(project, {".env": "OPENAI_API_KEY=any\n"}).parent)
    assert health(dago, *LOCAL, "--dir", project)["hints"] == []


def test_a_package_that_this_machine_lacks_is_a_hint(dago, project, monkeypatch):
    monkeypatch.setitem(PACKAGES, "openai", "langchain_absent")
    found = health(dago, *LOCAL)
    assert (found["ok"], "langchain-absent" in found["hints"][0]) == (True, True)


def test_a_key_that_the_server_lacks_stops_every_run(dago, own_server, project):
    found = health(dago)
    assert (found["ok"], "OPENAI_API_KEY" in found["problems"][0]) == (False, True)


def test_on_langsmith_a_misspelt_provider_fails_verification(dago, agent_id, project):
    edit_agent(project, model="opnai:gpt-5.5")
    assert "Did you mean `openai`?" in dago("deploy", "--verify").exits(5).stderr
    assert not health(dago, "--overwrite")["ok"]
    edit_agent(project, model="acme:one")
    assert health(dago)["ok"]


def test_the_providers_are_langchains():
    from langchain.chat_models.base import _BUILTIN_PROVIDERS

    assert {name: row[0].split(".")[0] for name, row in _BUILTIN_PROVIDERS.items()} == PACKAGES
    assert not any(misspelt_provider(f"{name}:m") for name in ("Google-GenAI", "google", "azure"))
