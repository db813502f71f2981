"""A 403 from Fleet sends dago to the older API, which does not list a teammate's agent."""

import pytest

from tests.support import faults
from tests.support.projects import edit_agent


def on_fleet(request):
    return request.api == "fleet"


def forbid_until_the_fallback(served):
    def layer(request, forward):
        fell_back = any(seen.api == "deepagents" for seen in served.requests)
        return forward(request) if fell_back else faults.answer(403)(request, forward)

    faults.at(served, on_fleet, layer, times=99)


@pytest.fixture
def teammates(served, agent_id, new_machine):
    served.disown(agent_id)
    new_machine()
    return agent_id


@pytest.mark.parametrize("args", [[], ["--all"]])
def test_a_403_that_passes_still_finds_the_agent(dago, served, teammates, args):
    forbid_until_the_fallback(served)
    assert teammates in dago("deploy", "--json", *args).ok().stdout
    assert any(request.api == "deepagents" for request in served.requests)
    assert served.writes == []


def test_while_it_lasts_nothing_is_created(dago, served, teammates):
    faults.at(served, on_fleet, faults.answer(403), times=99)
    for command in ("plan", "deploy"):
        assert dago(command, "--json").exits(4).json["error"]["code"] == "fleet_forbidden"
    served.middleware.clear()  # the fallback is still remembered
    assert dago("deploy", "--json").ok().json["agent_id"] == teammates
    assert served.writes == []


def test_a_403_for_only_some_lists_creates_nothing(dago, served, teammates):
    def is_real_list(request):
        return on_fleet(request) and "audience" in request.query

    faults.at(served, is_real_list, faults.answer(403), times=99)
    dago("deploy").exits(4)
    assert served.writes == []


def test_a_passing_403_for_the_shared_list_hides_no_agent(dago, served, project, teammates):
    def is_whole_shared_list(request):
        return request.query.get("audience") == "tenant" and "name" not in request.query

    edit_agent(project, name="renamed")
    faults.at(served, is_whole_shared_list, faults.answer(403))
    faults.at(served, lambda r: r.query.get("audience") == "workspace_admin", faults.answer(403))
    assert dago("deploy", "--json").ok().json["agent_id"] == teammates
    assert not any(map(faults.is_create, served.writes))


def test_a_key_that_cannot_list_shared_agents_creates_nothing(dago, served, teammates):
    faults.at(served, lambda r: r.query.get("audience") == "tenant", faults.answer(403), times=99)
    assert dago("deploy", "--json").exits(4).json["error"]["code"] == "may_exist"
    assert served.writes == []


def test_a_key_without_fleet_creates_once_it_chooses(dago, served, project, monkeypatch):
    faults.at(served, on_fleet, faults.answer(403), times=99)
    assert "DAGO_API=deepagents" in dago("deploy").exits(4).stderr
    monkeypatch.setenv("DAGO_API", "deepagents")
    dago("deploy").ok()
    assert len(served.agents) == 1
