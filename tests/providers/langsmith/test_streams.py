"""Streams as other servers send them, and streams that break."""

import dataclasses
import json
import re

import pytest

from dago_cli.checks.model import Check, Exchange
from dago_cli.checks.run import run_checks
from dago_cli.core.agent import AgentSpec
from dago_cli.core.call_pattern import CallPattern
from dago_cli.core.runs import Called, Text
from dago_cli.ops.conversation import Conversation
from dago_cli.providers.langsmith.runs import read_thread
from dago_cli.providers.langsmith.stream import read_stream
from tests.support.model_server import call
from tests.support.running import add_agent, encoded, gated_tools
from tests.support.served import DropConnection, Response, error_response

pytestmark = pytest.mark.slow

one_api = pytest.mark.parametrize("api", ["deepagents"], indirect=True)

PROMPT = {"type": "human", "id": "h", "content": "Go."}


def ai(content, *calls, id="a"):
    tool_calls = [{"name": name, "args": {}, "id": f"c{n}"} for n, name in enumerate(calls)]
    return {"type": "ai", "id": id, "content": content, "tool_calls": tool_calls}


def state(*messages):
    return "values", {"messages": [PROMPT, *messages]}


def piece(content, metadata=None, **fields):
    return "messages", [{"type": "AIMessageChunk", "content": content, **fields}, metadata or {}]


def pause(value):
    return "updates", {"__interrupt__": [{"id": "i", "value": value}]}


def update(*messages):
    return "updates", {"before": None, "model": {"messages": list(messages)}}


def streams(served):
    return [request for request in served.requests if request.path.endswith("/runs/stream")]


def on(served, ending, answer):
    served.middleware.append(
        lambda request, forward: (
            answer(request, forward) if request.path.endswith(ending) else forward(request)
        )
    )


def send_frames(served, *frames):
    events = (f": heartbeat\r\n\r\nevent: {n}\r\ndata: {json.dumps(d)}\r\n\r\n" for n, d in frames)
    content = "".join(events).encode()
    on(served, "/runs/stream", lambda *_: Response(stream=iter([content[:30], content[30:]])))


def without_search(served):
    on(served, "/search", lambda *_: error_response(422, "invalid", "No such filter."))


def drop_stream(served, *, at):
    def answer(request, forward):
        response = forward(request)

        def cut():
            for chunk in response.stream:
                if at in chunk:
                    raise DropConnection
                yield chunk

        return dataclasses.replace(response, stream=cut())

    on(served, "/runs/stream", answer)


@pytest.fixture
def agent(served, mcp):
    return add_agent(served.workspace, gated_tools(mcp))


@pytest.fixture
def said():
    return []


@pytest.fixture
def talk(remote, agent, said):
    def note(event):
        if isinstance(event, Text):
            said.append(event.text)

    return Conversation.start(remote.runs, agent, on_event=note)


BLOCKS = [{"type": "reasoning", "text": "Hmm."}, {"type": "text", "text": "Hel"}, "lo"]


@pytest.mark.parametrize(
    "frames",
    [
        [state(), state(ai("Hello"))],
        [state(ai(BLOCKS))],
        [piece("Hel"), piece("lo"), ("end", None)],
        [piece("Hello"), piece("", chunk_position="last")],
        [piece("Hel"), piece("lo"), state(ai("Hello"))],
        [update(ai("Hello"))],
        [piece("Hel", id="a"), update(ai("Hello")), state(ai("Hello"))],
        [piece(BLOCKS, id="other"), state(ai("Hello")), piece("Hello", id="a")],
        [piece("Sub", {"langgraph_checkpoint_ns": "tools:1|model:2"}), state(ai("Hello"))],
        [piece("Summary", {"lc_source": "summarization"}), state(ai("Hello"))],
        [("values", None), ("messages", "?"), ("values", {"messages": None}), state(ai("Hello"))],
        [
            (
                "values",
                {"messages": [PROMPT, ai("Old", "x", id="o"), PROMPT | {"id": "h2"}, ai("Hello")]},
            )
        ],
    ],
)
@one_api
def test_a_reply_is_told_once_however_it_is_sent(served, talk, said, frames):
    send_frames(served, *frames)
    result = talk.say("Go.")
    assert (result.status, result.response, "".join(said)) == ("completed", "Hello", "Hello")
    assert result.tool_calls == ()


def test_a_call_that_comes_only_in_pieces_is_seen(served, talk):
    start = {"index": 0, "id": "c", "name": "search", "args": '{"q":'}
    chunks = [piece("", tool_call_chunks=[c]) for c in (start, {"index": 0, "args": " 1}"})]
    send_frames(served, *chunks, ("end", None))
    assert [(c.name, c.args) for c in talk.say("Go.").tool_calls] == [("search", {"q": 1})]


def never_sends(remote, agent, mcp):
    check = Check("c", (Exchange("Go.", never_calls=(CallPattern("send"),)),))
    spec = AgentSpec({}, encoded(gated_tools(mcp)))
    return run_checks(remote.runs, agent, [check], spec=spec)[0].typical


def test_a_call_that_only_the_pause_tells_of_is_seen(served, remote, agent, mcp):
    send_frames(served, pause({"action_requests": [{"name": "send", "args": {}}]}))
    result = never_sends(remote, agent, mcp)
    assert "The agent called send." in result.reasons


@one_api
def test_a_call_that_only_an_update_tells_of_is_seen(served, talk):
    send_frames(served, update(ai("", "search")), update(ai("Done.", id="b")))
    assert [call.name for call in talk.say("Go.").tool_calls] == ["search"]


SIGN_IN = {"type": "auth_required", "auth_url": "https://a.example/in"}


@pytest.mark.parametrize("frame", [pause(SIGN_IN), ("values", {"__interrupt__": [SIGN_IN]})])
@one_api
def test_a_sign_in_is_no_approval(dago, served, remote, agent, frame):
    send_frames(served, frame)
    result = dago("run", "Go.", "--agent", agent, terminal=True, input="y\n").exits(6)
    assert "https://a.example/in" in result.stderr and "--approve" not in result.stderr


@one_api
def test_each_of_several_sign_ins_is_shown(dago, served, remote, agent):
    other = SIGN_IN | {"auth_url": "https://b.example/in", "message": "Connect the calendar."}
    send_frames(served, pause([SIGN_IN, other]))
    shown = dago("run", "Go.", "--agent", agent).exits(6).stderr
    assert "a.example/in\nConnect the calendar.\nSign in at https://b.example/in\n" in shown


@pytest.fixture
def pauses_for(served, remote, agent):
    """Call it with the decisions that a pause allows. Gives those that are then sent."""

    def arrange(*allowed):
        value = {
            "action_requests": [{"name": "ask_user", "args": {"question": "Which day?"}}],
            "review_configs": [{"action_name": "ask_user", "allowed_decisions": allowed}],
        }
        thread = {"agent_id": agent, "status": "interrupted", "values": {"messages": [PROMPT]}}
        sent = []

        def answer(request, forward):
            if request.path.endswith("/runs/stream"):
                sent.extend(request.body.get("command", {}).get("resume", {}).get("decisions", []))
                name, data = state(ai("Thanks.")) if sent else pause(value)
                return Response(
                    stream=iter([f"event: {name}\ndata: {json.dumps(data)}\n\n".encode()])
                )
            if request.method == "GET" and "/threads/" in request.path:
                return Response(thread | {"interrupts": {"t": [{"id": "i", "value": value}]}})
            return forward(request)

        served.check_contract = False
        served.middleware.append(answer)
        return sent

    return arrange


@one_api
def test_a_question_takes_an_answer_and_no_approval(dago, pauses_for, agent):
    sent = pauses_for("respond")
    paused = dago("run", "Go.", "--agent", agent, "--json").exits(6)
    assert paused.json["pending"][0]["allowed_decisions"] == ["respond"]
    assert "--respond TEXT" in paused.stderr and "--approve" not in paused.stderr
    thread = ("run", "--thread", paused.json["thread_id"])
    assert "does not take `approve`" in dago(*thread, "--approve").exits(6).stderr
    assert dago(*thread, "--respond", "Friday").ok().stdout == "Thanks.\n"
    assert sent == [{"type": "respond", "message": "Friday"}]


@pytest.mark.parametrize(
    ("allowed", "typed", "decision"),
    [
        (["respond"], "y", {"type": "respond", "message": "y"}),
        (["respond"], "", None),
        (["respond", "reject"], "", {"type": "reject"}),
        (["approve", "respond"], "n\nFriday", {"type": "respond", "message": "Friday"}),
        (["approve"], "n", None),
        (["reject"], "y", {"type": "reject"}),
        (["edit"], "y", None),
    ],
)
@one_api
def test_a_terminal_offers_only_what_a_pause_allows(
    dago, pauses_for, agent, allowed, typed, decision
):
    sent = pauses_for(*allowed)
    dago("run", "Go.", "--agent", agent, terminal=True, input=f"{typed}\n").exits(
        0 if decision else 6
    )
    assert sent == [decision] * bool(decision)


def test_unseen_calls_of_a_subagent_are_no_pass(served, remote, agent, mcp):
    send_frames(served, state(ai("", "task"), ai("Done.", id="b")))
    result = never_sends(remote, agent, mcp)
    assert not result.judged and "did not show a subagent's calls" in result.reasons[0]


@pytest.mark.parametrize("frames", [[], [piece("Hel")], [state(ai("Looking.", "search"))]])
def test_a_stream_that_ends_early_is_no_success(served, talk, frames):
    send_frames(served, *frames)
    assert talk.say("Go.").error.code == "stream_lost"


def test_a_dropped_stream_is_finished_from_the_thread(served, talk, said, model):
    model.play("Hello")
    drop_stream(served, at=b'"llo"')
    assert (talk.say("Go.").response, "".join(said)) == ("Hello", "Hello")
    assert len(streams(served)) == len(model.asks) == 1


@pytest.mark.parametrize("at", [b"event: metadata", b'"e. "', b'"Tw"'])
def test_no_message_behind_a_dropped_stream_is_lost_or_doubled(served, talk, said, model, at):
    model.play(["One. ", call("ls", path="/")], ["Two. ", call("ls", path="/")], "Three.")
    drop_stream(served, at=at)
    assert (talk.say("Go.").response, "".join(said)) == ("Three.", "One. Two. Three.")


def test_a_pause_behind_a_dropped_stream_is_found(served, talk, model):
    model.play(call("send"))
    drop_stream(served, at=b"event: values")
    assert [call.name for call in talk.say("Go.").pending] == ["send"]


@one_api
def test_a_pause_that_was_shown_before_the_drop_is_kept(served, talk, model):
    without_search(served)
    model.play(call("send"))
    drop_stream(served, at=b"event: end")
    assert [call.name for call in talk.say("Go.").pending] == ["send"]


@pytest.mark.parametrize("held", [[], [ai("Hel", "search")]])
def test_a_run_that_was_cancelled_is_no_success(served, talk, held):
    send_frames(served, piece("Hel"))
    thread = {"status": "idle", "values": state(*held)[1]}
    on(served, talk.thread_id, lambda *_: Response(thread))
    assert "before the agent had replied" in talk.say("Go.").error.message


@one_api
def test_an_answer_that_got_a_502_is_not_asked_for_again(dago, served, remote, agent, model, mcp):
    model.play(call("send"))
    refusal = error_response(502, "gateway", "Bad gateway.")
    on(served, "/stream", lambda it, forward: refusal if "command" in it.body else forward(it))
    result = dago("run", "Go.", "--agent", agent, "--json", terminal=True, input="y\ny\n").exits(6)
    assert re.search("502.*may not have arrived", result.json["error"]["message"])
    assert (len(streams(served)), mcp.calls) == (2, [])


@one_api
def test_a_thread_that_cannot_be_read_is_named(dago, served, remote, agent, model):
    without_search(served)
    served.middleware.append(lambda request, forward: _without_states(forward(request)))
    result = dago("run", "Go.", "--agent", agent, "--json").exits(1)
    assert result.json["error"]["code"] == "stream_lost"
    assert f"dago run --thread {result.json['thread_id']}" in result.stderr
    assert len(streams(served)) == 1


def _without_states(response):
    """Cut the stream after the run is over, having shown nothing of it."""
    if response.stream is None:
        return response

    def silent():
        list(response.stream)
        yield b": heartbeat\r\n\r\n"
        raise DropConnection

    return dataclasses.replace(response, stream=silent())


def test_an_old_reply_is_not_taken_for_a_prompt_that_never_arrived(served, talk, model):
    talk.say("One.")
    on(served, "/runs/stream", lambda *_: error_response(502, "gateway", "Bad gateway."))
    result = talk.say("Two.")
    assert (result.status, result.response, len(streams(served))) == ("failed", "", 2)
    assert "502" in result.error.message and "does not hold the prompt" in result.error.message


@one_api
def test_the_number_of_decisions_is_remembered_where_no_read_gives_it(
    served, remote, agent, talk, model, mcp
):
    without_search(served)
    served.check_contract = False  # the answer goes by interrupt id, which no spec has
    model.play([call("send"), call("send")], "Done.")
    paused = talk.say("Go.")
    later = Conversation.join(remote.runs, talk.thread_id, agent)
    assert later.decide(True, paused.pause_id).response == "Done."
    assert streams(served)[-1].body["command"] == {
        "resume": {paused.interrupts[0].id: {"decisions": [{"type": "approve"}] * 2}}
    }
    assert len(mcp.calls) == 2


def test_a_new_agents_502_is_waited_out(served, remote, agent):
    faults = [error_response(502, "gateway", "Not yet.")] * 2
    on(served, "/threads", lambda request, forward: faults.pop() if faults else forward(request))
    assert remote.runs.thread(remote.runs.create_thread(agent)).status == "idle"


@one_api
@pytest.mark.parametrize(
    ("again", "shown"),
    [
        (["H", "ello", "."], ["He", "l", "lo", "."]),
        (["He", "y."], ["He", "l", "\nHey."]),
    ],
)
def test_a_recovered_run_does_not_say_its_text_twice(remote, served, again, shown):
    lost = [piece("He", id="a"), piece("l", id="a", tool_call_chunks=[{"name": "send", "id": "c"}])]
    redone = [*(piece(text, id="b") for text in again), state(ai("".join(again), id="b"))]
    send_frames(served, *lost, ("metadata", {"attempt": 2}), state(), *redone, ("end", None))
    events = []
    talk = Conversation.start(remote.runs, add_agent(served.workspace), on_event=events.append)
    assert talk.say("Go.").response == "".join(again)
    assert "|".join("\n" * event.first + event.text for event in events) == "\n" + "|".join(shown)


def test_arguments_nested_too_deeply_to_parse_stay_text():
    args = "[" * 200_000
    frames = [piece("", tool_call_chunks=[{"name": "search", "args": args}])]
    (called,) = (event for event in read_stream(frames, resumed=False) if isinstance(event, Called))
    assert called.call.args == {"input": args}


@pytest.mark.parametrize(
    ("fields", "code"),
    [
        ({"response_metadata": {"finish_reason": "length"}}, "cut_off"),
        ({"response_metadata": {"stop_reason": "model_context_window_exceeded"}}, "cut_off"),
        ({"response_metadata": {"stop_reason": "refusal"}}, "model_refused"),
        ({"invalid_tool_calls": [{"name": "refund", "args": "{order: 7}"}]}, "run_failed"),
    ],
)
def test_a_hosted_run_that_ends_on_half_a_reply_has_failed(fields, code):
    last = ai("I am refunding") | fields
    *_, end = read_stream([state(last), ("end", None)], resumed=False)
    assert (end.response, bool(end.error), end.error_code) == ("I am refunding", True, code)
    thread = read_thread("t", {"status": "idle", "values": state(last)[1]})
    assert thread.turn.unfinished.code == code
    *_, end = read_stream([state(last), state(last, ai("Done.", id="b"))], resumed=False)
    assert end.error is None
