"""What dago's own workspace promises and the stand-in for LangSmith must not."""

import contextlib
import threading
from datetime import UTC, datetime

import pytest

from dago_cli.core.deploys import Deploy
from dago_cli.core.errors import ConflictError
from dago_cli.core.identity import Identity
from dago_cli.mcp_servers.changes import add_server
from dago_cli.ops.conversation import run_agent
from dago_cli.providers.dago.in_process import LocalWorkspace
from dago_cli.service.agents import AgentService
from dago_cli.service.registry import RegistryService
from dago_cli.system.tasks import each
from dago_cli.wire.agents import AgentWrite, DeployRecord
from tests.support import faults
from tests.support.model_server import call
from tests.support.registry import register, stored, tools_json
from tests.support.running import add_agent

URL = "https://localhost/mcp"


@pytest.fixture
def replicas(location):
    """Four connections to one database."""
    opened = [LocalWorkspace(location) for _ in range(4)]
    yield opened
    for workspace in opened:
        workspace.close()


def first_deploy(deployment_id="d_1", environment=None):
    deploy = Deploy(id="one", kind="deploy", time=datetime.now(UTC), content="c", settings={})
    identity = Identity(deployment_id=deployment_id, environment=environment, endpoint="local")
    record = DeployRecord(identity=identity, deploy=deploy)
    return AgentWrite(settings={"name": "a", "model": "a:b"}, record=record)


def test_an_identity_is_created_once(own_in_process):
    service = AgentService(own_in_process.workspace)
    first = service.create(first_deploy())
    with pytest.raises(ConflictError, match=first.id):
        service.create(first_deploy())
    for other in (first_deploy(environment="staging"), first_deploy("D_1"), first_deploy("dx1")):
        service.create(other)
    assert len(own_in_process.agents) == 4


def test_the_stand_in_guards_nothing(in_process):
    agent = {"name": "a", "model": {"id": "a:b"}, "extras": {"dago_deployment_id": "d"}}
    for path, body in (("agents", agent), ("mcp-servers", {"name": "a", "url": URL})):
        replies = [in_process.call("POST", f"/v1/fleet/{path}", body) for _ in range(2)]
        assert len({reply.body["id"] for reply in replies}) == 2


def test_replicas_make_one_agent_and_accept_one_write(replicas):
    def accepted(write):
        def attempt(replica):
            with contextlib.suppress(ConflictError):
                return write(AgentService(replica))

        return [agent for agent in each(attempt, replicas) if agent]

    [made] = accepted(lambda service: service.create(first_deploy()))
    edit = AgentWrite(settings={"name": "b"})
    [_] = accepted(lambda service: service.update(made.id, made.fingerprint, edit))


@pytest.mark.parametrize("edit", [{"files": {"AGENTS.md": "Theirs."}}, {"settings": {"name": "b"}}])
def test_an_edit_just_before_a_deploys_write_stops_it(dago, own_server, edit, tmp_path):
    dago("init", "helper").ok()
    agent_id = dago("deploy", "--dir", "helper", "--json").ok().json["agent_id"]
    (tmp_path / "helper" / "AGENTS.md").write_text("Ours.")
    edited = []

    def meddle():
        own_server.edit(agent_id, **edit)
        edited.extend(own_server.agents)

    faults.at(own_server, faults.is_write, faults.just_before(meddle))
    dago("deploy", "--dir", "helper").exits(4)
    assert own_server.agents == edited
    own_server.writes.clear()
    dago("deploy", "--dir", "helper", "--overwrite").ok()
    assert [write.method for write in own_server.writes] == ["PATCH"]


def test_a_create_that_lost_the_race_makes_no_agent(dago, own_server):
    dago("init", "helper").ok()
    faults.at(own_server, faults.is_create, lambda request, go: go(request) and go(request))
    dago("deploy", "--dir", "helper").ok()
    assert (len(own_server.agents), len(own_server.writes)) == (1, 1)


def test_memory_and_a_pause_are_no_change(local, model):
    service = AgentService(local)
    read = service.get(add_agent(local))
    model.play(call("write_file", file_path="/memories/a.md", content="Kept."), "Done.")
    run_agent(local, read.id, "Remember.")
    local.pausing.pause(read.id)
    assert len(local.memory.list(read.id)) == 1
    renamed = service.update(read.id, read.fingerprint, AgentWrite(settings={"name": "b"}))
    assert renamed.settings["name"] == "b"


def test_adds_at_once_register_a_url_once(replicas, monkeypatch):
    all_have_looked, create = threading.Barrier(len(replicas)), RegistryService.create

    def late(*args, **kwargs):
        all_have_looked.wait(60)
        return create(*args, **kwargs)

    def add(replica):
        return add_server(replica.registry, name="a", url=URL, headers={}, auth_type="headers")

    monkeypatch.setattr(RegistryService, "create", late)
    assert sorted(created for _, created in each(add, replicas)) == [False, False, False, True]
    assert len(replicas[0].registry.list()) == 1


def test_a_duplicate_can_be_read_and_deleted_while_agents_use_its_url(dago, served):
    first, second = (register(served, "notes", URL) for _ in range(2))
    served.add_agent(files={"tools.json": tools_json(URL, "search")})
    assert second.id in dago("mcp-servers", "get", "notes").exits(1).stderr
    dago("mcp-servers", "get", second.id).exits(0)
    dago("mcp-servers", "delete", second.id, "--yes").exits(0)
    dago("mcp-servers", "delete", first.id, "--yes").exits(4)
    assert stored(served) == [("notes", URL, {})]
