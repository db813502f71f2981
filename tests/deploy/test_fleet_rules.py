"""Where Fleet's agents differ from the other workspaces'."""

import json

import pytest

from dago_cli.core.files import plain_digest
from dago_cli.manifest.format import PATH
from dago_cli.providers.langsmith.fleet import is_provided
from tests.support import faults
from tests.support.projects import edit_agent, write_files
from tests.support.served import error_response

HOST = "https://api.smith.langchain.com"
GMAIL = "/v1/managed-tools/servers/gmail/mcp"
SEND = "gmail_send_email"


@pytest.fixture(autouse=True)
def _on_fleet(served):
    served.apis = ("fleet",)


def tools(url="https://tools.langchain.com/mcp", **rules):
    return {"tools": [{"name": SEND, "mcp_server_url": url}], "interrupt_config": rules}


def risks(dago, *args):
    return "\n".join(dago("plan", "--json", *args).ok().json["risks"])


@pytest.mark.parametrize(
    ("url", "provided"),
    [
        ("https://tools.langchain.com/mcp", True),
        ("https://EU.tools.langchain.com", True),
        (f"{HOST}{GMAIL}/", True),
        (f"{HOST}/api/v1/managed-tools/kits/k/mcp", True),
        (f"{HOST}/v1/managed-tools/gateways/g/mcp?x=1", True),
        (f"{HOST}/v1/managed-tools/other/g/mcp", False),
        (f"https://other.example{GMAIL}", False),
        (f"https://api.smith{GMAIL}", False),
        ("https://tools.langchain.com.example/mcp", False),
        ("https://tools.langchain.com@other.example/mcp", False),
        ("https://mytools.langchain.com", False),
    ],
)
def test_which_servers_fleet_provides(url, provided):
    assert is_provided(url, HOST) == provided


def test_they_need_no_registration_and_false_is_a_risk(dago, served, project):
    write_files(project, {"tools.json": tools(served.endpoint + GMAIL)})
    dago("deploy", "--verify").ok()
    write_files(project, {"tools.json": tools(served.endpoint + GMAIL, **{SEND: False})})
    assert f"Approval removed: {SEND}" in risks(dago)
    dago("deploy", "--detach").ok()
    assert "Approval removed" not in risks(dago)
    assert "is not registered" in dago("plan", "-w", "local").exits(1).stderr


def test_a_record_of_bare_tool_names_by_their_bytes_is_no_drift(dago, served, project):
    content = b'{"tools": ["search"]}'
    write_files(project, {"tools.json": content})
    agent_id = dago("deploy", "--detach", "--json").ok().json["agent_id"]
    manifest = json.loads(served.agents[0].tree.files[PATH])
    manifest["files"]["tools.json"] = plain_digest(content)
    served.edit(agent_id, {PATH: json.dumps(manifest)})
    dago("plan", "--check").ok()
    write_files(project, {"tools.json": {"tools": ["search", "look"]}})
    dago("deploy", "--detach").ok()


def test_a_computer_is_created_with_a_scope(dago, served, project):
    edit_agent(project, backend={"type": "computer_environment"})
    dago("deploy").ok()
    assert served.agents[0].settings["backend.sandbox_config.scope"] == "thread"
    dago("plan", "--check").ok()


def test_status_reports_a_locked_agent(dago, served, agent_id):
    assert dago("status", "--json").ok().json["locked"] is False
    served.edit(agent_id, settings={"locked": True})
    assert dago("status", "--json").ok().json["locked"] is True
    assert "locked" in dago("status").ok().stdout
    assert "is locked" in dago("run", "Hi.").exits(1).stderr


@pytest.mark.parametrize(("seconds", "warns"), [(90, True), (120, False), (0, False)])
def test_a_sandbox_timer_counts_minutes(dago, project, seconds, warns):
    edit_agent(
        project, backend={"type": "sandbox", "sandbox_config": {"idle_ttl_seconds": seconds}}
    )
    assert ("multiples of 60" in dago("validate").ok().stderr) == warns


def is_admin_list(request):
    return request.query.get("audience") == "workspace_admin"


@pytest.fixture
def private(dago, served, project, new_machine):
    """A private agent that someone else has deployed."""
    edit_agent(project, permissions={"visibility": "user"})
    result = dago("deploy", "--json").ok()
    agent_id = result.json["agent_id"]
    assert f'"agent_id": "{agent_id}"' in result.stderr
    served.disown(agent_id)
    served.requests.clear()
    new_machine()
    return agent_id


def close_to_this_key(served, agent_id, status):
    def layer(request, forward):
        is_about_it = agent_id in request.path
        return error_response(status, "no", "No such agent.") if is_about_it else forward(request)

    served.middleware.append(layer)


def test_a_key_that_can_read_a_private_agent_deploys_to_it(dago, served, project, private):
    edit_agent(project, name="renamed")
    assert dago("deploy", "--json").ok().json["agent_id"] == private
    assert [agent.name for agent in served.agents] == ["renamed"]


@pytest.mark.parametrize("status", [403, 404])
def test_a_key_that_cannot_makes_no_second_one(dago, served, private, status):
    close_to_this_key(served, private, status)
    for command in ("plan", "deploy"):
        assert dago(command, "--json").exits(4).json["error"]["code"] == "private_agent"
    assert served.writes == []


def test_without_extras_an_unreadable_namesake_may_be_the_agent(dago, served, private):
    close_to_this_key(served, private, 403)
    served.middleware.append(faults.drop_extras)
    assert f"private agent {private} is named helper too" in dago("deploy").exits(4).stderr
    assert served.writes == []


def test_a_key_that_may_not_ask_creates_only_if_told_to_and_stays_on_fleet(dago, served, private):
    served.apis = ("fleet", "deepagents")
    faults.at(served, is_admin_list, faults.answer(403), times=9)
    assert "dago deploy --reset" in dago("deploy", "--yes", "--overwrite").exits(4).stderr
    assert sum(map(is_admin_list, served.requests)) == 1
    assert dago("plan", "--check", "--json").exits(4).json["guards"][0]["code"] == "may_exist"
    assert served.writes == []
    dago("deploy", "--reset").ok()
    assert dago("deploy", "--json").ok().json["action"] == "unchanged"
    assert {request.api for request in served.requests} == {"fleet"}


def test_an_agent_that_is_found_costs_no_audited_request(dago, served, agent_id, new_machine):
    new_machine()
    assert dago("deploy").ok().stderr == ""
    assert not any(map(is_admin_list, served.requests))
