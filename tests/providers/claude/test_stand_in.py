"""The vendor's SDK drives the stand-in, and validates every reply against its own types."""

import io
import ssl
import zipfile

import anthropic
import httpx2
import pytest

from tests.support.claude.messages import Refusal
from tests.support.claude.turns import Call, Delegate, Trouble, text

MODEL = "claude-opus-5-5"
SERVER = {"type": "url", "name": "crm", "url": "https://crm.invalid/mcp"}
TOOLSET = {"type": "mcp_toolset", "mcp_server_name": "crm"}
BUILT_IN = {"type": "agent_toolset_20260401"}
SKILL = ("notes/SKILL.md", b"---\nname: notes\ndescription: Take notes.\n---\n\nWrite.\n")
HELLO = {"type": "user.message", "content": text("Hello there")}


@pytest.fixture
def sdk(claude):
    trust = ssl.create_default_context(cafile=claude.cert)
    with anthropic.Anthropic(
        api_key=claude.api_key,
        base_url=claude.endpoint,
        max_retries=0,
        http_client=httpx2.Client(verify=trust, trust_env=False),
        _strict_response_validation=True,
    ) as client:
        yield client.beta


def test_defaults_are_open(sdk):
    tools = [BUILT_IN | {"configs": [{"name": "bash"}]}, TOOLSET]
    agent = sdk.agents.create(name="a", model=MODEL, tools=tools, mcp_servers=[SERVER])
    built_in, mcp = agent.tools
    assert built_in.default_config.enabled and mcp.default_config.enabled
    assert built_in.configs[0].permission_policy.type == "always_allow"
    assert mcp.default_config.permission_policy.type == "always_ask"
    assert (agent.model.effort.type, agent.model.speed) == ("high", "standard")
    assert sdk.environments.create(name="e").config.networking.type == "unrestricted"


def test_updates_are_guarded_merged_and_versioned(sdk):
    agent = sdk.agents.create(name="a", model=MODEL, system="One", metadata={"a": "1", "b": "2"})
    assert sdk.agents.update(agent.id, system="One").version == 1
    second = sdk.agents.update(agent.id, version=1, metadata={"a": None, "c": "3"})
    assert (second.version, second.system, second.metadata) == (2, "One", {"b": "2", "c": "3"})
    with pytest.raises(anthropic.ConflictError):
        sdk.agents.update(agent.id, version=1, system=None)
    assert sdk.agents.retrieve(agent.id, version=1).metadata == {"a": "1", "b": "2"}
    assert [each.version for each in sdk.agents.versions.list(agent.id, limit=1)] == [2, 1]
    sdk.agents.archive(agent.id)
    assert not list(sdk.agents.list())
    assert [each.id for each in sdk.agents.list(include_archived=True)] == [agent.id]
    with pytest.raises(anthropic.BadRequestError, match="archived"):
        sdk.agents.update(agent.id, system="Two")


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"prompt": "x"}, "unknown field"),
        ({"tools": [BUILT_IN | {"default_config": {"enabled": "no"}}]}, "tools"),
        ({"tools": [BUILT_IN | {"configs": [{"name": "shell"}]}]}, "tools"),
        ({"metadata": {"a": 1}}, "must be str"),
        ({"metadata": {str(number): "" for number in range(17)}}, "16 keys"),
        ({"mcp_servers": [SERVER]}, "needs one toolset"),
        ({"mcp_servers": [SERVER | {"url": "http://localhost/"}], "tools": [TOOLSET]}, "loopback"),
        ({"multiagent": {"type": "coordinator", "agents": []}}, "1 to 20"),
    ],
)
def test_what_the_service_refuses(stand_in, fields, reason):
    with pytest.raises(Refusal, match=reason):
        stand_in.add_agent(**fields)


def test_a_skill_floats_unless_pinned_and_can_be_deleted_in_use(sdk):
    skill = sdk.skills.create(files=[SKILL], display_name="Notes")
    second = sdk.skills.versions.create(skill.id, files=[SKILL, ("notes/a.bin", b"\0\r\n\xff")])
    assert [s.latest_version_id for s in sdk.skills.list(source="custom")] == [second.id]
    assert len(list(sdk.skills.versions.list(skill.id))) == 2
    content = sdk.skills.versions.download(second.id, skill_id=skill.id).read()
    assert zipfile.ZipFile(io.BytesIO(content)).read("notes/a.bin") == b"\0\r\n\xff"
    skills = [{"type": "custom", "skill_id": skill.id}]
    agent = sdk.agents.create(name="a", model=MODEL, skills=skills, tools=[BUILT_IN])
    assert agent.skills[0].version == "latest"
    sdk.skills.delete(skill.id)
    with pytest.raises(anthropic.BadRequestError, match="not found"):
        sdk.sessions.create(agent=agent.id, environment_id=sdk.environments.create(name="e").id)


def test_credentials_are_write_only_and_one_for_each_url(sdk):
    vault = sdk.vaults.create(display_name="v")
    auth = {"type": "static_bearer", "mcp_server_url": SERVER["url"], "token": "hush"}
    made = sdk.vaults.credentials.create(vault.id, auth=auth)
    with pytest.raises(anthropic.ConflictError):
        sdk.vaults.credentials.create(vault.id, auth=auth)
    sdk.vaults.credentials.update(made.id, vault_id=vault.id, display_name="crm")
    (listed,) = sdk.vaults.credentials.list(vault.id)
    assert listed.display_name == "crm" and "hush" not in listed.to_json()
    sdk.vaults.credentials.delete(made.id, vault_id=vault.id)
    sdk.vaults.delete(vault.id)
    assert not list(sdk.vaults.list())


def test_a_deployment_keeps_its_version_and_goes_with_its_agent(sdk):
    agent = sdk.agents.create(name="a", model=MODEL)
    made = sdk.deployments.create(
        name="daily",
        agent=agent.id,
        environment_id=sdk.environments.create(name="e").id,
        initial_events=[HELLO],
        schedule={"type": "cron", "expression": "0 9 * * *", "timezone": "UTC"},
    )
    sdk.agents.update(agent.id, system="Two")
    assert sdk.sessions.retrieve(sdk.deployments.run(made.id).session_id).agent.version == 1
    assert len(list(sdk.deployment_runs.list(deployment_id=made.id))) == 1
    assert sdk.deployments.update(made.id, agent=agent.id).agent.version == 2
    assert sdk.deployments.pause(made.id).status == "paused"
    assert sdk.deployments.unpause(made.id).status == "active"
    sdk.agents.archive(agent.id)
    assert not list(sdk.deployments.list(agent_id=agent.id))


def test_a_session_pauses_with_no_idle_and_hides_what_subagents_do(sdk, claude):
    tools = {"tools": [BUILT_IN, TOOLSET], "mcp_servers": [SERVER]}
    helper = sdk.agents.create(name="helper", model=MODEL, **tools)
    roster = {"type": "coordinator", "agents": [helper.id]}
    agent = sdk.agents.create(name="a", model=MODEL, multiagent=roster)
    environment = sdk.environments.create(name="e")
    session = sdk.sessions.create(agent=agent.id, environment_id=environment.id)
    trouble = Trouble("Down.", "mcp_connection_failed_error", server="crm")
    claude.script([trouble, Delegate("helper", [Call("bash"), Call("send")]), "All done."])

    with sdk.sessions.events.stream(session.id, event_deltas=["agent.message"]) as stream:
        sdk.sessions.events.send(session.id, events=[HELLO])
        asked = next(event for event in stream if event.type.endswith("tool_use"))
        assert (asked.name, asked.evaluated_permission) == ("send", "ask")
        with pytest.raises(anthropic.BadRequestError, match="running"):
            sdk.sessions.delete(session.id)
        answer = {"type": "user.tool_confirmation", "tool_use_id": asked.id, "result": "allow"}
        sdk.sessions.events.send(session.id, events=[answer])
        idle = next(event for event in stream if event.type == "session.status_idle")

    assert idle.stop_reason.type == "end_turn"
    assert "agent.tool_use" not in [e.type for e in sdk.sessions.events.list(session.id, limit=3)]
    _, thread = sdk.sessions.threads.list(session.id)
    events = sdk.sessions.threads.events.list(thread.id, session_id=session.id)
    assert [event.name for event in events if event.type.endswith("tool_use")] == ["bash", "send"]
    (listed,) = sdk.sessions.list(agent_id=agent.id, statuses=["idle"])
    assert listed.usage.list_cost.amount == "2"
    sdk.sessions.delete(session.id)
