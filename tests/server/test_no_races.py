"""What dago's own workspace promises and the stand-in for LangSmith must not."""

import contextlib
import threading

import httpx
import pytest

from dago_cli.core.errors import ConflictError
from dago_cli.mcp_servers.changes import add_server
from dago_cli.ops.conversation import run_agent
from dago_cli.providers.dago.in_process import LocalWorkspace
from dago_cli.service.registry import LocalRegistry
from dago_cli.system.tasks import each
from tests.support import faults
from tests.support.model_server import call
from tests.support.registry import register, stored, tools_json
from tests.support.running import add_agent

AGENTS, SERVERS = "/v1/fleet/agents", "/v1/fleet/mcp-servers"
URL = "https://localhost/mcp"
ONCE = {"If-None-Match": "*"}


@pytest.fixture
def http(in_process):
    in_process.additions = True
    headers = {"X-Api-Key": in_process.api_key}
    return httpx.Client(
        base_url=in_process.endpoint, transport=in_process.transport(), headers=headers
    )


@pytest.fixture
def replicas(location):
    """Four connections to one database."""
    opened = [LocalWorkspace(location) for _ in range(4)]
    yield opened
    for workspace in opened:
        workspace.close()


def body(deployment_id="d_1", **extras):
    extras = {"dago_deployment_id": deployment_id, **extras}
    return {"name": "a", "model": {"id": "a:b"}, "extras": extras}


def test_every_reply_names_the_additions_unless_strict(http, in_process):
    def features():
        replies = [http.get(AGENTS), http.get("/none"), http.get(AGENTS, headers={"X-Api-Key": ""})]
        return ["guarded-writes" in reply.headers.get("Dago-Features", "") for reply in replies]

    assert features() == [True] * 3
    in_process.additions = False
    assert features() == [False] * 3


def test_an_identity_is_created_once(http):
    first, again = (http.post(AGENTS, json=body(), headers=ONCE) for _ in range(2))
    assert (first.status_code, again.status_code) == (201, 412)
    assert first.json()["id"] in again.json()["detail"]
    for other in (body(dago_environment="staging"), body("D_1"), body("dx1"), body(""), body("")):
        assert http.post(AGENTS, json=other, headers=ONCE).status_code == 201


def test_a_guarded_write_changes_files_and_settings_or_neither(http, in_process):
    agent = http.post(AGENTS, json=body()).json()
    change = {"description": "New", "files": {"a": {"content": "A"}}}

    def write(revision):
        headers = {"If-Match": f'"{revision}"'}
        return http.patch(f"{AGENTS}/{agent['id']}", json=change, headers=headers).status_code

    for edit in ({"files": {"b": "B"}}, {"settings": {"name": "b"}}):
        read = in_process.agents[0].revision
        in_process.edit(agent["id"], **edit)
        before = in_process.agents
        assert (write(read), in_process.agents) == (412, before)
    assert write(in_process.agents[0].revision) == 200
    [after] = in_process.agents
    assert (after.settings["description"], after.tree.files["a"]) == ("New", b"A")


def test_a_guarded_write_cannot_take_another_agents_identity(http):
    http.post(AGENTS, json=body())
    other = http.post(AGENTS, json=body("other")).json()
    headers = {"If-Match": other["revision"]}
    refused = http.patch(f"{AGENTS}/{other['id']}", json=body(), headers=headers)
    assert refused.json()["code"] == "identity_taken"


def test_the_stand_in_guards_nothing(http, in_process):
    in_process.additions = False
    first, second = (http.post(AGENTS, json=body(), headers=ONCE).json()["id"] for _ in range(2))
    assert first != second
    assert http.patch(f"{AGENTS}/{first}", json={}, headers={"If-Match": "old"}).is_success
    statuses = [http.post(SERVERS, json={"name": "a", "url": URL}).status_code for _ in range(2)]
    assert statuses == [201, 201]


def test_replicas_make_one_agent_and_accept_one_write(replicas):
    def accepted(write):
        def attempt(replica):
            with contextlib.suppress(ConflictError):
                return write(replica.store)[0]

        return [record for record in each(attempt, replicas) if record]

    [made] = accepted(lambda store: store.create_once(body(), {}))
    [_] = accepted(lambda store: store.update(made.id, body(), {}, if_revision=made.revision))


@pytest.mark.parametrize("api", ["fleet", "deepagents"])
@pytest.mark.parametrize("edit", [{"files": {"AGENTS.md": "Theirs."}}, {"settings": {"name": "b"}}])
def test_an_edit_just_before_a_deploys_write_stops_it(dago, served, api, edit, tmp_path):
    served.additions, served.apis = True, (api,)
    dago("init", "helper").ok()
    agent_id = dago("deploy", "--dir", "helper", "--json").ok().json["agent_id"]
    (tmp_path / "helper" / "AGENTS.md").write_text("Ours.")
    edited = []

    def meddle():
        served.edit(agent_id, **edit)
        edited.extend(served.agents)

    faults.at(served, faults.is_write, faults.just_before(meddle))
    dago("deploy", "--dir", "helper").exits(4)
    assert served.agents == edited
    served.writes.clear()
    dago("deploy", "--dir", "helper", "--overwrite").ok()
    assert [write.method for write in served.writes] == ["PATCH"]


def test_a_create_that_lost_the_race_makes_no_agent(dago, served):
    served.additions = True
    dago("init", "helper").ok()
    faults.at(
        served, faults.is_create, lambda request, forward: forward(request) and forward(request)
    )
    dago("deploy", "--dir", "helper").ok()
    assert (len(served.agents), len(served.writes)) == (1, 1)


def test_the_local_workspace_guards_its_writes(replicas):
    trees, settings = replicas[0].trees, {"name": "a", "extras.dago_deployment_id": "d"}
    read = trees.create(settings, {}, idempotency_key="one")
    trees.update(read, {"description": "Theirs"})
    for write in (
        lambda: trees.create(settings, {}, idempotency_key="two"),
        lambda: trees.update(read, {}, {"a": b""}),
        lambda: trees.delete(read.id, read),
    ):
        with pytest.raises(ConflictError):
            write()
    assert [agent.settings["description"] for agent in trees.list()] == ["Theirs"]


def test_memory_and_a_pause_are_no_change(local, model):
    read = local.trees.get(add_agent(local))
    model.play(call("write_file", file_path="/memories/a.md", content="Kept."), "Done.")
    run_agent(local, read.id, "Remember.")
    local.pausing.pause(read.id)
    assert len(local.memory.list(read.id)) == 1
    assert local.trees.update(read, {"name": "b"}).name == "b"


def test_adds_at_once_register_a_url_once(replicas, monkeypatch):
    all_have_looked, create = threading.Barrier(len(replicas)), LocalRegistry.create

    def late(*args, **kwargs):
        all_have_looked.wait(60)
        return create(*args, **kwargs)

    def add(replica):
        return add_server(replica.registry, name="a", url=URL, headers={}, auth_type="headers")

    monkeypatch.setattr(LocalRegistry, "create", late)
    assert sorted(created for _, created in each(add, replicas)) == [False, False, False, True]
    assert len(replicas[0].registry.list()) == 1


def test_no_server_is_added_at_or_moved_to_a_url_that_is_taken(http):
    http.post(SERVERS, json={"name": "a", "url": URL})
    other = http.post(SERVERS, json={"name": "b", "url": URL + "/b"}).json()
    assert http.post(SERVERS, json={"name": "c", "url": URL + "/"}).status_code == 409
    assert http.patch(f"{SERVERS}/{other['id']}", json={"url": URL}).status_code == 409


def test_a_duplicate_can_be_read_and_deleted_while_agents_use_its_url(dago, served):
    first, second = (register(served, "notes", URL) for _ in range(2))
    served.add_agent(files={"tools.json": tools_json(URL, "search")})
    assert second.id in dago("mcp-servers", "get", "notes").exits(1).stderr
    dago("mcp-servers", "get", second.id).exits(0)
    dago("mcp-servers", "delete", second.id, "--yes").exits(0)
    dago("mcp-servers", "delete", first.id, "--yes").exits(4)
    assert stored(served) == [("notes", URL, {})]
