import json
import os
import stat

import pytest

from dago_cli.core import fields
from tests.support import faults
from tests.support.projects import edit_agent, git, make_project, skill, write_files
from tests.support.registry import register, tools_json, without_invoke_permission
from tests.support.served import Response

URL = "https://tools.example/mcp"


def test_the_first_deploy_is_one_write_and_the_second_is_none(dago, served, api, project):
    write_files(project, {"skills/greet/logo.png": b"\x89PNG\0\xff", "skills/greet/empty.md": ""})
    first = dago("deploy").ok()
    [agent] = served.agents
    assert [faults.is_create(request) for request in served.writes] == [True]
    assert agent.tree.files["skills/greet/logo.png"] == b"\x89PNG\0\xff"
    assert agent.tree.files["skills/greet/empty.md"] == b""
    assert agent.settings["description"] == "Helps."
    assert all(text in first.stdout for text in ("helper", agent.id, "revision", "health"))

    served.writes.clear()
    second = dago("deploy", "--json").ok().json
    assert (second["action"], second["changed"], served.writes) == ("unchanged", False, [])


def test_the_local_workspace_needs_no_key(dago, project):
    first = dago("deploy", "-w", "local", "--json").ok().json
    second = dago("deploy", "-w", "local", "--json").ok().json
    assert (first["action"], second["action"]) == ("created", "unchanged")
    assert second["revision"] == first["revision"]
    assert "LANGSMITH_API_KEY" in dago("deploy").exits(1).stderr


def test_files_are_synced_and_what_is_not_ours_is_left(dago, served, api, project, agent_id):
    served.edit(agent_id, {"memories/notes.md": "learnt"}, {"extras.other_tool": {"a": 1}})
    served.link_skill(agent_id)
    changes = {"AGENTS.md": "", "skills/greet/SKILL.md": None, "skills/new/SKILL.md": skill("new")}
    write_files(project, changes)
    (project / "skills/greet").rmdir()
    edit_agent(project, description="New.")
    dago("deploy").ok()
    [agent] = served.agents
    assert agent.tree.files["AGENTS.md"] == b""
    assert "skills/greet/SKILL.md" not in agent.tree.files
    assert {"skills/new/SKILL.md", "memories/notes.md"} <= agent.tree.files.keys()
    assert agent.tree.links == {"skills/shared"}
    assert agent.settings["extras.other_tool"] == {"a": 1}


def test_a_linked_skill_is_never_written_into(dago, served, project, agent_id):
    served.link_skill(agent_id)
    write_files(project, {"skills/shared/SKILL.md": skill("shared")})
    assert "linked skill" in dago("deploy").exits(1).stderr
    assert served.writes == []


def test_settings_are_patched_only_when_they_change(dago, served, project):
    served.apis = ("deepagents",)
    dago("deploy").ok()
    served.writes.clear()
    write_files(project, {"AGENTS.md": "New.\n"})
    dago("deploy").ok()
    assert [faults.is_commit(request) for request in served.writes] == [True]


def test_a_removed_setting_is_cleared_from_any_machine(dago, served, api, project, new_machine):
    extras = json.loads((project / "agent.json").read_text())["extras"]
    shared = {"tenant_access_level": "write", "shared_users": {"run": ["u1"]}}
    edit_agent(project, permissions=shared, extras=extras | {"team": "a"})
    dago("deploy").ok()
    new_machine()
    edit_agent(project, description=None, permissions=None, extras=extras)
    dago("deploy").ok()
    [agent] = served.agents
    assert not {"description", "extras.team", "permissions.shared_users.run"} & {*agent.settings}
    assert fields.effective(agent.settings, "permissions.tenant_access_level") == "read"
    dago("plan", "--check").ok()


def test_the_servers_own_formatting_is_no_change(dago, served, api, project):
    register(served, "tools", URL)
    write_files(project, {"tools.json": tools_json(URL, "b", "a")})
    agent_id = dago("deploy", "--json").ok().json["agent_id"]
    tools = [{"name": n, "display_name": n, "mcp_server_url": f"{URL}/"} for n in "ab"]
    served.edit(
        agent_id,
        {
            "tools.json": json.dumps({"interrupt_config": None, "tools": tools}, indent=4),
            "subagents/scout/AGENTS.md": "---\nmodel_id: openai:small\ndescription: Looks: far.\n"
            "---\n\nLook around.",
            "subagents/scout/tools.json": json.dumps(
                {"tools": tools if api == "fleet" else [], "interrupt_config": {}}
            ),
        },
    )
    dago("plan", "--check").ok()


@pytest.mark.parametrize("renamed", ["in the project", "in the workspace"])
def test_a_fresh_machine_finds_the_agent(
    dago, served, api, project, agent_id, new_machine, renamed
):
    new_machine()
    if renamed == "in the project":
        edit_agent(project, name="other")
    else:
        served.edit(agent_id, settings={"name": "other"})
    assert dago("deploy", "--overwrite", "--json").ok().json["agent_id"] == agent_id
    assert len(served.agents) == 1


def test_an_archived_agent_stops_a_deploy_until_it_is_restored(
    dago, served, project, agent_id, new_machine
):
    served.archive(agent_id)
    new_machine()
    assert dago("plan", "--json").ok().json["verdict"] == "refused"
    assert "is archived" in dago("deploy").exits(4).stderr
    assert "is archived" in dago("history").ok().stderr
    served.archive(agent_id, archived=False)
    dago("deploy").ok()
    assert len(served.agents) == 1


def test_an_unusable_server_stops_the_deploy_before_any_write(dago, served, api, project):
    write_files(project, {"subagents/scout/tools.json": tools_json(URL, "search")})
    assert "not registered" in dago("deploy").exits(1).stderr
    register(served, "tools", URL)
    served.middleware.append(without_invoke_permission)
    assert "cannot invoke" in dago("deploy").exits(1).stderr
    assert served.writes == []


def test_ill_health_is_a_warning_and_detach_does_not_ask(dago, served, project):
    report = {"mcp_check": {"ok": False, "servers": [{"url": URL, "ok": False, "error": "down"}]}}
    faults.at(served, lambda r: r.route.endswith("/health"), lambda r, f: Response(report), times=9)
    assert "down" in dago("deploy").ok().stderr
    served.requests.clear()
    assert "health" not in dago("deploy", "--detach").ok().stdout
    assert not any(request.route.endswith("/health") for request in served.requests)


def test_dry_run_needs_nothing_and_leaves_nothing(dago, project, home):
    document = dago("deploy", "--dry-run").ok().json
    assert dago("deploy", "--dry-run", "--json").ok().json == {"schema_version": 1, **document}
    assert list(document) == ["agent_payload", "directory_files", "schedules"]
    assert document["agent_payload"]["model"] == {"id": "openai:gpt-5.5"}
    assert document["directory_files"]["AGENTS.md"] == {"type": "file", "content": "Be brief.\n"}
    assert "dago-manifest.json" not in document["directory_files"]
    assert list(home.iterdir()) == []


@pytest.mark.parametrize("api", ["auto", "deepagents"])
def test_dry_run_shows_the_body_that_is_sent(dago, served, project, monkeypatch, api):
    served.apis = ("fleet", "deepagents")
    monkeypatch.setenv("DAGO_API", api)
    shown = dago("deploy", "--dry-run").ok().json["agent_payload"]
    dago("deploy").ok()
    sent = served.writes[0].body
    assert shown.pop("extras").items() <= sent.pop("extras").items()
    del sent["files"]["dago-manifest.json"]
    assert shown == sent
    assert "agent_payload" not in dago("deploy", "--dry-run", "-w", "local").ok().json


def test_reset_needs_a_new_id_and_a_new_id_needs_reset(dago, served, project, agent_id):
    original = json.loads((project / "agent.json").read_text())["extras"]
    assert "new id" in dago("deploy", "--reset").exits(1).stderr
    edit_agent(project, extras={"dago_deployment_id": "second"})
    assert original["dago_deployment_id"] in dago("deploy").exits(1).stderr
    assert served.writes == []
    assert dago("deploy", "--reset", "--json").ok().json["agent_id"] != agent_id
    edit_agent(project, extras=original)
    assert dago("deploy", "--json").ok().json["agent_id"] == agent_id
    assert len(served.agents) == 2


def test_agent_id_is_confirmed_once_on_each_machine(dago, served, project, agent_id, new_machine):
    edit_agent(project, agent_id=agent_id, description="New.")
    assert "--yes" in dago("deploy").exits(4).stderr
    dago("deploy", input="n\n", terminal=True).exits(4)
    assert served.writes == []
    dago("deploy", input="y\n", terminal=True).ok()
    dago("deploy").ok()
    new_machine()
    dago("deploy").exits(4)
    dago("deploy", "--yes").ok()


def test_agent_id_must_carry_the_identity(dago, served, project):
    edit_agent(project, agent_id=served.add_agent().id)
    assert "dago adopt" in dago("deploy", "--yes").exits(4).stderr
    edit_agent(project, agent_id="00000000-0000-0000-0000-000000000000")
    assert "not in this workspace" in dago("deploy", "--yes").exits(1).stderr
    assert served.writes == []


def test_a_copied_folder_cannot_take_over(dago, served, project, agent_id, tmp_path):
    git(tmp_path, "init")
    copy = write_files(tmp_path / "copy", {"agent.json": (project / "agent.json").read_bytes()})
    write_files(copy, {"AGENTS.md": "Different.\n"})
    assert "dago adopt" in dago("deploy", "--dir", copy).exits(4).stderr
    dago("deploy").exits(4)
    assert served.writes == []
    edit_agent(copy, extras=None, name="copy")
    dago("adopt", "--dir", copy).ok()
    assert dago("deploy", "--dir", copy, "--json").ok().json["agent_id"] != agent_id


def test_a_fixed_setting_is_explained_on_fleet(dago, served, project, agent_id):
    edit_agent(project, backend={"type": "sandbox"})
    assert "backend.type is fixed when an agent is created" in dago("plan").ok().stdout
    assert "--reset" in dago("deploy").exits(1).stderr
    assert served.writes == []


def test_fleet_needs_a_model(dago, served, tmp_path):
    make_project(tmp_path, model=None, name="helper")
    assert "needs `model`" in dago("deploy").exits(1).stderr
    assert served.writes == []


@pytest.mark.skipif(os.name == "nt", reason="Windows has no owner-only mode bits")
def test_the_pin_is_private(agent_id, home):
    folder = home / ".deepagents" / "deployments"
    [pin] = folder.glob("*.json")
    assert json.loads(pin.read_text())["agent_id"] == agent_id
    assert [stat.S_IMODE(path.stat().st_mode) for path in (folder, pin)] == [0o700, 0o600]


def test_text_from_the_server_stays_text(dago, served, project, agent_id):
    nasty = "\x1b[2J[bold]x\n::error::y"
    served.edit(agent_id, {"AGENTS.md": nasty, "skills/##[error]/x": "z"}, {"name": nasty})
    for command in ("plan", "deploy", "status", "history"):
        output = dago(command).output
        assert "\x1b" not in output
        assert "##[" not in output
        assert not any(line.lstrip().startswith("::") for line in output.splitlines())


def test_a_newer_manifest_is_never_overwritten(dago, served, project, agent_id):
    served.edit(agent_id, {"dago-manifest.json": '{"schema_version": 2}'})
    assert "newer dago" in dago("deploy", "--overwrite").exits(1).stderr
    assert served.writes == []
