"""What each service that keeps an agent as a tree of files promises about its requests."""

import pytest

from dago_cli.core import errors, fields
from dago_cli.providers.table import connect
from dago_cli.system.tasks import each
from tests.support.workspaces import LANGSMITH, each_workspace

workspace = each_workspace(*LANGSMITH)

ABSENT = "00000000-0000-4000-8000-000000000000"
SETTINGS = {
    "name": "triage",
    "description": "Sorts mail — vite",
    "model": "openai:gpt-5.5",
    "backend.type": "sandbox",
    "backend.sandbox_config.scope": "agent",
    "backend.sandbox_config.idle_ttl_seconds": 60,
    "backend.sandbox_config.policy_ids": ["p1"],
    "permissions.identity": "shared",
    "permissions.visibility": "user",
    "permissions.tenant_access_level": "run",
    "permissions.shared_users.read": ["u1"],
    "permissions.shared_users.update": ["u2"],
    "extras.dago_deployment_id": "d1",
    "extras.other.tool": {"nested": [1, None]},
}
FILES = {
    "AGENTS.md": "  Soyez bref. 🙂\n\n".encode(),
    "tools.json": b'{ "tools" : [] }',
    "skills/draw/SKILL.md": b"---\nname: draw\ndescription: Draws.\nlicense: MIT\n---\nDraw.\n",
    "skills/draw/logo.png": bytes(range(256)),
    "skills/draw/empty.txt": b"",
    "subagents/scout/AGENTS.md": b'---\ndescription: "Looks: around"\n---\n\nLook.\n',
}


@pytest.fixture
def agents(workspace):
    return workspace.trees


def create(agents, name="plain", files=None):
    settings = {"name": name, "model": "openai:gpt-5.5"}
    return agents.create(settings, files or {"AGENTS.md": b"Hi\n"}, idempotency_key="k")


def in_force(settings):
    keys = {*fields.KNOWN, *settings}
    return {key: value for key in keys if (value := fields.effective(settings, key)) is not None}


def change_files(agents, agent, changes):
    if agents.guards_files:
        agents.commit(agent.id, changes, parent=agents.snapshot(agent.id).commit)
    else:
        agents.update(agent, {}, changes)


def test_an_agent_reads_back_whole(agents):
    made = agents.create(SETTINGS, FILES, idempotency_key="k")
    for agent in (made, agents.get(made.id)):
        assert agent.settings == SETTINGS
        assert agent.tree.files == FILES
        assert agent.revision
        assert agent.created_at.tzinfo
    assert agents.snapshot(made.id).files == FILES
    [listed] = agents.list()
    assert (listed.id, listed.settings, listed.archived) == (made.id, SETTINGS, False)


def test_what_is_not_set_has_its_default(agents):
    made = create(agents)
    assert in_force(made.settings) == {
        "name": "plain",
        "model": "openai:gpt-5.5",
        **fields.DEFAULTS,
    }


def test_an_empty_prompt_is_a_file(agents):
    assert create(agents, files={"AGENTS.md": b""}).tree.files == {"AGENTS.md": b""}


def test_lists_filter_by_part_of_a_name(agents):
    ids = [create(agents, name).id for name in ("Zeta Bot", "50%_a&b", "robot")]
    assert sorted(agent.id for agent in agents.list()) == sorted(ids)
    assert sorted(agent.name for agent in agents.list(name="BOT")) == ["Zeta Bot", "robot"]
    assert [agent.name for agent in agents.list(name="%_a&")] == ["50%_a&b"]
    assert not agents.list(archived=True)


def test_a_change_keeps_every_other_setting(agents):
    agent = agents.create(SETTINGS, FILES, idempotency_key="k")
    changes = {
        "model": "anthropic:claude-sonnet-4-6",
        "backend.sandbox_config.idle_ttl_seconds": 5,
        "permissions.shared_users.update": ["u3"],
        "extras.stamp": "s",
    }
    after = agents.update(agent, changes)
    assert after.settings == agents.get(agent.id).settings == SETTINGS | changes
    assert after.tree.files == FILES
    before, now = (a.raw["backend"]["sandbox_config"].get("sandbox_id") for a in (agent, after))
    assert before == now


def test_every_setting_that_may_go_can_be_cleared(agents):
    agent = agents.create(SETTINGS, FILES, idempotency_key="k")
    staying = agents.capabilities.fixed | agents.capabilities.required
    after = agents.update(agent, dict.fromkeys(SETTINGS.keys() - staying))
    assert in_force(after.settings) == in_force({key: SETTINGS[key] for key in staying})


def test_files_are_added_changed_and_removed(agents):
    agent = agents.create(SETTINGS, FILES, idempotency_key="k")
    changes = {
        "AGENTS.md": b"",
        "skills/draw/new.bin": b"\xff\0",
        "subagents/scout/AGENTS.md": None,
    }
    change_files(agents, agent, changes)
    after = agents.get(agent.id)
    assert after.tree.files == {p: c for p, c in (FILES | changes).items() if c is not None}
    assert after.revision != agent.revision


def test_update_can_carry_settings_and_files_together(agents):
    agent = create(agents, files={"AGENTS.md": b"1", "skills/a/x": b"x"})
    after = agents.update(agent, {"name": "new"}, {"AGENTS.md": b"2", "skills/a/x": None})
    assert (after.name, after.tree.files) == ("new", {"AGENTS.md": b"2"})


def test_history_is_newest_first_and_keeps_old_files(agents):
    agent = create(agents)
    change_files(agents, agent, {"AGENTS.md": b"New\n"})
    new, old = agents.commits(agent.id, limit=10)
    assert (new.parent, old.parent) == (old.hash, None)
    assert list(agents.commits(agent.id, limit=1)) == [new]
    assert agents.snapshot(agent.id).commit == new.hash
    assert agents.snapshot(agent.id, old.hash).files == {"AGENTS.md": b"Hi\n"}


def test_of_several_commits_on_one_parent_only_one_lands(agents):
    agent = create(agents)
    parent = agents.snapshot(agent.id).commit

    def commit(content):
        try:
            return agents.commit(agent.id, {"AGENTS.md": content}, parent=parent), content
        except errors.ConflictError:
            return None

    [(landed, content)] = filter(None, each(commit, [b"a", b"b", b"c"]))
    latest = agents.snapshot(agent.id)
    assert (latest.commit, latest.files) == (landed, {"AGENTS.md": content})


def test_a_deleted_agent_is_gone_and_can_be_deleted_again(agents):
    agent = create(agents)
    agents.delete(agent.id)
    agents.delete(agent.id)
    assert not agents.list()
    for call in (
        lambda: agents.get(agent.id),
        lambda: agents.get(ABSENT),
        lambda: agents.describe(agent.id, files=False),
        lambda: agents.update(agent, {"name": "new"}),
    ):
        with pytest.raises(errors.NotFoundError):
            call()


def test_describe_adds_files_only_when_asked(agents):
    agent = create(agents)
    assert "files" not in agents.describe(agent.id, files=False)
    assert agents.describe(agent.id, files=True)["files"]["AGENTS.md"]["content"] == "Hi\n"


def test_an_agent_without_tools_is_healthy(agents, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "any")
    assert agents.health(create(agents).id).ok


def test_a_linked_skill_is_told_from_a_file(served, api):
    agent = served.add_agent()
    served.link_skill(agent.id)
    with connect(served.target()) as workspace:
        tree = workspace.trees.get(agent.id).tree
    assert (tree.links, tree.files) == ({"skills/shared"}, served.agents[0].tree.files)


def test_a_list_has_every_page(served, api):
    ids = [served.add_agent(f"a{n}").id for n in range(101)]
    with connect(served.target()) as workspace:
        listed = workspace.trees.list()
    assert [agent.id for agent in listed] == ids
    assert listed.complete


def test_fleet_lists_private_ownerless_and_archived_agents(served):
    private = served.add_agent(settings={"permissions.visibility": "user"})
    ownerless, archived = served.add_agent(), served.add_agent()
    served.disown(ownerless.id)
    served.archive(archived.id)
    with connect(served.target("fleet")) as workspace:
        assert [agent.id for agent in workspace.trees.list()] == [private.id, ownerless.id]
        [found] = workspace.trees.list(archived=True)
    assert (found.id, found.archived) == (archived.id, True)


def test_each_step_is_one_request(served, api):
    with connect(served.target(api)) as workspace:
        agents = workspace.trees
        agent = agents.get(create(agents).id)
        agents.update(agent, {"name": agent.name})
        agents.update(agent, {"name": "new"}, {"AGENTS.md": None})
        agents.health(agent.id)
        agents.delete(agent.id)
    assert [request.method for request in served.requests] == [
        "POST",
        "GET",
        "PATCH",
        "GET",
        "DELETE",
    ]
