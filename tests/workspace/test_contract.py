"""What every provider promises to the code above it. It uses nothing but the protocols."""

from dataclasses import replace

import pytest

from dago_cli.core import errors
from dago_cli.core.agent import AgentSpec
from dago_cli.core.identity import Identity
from dago_cli.deploy.plan import make_plan
from dago_cli.deploy.write import Origin, change_of
from tests.support.workspaces import LANGSMITH, OWN, each_workspace

workspace = each_workspace(*LANGSMITH, *OWN, "claude")

IDENTITY = Identity("d1", "staging", "https://workspace.example")
SETTINGS = {
    "name": "triage",
    "description": "Sorts mail — vite",
    "model": "anthropic:claude-sonnet-4-6",
    "extras.team": "support",
}
FILES = {
    "AGENTS.md": "Soyez bref. 🙂\n".encode(),
    "skills/draw/SKILL.md": b"---\nname: draw\ndescription: Draws.\n---\nDraw.\n",
    "skills/draw/logo.png": bytes(range(256)),
    "subagents/scout/AGENTS.md": b'---\ndescription: "Looks: around"\n---\n\nLook.\n',
}
FIRST = AgentSpec(SETTINGS, FILES)
SECOND = AgentSpec(
    {"name": "sorter", "model": SETTINGS["model"]},
    {"AGENTS.md": b"Be long.\n", "skills/draw/SKILL.md": FILES["skills/draw/SKILL.md"]},
)


@pytest.fixture
def agents(workspace):
    return workspace.agents


def plan(agents, spec, agent):
    return make_plan(agents.lower(spec, agent), IDENTITY, agent, {}, agents.capabilities)


def change(agents, spec, agent=None):
    return change_of(plan(agents, spec, agent), Origin("deploy", "ci", "agents/triage", "c0ffee"))


def create(agents):
    made = change(agents, FIRST)
    return agents.confirm(agents.create(made, "nonce"), made, pytest.fail)


def test_a_new_agent_reads_back_whole_with_its_mark_and_its_log(agents):
    made = create(agents)
    for agent in (made, agents.observe(made.id)):
        assert plan(agents, FIRST, agent).verdict == "in_sync"
        assert IDENTITY.matches(agent.mark)
        assert agent.mark.nonce == "nonce"
        [deploy] = agent.deploys
        assert (deploy.kind, deploy.by, deploy.git_commit) == ("deploy", "ci", "c0ffee")
        assert not any("dago" in key for key in agent.settings)
    [listed] = agents.list(name="RIA")
    assert (listed.id, listed.name) == (made.id, agents.summary(made.id).name)
    assert IDENTITY.matches(listed.mark)


def test_a_change_lands_whole_and_clears_what_the_project_dropped(agents):
    before = create(agents)
    sent = change(agents, SECOND, before)
    for agent in (agents.apply(sent, pytest.fail), agents.observe(before.id)):
        assert plan(agents, SECOND, agent).verdict == "in_sync"
        assert agent.files == SECOND.files
        assert {"description", "extras.team"}.isdisjoint(agent.settings)
        assert [deploy.id for deploy in agent.deploys] == [sent.deploy.id, before.latest_id]
        assert agent.token.fingerprint != before.token.fingerprint


def test_a_change_that_has_landed_is_confirmed_without_another_entry(agents):
    sent = change(agents, SECOND, create(agents))
    landed = agents.apply(sent, pytest.fail)
    assert agents.confirm(agents.observe(landed.id), sent, pytest.fail).deploys == landed.deploys


def test_a_change_planned_before_another_is_a_conflict(agents):
    before = create(agents)
    late = change(agents, replace(FIRST, files={"AGENTS.md": b"Late.\n"}), before)
    agents.apply(change(agents, SECOND, before), pytest.fail)
    with pytest.raises(errors.ConflictError):
        agents.apply(late, pytest.fail)
    assert agents.observe(before.id).files == SECOND.files


def test_a_recorded_pass_is_neither_a_change_nor_history(workspace, agents):
    made = create(agents)
    agents.record(made, replace(made.latest, verification="passed", checks_run=2))
    agent = agents.observe(made.id)
    assert [(d.id, d.verification, d.checks_run) for d in agent.deploys] == [
        (made.latest_id, "passed", 2)
    ]
    assert plan(agents, FIRST, agent).verdict == "in_sync"
    assert [entry.deploy.id for entry in workspace.history.entries(agent)] == [made.latest_id]


def test_history_gives_back_what_an_earlier_deploy_held(workspace, agents):
    first = create(agents)
    agent = agents.apply(change(agents, SECOND, first), pytest.fail)
    new, old = workspace.history.entries(agent)
    assert (new.deploy.id, old.deploy.id) == (agent.latest_id, first.latest_id)
    by_deploy = workspace.history.of_deploy(agent, agent.deploys[1])
    for earlier in (by_deploy, workspace.history.at(agent, old.revision)):
        assert earlier.spec.digest == agents.lower(FIRST, agent).spec.digest
    assert workspace.history.at(agent, "no-such-revision") is None


def test_only_an_agent_that_is_as_created_is_withdrawn(agents):
    made = create(agents)
    assert agents.withdraw(made.id, None)
    assert not agents.list()
    made = create(agents)
    agents.apply(change(agents, SECOND, made), pytest.fail)
    assert not agents.withdraw(made.id, made)
    assert [agent.id for agent in agents.list()] == [made.id]


def test_a_retired_agent_leaves_the_list_and_can_be_retired_again(agents):
    made = create(agents)
    agents.retire(made.id)
    agents.retire(made.id)
    assert not agents.list()
    if agents.capabilities.archives:
        assert agents.observe(made.id).archived
    else:
        with pytest.raises(errors.NotFoundError):
            agents.observe(made.id)
