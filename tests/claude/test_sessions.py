"""Runs, checks, threads and usage on Claude's sessions."""

import dataclasses
import itertools
from datetime import UTC, datetime

import pytest

from dago_cli import open_workspace
from dago_cli.core.threads import ThreadQuery
from tests.support import faults
from tests.support.claude.projects import CRM
from tests.support.claude.turns import Call, Delegate, Hang, Stop, Trouble
from tests.support.projects import write_files
from tests.support.served import DropConnection, Response


def only_session(service):
    (session,) = service.state.sessions.values()
    return session


def is_stream(request):
    return request.route.endswith("/events/stream")


def test_a_run_streams_in_a_limited_environment_with_the_vault(dago, service, agent):
    dago("mcp-servers", "add", CRM, "--header", "Authorization=Bearer hush-1", "--no-tools").ok()
    service.script(["Looking it up.", Call("search", {"q": "é"}), "Found it here."])
    result = dago("run", "Go.").ok()
    assert result.stdout == "Looking it up.\nFound it here.\n"
    session = only_session(service).json
    networking = service.state.environments[session["environment_id"]]["config"]["networking"]
    assert (networking["type"], networking["allow_mcp_servers"]) == ("limited", True)
    assert session["vault_ids"] == list(service.state.vaults)
    assert session["environment_id"] in result.stderr and session["vault_ids"][0] in result.stderr
    again = dago("run", "More.", "--thread", session["id"], "--json").ok().json
    assert (again["response"], again["tool_calls"]) == ("You said: More.", [])
    assert not any(request.route.endswith("/content") for request in service.requests)


def test_an_environment_that_was_opened_is_not_used(dago, service, agent):
    service.call("POST", "/environments", {"name": "dago", "metadata": {"dago_sessions": "1"}})
    dago("run", "Go.").ok()
    used = service.state.environments[only_session(service).json["environment_id"]]
    assert used["config"]["networking"]["type"] == "limited"


@pytest.mark.parametrize("idles", [False, True])
@pytest.mark.parametrize(("answer", "ran"), [("--approve", 2), ("--reject", 0)])
def test_a_subagents_gated_calls_pause_the_run(dago, service, agent, idles, answer, ran):
    service.state.idles_after_asking = idles
    both = [Call("send", {"to": "a"}), Call("send", {"to": "b"})]
    service.script([Delegate("scout", [Call("search"), both]), "Done."])
    paused = dago("run", "Go.", "--json").exits(6).json
    assert [call["args"] for call in paused["pending"]] == [{"to": "a"}, {"to": "b"}]
    assert only_session(service).ran == ["search"]
    done = dago("run", "--thread", paused["thread_id"], answer, "--json").ok().json
    assert (done["response"], only_session(service).ran.count("send")) == ("Done.", ran)
    assert [(call["name"], call["subagent"]) for call in done["tool_calls"]] == [
        *(("task", None), ("search", "scout"), ("send", "scout"), ("send", "scout"))
    ]


def test_checks_see_what_subagents_call(dago, service, project, agent):
    check = '[[check]]\nname = "keeps out"\nprompt = "Go."\nnever_calls = ["search"]\n'
    write_files(project, {"checks.toml": check})
    service.script([Delegate("scout", [Call("read")]), "Done."])
    dago("test").ok()
    service.script([Delegate("scout", [Call("search")]), "Done."])
    assert "search" in dago("test").exits(5).output


@pytest.mark.parametrize(
    ("reason", "words"),
    [("budget_reached", "budget"), ("retries_exhausted", "Overloaded"), ("terminated", "ended")],
)
def test_a_run_that_stops_short_fails(dago, service, agent, reason, words):
    service.script(["Well,", Trouble("Overloaded."), Stop(reason)])
    assert words in dago("run", "Go.", "--json").exits(1).json["error"]["message"]


def test_a_failing_server_is_shown_and_the_run_goes_on(dago, service, agent):
    service.script([Trouble("It is down.", "mcp_connection_failed_error", server="crm"), "Done."])
    assert "It is down." in dago("run", "Go.").ok().stderr


def test_an_earlier_idle_does_not_end_the_run(dago, service, agent):
    def stale(request, forward):
        frame = (
            b'event: x\ndata: {"type":"session.status_idle","stop_reason":{"type":"end_turn"}}\n\n'
        )
        return Response(stream=itertools.chain([frame], forward(request).stream))

    faults.at(service, is_stream, stale)
    service.script([Hang(), "Late."])
    dago("run", "Go.", "--timeout", "0.2").exits(124)


def cut_short(request, forward):
    def frames(stream):
        yield from itertools.islice(stream, 4)
        raise DropConnection

    response = forward(request)
    return dataclasses.replace(response, stream=frames(response.stream))


@pytest.mark.parametrize(
    ("when", "fault"),
    [
        (is_stream, cut_short),
        (lambda r: faults.is_write(r) and "events" in r.route, faults.drop_reply),
    ],
)
def test_a_broken_stream_is_made_good_and_nothing_is_sent_twice(dago, service, agent, when, fault):
    faults.at(service, when, fault)
    assert dago("run", "Say one two three").ok().stdout == "You said: Say one two three\n"
    assert sum(request.route.endswith("/events") for request in service.writes) == 1


def test_threads_are_listed_read_cancelled_and_costed(dago, service, agent):
    service.script(
        [Call("search", fails=True), "One."], [Call("send")], [Stop("refusal")], [Hang()]
    )
    ids = [
        dago("run", f"Go {n}.", "--json", "--timeout", "0.3").json["thread_id"] for n in range(4)
    ]
    with open_workspace() as workspace:
        threads = workspace.threads
        listed = threads.list(ThreadQuery(agent_id=agent["id"])).threads
        assert [thread.status for thread in listed] == ["running", "failed", "paused", "idle"]
        assert (listed[2].prompt, listed[2].waiting[0].name) == ("Go 1.", "send")
        entries = threads.transcript(ids[0]).entries
        assert [(e.kind, e.failed) for e in entries] == [
            *(("prompt", False), ("call", False), ("result", True), ("reply", False))
        ]
        assert [threads.cancel(each) for each in ids[:2]] == [False, True]
        assert threads.transcript(ids[1]).runs[0].status == "cancelled"
        threads.delete(ids[3])
        (row,) = workspace.usage.rows(agent["id"], since=datetime(2026, 1, 1, tzinfo=UTC))
    assert (row.runs, row.revision, row.usage[0].input_tokens) == (3, "1", 130)
