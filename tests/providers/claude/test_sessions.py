"""Runs, checks, threads and usage on Claude's sessions."""

import dataclasses
import itertools
from types import SimpleNamespace

import pytest

from tests.support import faults
from tests.support.checks import lock, toml
from tests.support.claude.projects import CRM
from tests.support.claude.turns import Call, Delegate, Hang, Stop, Trouble, text
from tests.support.model_server import ModelServer, call
from tests.support.projects import write_files
from tests.support.served import DropConnection, Response

pytestmark = pytest.mark.slow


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


def test_checks_see_what_subagents_call(dago, service, project, agent, tmp_path):
    write_files(project, {"checks.toml": toml(a='calls = ["search"]')})
    service.script([Delegate("scout", [Call("read")]), "Done."])
    assert "did not call search" in dago("test").exits(5).output
    service.script([Delegate("scout", [Call("search", result="Order 7.")]), "Done."])
    dago("test", "--html", tmp_path / "page.html").ok()
    assert "Order 7." in (tmp_path / "page.html").read_text("utf-8")


@pytest.mark.slow
def test_a_check_that_forbids_an_ungated_tool_runs_as_a_draft(dago, service, project, monkeypatch):
    checks = {"checks.toml": toml(a='never_calls = ["search"]')}
    with ModelServer(lambda ask: call("search")) as model:
        # The same variables name the workspace, and its stand-in has no models.
        variables = {"ANTHROPIC_BASE_URL": model.url.removesuffix("/v1"), "ANTHROPIC_API_KEY": "k"}
        monkeypatch.setattr("dago_cli.checks.draft.model_variables", lambda *args: variables)
        dago("deploy").ok()
        write_files(project, checks | lock(SimpleNamespace(url=CRM), search="", send=""))
        service.requests.clear()
        (check,) = dago("test", "--json").exits(5).json["checks"]
    assert check["failures"] == ["The agent called search."] and service.writes == []


REFUSED = Trouble("Bad token.", "mcp_authentication_failed_error", server="crm")


@pytest.mark.parametrize("step", [REFUSED, Delegate("scout", [REFUSED])])
def test_a_server_that_refuses_its_token_is_no_pass(dago, service, project, agent, step):
    checks = {"no_tool_errors = true": True, 'never_calls = ["send"]': False}
    for rule, judged in checks.items():
        write_files(project, {"checks.toml": toml(a=rule)})
        service.script([step, "Done."])
        (check,) = dago("test", "--json").exits(5).json["checks"]
        assert "crm failed: Bad token." in check["failures"][0] and check["judged"] == judged


@pytest.mark.parametrize(
    ("reason", "words"),
    [("retries_exhausted", "Overloaded"), ("terminated", "ended")],
)
def test_a_run_that_stops_short_fails(dago, service, agent, reason, words):
    service.script(["Well,", Trouble("Overloaded."), Stop(reason)])
    assert words in dago("run", "Go.", "--json").exits(1).json["error"]["message"]


@pytest.mark.parametrize(("steps", "judged"), [([Trouble("Rate limited.")], False), ([], True)])
def test_time_lost_to_a_rate_limit_is_no_verdict(dago, service, project, agent, steps, judged):
    write_files(project, {"checks.toml": toml(a="max_seconds = 3")})
    service.script([*steps, Hang()])
    (check,) = dago("test", "--json").exits(5).json["checks"]
    assert check["judged"] == judged and "max_seconds" in check["failures"][0]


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
    service.script([Call("bash"), "One."], [Call("send")], [Stop("refusal")])
    ids = [dago("run", f"Go {number}.", "--json").json["thread_id"] for number in range(3)]
    service.script([Hang()])
    busy = service.call("POST", "/sessions", like(service.state.sessions[ids[0]].json))["id"]

    listed = dago("threads", "list", "--json").ok().json["threads"]
    assert [thread["status"] for thread in listed] == ["running", "failed", "paused", "idle"]
    paused = dago("threads", "list", "--status", "paused", "--limit", "1").ok().stdout
    assert ids[1] in paused and "Go 1." in paused and "send" in paused
    entries = dago("threads", "show", ids[0], "--json").ok().json["entries"]
    assert [entry["kind"] for entry in entries] == ["prompt", "call", "result", "reply"]
    assert "execute" in dago("threads", "show", ids[0]).ok().stdout

    dago("threads", "cancel", ids[1]).ok()
    assert dago("run", "Again.", "--thread", ids[1]).ok().stdout == "You said: Again.\n"
    dago("threads", "delete", busy, "--yes").ok()
    assert list(service.state.sessions) == ids
    assert dago("threads", "show", busy, "--json").exits(1).json["error"]["code"] == "not_found"
    total = dago("usage", "--by", "revision", "--json").ok().json
    assert (total["runs"], total["input_tokens"], len(total["groups"])) == (3, 260, 1)
    assert total["cost"] == 0.04  # the service's own figure, in cents


def like(session):
    prompt = {"type": "user.message", "content": text("Go on.")}
    place = {"agent": session["agent"]["id"], "environment_id": session["environment_id"]}
    return place | {"initial_events": [prompt]}


@pytest.mark.parametrize("command", [("memory", "list"), ("agents", "pause", "helper")])
def test_what_the_service_lacks_is_unsupported(dago, service, agent, command):
    assert dago(*command, "--json").exits(1).json["error"]["code"] == "unsupported"


@pytest.mark.parametrize(("default", "options"), [(500, ["--max-steps", "2"]), (2, [])])
def test_a_step_limit_stops_the_session(dago, service, agent, monkeypatch, default, options):
    monkeypatch.setattr("dago_cli.ops.conversation.DEFAULT_STEPS", default)
    service.script(["One.", "Two.", "Three.", Hang()])
    dago("run", "Go.", *options).exits(124)
    assert only_session(service).json["status"] == "idle"
