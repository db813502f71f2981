"""Whatever a pull writes validates and plans as unchanged, and a typo is still an error."""

import json
import random

import pytest

from tests.support.projects import edit_agent, make_project, skill, write_files

pytestmark = pytest.mark.slow

BUILTIN = "https://tools.langchain.com"
SCOPE = "backend.sandbox_config.scope"
BACKENDS = [
    {},
    {"backend.type": "state", SCOPE: "thread"},
    {"backend.type": "sandbox"},
    {"backend.type": "sandbox", SCOPE: "agent", "backend.sandbox_config.idle_ttl_seconds": 90},
    {"backend.type": "sandbox", SCOPE: "team", "backend.sandbox_config.idle_ttl_seconds": -1},
    {"backend.type": "computer_environment"},
    {
        "backend.type": "computer_environment",
        SCOPE: "agent",
        "backend.computer_environment.id": "c",
    },
    {"backend.type": "sandbox_v2", SCOPE: "agent"},
]
SETTINGS = {
    "description": [None, "Helps."],
    "model": ["openai:gpt-5.5", "langchain:fast"],
    "permissions.identity": [None, "shared", "delegated"],
    "permissions.visibility": ["user", "tenant", "organisation"],
    "permissions.tenant_access_level": [None, "run", "admin"],
    "permissions.shared_users.update": [None, ["u2", "u1"]],
}
TOOLS = [
    "read_url_content",
    {"name": "search"},
    {"name": "send", "mcp_server_url": f"{BUILTIN}/mcp", "icon": "x"},
    {"name": "look", "tools_url": BUILTIN},
]
RULES = [
    ("read_url_content", {"description": "Sure?"}),
    ("search", {"allowed_decisions": ["approve"], "args_schema": {}}),
    ("https://moved.example::send::Mail", True),
    ("write_file", False),
    ("look", {}),
    ("send", None),
]


def some(rng, items):
    return rng.sample(items, rng.randint(0, len(items)))


def any_tools(rng):
    document = {"tools": some(rng, TOOLS) or None, "interrupt_config": dict(some(rng, RULES))}
    return json.dumps(document | rng.choice([{}, {"version": 2}]))


def any_agent(rng, backend):
    """Every setting and file that varies, with None for those that this agent lacks."""
    settings = backend | {key: rng.choice(values) for key, values in SETTINGS.items()}
    skills = [None, skill("a"), "---\nname: a\ndescription: Use: always\n---\n", "No head.\n"]
    subagent = rng.choice([None, "---\ndescription: Digs: deep\n---\n\nDig."])
    return settings, {
        "AGENTS.md": rng.choice([None, "", "Be brief.\r\n"]),
        "tools.json": rng.choice([None, any_tools(rng), any_tools(rng)]),
        "skills/a/SKILL.md": rng.choice(skills),
        "skills/a/notes.md": rng.choice([None, "Notes."]),
        "subagents/half/notes.md": rng.choice([None, "Notes."]),
        "subagents/R&D/AGENTS.md": subagent,
        "subagents/R&D/tools.json": subagent and any_tools(rng),
    }


@pytest.fixture(autouse=True)
def _on_fleet(served):
    served.apis = ("fleet",)


def assert_settled(dago, *args, gated=()):
    """`gated` are the files in which a deploy would add a gate that the subagent bypasses."""
    dago("validate", *args).ok()
    plan = dago("plan", "--check", "--json", *args)
    assert [file["path"] for file in plan.json["files"]] == list(gated), plan.output
    assert (plan.json["settings"], plan.json["risks"]) == ([], [])
    assert gated or plan.exit_code == 0, plan.output


@pytest.mark.parametrize(
    "seed", [*range(2), *(pytest.param(n, marks=pytest.mark.slow) for n in range(2, 16))]
)
def test_whatever_is_pulled_validates_and_plans_as_unchanged(dago, served, tmp_path, seed):
    rng, env = random.Random(seed), ["--env", "staging"] * (seed % 2)
    first = ["--dir", make_project(tmp_path / "first", {"agent.staging.json": {}}), *env]
    agent_id = dago("deploy", "--json", "--detach", *first).ok().json["agent_id"]
    for number in range(3):
        settings, files = any_agent(rng, BACKENDS[seed // 2 % len(BACKENDS)])
        served.edit(agent_id, files, settings)
        bypasses = "although the agent asks" in dago("pull", *first).ok().stderr
        gated = ["subagents/R&D/tools.json"] if bypasses else []
        assert_settled(dago, *first, gated=gated)
        fresh = ["--dir", tmp_path / f"fresh-{number}", *env]
        dago("pull", agent_id, *fresh).ok()
        assert_settled(dago, *fresh, gated=gated)


def test_todays_values_need_no_note(dago, served, project, agent_id):
    tools = {"tools": [TOOLS[0]], "interrupt_config": dict(RULES[:1])}
    served.edit(
        agent_id, {"tools.json": json.dumps(tools)}, {"backend.type": "computer_environment"}
    )
    assert "warning" not in dago("pull").ok().stderr
    assert not (project / "dago.kept").exists()
    assert_settled(dago)


def test_an_unknown_value_is_kept_with_a_warning_and_a_typo_is_not(dago, served, project, agent_id):
    served.edit(agent_id, settings={"permissions.tenant_access_level": "admin"})
    assert "Kept as it was pulled" in dago("pull").ok().stderr
    write_files(project, {"AGENTS.md": "New.\n"})
    assert "Kept as it was pulled" in dago("deploy").ok().stderr
    assert served.agents[0].settings["permissions.tenant_access_level"] == "admin"
    (project / "dago.pulled").unlink()
    assert_settled(dago)
    for typo in ({"tenant_access_level": "admn"}, {"visibility": "admin"}):
        edit_agent(project, permissions=typo)
        assert "cannot be" in dago("validate").exits(1).stderr


@pytest.mark.parametrize("content", ["{broken", '{"tools": [], "tools": ["a"]}'])
def test_a_tools_file_that_is_not_json_is_kept_until_edited(
    dago, served, project, agent_id, content
):
    served.edit(agent_id, {"tools.json": content})
    assert "Kept as it was pulled" in dago("pull").ok().stderr
    assert_settled(dago)
    write_files(project, {"tools.json": " " + content})
    dago("validate").exits(1)


def test_a_kept_key_outlives_an_edit_and_goes_with_the_value(dago, served, project, agent_id):
    tools = {"tools": ["search"], "interrupt_config": {"write_file": True}}
    served.edit(agent_id, {"tools.json": json.dumps(tools)})
    dago("pull").ok()
    write_files(project, {"tools.json": tools | {"interrupt_config": {"serch": True}}})
    dago("validate").exits(1)
    write_files(project, {"tools.json": tools | {"tools": ["look", "search"]}})
    dago("deploy", "--detach").ok()
    served.edit(agent_id, {"tools.json": "{}"})
    dago("pull").ok()
    assert not (project / "dago.kept").exists()


def test_writers_keep_the_projects_spelling(dago, served, project):
    def without_update(request, forward):
        users = ((request.body or {}).get("permissions") or {}).get("shared_users", {})
        users.pop("update", None)
        return forward(request)

    served.middleware.append(without_update)
    edit_agent(project, permissions={"shared_users": {"write": ["u1"]}})
    agent_id = dago("deploy", "--json").ok().json["agent_id"]
    served.edit(agent_id, settings={"permissions.shared_users.update": ["u1", "u2"]})
    dago("pull").ok()
    document = json.loads((project / "agent.json").read_text())
    assert document["permissions"] == {"shared_users": {"write": ["u1", "u2"]}}
    assert_settled(dago)
