"""Agents on servers that answer in awkward ways."""

import base64

import pytest

from dago_cli.core import errors
from dago_cli.providers.langsmith import pages
from dago_cli.providers.langsmith.wire import read_agent
from tests.support.scripted import reply

HTML = b"<html>Not here</html>"
NO_AGENTS = reply({"items": []})
MISSING = reply({"code": "agent_not_found", "detail": "No such agent."}, 404)


def agent(files=(), **more):
    return {"id": "a1", "files": {path: {"content": "x"} for path in files}, **more}


def page(ids, cursor=None):
    items = [{"id": f"{i:04}", "created_at": f"{2000 + i}-01-01T00:00:00Z"} for i in ids]
    return reply({"items": items, "next_cursor": cursor})


def listing_or(answer):
    return lambda seen: NO_AGENTS if seen.path.endswith("/agents") else answer


def test_nulls_and_unknown_fields_are_read(scripted, open_scripted):
    files = {
        "empty": {"type": None, "content": None},
        "logo.png": {"content": base64.encodebytes(b"\x89" * 99).decode(), "encoding": "base64"},
        "skills/shared": {"type": "skill", "repo_handle": "shared"},
        "gone": None,
    }
    nulls = dict.fromkeys(["extras", "permissions", "backend", "runtime", "revision", "updated_at"])
    stamp = "2026-01-02T03:04:05.123456789Z"
    scripted.says(reply(agent(name="n", new=[1], created_at=stamp, **nulls) | {"files": files}))
    found = open_scripted("fleet").trees.get("a1")
    assert found.settings == {"name": "n"}
    assert found.created_at.isoformat() == "2026-01-02T03:04:05.123456+00:00"
    assert found.tree.files == {"empty": b"", "logo.png": b"\x89" * 99}
    assert found.tree.links == {"skills/shared"}


@pytest.mark.parametrize(
    "files",
    [[1], {"a": "text"}, {"a": {"content": 1}}, {"a": {"content": "?", "encoding": "base64"}}],
)
def test_files_that_cannot_be_read_are_an_error(scripted, open_scripted, files):
    scripted.says(reply({"id": "a1", "files": files}))
    with pytest.raises(errors.WorkspaceError, match="cannot be used"):
        open_scripted("fleet").trees.get("a1")


def test_files_left_out_come_from_the_hub_and_never_pass_for_none(scripted, open_scripted):
    agents, bare = open_scripted("deepagents").trees, reply({"id": "a1", "system_prompt": "Hi"})
    scripted.says(bare, reply({"commit_hash": "c1", "files": {"AGENTS.md": {"content": "Hi"}}}))
    tree = agents.get("a1").tree
    assert (tree.files, tree.commit) == ({"AGENTS.md": b"Hi"}, "c1")
    scripted.says(bare, reply(b"no", 403))
    with pytest.raises(errors.WorkspaceError, match="leaves out the files"):
        agents.get("a1")


@pytest.mark.parametrize("api", ["auto", "fleet", "deepagents"])
@pytest.mark.parametrize(
    "answer",
    [
        listing_or(reply(HTML, 404)),
        listing_or(reply(b"404 page not found", 404)),
        listing_or(reply({"code": "route_not_found"}, 404)),
        reply({"detail": "Not Found"}, 404),
    ],
)
def test_a_missing_route_is_never_a_missing_agent(scripted, open_scripted, api, answer):
    scripted.says(answer)
    agents = open_scripted(api).trees
    for call in (agents.get, agents.delete):
        with pytest.raises(errors.WorkspaceError) as caught:
            call("a1")
        assert caught.value.code == "no_route"


def test_a_missing_agent_is_not_found_and_already_deleted(scripted, open_scripted):
    scripted.says(listing_or(MISSING))
    agents = open_scripted("auto").trees
    with pytest.raises(errors.NotFoundError, match="no agent a1"):
        agents.get("a1")
    with pytest.raises(errors.NotFoundError):
        agents.update(read_agent(agent()), {"name": "new"})
    assert agents.delete("a1") is None


@pytest.mark.parametrize("detail", ["Not Found", "nothing at /v1/deepagents/agents/0001"])
def test_a_vague_404_is_believed_only_if_the_agent_is_not_listed(scripted, open_scripted, detail):
    vague = reply({"detail": detail}, 404)
    scripted.says(lambda seen: page([1]) if seen.path.endswith("/agents") else vague)
    agents = open_scripted("deepagents").trees
    for call in (agents.get, agents.delete):
        with pytest.raises(errors.WorkspaceError, match="still lists"):
            call("0001")
    with pytest.raises(errors.NotFoundError):
        agents.get("0002")


def test_a_writes_404_about_something_else_is_no_missing_agent(scripted, open_scripted):
    absent = reply({"detail": "No such repo or model for this agent"}, 404)
    scripted.says(lambda seen: reply(agent()) if seen.method == "GET" else absent)
    agents = open_scripted("deepagents").trees
    for write in (
        lambda: agents.commit("a1", {"a": b""}, parent="c0"),
        lambda: agents.update(read_agent(agent()), {"model": "m"}),
    ):
        with pytest.raises(errors.WorkspaceError, match="No such repo") as caught:
            write()
        assert caught.value.code == "rejected"


def test_an_id_stays_one_part_of_the_path(scripted, open_scripted):
    scripted.says(reply(agent(commit_hash="c1")))
    agents = open_scripted("fleet").trees
    agents.get("../a b?c#d")
    agents.snapshot("x/y")
    with pytest.raises(errors.NotFoundError):
        agents.get("..")
    assert [seen.path for seen in scripted.seen] == [
        "/v1/fleet/agents/..%2Fa%20b%3Fc%23d",
        "/v1/platform/hub/repos/-/x%2Fy/directories",
    ]


@pytest.mark.parametrize("end", [None, ""])
def test_pages_are_joined_in_order_without_repeats(scripted, open_scripted, end):
    scripted.says(
        page([3, 1], "c1"), reply({"items": None, "next_cursor": "c2"}), page([1, 2], end)
    )
    assert [a.id for a in open_scripted("deepagents").trees.list()] == ["0001", "0002", "0003"]
    assert [seen.query.get("cursor") for seen in scripted.seen] == [None, "c1", "c2"]


def test_a_list_that_would_not_end_is_an_error(scripted, open_scripted, monkeypatch):
    agents = open_scripted("deepagents").trees
    scripted.says(page([1], "a"), page([2], "b"), page([1], "a"))
    with pytest.raises(errors.WorkspaceError, match="repeats a cursor"):
        agents.list()
    monkeypatch.setattr(pages, "MAX_PAGES", 4)
    scripted.says(lambda seen: page([], seen.query.get("cursor", "") + "x"))
    with pytest.raises(errors.WorkspaceError, match="past 4 pages"):
        agents.list()


@pytest.mark.parametrize("body", [{}, [], {"status": "ok"}, {"items": 3}, {"items": [{}]}, b""])
def test_another_kind_of_reply_is_not_an_empty_list(scripted, open_scripted, body):
    scripted.says(reply(body))
    with pytest.raises(errors.WorkspaceError):
        open_scripted("deepagents").trees.list()


@pytest.mark.parametrize(
    ("total", "sorts", "listed", "complete"),
    [
        (499, True, 499, True),
        (700, True, 700, True),
        (1100, True, 1000, False),
        (700, False, 500, False),
    ],
)
def test_fleet_lists_past_its_cap_or_says_that_it_could_not(
    scripted, open_scripted, total, sorts, listed, complete
):
    def capped(seen):
        ids = range(total if seen.query["audience"] == "tenant" else 1)
        return page((ids[::-1] if sorts and seen.query["sort_order"] == "desc" else ids)[:500])

    scripted.says(capped)
    agents = open_scripted("fleet").trees.list()
    assert (len(agents), agents.complete) == (listed, complete)


def test_a_forbidden_audience_makes_the_list_incomplete(scripted, open_scripted):
    scripted.says(lambda s: page([1]) if s.query["audience"] == "user" else reply(b"no", 403))
    agents = open_scripted("auto").trees.list()
    assert (len(agents), agents.complete) == (1, False)


def test_deepagents_has_no_archive_to_ask(scripted, open_scripted):
    assert open_scripted("deepagents").trees.list(archived=True) == ()
    assert scripted.seen == []
    scripted.says(lambda seen: page([1]) if "deepagents" in seen.path else reply(None, 404))
    agents = open_scripted("auto").trees
    agents.list()
    scripted.seen.clear()
    assert (agents.list(archived=True), scripted.seen) == ((), [])


def create(agents):
    return agents.create({"name": "sent"}, {"AGENTS.md": b"sent"}, idempotency_key="k1")


def test_create_reports_what_the_server_holds_not_what_was_sent(scripted, open_scripted):
    scripted.says(reply({"id": "a1"}, 201), reply(agent(["other"], name="kept")))
    made = create(open_scripted("fleet").trees)
    assert (made.settings, made.tree.files) == ({"name": "kept"}, {"other": b"x"})
    assert scripted.seen[0].headers["idempotency-key"] == "k1"


@pytest.mark.parametrize(
    "answers",
    [
        [reply(None, 201)],
        [reply({"name": "no id"}, 201)],
        [reply({"id": "a1"}, 201), reply(b"no", 403)],
        [reply({"id": "a1"}, 201), MISSING],
    ],
)
def test_a_create_that_cannot_be_read_back_has_an_unknown_outcome(scripted, open_scripted, answers):
    scripted.says(*answers)
    with pytest.raises(errors.OutcomeUnknownError):
        create(open_scripted("fleet").trees)
    assert [seen.method for seen in scripted.seen].count("POST") == 1


def test_the_free_plans_limit_fails_at_once(scripted, open_scripted):
    scripted.says(reply({"detail": "One agent on this plan"}, 409))
    with pytest.raises(errors.WorkspaceError, match="One agent on this plan") as caught:
        create(open_scripted("deepagents").trees)
    assert (caught.value.code, len(scripted.seen)) == ("agent_limit", 1)
    assert "dago adopt" in caught.value.hint


@pytest.mark.parametrize(
    ("answers", "left"),
    [
        ([reply(agent(["old"])), reply(agent())], []),
        ([reply({"detail": "unknown field remove_file_paths"}, 400), reply(agent())], []),
        ([reply(agent(["old"]))], ["old"]),
        ([reply(agent(["old"])), reply({"detail": "unknown field"}, 400)], ["old"]),
    ],
)
def test_fleet_removal_tries_the_older_field_once(scripted, open_scripted, answers, left):
    scripted.says(*answers)
    after = open_scripted("fleet").trees.update(read_agent(agent(["old"])), {}, {"old": None})
    assert list(after.tree.files) == left
    assert [seen.body for seen in scripted.seen] == [
        {"remove_file_paths": ["old"]},
        {"deleted_paths": ["old"]},
    ]


@pytest.mark.parametrize(
    ("answer", "kind"),
    [
        (reply({"code": "stale_parent_commit"}, 409), errors.ConflictError),
        (reply(None, 412), errors.ConflictError),
        (reply({"commit": None}), errors.OutcomeUnknownError),
    ],
)
def test_a_commit_that_fails_is_not_resent(scripted, open_scripted, answer, kind):
    scripted.says(answer)
    with pytest.raises(kind):
        open_scripted("deepagents").trees.commit("a1", {"a": None}, parent="c0")
    assert [seen.body for seen in scripted.seen] == [{"files": {"a": None}, "parent_commit": "c0"}]


@pytest.mark.parametrize("status", [403, 404, 405, 501])
def test_a_hub_that_does_not_answer_means_no_history(scripted, open_scripted, status):
    scripted.says(reply({"detail": "no"}, status))
    agents = open_scripted("fleet").trees
    with pytest.raises(errors.NoHistoryError):
        agents.snapshot("a1")
    with pytest.raises(errors.NoHistoryError):
        agents.commits("a1", limit=5)
    assert len(scripted.seen) == 2


@pytest.mark.parametrize(("limit", "expected"), [(150, 150), (1000, 230)])
def test_commits_are_paged(scripted, open_scripted, limit, expected):
    def history(seen):
        numbers = range(230)[int(seen.query["offset"]) :][: min(100, int(seen.query["limit"]))]
        return reply({"commits": [{"commit_hash": f"c{n}"} for n in numbers], "total": 230})

    scripted.says(history)
    commits = open_scripted("fleet").trees.commits("a1", limit=limit)
    assert [commit.hash for commit in commits] == [f"c{n}" for n in range(expected)]


@pytest.mark.parametrize("answer", [reply(HTML, 404), reply(None, 405), MISSING, reply({})])
def test_health_can_be_unavailable(scripted, open_scripted, answer):
    scripted.says(answer)
    assert open_scripted("fleet").trees.health("a1") is None
    assert len(scripted.seen) == 1


def test_ill_health_names_the_server(scripted, open_scripted):
    servers = [{"url": "https://tools.test", "ok": False, "error": "refused"}, None]
    scripted.says(reply({"mcp_check": {"ok": False, "servers": servers}}), reply([]))
    health = open_scripted("fleet").trees.health("a1")
    assert not health.ok
    assert [(s.url, s.ok, s.error) for s in health.servers] == [
        ("https://tools.test", False, "refused")
    ]
