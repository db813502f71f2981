from functools import partial

import pytest

from dago_cli.providers import table
from tests.support.claude.projects import FILES, MODEL
from tests.support.projects import make_project


@pytest.fixture
def service(home, stand_in, monkeypatch):
    """The workspace that `dago(...)` reaches, with no socket between them."""
    monkeypatch.setenv("DAGO_WORKSPACE", "claude")
    monkeypatch.setenv("ANTHROPIC_BASE_URL", stand_in.endpoint)
    monkeypatch.setenv("ANTHROPIC_API_KEY", stand_in.api_key)
    provider = table.provider_named("claude")

    def connect(real, target, transport):
        return real(target, stand_in.transport())

    monkeypatch.setattr(provider, "connect", partial(connect, provider.connect))
    return stand_in


@pytest.fixture
def project(tmp_path, monkeypatch):
    """It has tools, a skill and a subagent, and is the current folder."""
    root = make_project(tmp_path / "helper", FILES, model=MODEL, description="Helps.")
    monkeypatch.chdir(root)
    return root


@pytest.fixture
def agent(dago, service, project):
    """The project's agent, already deployed, as the service's own JSON. It stays current."""
    agent_id = dago("deploy", "--json").ok().json["agent_id"]
    service.requests.clear()
    return service.state.agents[agent_id]


@pytest.fixture
def scout(service, agent):
    """The latest version of its subagent."""
    return service.state.agents[service.subagents(agent)["scout"]["id"]]
