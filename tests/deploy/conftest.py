import pytest

from tests.support.model_server import ModelServer
from tests.support.projects import make_project, skill

CHECKS = '[[check]]\nname = "knows the policy"\nprompt = "Refund it."\ncontains = ["30 days"]\n'


@pytest.fixture
def model(monkeypatch):
    with ModelServer(
        lambda ask: "Only for 30 days." if "policy" in ask.system else "Sure!"
    ) as model:
        model.export(monkeypatch)
        yield model


@pytest.fixture
def good(tmp_path, model):
    files = {"AGENTS.md": "Follow the policy.\n", "checks.toml": CHECKS}
    return make_project(tmp_path, files, name="helper")


@pytest.fixture
def project(tmp_path, monkeypatch):
    """A project with a skill and a subagent, which is also the current folder."""
    root = make_project(
        tmp_path / "helper",
        {
            "skills/greet/SKILL.md": skill("greet"),
            "subagents/scout/agent.json": {"description": "Looks: far.", "model": "openai:small"},
            "subagents/scout/AGENTS.md": "Look around.\n",
        },
        description="Helps.",
    )
    monkeypatch.chdir(root)
    return root


@pytest.fixture
def agent_id(dago, served, project):
    """The project's agent, already deployed. List `api` before it to choose the API."""
    deployed = dago("deploy", "--json").ok().json["agent_id"]
    served.requests.clear()
    return deployed
