"""Content goes by digest: what a command asks of dago's own server, and how much it moves."""

import json
import random

import pytest

from tests.support.projects import make_project, skill, write_files

SCHEDULE = '[[schedule]]\nname = "daily"\ncron = "0 9 * * *"\nprompt = "Report."\n'


@pytest.fixture
def moved(own_server):
    """The size of each request's body and of its reply's."""
    sizes = []

    def measure(request, forward):
        response = forward(request)
        sizes.append(len(json.dumps(request.body)) + len(json.dumps(response.body)))
        return response

    own_server.middleware.append(measure)
    return sizes


def large_project(root, *, files, size):
    noise = random.Random(0)
    data = {f"skills/big/part-{n}.txt": noise.randbytes(size // 2).hex() for n in range(files)}
    return make_project(root, {"skills/big/SKILL.md": skill("big"), **data})


def asked(server):
    return sorted((r.method, r.route.rpartition("/")[2]) for r in server.requests)


def contents_sent(server):
    return [c["content"] for r in server.writes for c in (r.body or {}).get("contents", ())]


def files_fetched(server):
    reads = [r for r in server.requests if r.route.endswith("/files")]
    return [sha for request in reads for sha in request.query["sha256"].split(",")]


def test_a_dry_run_shows_the_body_that_is_sent(dago, own_server, tmp_path):
    folder = tmp_path / "agent"
    make_project(folder, {"skills/a/SKILL.md": "---\nname: a\ndescription: Do a.\n---\nDo it.\n"})
    shown = dago("deploy", "--dry-run", "--dir", folder).ok().json["agent_payload"]
    dago("deploy", "--dir", folder).ok()
    sent = own_server.writes[0].body
    del sent["record"]
    assert shown == sent


@pytest.mark.parametrize("number", [3, pytest.param(100, marks=pytest.mark.slow)])
def test_many_unchanged_agents_take_three_requests(dago, own_server, tmp_path, number):
    url = "http://127.0.0.1:1/mcp"
    own_server.workspace.registry.store.create("crm", url, {}, "headers")
    for n in range(number):
        tools = {"tools": [{"name": "find", "mcp_server_url": url}]}
        make_project(tmp_path / f"all/a{n}", {"schedules.toml": SCHEDULE, "tools.json": tools})
    dago("deploy", "--all", "--dir", tmp_path / "all", "--yes").ok()
    ours = {agent.id for agent in own_server.workspace.agents.list()}
    make_project(tmp_path / "other")
    dago("deploy", "--dir", tmp_path / "other", "--yes").ok()
    own_server.requests.clear()
    again = dago("deploy", "--all", "--dir", tmp_path / "all", "--yes", "--json").ok().json
    assert [project["action"] for project in again["projects"]] == ["unchanged"] * number
    assert all(len(project["health"]["servers"]) == 1 for project in again["projects"])
    assert asked(own_server) == [("GET", "agent-health"), ("GET", "agents"), ("GET", "mcp-servers")]
    (health,) = (request for request in own_server.requests if "health" in request.route)
    assert set(health.query["ids"].split(",")) == ours


@pytest.mark.slow
@pytest.mark.parametrize("files", [20, 1000])
def test_one_edit_of_ten_megabytes_moves_little(
    dago, own_server, moved, tmp_path, monkeypatch, files
):
    root = large_project(tmp_path / "big", files=files, size=10_000_000 // files)
    dago("deploy", "--dir", root).ok()
    monkeypatch.setenv("DAGO_DATA_DIR", str(tmp_path / "fresh"))
    write_files(root, {"AGENTS.md": "Be kind.\n"})
    moved.clear(), own_server.requests.clear()
    assert dago("deploy", "--dir", root, "--json").ok().json["action"] == "updated"
    assert sum(moved) < 200_000
    assert contents_sent(own_server) == ["Be kind.\n"] and len(files_fetched(own_server)) == 1


def test_what_the_server_has_is_neither_sent_nor_fetched(dago, own_server, tmp_path):
    first = large_project(tmp_path / "first", files=3, size=20_000)
    dago("deploy", "--dir", first).ok()
    second = large_project(tmp_path / "second", files=3, size=20_000)
    write_files(second, {"AGENTS.md": "Be kind.\n"})
    own_server.requests.clear()
    dago("deploy", "--dir", second).ok()
    for command in ("plan", "status", "history", "pull"):
        dago(command, "--dir", second).ok()
    assert contents_sent(own_server) == ["Be kind.\n"] and not files_fetched(own_server)


def test_a_rollback_with_no_checkout_fetches_only_what_differs(dago, own_server, tmp_path):
    root = large_project(tmp_path / "big", files=3, size=20_000)
    dago("deploy", "--dir", root).ok()
    write_files(root, {"AGENTS.md": "Be kind.\n"})
    dago("deploy", "--dir", root).ok()
    own_server.requests.clear()
    dago("rollback", "--agent", "big", "--yes").ok()
    assert len(files_fetched(own_server)) == 2
    assert own_server.agents[0].tree.files["AGENTS.md"] == b"Be brief.\n"
