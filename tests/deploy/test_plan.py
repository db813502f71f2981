import json
import os

import pytest

from dago_cli.core.agent import AgentSpec, Observed
from dago_cli.core.identity import Identity
from dago_cli.deploy.plan import find_risks
from dago_cli.manifest.lower import permission_risks
from tests.support import faults
from tests.support.projects import edit_agent, skill, write_files
from tests.support.registry import register, tools_json

URL = "https://tools.example/mcp"


def test_the_go_dagos_key():
    identity = Identity("0123456789abcdef" * 2, None, "https://api.smith.langchain.com")
    assert identity.key == "11b451e29be0bc3d21787ffdedff454e"


def test_a_plan_shows_every_change_and_writes_nothing(dago, served, api, project, agent_id):
    write_files(project, {"AGENTS.md": "Be kind.\n", "skills/new/SKILL.md": skill("new")})
    write_files(project, {"skills/new/logo.png": b"\0\1"})
    (project / "subagents").rename(project / "unused")
    edit_agent(project, model="openai:next", description=None)
    lines = dago("plan", "--check").exits(3).stdout.splitlines()
    assert {
        '  ~ model: "openai:gpt-5.5" -> "openai:next"',
        '  - description: "Helps." -> cleared',
        "  + skills/new/SKILL.md",
        "  - subagents/scout/AGENTS.md",
        "-Be brief.",
        "+Be kind.",
        "skills/new/logo.png: binary, 2 bytes",
        "Risk: New model: openai:next, in place of openai:gpt-5.5.",
    } <= set(lines)
    assert served.writes == []
    assert dago("deploy").ok().stdout.splitlines()[0] == lines[0]


def test_a_diff_is_coloured_only_on_a_terminal(dago, project, agent_id, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    write_files(project, {"AGENTS.md": "Be kind.\n"})
    assert "\x1b[32m+Be kind." in dago("plan", terminal=True).ok().stdout
    monkeypatch.setenv("NO_COLOR", "1")
    assert "\x1b" not in dago("plan", terminal=True).ok().stdout


def test_a_plan_shows_no_secret(dago, served, project, agent_id):
    key = "ghp_" + "Zq8wT3nV5b" * 4
    served.edit(agent_id, {"AGENTS.md": f"Use {key}\n"}, {"description": key})
    register(served, "tools", f"{URL}?token=hush-hush")
    write_files(project, {"tools.json": tools_json(f"{URL}?token=hush-hush", "search")})
    for args in (["plan"], ["plan", "--json"], ["deploy"], ["deploy", "--dry-run"]):
        output = dago(*args).output
        assert key not in output
        assert "hush-hush" not in output


def tools(*, gated):
    rules = f', "interrupt_config": {{"{URL}::send": {str(gated).lower()}}}}}'
    return (tools_json(URL, "send")[:-1] + rules).encode()


SCOUT = {"subagents/scout/AGENTS.md": b"---\n---\n\nLook."}
SENDER = {**SCOUT, "subagents/scout/tools.json": tools(gated=False)}


@pytest.mark.parametrize(
    ("old", "new", "risk"),
    [
        ({"tools.json": tools(gated=True)}, {"tools.json": tools(gated=False)}, "Approval removed"),
        ({"tools.json": tools(gated=False)}, {"tools.json": tools(gated=True)}, None),
        ({}, {"tools.json": tools(gated=False)}, "runs without approval"),
        (
            {**SCOUT, "tools.json": tools(gated=True)},
            {**SENDER, "tools.json": tools(gated=True)},
            None,
        ),
        ({**SENDER, "tools.json": tools(gated=True)}, SENDER, "(subagent scout) now runs unasked"),
        (SCOUT, {"subagents/scout/AGENTS.md": b"---\nmodel_id: a:b\n---\n\nLook."}, "New model"),
    ],
)
def test_risks_in_files(old, new, risk):
    found = find_risks(AgentSpec({}, old), AgentSpec({}, new))
    assert [risk in line for line in found] == ([True] if risk else [])


@pytest.mark.parametrize(
    ("key", "narrow", "wide"),
    [
        ("permissions.visibility", "user", None),
        ("permissions.tenant_access_level", None, "write"),
        ("permissions.identity", "personal", "shared"),
        ("permissions.shared_users.update", ["a"], ["a", "b"]),
    ],
)
def test_only_wider_permissions_are_a_risk(key, narrow, wide):
    def risks(old, new):
        agent = Observed(id="a", settings={key: old}, revision="r", files={}, token=None)
        return permission_risks(agent, AgentSpec({key: new}, {}))

    assert [key in risk for risk in risks(narrow, wide)] == [True]
    assert risks(wide, narrow) == ()


def test_a_new_agents_permissions_are_not_told_as_changes():
    spec = AgentSpec({"backend.type": "sandbox", "permissions.shared_users.run": ["a"]}, {})
    assert permission_risks(None, spec) == (
        "Permissions: backend.type is sandbox, not the default state.",
        "Permissions: permissions.shared_users.run has a.",
    )


@pytest.fixture
def saved(dago, project, agent_id, tmp_path):
    write_files(project, {"AGENTS.md": "Reviewed.\n"})
    dago("plan", "--out", tmp_path / "plan").ok()
    return tmp_path / "plan"


def test_a_saved_plan_applies_once_from_any_machine(
    dago, served, api, agent_id, saved, new_machine
):
    served.edit(agent_id, {"memories/a.md": "not part of a plan"})
    new_machine()
    dago("deploy", "--plan", saved).ok()
    assert served.agents[0].tree.files["AGENTS.md"] == b"Reviewed.\n"
    dago("deploy", "--plan", saved).exits(4)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs a named pipe")
def test_a_plan_is_saved_through_a_pipe_or_a_link(dago, served, project, tmp_path):
    pipe, link = tmp_path / "pipe", tmp_path / "link"
    os.mkfifo(pipe)
    link.symlink_to("plan")
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        for path in (pipe, link):
            dago("plan", "--out", path).ok()
        assert (pipe.is_fifo(), link.is_symlink()) == (True, True)
        assert json.load(reader) == json.loads((tmp_path / "plan").read_bytes())


def test_a_saved_create(dago, served, project, tmp_path):
    dago("plan", "--out", tmp_path / "plan").ok()
    assert dago("deploy", "--plan", tmp_path / "plan", "--json").ok().json["action"] == "created"


@pytest.mark.parametrize("what", ["the project", "the workspace", "the remote agent"])
def test_a_stale_plan_is_refused(dago, served, project, agent_id, saved, monkeypatch, what):
    if what == "the project":
        write_files(project, {"AGENTS.md": "Unreviewed.\n"})
    elif what == "the workspace":
        monkeypatch.setenv("DAGO_WORKSPACE", "local")
    else:
        served.edit(agent_id, settings={"description": "Edited."})
    assert f"{what} has changed" in dago("deploy", "--plan", saved, "--overwrite").exits(4).stderr
    assert served.writes == []


def test_a_plan_that_goes_stale_during_the_deploy_is_refused(dago, served, agent_id, saved):
    served.apis = ("deepagents",)
    edit = faults.just_before(lambda: served.edit(agent_id, {"AGENTS.md": "Theirs.\n"}))
    faults.at(served, faults.is_commit, edit)
    dago("deploy", "--plan", saved, "--overwrite").exits(4)
    assert served.agents[0].tree.files["AGENTS.md"] == b"Theirs.\n"


@pytest.mark.parametrize("content", ["", "[]", '{"schema_version": 1}'])
def test_a_file_that_is_no_plan(dago, project, content):
    write_files(project, {"plan": content})
    assert "not a saved plan" in dago("deploy", "--plan", "plan").exits(1).stderr
