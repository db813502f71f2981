import pytest

from tests.support.projects import make_project, skill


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
