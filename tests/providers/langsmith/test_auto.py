"""Finding the API and where it lives."""

import os
import time

import httpx
import pytest

from dago_cli.core import errors
from dago_cli.core.secret import Secret
from dago_cli.core.target import Target
from dago_cli.providers.table import connect
from dago_cli.system.tasks import each
from tests.support.scripted import reply

pytestmark = pytest.mark.slow

ABSENT = {
    "json": reply({"detail": "Not Found"}, 404),
    "gateway": reply(b"<html>404</html>", 404),
    "web page": reply(b"<!doctype html>"),
    "405": reply(None, 405),
    "forbidden": reply(b"missing permission fleet-agents:read", 403),
}
EVERYTHING = {"id": "a1", "files": {}, "items": [], "commits": [], "commit_hash": "c1"}


def only(prefix, otherwise=ABSENT["json"]):
    return lambda seen: reply(EVERYTHING) if seen.path.startswith(prefix) else otherwise


def paths(scripted):
    return [seen.path for seen in scripted.seen]


def test_fleet_is_first_and_costs_no_request_of_its_own(scripted, open_scripted):
    scripted.says(only("/v1/"))
    workspace = open_scripted("auto")
    assert workspace.trees.link("a1") is None
    assert scripted.seen == []
    workspace.trees.get("a1")
    assert (workspace.api, paths(scripted)) == ("fleet", ["/v1/fleet/agents/a1"])


@pytest.mark.parametrize("absent", ABSENT)
def test_the_fallback_is_remembered(scripted, open_scripted, absent):
    scripted.says(only("/v1/deepagents", ABSENT[absent]))
    open_scripted("auto").trees.list()
    scripted.seen.clear()
    later = open_scripted("auto")
    assert later.api == "deepagents"
    later.trees.get("a1")
    assert paths(scripted) == ["/v1/deepagents/agents/a1"]


@pytest.mark.parametrize("absent", ["json", "forbidden"])
def test_a_fallback_is_questioned_after_an_hour(scripted, open_scripted, home, absent):
    def an_hour_later():
        (note,) = home.rglob("apis/*.json")
        os.utime(note, (time.time() - 3601,) * 2)
        scripted.seen.clear()

    scripted.says(only("/v1/deepagents", ABSENT[absent]))
    assert open_scripted("auto").api == "deepagents"
    an_hour_later()
    assert open_scripted("auto").trees.get("a1").id == "a1"
    scripted.says(only("/v1/"))
    assert open_scripted("auto").api == "deepagents"  # Fleet's second refusal began another hour
    an_hour_later()
    assert open_scripted("auto").api == "fleet"
    an_hour_later()
    assert (open_scripted("auto").api, scripted.seen) == ("fleet", [])


def test_each_workspace_id_is_remembered_apart(scripted, open_scripted):
    scripted.says(only("/v1/deepagents"))
    assert open_scripted("auto", workspace_id="one").api == "deepagents"
    scripted.says(only("/v1/"))
    assert open_scripted("auto", workspace_id="two").api == "fleet"
    assert open_scripted("auto", workspace_id="one").api == "deepagents"


@pytest.mark.parametrize(
    "call",
    [
        lambda workspace: workspace.trees.list(),
        lambda workspace: workspace.trees.get("a1"),
        lambda workspace: workspace.trees.delete("a1"),
        lambda workspace: workspace.session.request("GET", "/mcp-servers"),
    ],
)
@pytest.mark.parametrize(("old", "new"), [("fleet", "deepagents"), ("deepagents", "fleet")])
def test_a_remembered_answer_that_stops_working_heals(scripted, open_scripted, call, old, new):
    scripted.says(only(f"/v1/{old}"))
    assert open_scripted("auto").api == old
    scripted.says(only(f"/v1/{new}"))
    call(open_scripted("auto"))
    assert paths(scripted)[-1].startswith(f"/v1/{new}")
    assert open_scripted("auto").api == new


def test_a_create_that_was_turned_away_is_spelt_anew(scripted, open_scripted):
    scripted.says(only("/v1/deepagents"))
    assert open_scripted("auto").api == "deepagents"
    scripted.says(only("/v1/fleet"))
    open_scripted("auto").trees.create({"name": "n", "model": "m"}, {}, idempotency_key="k")
    assert scripted.seen[-1].body["model"] == {"id": "m"}


def test_an_archive_is_not_missed_because_of_a_stale_answer(scripted, open_scripted):
    scripted.says(only("/v1/deepagents"))
    assert open_scripted("auto").api == "deepagents"
    scripted.says(only("/v1/fleet"))
    open_scripted("auto").trees.list(archived=True)
    assert scripted.seen[-1].query["is_archived"] == "true"


def test_threads_resolve_it_once(scripted, open_scripted):
    scripted.says(only("/v1/deepagents"))
    agents = open_scripted("auto").trees
    each(lambda _: agents.list(), range(8))
    assert paths(scripted) == ["/v1/fleet/agents"] * 2 + ["/v1/deepagents/agents"] * 8


@pytest.mark.parametrize("deepagents", ["forbidden", "json"])
def test_a_403_is_reported_as_the_cause(scripted, open_scripted, deepagents):
    scripted.says(lambda seen: ABSENT["forbidden" if "fleet" in seen.path else deepagents])
    with pytest.raises(errors.AuthError, match="missing permission") as caught:
        open_scripted("auto").trees.list()
    assert "LANGSMITH_WORKSPACE_ID" in caught.value.hint
    assert len(scripted.seen) == 3


@pytest.mark.parametrize("status", [401, 500, 503])
def test_other_failures_are_no_reason_to_fall_back(scripted, open_scripted, status):
    scripted.says(only("/v1/deepagents", reply(None, status)))
    with pytest.raises(errors.WorkspaceError) as caught:
        open_scripted("auto").trees.get("a1")
    assert caught.value.status == status
    assert set(paths(scripted)) == {"/v1/fleet/agents/a1"}


def test_a_chosen_api_never_falls_back(scripted, open_scripted):
    scripted.says(only("/v1/deepagents"))
    with pytest.raises(errors.WorkspaceError, match="no fleet API") as caught:
        open_scripted("fleet").trees.list()
    assert "DAGO_API=auto" in caught.value.hint


def test_an_unwritable_data_folder_does_no_harm(scripted, open_scripted, monkeypatch, tmp_path):
    (tmp_path / "file").touch()
    monkeypatch.setenv("DAGO_DATA_DIR", str(tmp_path / "file"))
    scripted.says(only("/v1/deepagents"))
    assert open_scripted("auto").api == "deepagents"


@pytest.mark.parametrize("api", ["auto", "fleet"])
@pytest.mark.parametrize(
    ("given", "base"),
    [("", ""), ("/api", ""), ("/api/v1", ""), ("/smith", "/smith"), ("/smith/api/v1", "/smith")],
)
def test_self_hosted_endpoints(scripted, open_scripted, api, given, base):
    scripted.says(only(f"{base}/api/v1/"))
    agents = open_scripted(api, endpoint=scripted.endpoint + given).trees
    agents.get("a1")
    agents.snapshot("a1")
    agents.commits("a1", limit=1)
    assert paths(scripted)[-3:] == [
        f"{base}/api/v1/fleet/agents/a1",
        f"{base}/api/v1/platform/hub/repos/-/a1/directories",
        f"{base}/api/v1/commits/-/a1",
    ]
    assert agents.link("a1") == f"{scripted.endpoint}{base}/o/-/agents/a1"


@pytest.mark.parametrize("suffix", ["", "/api/v1"])
@pytest.mark.parametrize("region", ["", "eu.", "apac.", "aws."])
def test_hosted_links_need_no_request(region, suffix):
    target = Target(f"https://{region}api.smith.langchain.com{suffix}", api_key=Secret("k"))
    with connect(target, transport=httpx.BaseTransport()) as workspace:  # which cannot send
        link = workspace.trees.link("a 1")
    assert link == f"https://{region}smith.langchain.com/o/-/agents/a%201"
