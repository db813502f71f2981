"""Claude's list of a session's events can be seconds behind the session and its stream."""

import dataclasses

import pytest

from tests.support.claude.turns import Call, Delegate


@pytest.fixture
def lag(service, monkeypatch):
    """Call it to keep all later events out of the next `reads` lists."""
    monkeypatch.setattr("dago_cli.providers.claude.events.sleep", lambda seconds: None)

    def lag(reads):
        sessions = service.state.sessions.values()
        old = {e["id"] for s in sessions for events in s.events.values() for e in events}
        left = [reads]

        def answer(request, forward):
            response = forward(request)
            if request.method != "GET" or not request.route.endswith("/events"):
                return response
            left[0] -= "/threads/" not in request.route
            if left[0] < 0:
                return response
            listed = [event for event in response.body["data"] if event["id"] in old]
            return dataclasses.replace(response, body=response.body | {"data": listed})

        service.middleware.append(answer)

    return lag


@pytest.mark.parametrize("earlier", [False, True])
def test_a_look_at_a_thread_waits_for_its_last_reply(dago, service, agent, lag, earlier):
    thread = ("--thread", dago("run", "One.", "--json").ok().json["thread_id"]) if earlier else ()
    lag(4)
    middleware = service.middleware.pop()
    thread_id = dago("run", "Two.", *thread, "--json").ok().json["thread_id"]
    service.middleware.append(middleware)
    assert dago("run", "--thread", thread_id).ok().stdout == "You said: Two.\n"


def test_a_list_that_never_catches_up_gives_no_earlier_reply(
    dago, service, agent, lag, monkeypatch
):
    monkeypatch.setattr("dago_cli.providers.claude.events.LAG_SECONDS", 0)
    service.script(["Earlier."], [Call("send"), "Sent."])
    thread = ("--thread", dago("run", "One.", "--json").ok().json["thread_id"])
    lag(1000)
    paused = dago("run", "Two.", *thread, "--json").exits(6).json
    assert (paused["response"], paused["pending"][0]["name"]) == ("", "send")


def test_a_thread_whose_events_are_not_listed_is_no_empty_reply(
    dago, service, agent, lag, monkeypatch
):
    monkeypatch.setattr("dago_cli.providers.claude.events.LAG_SECONDS", 0)
    lag(1000)
    done = dago("run", "One.", "--json").ok().json
    assert done["response"] == "You said: One."
    assert "does not list its events" in dago("run", "--thread", done["thread_id"]).exits(1).stderr


def test_an_approval_is_not_taken_for_the_same_pause_again(dago, service, agent, lag):
    service.script([Call("send"), "Sent."])
    paused = dago("run", "Go.", "--json").exits(6).json
    lag(5)
    answer = ("--thread", paused["thread_id"], "--pause", paused["pause_id"], "--approve")
    assert dago("run", *answer, "--json").ok().json["response"] == "Sent."


def test_a_subagents_calls_are_waited_for(dago, service, agent, lag):
    service.script([Delegate("scout", [Call("search")]), "Done."])
    lag(4)
    calls = dago("run", "Go.", "--json").ok().json["tool_calls"]
    assert [call["name"] for call in calls] == ["task", "search"]
