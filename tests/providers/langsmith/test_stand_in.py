"""The stand-in keeps the contract's hard edges, so a client that passes here is ready."""

import json
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import httpx
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from dago_cli.core.files import MAX_AGENT_BYTES
from tests.support.langsmith.bodies import Body
from tests.support.langsmith.models import AGENT_BODIES

FLEET, DEEP = "/v1/fleet/agents", "/v1/deepagents/agents"
SANDBOX = {"type": "sandbox", "sandbox_config": {"scope": "agent"}}

both = pytest.mark.parametrize("agents", [FLEET, DEEP])


@pytest.fixture
def http(in_process):
    headers = {"X-Api-Key": in_process.api_key}
    return httpx.Client(
        base_url=in_process.endpoint, transport=in_process.transport(), headers=headers
    )


def post(http, agents, **body):
    body = {"name": "a", "model": {"id": "a:b"}} | body
    return http.post(agents, json=body, params={"include_files": "true"})


def create(http, agents, **body):
    response = post(http, agents, **body)
    assert response.status_code == 201, response.text
    return response.json()


def patch(http, agents, agent, **body):
    return http.patch(f"{agents}/{agent['id']}", json=body, params={"include_files": "true"})


def hub(agent_id):
    return f"/v1/platform/hub/repos/-/{agent_id}/directories"


def every_id(http, agents, **query):
    ids, cursor = [], None
    while True:
        page = http.get(agents, params={"page_size": 100, **query, "cursor": cursor}).json()
        ids += [item["id"] for item in page["items"]]
        if not (cursor := page.get("next_cursor")):
            return ids


@both
def test_a_repeated_create_makes_a_second_agent(http, in_process, agents):
    http.headers["Idempotency-Key"] = "same"
    assert create(http, agents)["id"] != create(http, agents)["id"]
    assert len(in_process.agents) == 2


def test_pages_are_capped_and_fleet_stops_at_500(http, in_process):
    made = [in_process.add_agent(f"n{number}", {}).id for number in range(503)]
    assert len(http.get(DEEP).json()["items"]) == 20
    assert len(http.get(DEEP, params={"page_size": 1000}).json()["items"]) == 100
    assert every_id(http, DEEP) == made[::-1]
    assert every_id(http, FLEET) == made[::-1][:500]
    assert every_id(http, FLEET, page_size=70, sort_order="asc") == made[:500]
    assert every_id(http, FLEET, name="N0") == made[:1]


def test_a_page_boundary_survives_a_delete_and_equal_names(http, in_process):
    made = sorted(in_process.add_agent("same").id for _ in range(4))
    query = {"sort_by": "name", "sort_order": "asc", "page_size": 2}
    cursor = http.get(DEEP, params=query).json()["next_cursor"]
    http.delete(f"{DEEP}/{made[0]}")
    page = http.get(DEEP, params=query | {"cursor": cursor}).json()
    assert ([item["id"] for item in page["items"]], page["next_cursor"]) == (made[2:], None)


def test_the_name_filter_is_a_case_blind_substring_with_no_wildcards(http, in_process):
    wanted = in_process.add_agent("ÄRGER 100%").id
    in_process.add_agent("ärger 1000")
    assert every_id(http, DEEP, name="ärger 100%") == [wanted]


def test_fleet_lists_by_audience_and_hides_archived_agents(http, in_process):
    private = create(http, FLEET)["id"]  # no visibility was sent
    shared, ownerless, archived = (in_process.add_agent().id for _ in range(3))
    in_process.disown(ownerless)
    in_process.archive(archived)
    assert set(every_id(http, FLEET)) == {private, shared}
    assert set(every_id(http, FLEET, audience="tenant")) == {shared, ownerless}
    assert every_id(http, FLEET, is_archived="true") == [archived]
    assert set(every_id(http, DEEP)) == {private, shared, archived}


@both
def test_a_patch_replaces_nested_objects_whole_and_keeps_the_rest(http, agents):
    agent = create(
        http,
        agents,
        description="Kept",
        extras={"a": 1, "b": 2},
        permissions={"visibility": "user", "tenant_access_level": "run"},
    )
    after = patch(http, agents, agent, extras={"a": 3}, permissions={"visibility": "user"}).json()
    assert (after["description"], after["extras"]) == ("Kept", {"a": 3})
    assert after["permissions"]["tenant_access_level"] == "read"
    cleared = patch(http, agents, agent, description="", extras={}).json()
    assert (cleared["description"], cleared["extras"]) == ("", None)


@both
def test_an_idle_patch_makes_a_revision_and_no_revision_is_a_commit(http, agents):
    agent = create(http, agents)
    revision = patch(http, agents, agent).json()["revision"]
    commit = http.get(hub(agent["id"])).json()["commit_hash"]
    assert revision != agent["revision"]
    assert not commit.startswith((revision, agent["revision"]))


UNSAFE = ["", "/a", "a/", "../a", "a/../b", "a//b", "./a", "a\\b", "C:/a", "a\0", "a\n", "a" * 5000]


@both
@pytest.mark.parametrize(
    "body",
    [
        {"system_prompt": "A", "files": {"AGENTS.md": {"content": "B"}}},
        {"tools": {}, "files": {"tools.json": {"content": "{}"}}},
        {"subagents": [{"name": "s"}], "files": {"subagents/s/AGENTS.md": {"content": ""}}},
        {"subagents": [{"name": "s"}, {"name": "s"}]},
        {"subagents": [{"name": ".."}]},
        {"subagents": [{}]},
        {"files": {"a": {"content": "A"}, "a/b": {"content": "B"}}},
        {"files": {"a": {"content": "not base64!", "encoding": "base64"}}},
        {"files": {"skills/a": {"type": "skill"}}},
        {"files": {"skills/a": {"type": "skill", "repo_handle": "a"}, "skills/a/b": {}}},
    ],
)
def test_files_that_make_no_sense_are_422(http, in_process, agents, body):
    assert post(http, agents, **body).status_code == 422
    assert in_process.agents == []


def test_unsafe_paths_are_422_on_every_route(http):
    agent = create(http, DEEP, files={".well/..known": {"content": "fine"}})
    for path in [*UNSAFE, "a/" * 64 + "a"]:
        files = {path: {"content": "A"}}
        responses = [
            post(http, DEEP, files=files),
            patch(http, FLEET, agent, files=files),
            patch(http, FLEET, agent, remove_file_paths=[path]),
            http.post(hub(agent["id"]) + "/commits", json={"files": files}),
        ]
        assert [response.status_code for response in responses] == [422] * 4, path


def test_an_agent_cannot_grow_past_25_mib(in_process):
    agent = in_process.add_agent(files={"big": bytes(MAX_AGENT_BYTES)})
    path = hub(agent.id) + "/commits"
    refused = in_process.call("POST", path, {"files": {"a": {"content": "A"}}})
    assert (refused.status, refused.body["code"]) == (422, "agent_files_too_large")
    swap = {"files": {"a": {"content": "A"}, "big": None}}
    assert in_process.call("POST", path, swap).status == 200


def test_fleet_needs_a_model_and_deepagents_does_not(http):
    assert post(http, FLEET, model=None).status_code == 422
    assert patch(http, FLEET, create(http, FLEET), model={"id": ""}).status_code == 422
    agent = create(http, DEEP, runtime={"model": {"model_id": "a:b"}})
    assert http.get(f"{FLEET}/{agent['id']}").json()["model"] == {"id": "a:b"}
    assert patch(http, DEEP, agent, runtime={}).json()["runtime"] == {}


@pytest.mark.parametrize(
    "change",
    [
        {"permissions": {"visibility": "tenant"}},
        {"backend": {"type": "state"}},
        {"backend": {"type": "sandbox", "sandbox_config": {"scope": "thread"}}},
    ],
)
def test_some_settings_are_fixed_on_fleet_only(http, change):
    agent = create(http, FLEET, permissions={"identity": "shared"}, backend=SANDBOX)
    refused = patch(http, FLEET, agent, **change)
    assert (refused.status_code, refused.json()["code"]) == (422, "immutable_field")
    assert patch(http, DEEP, agent, **change).status_code == 200


def test_a_fleet_agent_loses_its_sandbox_unless_the_id_is_resent(http):
    agent = create(http, FLEET, backend=SANDBOX)
    assert patch(http, FLEET, agent, backend=agent["backend"]).json()["backend"] == agent["backend"]
    assert patch(http, FLEET, agent, backend=SANDBOX).json()["backend"] != agent["backend"]
    assert http.get(f"{DEEP}/{agent['id']}").json()["backend"] == SANDBOX


def test_fleet_has_two_names_for_the_users_who_may_edit(http):
    agent = create(http, FLEET, permissions={"shared_users": {"update": ["a"], "write": ["b"]}})
    assert agent["permissions"]["shared_users"] == {"update": ["a", "b"], "write": ["a", "b"]}


def test_typed_fields_are_rendered_in_the_servers_own_way_and_parsed_back(http):
    reader = {"name": "r", "description": "When: asked", "model_id": "a:b", "instructions": "R"}
    writer = {"name": "w", "description": "One\n\nTwo", "instructions": "W"}
    sort = {"type": "inline", "name": "s", "description": "D", "instructions": "S"}
    sort["files"] = {"a/b.md": "B"}
    tools = {"tools": [{"name": "t", "mcp_server_url": "https://x"}]}
    agent = create(http, DEEP, subagents=[reader, writer], skills=[sort], tools=tools)

    files = {path: entry["content"] for path, entry in agent["files"].items()}
    assert (
        files["subagents/r/AGENTS.md"] == "---\ndescription: When: asked\nmodel_id: a:b\n---\n\nR"
    )
    assert files["skills/s/SKILL.md"] == "---\nname: s\ndescription: D\n---\n\nS"
    assert json.loads(files["tools.json"])["tools"][0]["display_name"] == "t"
    assert (agent["subagents"], agent["skills"]) == ([reader, writer], [sort])
    assert agent["tools"]["tools"][0]["mcp_server_name"] == "https://x"


@pytest.mark.parametrize(("agents", "left"), [(FLEET, ["a", "b"]), (DEEP, ["b"])])
def test_fleet_upserts_subagents_and_deepagents_replaces_them(http, agents, left):
    agent = create(http, agents, subagents=[{"name": "a"}])
    after = patch(http, agents, agent, subagents=[{"name": "b"}]).json()
    assert [subagent["name"] for subagent in after["subagents"]] == left


def test_fleet_removes_one_file_a_path(http):
    agent = create(http, FLEET, files={"a/b": {"content": "B"}, "c": {"content": "C"}})
    assert list(patch(http, FLEET, agent, remove_file_paths=["a", "c"]).json()["files"]) == ["a/b"]


@both
def test_bytes_travel_as_base64_and_files_come_only_on_request(http, in_process, agents):
    entry = {"type": "file", "content": "AP8=", "encoding": "base64"}
    agent = create(http, agents, files={"a.bin": entry, "empty": {"content": ""}})
    assert agent["files"] == {"a.bin": entry, "empty": {"type": "file", "content": ""}}
    assert in_process.agents[0].tree.files["a.bin"] == b"\0\xff"
    assert "files" not in http.get(f"{agents}/{agent['id']}").json()


def test_a_linked_skill_lists_its_files_which_go_only_with_the_link(http, in_process):
    agent = create(http, DEEP)
    in_process.link_skill(agent["id"], "shared")
    files = patch(http, DEEP, agent, skills=[]).json()["files"]
    assert files["skills/shared"] == {"type": "skill", "repo_handle": "shared"}
    assert "skills/shared/SKILL.md" in files
    assert patch(http, DEEP, agent, deleted_paths=["skills/shared/SKILL.md"]).status_code == 422
    assert patch(http, DEEP, agent, deleted_paths=["skills/shared"]).json()["files"] == {}


@pytest.mark.parametrize("root", ["", "/api"])
def test_the_hub_guards_commits_and_keeps_history(http, in_process, root):
    agent = in_process.add_agent(files={"a": "1", "b": "1"})
    directory, first = root + hub(agent.id), agent.tree.commit
    change = {"files": {"a": {"type": "file", "content": "2"}, "b": None}, "parent_commit": first}
    second = http.post(f"{directory}/commits", json=change).json()["commit"]["commit_hash"]
    stale = http.post(f"{directory}/commits", json=change)
    assert (stale.status_code, stale.json()["code"]) == (409, "stale_parent_commit")

    assert http.get(directory).json()["files"] == {"a": {"type": "file", "content": "2"}}
    assert list(http.get(directory, params={"commit": first[:8]}).json()["files"]) == ["a", "b"]
    assert http.get(directory, params={"commit": first[:2]}).status_code == 404

    commits = f"{root and '/api/v1'}/commits/-/{agent.id}"
    listed = http.get(commits).json()["commits"]
    assert [(c["commit_hash"], c["parent_commit_hash"]) for c in listed] == [
        (second, first),
        (first, None),
    ]
    assert http.get(commits, params={"offset": 1}).json() == {"commits": listed[1:], "total": 2}
    assert http.get(commits, params={"limit": 101}).status_code == 422


@pytest.mark.parametrize(("agents", "threads"), [(FLEET, 0), (DEEP, 1)])
def test_only_fleet_deletes_an_agents_threads(http, in_process, agents, threads):
    agent = create(http, agents)
    thread = http.post(agents.removesuffix("agents") + "threads", json={"agent_id": agent["id"]})
    assert thread.is_success, thread.text
    assert [http.delete(f"{agents}/{agent['id']}").status_code for _ in range(2)] == [204, 204]
    assert http.get(f"{agents}/{agent['id']}").status_code == 404
    with in_process.workspace.database.read() as db:
        assert db.execute("SELECT count(*) FROM threads").fetchone()[0] == threads


def test_health_names_a_server_that_is_not_registered(http):
    url = "https://localhost/mcp"
    agent = create(http, DEEP, tools={"tools": [{"name": "t", "mcp_server_url": url}]})
    check = http.get(f"{DEEP}/{agent['id']}/health").json()["mcp_check"]
    [server] = check["servers"]
    assert (check["ok"], server["url"], server["ok"]) == (False, url, False)
    assert "register" in server["error"]


def test_one_api_can_be_switched_off(http, in_process):
    in_process.apis = ("fleet",)
    paths = [FLEET, "/api" + FLEET, DEEP, "/api" + DEEP, "/", FLEET + "/"]
    assert [http.get(path).status_code for path in paths] == [200, 200, 404, 404, 404, 404]
    assert http.put(FLEET).status_code == 405


def test_errors_have_the_apis_two_spellings(http):
    assert http.get(f"{DEEP}/none").json().keys() == {"type", "code", "detail", "status"}
    assert http.get("/v1/fleet/mcp-servers/none").json().keys() == {"error", "detail"}


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b"{",
        b"[]",
        b"\xff\xfe{\0}\0",
        b'{"name": " "}',
        b'{"name": "\\ud800"}',
        b'{"name": "a", "extras": {"n": NaN}}',
        b'{"name": "a", "extras": {"n": 1e999}}',
        b'{"name": "a", "extras": {"n": ' + b"[" * 500 + b"]" * 500 + b"}}",
        b"[" * 100_000,
    ],
    ids=lambda content: repr(content[:36]),
)
def test_a_body_that_is_no_agent_is_400(http, content):
    assert http.post(DEEP, content=content).status_code == 400


def test_a_wrong_type_is_named(http):
    response = post(http, FLEET, subagents=[{"name": "a", "model": {"id": 1}}])
    assert response.json()["detail"] == "subagents[0].model.id must be a string."


@pytest.mark.parametrize(
    "query", ["page_size=0", "page_size=²", "cursor=é", "cursor=W10=", "sort_by=id", "audience=x"]
)
def test_a_wrong_query_is_400(http, query):
    assert http.get(f"{FLEET}?{query}").status_code == 400


WORDS = st.sampled_from(["", "a", "a/b", "..", "é\n\0", "---\n", "AGENTS.md", "tools.json"])
JUNK = WORDS | st.sampled_from([None, True, -1, 10**30, 1.5, [], [None], {}, {"a": None}])


def fields(model):
    hints = get_type_hints(model)
    return {name: hints[name] for name in model.model_fields}


def nearly(shape):
    """Values of the shape, now and then with junk in one place."""
    kind, parts = get_origin(shape), get_args(shape)
    if kind in (Union, UnionType):
        return nearly(parts[0])
    if kind is list:
        right = st.lists(nearly(parts[0]), max_size=2)
    elif kind is dict:
        right = st.dictionaries(WORDS, nearly(parts[1]), max_size=2)
    elif kind is Literal:
        right = st.sampled_from(parts)
    elif shape in (str, Any):
        right = WORDS
    elif issubclass(shape, Body):
        right = st.fixed_dictionaries({}, optional={k: nearly(v) for k, v in fields(shape).items()})
    else:
        right = st.just(shape())
    return st.sampled_from([right] * 20 + [JUNK]).flatmap(lambda chosen: chosen)


@pytest.mark.slow
@pytest.mark.parametrize("api", ["fleet", "deepagents"])
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow])
@given(data=st.data())
def test_no_body_breaks_the_server_or_later_reads(http, api, data):
    shape = fields(AGENT_BODIES[api])
    field = data.draw(st.sampled_from(sorted(shape)))
    body, agents = {field: data.draw(nearly(shape[field]))}, f"/v1/{api}/agents"
    agent = create(http, agents)
    assert post(http, agents, **body).status_code in (201, 400, 422)
    assert patch(http, agents, agent, **body).status_code in (200, 400, 422)
    assert http.post(hub(agent["id"]) + "/commits", json=body).status_code in (200, 400, 422)
    for path in (FLEET, DEEP, f"{FLEET}/{agent['id']}", f"{DEEP}/{agent['id']}"):
        assert http.get(path, params={"page_size": 2}).status_code == 200


@pytest.mark.parametrize("content", ["[]", "{", '{"tools": NaN}', "[" * 9999, b"\xff"], ids=len)
def test_files_that_do_not_parse_can_still_be_read(http, in_process, content):
    paths = ("AGENTS.md", "tools.json", "subagents/a/AGENTS.md", "skills/a/SKILL.md")
    agent = in_process.add_agent(files=dict.fromkeys(paths, content))
    read = http.get(f"{DEEP}/{agent.id}", params={"include_files": "1"}).json()
    assert (read["tools"], set(read["files"])) == (None, set(paths))
