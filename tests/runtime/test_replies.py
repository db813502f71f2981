"""A run acts only on whole replies, whichever API they come through."""

import hashlib
import json

import pytest
from langchain_core.language_models import BaseChatModel

from dago_cli.core.runs import Text
from dago_cli.ops.conversation import Conversation
from dago_cli.runtime.middleware.whole_replies import CUT_OFF, MALFORMED, MAX_TRIES
from tests.support.model_apis import event
from tests.support.model_server import (
    Call,
    Chunks,
    CutOff,
    Edited,
    Ending,
    Failure,
    Thinking,
    call,
    delegate,
    steps,
)
from tests.support.running import (
    add_agent,
    by_role,
    gated_tools,
    redeploy,
    said_by_tools,
    subagent,
)

slow = pytest.mark.slow
TRACKING_NUMBER = 9400111899223197428490


def on(*apis):
    """The other APIs' clients take seconds to load."""
    params = [pytest.param(api, marks=() if api == "chat" else slow) for api in apis]
    return pytest.mark.parametrize("api", params)


on_every_api = on("chat", "responses", "anthropic", "google")
on_raw_apis = on("chat", "responses", "anthropic")  # Google sends arguments already parsed


@pytest.fixture
def api():
    return "chat"


@pytest.fixture
def agent(local, model, mcp, api, monkeypatch):
    files = gated_tools(mcp) | subagent("clerk")
    return add_agent(local, files, model=model.use(api, monkeypatch))


@pytest.fixture
def events():
    return []


@pytest.fixture
def talk(local, agent, events):
    return Conversation.start(local.runs, agent, on_event=events.append)


def shown(events):
    return "".join(event.text for event in events if isinstance(event, Text))


def in_turn(*replies):
    """A script that gives these replies to requests as they come, and then repeats the last."""
    left = list(replies)
    return lambda ask: left.pop(0) if len(left) > 1 else left[0]


def until(marker):
    """An edit that ends the stream after the first event that holds the marker."""
    return lambda events: events[: next(i for i, e in enumerate(events) if marker in e) + 1]


@on_every_api
def test_a_whole_reply_is_acted_on(talk, model, mcp, api):
    model.play(["Looking.", call("search", query="é😀"), call("search", query="b")], said_by_tools)
    result = talk.say("Go.")
    assert (result.status, result.response) == ("completed", "search done | search done")
    assert sorted(args["query"] for _, args in mcp.calls) == ["b", "é😀"]
    assert [(ask.api, ask.step) for ask in model.asks] == [(api, 0), (api, 1)]
    assert [(tokens.input_tokens, tokens.output_tokens) for tokens in result.usage] == [(200, 20)]


@on_every_api
@pytest.mark.parametrize("who", [None, pytest.param("clerk", marks=slow)])
def test_a_reply_that_breaks_off_is_asked_for_again(talk, model, mcp, waits, who):
    purge = Call("search", Chunks(['{"query": "/reports/20', '19"}']))
    worker = in_turn(Edited(purge, until(b"/reports/20")), purge, "Done.")
    model.script = by_role(steps(delegate(who), "Done.") if who else worker, worker)
    result = talk.say("Go.")
    assert (result.status, len(waits)) == ("completed", 1)
    assert mcp.calls == [("search", {"query": "/reports/2019"})]


@on_every_api
@pytest.mark.parametrize(
    ("ending", "code", "who"),
    [
        ("length", "cut_off", None),
        ("refusal", "model_refused", None),
        pytest.param("filter", "model_refused", "clerk", marks=slow),
    ],
)
def test_a_text_that_is_cut_or_refused_fails_the_run_at_once(talk, model, waits, ending, code, who):
    worker = steps(Ending("The answer is", ending))
    model.script = by_role(steps(delegate(who), "Done.") if who else worker, worker)
    result = talk.say("Go.")
    assert (result.status, waits) == ("failed", [])
    assert (result.error.code, result.cut_off) == (code, code == "cut_off")
    assert sum(tokens.output_tokens for tokens in result.usage) == 10 * len(model.asks)
    model.play("Fine.")
    assert talk.say("Again.").response == "Fine."


@on_every_api
def test_a_call_in_a_filtered_reply_is_not_made(talk, model, mcp):
    model.play(Ending(call("search", query="x"), "filter"), "Done.")
    result = talk.say("Go.")
    assert (result.status, result.tool_calls, mcp.calls) == ("failed", (), [])


@on("anthropic")
def test_a_full_context_window_cuts_a_reply(talk, model, mcp):
    full = "model_context_window_exceeded"
    model.play(Ending(call("search", query="x"), full), Ending("The answer is", full))
    assert "token limit" in talk.say("Go.").error.message
    assert (model.asks[-1].results, mcp.calls) == ([CUT_OFF], [])


@on_raw_apis
@pytest.mark.parametrize("ending", ["length", "stop"])  # routers report the first as the second
def test_no_call_of_a_cut_reply_is_made_or_asked_about(talk, model, mcp, ending):
    calls = [call("search", query="a"), call("send"), Call("search", '{"where": {')]
    model.play(Ending(calls, ending), "Done.")
    result = talk.say("Go.")
    assert (result.status, mcp.calls, model.asks[-1].results) == ("completed", [], [CUT_OFF] * 3)
    assert [made.failed for made in result.tool_calls] == [True] * 3


FLAWED = {
    "{order: 7}": "not valid JSON",
    '{"order": 7} {"order": 8}': "not valid JSON",
    '{"order": 7, "order": 8}': "two values",
    '{"order": NaN}': "not finite",
    '{"order": 1e999}': "not finite",
    '{"note": "\\ud83d"}': "half of a character",
    '{"note": "\ud83d"}': "half of a character",
    '{"\\ude00": 1}': "half of a character",
    '{"a": ' + "[" * 100 + "]" * 100 + "}": "too deeply",
}


@on_raw_apis
@pytest.mark.parametrize("who", [None, pytest.param("clerk", marks=slow)])
def test_the_model_is_told_of_unreadable_arguments_and_tries_again(talk, model, mcp, who):
    flawed = [Call("send", raw) for raw in FLAWED]
    worker = steps(
        ["I am refunding it.", *flawed, call("search")], call("search", order=7), "Done."
    )
    model.script = by_role(steps(delegate(who), "Done.") if who else worker, worker)
    result = talk.say("Go.")
    assert (result.status, mcp.calls) == ("completed", [("search", {}), ("search", {"order": 7})])
    told = next(ask.results for ask in model.asks if len(ask.results) > len(FLAWED))
    assert all(reason in said for reason, said in zip(FLAWED.values(), told, strict=False)), told
    failed = [made.failed for made in result.tool_calls if made.name != "task"]
    assert failed == [True] * len(FLAWED) + [False, False]


@slow
@on_every_api
def test_arguments_that_are_no_object_are_asked_for_again(talk, model, mcp, waits):
    wrong = [Call("search", raw) for raw in ('"order 7"', "null", "[]", "{order: 7}")]
    model.script = in_turn(*wrong, call("search", order=7), "Done.")
    assert (talk.say("Go.").status, mcp.calls) == ("completed", [("search", {"order": 7})])


def test_an_empty_reply_is_no_answer_to_a_prompt_but_may_follow_a_call(talk, model):
    model.play("")
    assert "was empty" in talk.say("Go.").error.message
    model.play(call("search"), "")
    assert talk.say("Again.").status == "completed"


@slow
@on("google")
def test_google_is_told_of_a_call_that_it_found_malformed(talk, model, mcp):
    model.play([call("search"), Call("search", "{order: 7}")])
    result = talk.say("Go.")
    assert (result.status, len(model.asks), mcp.calls) == ("failed", MAX_TRIES, [])
    assert set(model.asks[-1].results) == {MALFORMED}


@on("chat", "responses")
def test_no_arguments_at_all_will_do_only_for_a_tool_that_takes_none(talk, model, mcp):
    model.play(Call("search", ""), said_by_tools)
    assert "You sent: nothing" in talk.say("Go.").response
    mcp.set_tool("search", schema={"type": "object"})
    assert (talk.say("Again.").response, mcp.calls) == ("search done", [("search", {})])


@slow
@pytest.mark.parametrize("reply", [Call("search", "{order: 7}"), CutOff(call("search", query="x"))])
def test_a_model_that_never_makes_a_whole_call_is_given_up_on(talk, model, mcp, reply):
    model.play(reply)
    assert (talk.say("Go.").status, len(model.asks), mcp.calls) == ("failed", MAX_TRIES, [])


@pytest.mark.parametrize(
    "changes",
    [
        {"index": 0},
        *(
            pytest.param(changes, marks=slow)
            for changes in (
                {"index": None},
                {"index": 0, "id": None},
                {"id": "same"},
                {"index": 0, "id": "same"},
            )
        ),
    ],
)
def test_calls_that_share_an_index_or_an_id_keep_their_own_arguments(talk, model, mcp, changes):
    def edit(events):
        chunks = [json.loads(sent.removeprefix(b"data: ")) for sent in events[:-2]]
        for chunk in chunks:
            for piece in chunk["choices"][0]["delta"].get("tool_calls", ()):
                piece |= changes
        return [*map(event, chunks), *events[-2:]]

    model.play(Edited([call("search", query="first"), call("search", query="second")], edit), "Ok.")
    result = talk.say("Go.")
    assert sorted(args["query"] for _, args in mcp.calls) == ["first", "second"]
    assert [made.args["query"] for made in result.tool_calls] == ["first", "second"]


@on_every_api
def test_a_long_number_reaches_the_server_exactly_after_an_approval(talk, model, mcp):
    model.play(call("send", parcels=[TRACKING_NUMBER, -TRACKING_NUMBER], text="1"), "Done.")
    assert str(TRACKING_NUMBER) in str(talk.say("Go.").pending[0].args)
    assert talk.decide(True).status == "completed"
    assert mcp.calls == [("send", {"parcels": [TRACKING_NUMBER, -TRACKING_NUMBER], "text": "1"})]


@on_every_api
def test_halves_of_a_character_are_joined_or_replaced(talk, model, mcp, events):
    text = Chunks(["a\ud83d", "\ude00b\ud83d", "c"])
    model.play([text, Call("search", Chunks(['{"query": "\ud83d', '\ude00"}']))], text)
    result = talk.say("Go.")
    assert (result.status, result.response) == ("completed", "a😀b\ufffdc")
    assert (shown(events), mcp.calls) == (result.response * 2, [("search", {"query": "😀"})])


@on("google")
def test_half_a_character_in_a_parsed_call_is_not_sent(talk, model, mcp):
    model.play(call("search", query="\ud83d"), said_by_tools)
    assert "half of a character" in talk.say("Go.").response and not mcp.calls


@slow
@on("chat", "responses")
def test_replies_that_are_not_streamed_are_checked_too(talk, model, mcp, monkeypatch):
    monkeypatch.setattr(BaseChatModel, "_should_stream", lambda *_, **__: False)
    model.play(Call("search", "{order: 7}"), call("search", order=7), CutOff("The answer is"))
    assert (talk.say("Go.").error.code, mcp.calls) == ("cut_off", [("search", {"order": 7})])
    assert not any(ask.body.get("stream") for ask in model.asks)


def is_summary(ask):
    return not ask.tools


OVERFLOW = Failure("Too much.", code="context_length_exceeded")


def fill(talk, model):
    """Enough turns that there is something to summarise."""
    model.play([call("search", n=TRACKING_NUMBER)], "Noted.")
    for _ in range(3):
        talk.say("Note this.")


@slow
@on("chat", "responses")
@pytest.mark.parametrize("overflow", [OVERFLOW, Edited("", lambda _: [OVERFLOW])])
def test_an_overflow_that_only_its_code_names_gets_a_summary(talk, model, overflow):
    fill(talk, model)

    summaries = in_turn(overflow, "THE GIST")  # the second is asked for with less of the thread

    def script(ask):
        if is_summary(ask):
            return summaries(ask)
        return "Fine." if "THE GIST" in ask.prompts[0] else overflow

    model.script = script
    assert talk.say("Again.").response == "Fine."


@slow
def test_half_a_summary_does_not_replace_the_thread(talk, model, waits):
    fill(talk, model)
    summary = Chunks(["THE GI", "ST \ud83d"])
    summaries = in_turn(Edited(summary, until(b"THE GI")), summary)
    answers = in_turn(OVERFLOW, "Fine.")
    model.script = lambda ask: (summaries if is_summary(ask) else answers)(ask)
    assert talk.say("Again.").response == "Fine."
    assert "THE GIST \ufffd" in model.asks[-1].prompts[0]


@slow
def test_an_empty_summary_does_not_replace_the_thread(talk, model):
    fill(talk, model)
    model.script = lambda ask: "" if is_summary(ask) else OVERFLOW
    assert "summary was empty" in talk.say("Again.").error.message
    model.script = lambda ask: "Fine."
    assert (talk.retry().response, model.asks[-1].prompts[0]) == ("Fine.", "Note this.")


def thinker(script, refused):
    """Signs its thinking with all that came before, and refuses a block that no longer fits."""

    def signature(body, messages):
        plain = json.loads(
            json.dumps([body["system"], body["tools"], messages]),
            object_hook=lambda found: {k: v for k, v in found.items() if k != "cache_control"},
        )
        return hashlib.sha256(json.dumps(plain).encode()).hexdigest()

    def reply(ask):
        messages = ask.body["messages"]
        for place, message in enumerate(messages):
            signed = signatures([message])
            if signed and signed != [signature(ask.body, messages[:place])]:
                refused.append(ask)
                return Failure("Invalid `signature` in `thinking` block")
        return [Thinking(signature(ask.body, messages)), script(ask)]

    return reply


def signatures(messages):
    blocks = [b for m in messages if isinstance(m["content"], list) for b in m["content"]]
    return [block["signature"] for block in blocks if block["type"] == "thinking"]


@on("anthropic")
@pytest.mark.parametrize("who", [None, "clerk"])
def test_a_thread_with_thinking_goes_on_after_a_redeploy(talk, local, agent, model, mcp, who):
    refused, worker = [], steps(call("search"), call("send"), call("search"), "Done.")
    script = by_role(steps(delegate(who), "Done.") if who else worker, worker)
    model.script = thinker(script, refused)
    assert talk.say("Go.").status == "paused"
    assert (len(signatures(model.asks[-1].body["messages"])), refused) == (1, [])

    prompts = {"AGENTS.md": "MAIN", **subagent("clerk")}
    redeploy(local, agent, {path: f"{text}, changed" for path, text in prompts.items()})
    assert talk.decide(True).response == "Done."
    assert talk.say("Again.").status == "paused"
    # Each role is refused once, and its newer thinking is kept.
    assert len(refused) == (2 if who else 1)
    assert signatures(model.asks[-1].body["messages"])


@on("anthropic")
def test_another_bad_request_still_fails(talk, model):
    model.play([Thinking("signed"), call("search")], Failure("No such setting."))
    assert "No such setting." in talk.say("Go.").error.message
    assert len(model.asks) == 3
