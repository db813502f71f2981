"""`doctor --probe` on LangSmith: each assumption against a server that breaks only that one."""

import os
import re
import signal
import subprocess
import threading
from pathlib import Path

import pytest

from tests.support import faults
from tests.support.cli import command_line
from tests.support.served import Response, error_response

pytestmark = pytest.mark.slow

UNTOLD = {"plan_limit", "agent_page"}


@pytest.fixture(autouse=True)
def _quick(monkeypatch):
    monkeypatch.setattr("dago_cli.providers.langsmith.probes.sleep", lambda seconds: None)


def having(result, outcome):
    return {row["id"] for row in result.json["assumptions"] if row["result"] == outcome}


def editing(edit, when=faults.is_write):
    """A server that takes a request as if `edit` had been applied to its body."""

    def layer(request, forward):
        if when(request) and request.body:
            edit(request.body)
        return forward(request)

    return layer


def answering(when, response):
    return lambda request, forward: response if when(request) else forward(request)


def without(*keys):
    return editing(lambda body: [body.pop(key, None) for key in keys])


def files(body):
    return body.get("files") or {}


def keeps_description(body):
    if body.get("description") == "":
        del body["description"]


def forgets_the_machine(body):
    body.get("backend", {}).get("sandbox_config", {}).pop("sandbox_id", None)


def is_admin_list(request):
    return request.query.get("audience") == "workspace_admin"


def is_own_list(request):
    return faults.is_list(request) and not is_admin_list(request)


def needs_registering(request):
    return "tools.json" in files(request.body or {})


def idempotent():
    replies = {}

    def layer(request, forward):
        if not faults.is_create(request):
            return forward(request)
        key = request.headers["idempotency-key"]
        return replies.get(key) or replies.setdefault(key, forward(request))

    return layer


def one_agent_only(served, reason):
    def is_second(request):
        return faults.is_create(request) and served.agents

    return answering(is_second, error_response(409, "conflict", reason))


NOBODY = Response({"items": []})
BREAKS = {
    "create": editing(lambda body: files(body).pop("subagents/probe/AGENTS.md", None)),
    "listed": answering(is_own_list, NOBODY),
    "extras": faults.drop_extras,
    "change_files": editing(lambda body: files(body).pop("AGENTS.md", None)),
    "binary_files": editing(lambda body: [e.pop("encoding", 0) for e in files(body).values() if e]),
    "remove_files": without("remove_file_paths", "deleted_paths"),
    "remove_file_paths": without("remove_file_paths"),
    "clear_settings": editing(keeps_description),
    "builtin_tools": answering(needs_registering, error_response(422, "no", "Not registered.")),
    "hub": answering(faults.is_hub, error_response(404, "no", "No such repository.")),
    "health": answering(lambda request: request.route.endswith("/health"), Response({"up": 1})),
    "admin_list": answering(is_admin_list, NOBODY),
    "repeated_create": idempotent(),
    "sandbox_id": editing(forgets_the_machine),
}
NEEDED = {"create", "listed", "change_files", "binary_files", "remove_files", "clear_settings"}


def test_on_the_stand_in_all_holds_and_nothing_else_is_touched(dago, served, api):
    lookalike = served.add_agent("dago-probe-0123456789ab", settings={"description": "Mine."})
    others = [lookalike, served.add_agent("dago-probe-notes")]
    result = dago("doctor", "--probe", "--yes", "--json").ok()
    assert (having(result, "did_not_hold"), having(result, "could_not_tell")) == (set(), UNTOLD)
    assert served.agents == others
    assert not [r for r in served.requests for agent in others if agent.id in r.path]
    assert not [r for r in served.requests if "thread" in r.path]


def test_the_docs_have_a_row_for_each(dago, served):
    page = (Path(__file__).parents[2] / "docs" / "langsmith.md").read_text()
    rows = re.findall(r"(?m)^\| `(\w+)` \| (.*?) \| (yes|no) \|", page)
    tried = dago("doctor", "--probe", "--yes", "--json").ok().json["assumptions"]
    assert rows == [(a["id"], a["text"], "yes" if a["needed"] else "no") for a in tried]
    assert {a["id"] for a in tried} == BREAKS.keys() | UNTOLD


@pytest.mark.parametrize("row", BREAKS)
def test_a_server_that_breaks_one_assumption(dago, served, row):
    served.middleware.append(BREAKS[row])
    result = dago("doctor", "--probe", "--yes", "--json").exits(int(row in NEEDED))
    also = {"remove_file_paths"} if row == "remove_files" else set()
    assert having(result, "did_not_hold") == {row} | also
    assert served.agents == []


def test_commits_that_remove_nothing(dago, served):
    def keeps_files(body):
        body["files"] = {path: entry for path, entry in body["files"].items() if entry}

    served.apis = ("deepagents",)
    served.middleware.append(editing(keeps_files, faults.is_commit))
    assert having(dago("doctor", "--probe", "-y", "--json").exits(1), "did_not_hold") == {
        "remove_files"
    }


@pytest.mark.parametrize(
    ("reason", "outcome"), [("Upgrade your plan.", "held"), ("The name is taken.", "did_not_hold")]
)
def test_a_workspace_that_takes_one_agent(dago, served, reason, outcome):
    served.middleware.append(one_agent_only(served, reason))
    result = dago("doctor", "--probe", "--yes", "--json").ok()
    assert "plan_limit" in having(result, outcome)
    assert having(result, "could_not_tell") == {"repeated_create", "sandbox_id", "agent_page"}


def test_it_borrows_a_model_that_the_workspace_offers(dago, served):
    served.add_agent(settings={"model": "custom"})
    faults.at(served, faults.is_create, faults.answer(422, "Unknown model."))
    assert having(dago("doctor", "--probe", "-y", "--json").ok(), "could_not_tell") == UNTOLD


def test_it_asks_first(dago, served):
    assert "--yes" in dago("doctor", "--probe").exits(4).stderr
    dago("doctor", "--probe", input="n\n", terminal=True).exits(4)
    assert served.writes == []


@pytest.mark.parametrize("status", [403, 422, 500])
def test_the_output_quotes_nothing_from_the_server(dago, served, status):
    refusal = faults.answer(status, f"hunter2 of ann@example.com, {served.api_key}")
    faults.at(served, faults.is_create, refusal)
    result = dago("doctor", "--probe", "--yes").exits(int(status == 422))
    assert f"HTTP {status}" in result.stdout
    assert not re.search(f"hunter2|example.com|{served.api_key}", result.output)


def test_a_create_whose_reply_is_lost_is_cleaned_up(dago, served):
    faults.at(served, faults.is_create, faults.drop_reply)
    assert "could not be tried" in dago("doctor", "--probe", "--yes").ok().stdout
    assert served.agents == []


@pytest.mark.parametrize("found_by", ["the list", "the note"])
def test_the_next_probe_removes_what_one_could_not(dago, served, new_machine, found_by):
    faults.at(served, lambda request: request.method == "DELETE", faults.answer(403), times=3)
    failed = dago("doctor", "--probe", "--yes", "--json").exits(1)
    assert sorted(agent.id for agent in served.agents) == failed.json["left_behind"]
    assert f"agents delete {served.agents[0].id}" in failed.stderr
    if found_by == "the list":
        new_machine()
    else:
        served.middleware.append(BREAKS["listed"])
    assert dago("doctor", "--probe", "--yes", "--json").json["leftovers_removed"] == 3
    assert served.agents == []


def test_a_leftover_that_someone_has_put_to_use_stays(dago, served):
    faults.at(served, lambda request: request.method == "DELETE", faults.answer(403))
    dago("doctor", "--probe", "--yes").exits(1)
    served.edit(served.agents[0].id, settings={"name": "mine"})
    dago("doctor", "--probe", "--yes").ok()
    assert [agent.name for agent in served.agents] == ["mine"]


@pytest.mark.skipif(os.name == "nt", reason="signals")
@pytest.mark.parametrize("when", [faults.is_create, faults.is_patch])
@pytest.mark.parametrize("number", ["SIGINT", "SIGTERM", "SIGKILL"])
def test_a_probe_that_is_stopped_mid_request(dago, served, when, number):
    arrived, signalled = threading.Event(), threading.Event()

    def hold(request, forward):
        response = forward(request)
        arrived.set()
        signalled.wait(60)
        return response

    faults.at(served, when, hold)
    with subprocess.Popen(command_line("doctor", "--probe", "--yes")) as process:
        assert arrived.wait(60)
        process.send_signal(getattr(signal, number))
        signalled.set()
    if number == "SIGKILL":
        assert dago("doctor", "--probe", "--yes", "--json").ok().json["leftovers_removed"] == 1
    else:
        assert process.returncode == 130
    assert served.agents == []
