import hashlib
import json

import managed_deepagents
import pytest

from dago_cli import load_project
from dago_cli.core import fields
from dago_cli.core.identity import Identity
from tests.support.projects import edit_agent, make_project, write_files
from tests.support.vendor import deepagents


@pytest.fixture
def unmarked(project):
    edit_agent(project, extras=None)
    return project


def test_with_no_agent_it_only_writes_the_id_and_needs_no_key(dago, tmp_path):
    original = b'\xef\xbb\xbf{\r\n\t"name":   "helper"\r\n}'
    write_files(tmp_path, {"agent.json": original, "AGENTS.md": ""})
    written = dago("adopt", "--json").ok().json["deployment_id"]
    assert load_project(tmp_path).deployment_id == written
    assert (tmp_path / "agent.json").read_bytes().startswith(original[:-3])
    assert dago("adopt", "--json").ok().json["changed"] is False


def test_deploy_offers_an_id_on_a_terminal_and_otherwise_names_adopt(dago, served, unmarked):
    assert "dago adopt" in dago("deploy", "--yes").exits(1).stderr
    dago("deploy", input="y\n", terminal=True).ok()
    assert served.agents[0].settings[fields.DEPLOYMENT_ID] == load_project(unmarked).deployment_id


def test_binding_needs_a_confirmation_and_changes_only_markers(dago, served, api, unmarked):
    agent = served.add_agent("theirs", {"AGENTS.md": "Theirs.\n"}, {"extras.other_tool": 1})
    before = (unmarked / "agent.json").read_bytes()
    dago("adopt", "theirs").exits(4)
    assert ((unmarked / "agent.json").read_bytes(), served.writes) == (before, [])
    dago("adopt", "theirs", "--yes").ok()
    [bound] = served.agents
    assert {k: v for k, v in bound.settings.items() if k not in fields.MARKERS} == agent.settings
    assert bound.tree.files.keys() == {"AGENTS.md", "dago-manifest.json"}
    assert dago("deploy", "--json").ok().json["agent_id"] == agent.id
    dago("rollback", "--yes").ok()
    assert served.agents[0].tree.files["AGENTS.md"] == b"Theirs.\n"


def test_one_project_one_agent(dago, served, project, agent_id, tmp_path):
    other = make_project(tmp_path / "other")
    assert "another project" in dago("adopt", agent_id, "--dir", other, "--yes").exits(4).stderr
    assert "already bound" in dago("adopt", served.add_agent().id, "--yes").exits(4).stderr
    assert served.writes == []


def test_an_agent_of_the_real_deepagents_cli(dago, served, unmarked, new_machine):
    deepagents(served, "deploy").ok()
    [made] = served.agents
    assert dago("adopt", "--yes", "--json").ok().json["agent_id"] == made.id
    new_machine()
    assert dago("deploy", "--json").ok().json["agent_id"] == made.id
    dago("plan", "--check").ok()


def test_an_agent_of_the_real_sdk(dago, served, unmarked):
    with served.client() as http:
        sdk = managed_deepagents.Client(
            api_url=served.endpoint, api_key=served.api_key, http_client=http
        )
        made = sdk.agents.create(name="helper", model="openai:gpt-5.5", system_prompt="Hello.")
    edit_agent(unmarked, agent_id=made["id"])
    dago("adopt", "--yes").ok()
    assert dago("deploy", "--yes", "--json").ok().json["agent_id"] == made["id"]


@pytest.mark.parametrize("pinned", ["confirmed", "unconfirmed", "elsewhere"])
def test_an_agent_of_the_go_dago_is_picked_up(dago, served, api, project, home, pinned):
    deployment_id = load_project(project).deployment_id
    key = Identity(deployment_id, None, served.endpoint).key
    marks = {fields.DEPLOYMENT_ID: deployment_id, fields.DEPLOYMENT_KEY: key}
    agent = served.add_agent("old name", {"AGENTS.md": "Old.\n"}, marks)
    place = {"endpoint": served.endpoint, "project_root": str(project.resolve())}
    name = hashlib.sha256(json.dumps(place, separators=(",", ":")).encode()).hexdigest()
    pin = home / ".deepagents" / "deployments" / f"{name}.json"
    state = {
        "confirmed": {"agent_id": agent.id, "revision": agent.revision},
        "unconfirmed": {"create_key": key, "project_identity": deployment_id},
    }
    if pinned in state:
        document = {"schema_version": 1, **place, "project_key": key, **state[pinned]}
        write_files(pin.parent, {pin.name: document})
    assert f"replaces revision {agent.revision}" in dago("deploy").ok().stdout
    [after] = served.agents
    assert (after.id, after.settings[fields.DEPLOYMENT_KEY]) == (agent.id, key)
    written = json.loads(pin.read_text())
    assert (written["agent_id"], written["project_key"]) == (agent.id, key)
    assert "create_key" not in written
