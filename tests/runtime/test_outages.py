"""A run gets through a bad minute of its model, with each provider's real client."""

import asyncio
import socket
import threading

import pytest

from dago_cli.core.runs import Text, Waiting
from dago_cli.ops.conversation import Conversation
from dago_cli.runtime import backoff
from dago_cli.runtime.middleware import retries
from dago_cli.system.tasks import Task
from tests.support.model_apis import APIS
from tests.support.model_server import Chunks, Edited, Failure, call, delegate, steps
from tests.support.running import add_agent, by_role, deployed, said_by_tools, tools_json
from tests.support.waiting import until

pytestmark = pytest.mark.slow

REPLY = Chunks(["Your ", "refund ", "is ", "on ", "its ", "way."])
WHOLE = "".join(REPLY)
# Each API's words for an overload and for a rate limit.
CODES = {
    "chat": ("server_error", "rate_limit_exceeded"),
    "responses": ("server_error", "rate_limit_exceeded"),
    "anthropic": ("overloaded_error", "rate_limit_error"),
    "google": ("UNAVAILABLE", "RESOURCE_EXHAUSTED"),
}


@pytest.fixture(params=APIS)
def speaks(request):
    return request.param


@pytest.fixture
def talk(local, model, mcp, monkeypatch, waits, speaks):
    """A conversation in each API. It has its `events`."""
    tools = {"tools.json": tools_json(mcp, "send")}
    provider = model.use(speaks, monkeypatch).partition(":")[0]
    agent, events = add_agent(local, tools, model=f"{provider}:main"), []
    talk = Conversation.start(local.runs, agent, on_event=events.append)
    talk.events = events
    return talk


def in_turn(*replies):
    left = list(replies)
    return lambda ask: left.pop(0)


def up_to(word, events):
    return events[: next(i for i, event in enumerate(events) if word in event) + 1]


def broken(*then, word=b"refund", dropped=False):
    """REPLY as far as `word`."""
    return Edited(REPLY, lambda events: [*up_to(word, events), *then], dropped)


def shown(events):
    return "".join(("|" if e.first else "") + e.text for e in events if isinstance(e, Text))


def test_a_run_outlasts_every_passing_failure_and_shows_no_text_twice(
    talk, model, mcp, speaks, monkeypatch
):
    monkeypatch.setattr(backoff, "LONGEST_WAIT", 5)
    overload, limit = CODES[speaks]
    failures = [
        *(Failure("No.", status) for status in (429, 500, 503, 529)),
        broken(dropped=True),
        broken(Failure("No.", 503, overload), word=b'"on '),
        broken(Failure("No.", 429, limit)),
        broken(),
        Edited(REPLY, lambda events: []),
    ]
    model.play(call("send"), in_turn(*failures, REPLY))
    result = talk.say("Go.")
    assert (result.error, result.response, len(mcp.calls)) == (None, WHOLE, 1)
    assert shown(talk.events) == f"|{WHOLE}"
    # The client library tries nothing by itself, so every failure is seen.
    assert sum(isinstance(event, Waiting) for event in talk.events) == len(failures)


def test_a_silent_stream_is_given_up_and_asked_for_again(talk, model, monkeypatch):
    over = threading.Event()

    def hang(events):
        yield from up_to(b"refund", events)
        over.wait(60)

    monkeypatch.setattr(retries, "SILENCE_SECONDS", 1)
    for provider in ("OPENAI", "ANTHROPIC"):
        monkeypatch.setenv(f"LANGCHAIN_{provider}_STREAM_CHUNK_TIMEOUT_S", "1")
    model.script = lambda ask: Edited(REPLY, hang) if len(model.asks) == 1 else REPLY
    result = talk.say("Go.")
    over.set()
    assert (result.error, shown(talk.events)) == (None, f"|{WHOLE}")
    assert "went silent" in next(e.reason for e in talk.events if isinstance(e, Waiting))


@pytest.mark.parametrize("speaks", ["google"])
def test_each_piece_puts_the_limit_of_silence_off(talk, model, monkeypatch):
    deadlines, hear = [], retries._Silence.on_llm_new_token

    async def note(self, *given, **options):
        await hear(self, *given, **options)
        deadlines.append(self._deadline.when())

    monkeypatch.setattr(retries._Silence, "on_llm_new_token", note)
    model.play(REPLY)
    assert talk.say("Go.").response == WHOLE
    assert len(deadlines) >= len(REPLY) and deadlines[-1] > deadlines[0]


def test_subagents_and_summaries_are_retried_too(talk, model, mcp, waits):
    too_long = Failure("The prompt is too long: it exceeds the context window, the token limit.")
    summary = in_turn(Failure("No.", 503), broken(dropped=True), Failure("No.", 429), "A summary.")
    helper = in_turn(
        call("send"), Failure("No.", 503), *[call("ls", path="/long" * 300)] * 5, too_long, "Sent."
    )
    main = by_role(steps(delegate("general-purpose"), said_by_tools), helper)
    model.script = lambda ask: (main if ask.tools else summary)(ask)
    result = talk.say("Go.")
    assert (result.error, result.response, len(mcp.calls), len(waits)) == (None, "Sent.", 1, 4)


def test_a_refused_key_and_a_bad_request_fail_at_once(talk, model, waits):
    for status in (400, 401, 403, 404):
        model.play(Failure("The server_error was not a rate_limit.", status))
        assert talk.say("Go.").error.code == "run_failed"
    assert (waits, len(model.asks)) == ([], 4)


def test_a_wrong_address_fails_at_once(local, model, monkeypatch, waits, speaks):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setattr(model, "url", f"http://127.0.0.1:{closed.getsockname()[1]}/v1")
        agent = add_agent(local, model=model.use(speaks, monkeypatch))
        error = Conversation.start(local.runs, agent).say("Go.").error
    assert (error.code, waits) == ("model_unavailable", [])
    assert "cannot be reached" in error.message


only_chat = pytest.mark.parametrize("speaks", ["chat"])


@only_chat
def test_a_one_shot_run_gives_up_after_two_minutes(talk, model, waits):
    model.play(Failure("Slow down.", 429, headers={"Retry-After": "7"}))
    error = talk.say("Go.").error
    assert "openai:main is rate-limited, and was tried for" in error.message
    assert min(waits) >= 7 and 113 <= sum(waits) <= 120.001
    assert error.code == talk.catch_up().error.code == "model_unavailable"


@only_chat
def test_no_credit_is_not_waited_for(talk, model, waits):
    model.play(Failure("Pay up.", 429, "insufficient_quota"))
    assert "Pay up." in talk.say("Go.").error.message and not waits


@only_chat
@pytest.mark.parametrize("second", ["It is paid.", "Your "])
def test_a_reply_that_is_worded_differently_starts_afresh(talk, model, second):
    model.script = in_turn(broken(dropped=True), second)
    assert talk.say("Go.").response == second
    assert shown(talk.events) == f"|Your refund |{second}"


@only_chat
def test_cancel_ends_the_waiting(talk, local, model, monkeypatch):
    monkeypatch.setattr(backoff, "sleep", lambda seconds: asyncio.Event().wait())
    model.play(Failure("No.", 503))
    saying = Task(lambda: talk.say("Go."))
    until(lambda: talk.events)
    local.threads.cancel(talk.thread_id)
    assert (saying.result(60).error.code, len(model.asks)) == ("cancelled", 1)


@pytest.mark.parametrize("where", ["draft", "local", "served"])
def test_dago_run_shows_the_waiting(dago, model, own_server, tmp_path, waits, where):
    place = ["-w", "local"] if where == "local" else []
    root = deployed(dago, tmp_path / "project", None, *place)
    model.script = in_turn(broken(dropped=True), Failure("No.", 429), REPLY)
    ran = dago("run", "--dir", root, *place, *["--draft"] * (where == "draft"), "Go.").ok()
    assert ran.stdout == f"{WHOLE}\n"
    assert "broke off its reply. Trying again in 1 s." in ran.stderr
    assert "is rate-limited. Trying again in 2 s." in ran.stderr
