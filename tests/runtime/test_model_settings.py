"""What `model_settings` does to the requests of a run."""

import threading
from base64 import b64encode

import pytest

from dago_cli.ops.conversation import Conversation
from dago_cli.runtime.hooks import ToolResult
from dago_cli.runtime.mcp.session import McpSession
from dago_cli.runtime.models import chat as models
from dago_cli.runtime.models.ask import Asker
from tests.support.model_server import CutOff, Failure, Thinking, call, delegate, steps
from tests.support.projects import make_project, write_files
from tests.support.running import add_agent, by_role, tools_json

pytestmark = pytest.mark.slow

APIS = ["chat", "responses", "anthropic", "google"]
CHOSEN = {"temperature": 0.25, "max_tokens": 900, "reasoning_effort": "low"}
DOWN = Failure("overloaded", 503)


def say(workspace, prompt="Go.", files=None, *, model="openai:main", **settings):
    chosen = {f"model_settings.{key}": value for key, value in settings.items()}
    agent = add_agent(workspace, files, model=model, **chosen)
    return Conversation.start(workspace.runs, agent).say(prompt)


def sent(ask):
    """The temperature, token limit and effort of a request, in the spelling of its API."""
    body = ask.body
    if ask.api == "google":
        config = body["generationConfig"]
        (level,) = config.get("thinkingConfig", {"": ""}).values()
        return config.get("temperature"), config.get("maxOutputTokens"), level.lower() or None
    limit, effort = {
        "chat": ("max_completion_tokens", body.get("reasoning_effort")),
        "responses": ("max_output_tokens", body.get("reasoning", {}).get("effort")),
        "anthropic": ("max_tokens", body.get("output_config", {}).get("effort")),
    }[ask.api]
    return body.get("temperature"), body.get(limit), effort


@pytest.mark.parametrize("api", APIS)
def test_they_reach_each_api(local, model, monkeypatch, api):
    ids = {"anthropic": "anthropic:claude-sonnet-4-6", "google": "google_genai:gemini-3.5-flash"}
    model.use(api, monkeypatch)
    assert say(local, model=ids.get(api, "openai:gpt-5.5"), **CHOSEN).status == "completed"
    assert [(ask.api, *sent(ask)) for ask in model.asks] == [(api, 0.25, 900, "low")]


@pytest.mark.parametrize("door", ["draft", "local", "dago serve"])
def test_a_subagent_has_them_only_with_the_agents_model(dago, model, request, tmp_path, door):
    own = {
        "heir": {"model_settings": {"max_tokens": 50}},
        "other": {"model": "openai:small", "model_settings": {"temperature": 1}},
    }
    project = make_project(tmp_path / "p", {"AGENTS.md": "MAIN"}, model_settings=CHOSEN)
    for name, settings in own.items():
        folder = project / "subagents" / name
        write_files(
            folder, {"agent.json": {"description": "Helps.", **settings}, "AGENTS.md": name}
        )
    options = {"draft": ["--draft"], "local": ["-w", "local"], "dago serve": []}[door]
    if door == "dago serve":
        request.getfixturevalue("own_server")
    if door != "draft":
        dago("deploy", "--dir", project, *options).ok()
    model.script = by_role(steps(delegate("heir"), delegate("other"), "Done."), steps("Seen."))
    dago("run", "Go.", "--dir", project, *options).ok()
    assert {ask.system.split()[0]: sent(ask) for ask in model.asks} == {
        "MAIN": (0.25, 900, "low"),
        "heir": (0.25, 50, "low"),
        "other": (1, None, None),
    }


def test_a_model_that_takes_no_temperature_says_so_before_any_request(local, model, monkeypatch):
    result = say(local, model=model.use("anthropic", monkeypatch), temperature=0)
    assert "takes no `temperature`" in result.error.message and model.asks == []
    (agent,) = local.agents.list()
    assert "takes no `temperature`" in local.agents.health(agent.id).problems[0]


def test_openai_stores_nothing_and_gives_its_reasoning_to_the_thread(local, model, monkeypatch):
    say(local)
    model.use("responses", monkeypatch)
    model.play(call("ls", path="/"), "Done.")
    assert say(local, model="openai:gpt-5.5").response == "Done."
    compatible, *own = (ask.body for ask in model.asks)
    assert compatible["store"] is False
    assert [(b["store"], b["include"]) for b in own] == [
        (False, ["reasoning.encrypted_content"])
    ] * 2


def test_a_server_that_refuses_the_field_store_is_asked_without_it(local, model):
    refusal = Failure("body.store: property 'body.store' is unsupported", 422)
    model.script = lambda ask: refusal if "store" in ask.body else "Done."
    agent = add_agent(local, model="openai:strict")
    talk = Conversation.start(local.runs, agent)
    assert [talk.say("Go.").response for _ in range(2)] == ["Done."] * 2
    assert ["store" in ask.body for ask in model.asks] == [True, False, False]
    assert Asker("openai:strict", model.env).ask("Grade.", "This.", {}, 60) == "Done."


def test_a_claude_model_has_room_to_reply_and_room_for_the_prompt(local, model, monkeypatch):
    known = model.use("anthropic", monkeypatch)
    say(local, model="anthropic:claude-not-out-yet")
    assert say(local, model=known, context_window=100_000).status == "completed"
    assert [ask.body["max_tokens"] for ask in model.asks] == [32_000, 25_000]


@pytest.mark.parametrize(("window", "summaries"), [(None, 0), (16_000, 1)])
def test_a_thread_is_summarised_before_it_outgrows_the_window(local, model, window, summaries):
    model.script = lambda ask: "Noted." if ask.tools else "A summary."
    agent = add_agent(local, **{"model_settings.context_window": window})
    talk = Conversation.start(local.runs, agent)
    assert [talk.say("word " * 3000).response for _ in range(4)] == ["Noted."] * 4
    assert sum(not ask.tools for ask in model.asks) == summaries


@pytest.mark.parametrize(("main", "spare"), [("anthropic", "chat"), ("chat", "google")])
def test_the_fallback_answers_while_the_model_is_down(
    local, model, mcp, monkeypatch, waits, main, spare
):
    first, second = model.use(main, monkeypatch), model.use(spare, monkeypatch)
    go_on = steps(call("send"), "Sent.")
    model.script = lambda ask: DOWN if ask.api == main else go_on(ask)
    files = {"tools.json": tools_json(mcp, "send")}
    result = say(local, files=files, model=first, fallback=second, reasoning_effort="low")
    assert (result.response, len(mcp.calls), waits) == ("Sent.", 1, [])
    assert [ask.api for ask in model.asks] == [main, spare] * 2
    assert sent(model.asks[1])[2] is None and "cache_control" not in str(model.asks[1].body)


@pytest.mark.parametrize(
    ("main", "spare"), [("responses", "anthropic"), ("anthropic", "responses")]
)
def test_the_fallback_takes_over_in_the_middle_of_a_turn(local, model, monkeypatch, main, spare):
    ids = {"anthropic": model.use("anthropic", monkeypatch), "responses": "openai:main"}
    # Only OpenAI's client is sent to this server behind dago's back.
    make = models.init_chat_model
    monkeypatch.delenv("OPENAI_BASE_URL")
    urls = {"openai": {"base_url": model.url}, "anthropic": {}}
    monkeypatch.setattr(
        models, "init_chat_model", lambda *a, **k: make(*a, **k | urls[k["model_provider"]])
    )
    first = [Thinking("signed"), "Looking.", call("ls", path="/")]
    model.script = lambda ask: "Done." if ask.api == spare else steps(first, DOWN)(ask)
    assert say(local, model=ids[main], fallback=ids[spare]).response == "Done."
    assert len(model.asks[-1].results) == 1 and "signed" not in str(model.asks[-1].body)


def test_a_fallback_with_a_fixed_temperature_is_given_none(local, model, monkeypatch, waits):
    model.use("google", monkeypatch)
    model.script = lambda ask: DOWN if ask.api == "chat" else "Done."
    assert say(local, temperature=0, fallback="google_genai:gemini-3.6-flash").response == "Done."


def test_a_fallback_gets_only_the_results_that_it_takes(local, model, mcp, monkeypatch, waits):
    png = b64encode(b"\x89PNG\r\n\x1a\n....").decode()

    async def screenshot(*_):
        return ToolResult([{"type": "image", "base64": png, "mime_type": "image/png"}])

    monkeypatch.setattr(McpSession, "call", screenshot)
    main = model.use("anthropic", monkeypatch)
    model.script = lambda ask: "Done." if ask.api == "chat" else steps(call("search"), DOWN)(ask)
    say(local, files={"tools.json": tools_json(mcp, "search")}, model=main, fallback="openai:spare")
    assert [png in str(ask.body) for ask in model.asks] == [False, True, False]


def test_a_fallback_that_is_refused_does_not_end_the_wait(local, model, waits):
    replies = ["Back.", DOWN, DOWN]
    model.script = lambda ask: replies.pop() if ask.model == "main" else Failure("No key.", 401)
    assert say(local, fallback="openai:spare").response == "Back."
    assert [ask.model for ask in model.asks] == ["main", "spare", "main", "main"]


def test_a_run_that_gives_up_says_why_its_fallback_did_not_help(local, model, waits):
    model.script = lambda ask: DOWN if ask.model == "main" else CutOff("Half of it")
    error = say(local, fallback="openai:spare").error
    assert "The fallback openai:spare failed with `cut_off`." in error.message


def test_a_refused_request_is_not_sent_to_the_fallback(local, model):
    model.play(Failure("No key.", 401))
    assert say(local, fallback="openai:spare").status == "failed"
    assert [ask.model for ask in model.asks] == ["main"]


def test_a_run_gives_up_when_both_are_down(local, model, waits):
    model.play(DOWN)
    assert say(local, fallback="openai:spare").status == "failed"
    assert sum(waits) == pytest.approx(120)


@pytest.mark.parametrize("api", APIS)
def test_a_silent_model_is_left_after_the_timeout(local, model, monkeypatch, waits, api):
    silent, over = model.use(api, monkeypatch), threading.Event()
    model.script = lambda ask: "Here." if ask.model == "spare" or over.wait(60) else "Too late."
    result = say(local, model=silent, fallback="openai:spare", timeout_seconds=0.5)
    over.set()
    assert result.response == "Here."
