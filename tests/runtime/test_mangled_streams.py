"""Streams of each API are cut, split and garbled, and then run through the real client and harness.

No server may get arguments that the stream did not hold, and no run may complete with less than the
whole reply. A stream has an event for each character, and the byte within an event is seeded.
"""

import json
import os
import random
from typing import NamedTuple

import pytest

from dago_cli.core.agent import AgentSpec
from dago_cli.core.mcp import McpServer, McpTool
from dago_cli.core.runs import NOT_RUN
from dago_cli.ops.conversation import Conversation
from dago_cli.providers.draft import DraftRuns
from dago_cli.runtime.blueprint import make_blueprint
from dago_cli.runtime.hooks import Hooks
from dago_cli.runtime.models.chat import make_models
from tests.support.mcp_server import QUERY_SCHEMA
from tests.support.model_apis import APIS
from tests.support.model_server import Call, Chunks, Edited, Failure, answer_of, delegate, steps
from tests.support.running import by_role, encoded, said_by_tools, tools_json

# The emoji is in halves, as JavaScript sees it, so that it can be split too.
TEXT, WHOLE_TEXT = "No\ud83d\ude00t", "No😀t"
FIRST, LAST = '{"n":1}', '{"w":{"p":"/\\n"},"n":10}'


class Case(NamedTuple):
    """`held` is the arguments of the stream's whole calls. An `intact` one must complete."""

    name: str
    reply: object
    held: list | None  # None for a reply that is text
    intact: bool = False


def calls(first, last):
    return [Call("search", first), Call("search", last)]


def parsed(text):
    try:
        return json.loads(text)
    except ValueError:
        return None


def cases(api, seed):
    chance, both = random.Random(seed), [parsed(FIRST), parsed(LAST)]
    recordings = [(Chunks(TEXT), None), (calls(FIRST, Chunks(LAST)), both)]
    for reply, held in recordings:
        events = APIS[api].events(answer_of(reply, "main"))
        for name, pieces in mangled(events, chance):
            edited = Edited(reply, lambda _, pieces=pieces: pieces, name.startswith("drop"))
            yield Case(name, edited, held, intact=name == "byte by byte")
    for at in range(1, len(TEXT)):
        yield Case(f"text split at {at}", Chunks([TEXT[:at], TEXT[at:]]), None, intact=True)
    for at in range(len(LAST)):
        yield Case(f"call split at {at}", calls(FIRST, Chunks([LAST[:at], LAST[at:]])), both, True)
        # The model's own mistakes, in a reply that ends as if all were well.
        for name, raw in (("ends", LAST[: at + 1]), ("lacks", LAST[:at] + LAST[at + 1 :])):
            yield Case(f"call {name} {at}", calls(FIRST, raw), [parsed(FIRST), parsed(raw)])


def mangled(events, chance):
    yield "byte by byte", [bytes([byte]) for byte in b"".join(events)]
    for at, event in enumerate(events):
        before, after = events[:at], events[at + 1 :]
        byte = chance.randrange(event.index(b"data: ") + 7, len(event) - 2)
        failure = Failure("Oh.", 500, "server_error")
        endings = {"end": b"", "cut": event[:byte], "drop": event[:byte], "error": failure}
        how = chance.choice(list(endings))
        yield f"{how} at byte {byte} of event {at}", [*before, endings[how]]
        garbled = chance.choice([event[:byte] + b"\n\n", event[:byte] + b"\xff\0" + event[byte:]])
        yield f"garbled at byte {byte} of event {at}", [*before, garbled, *after]


@pytest.fixture
def try_case(model, mcp, api, monkeypatch):
    """Runs a case as a draft, asserts what must hold, and gives the run's status."""
    files = encoded({"AGENTS.md": "MAIN", "tools.json": tools_json(mcp, "search")})
    blueprint = make_blueprint(AgentSpec({"model": model.use(api, monkeypatch)}, files))
    models = make_models(blueprint, os.environ)
    known = dict.fromkeys(blueprint.agent.grants, McpTool("search", "", QUERY_SCHEMA))
    servers = [McpServer(id="1", name="test", url=mcp.url)]

    def run(case, delegated):
        mcp.calls.clear()
        script = steps(case.reply, said_by_tools)
        main = steps(delegate("general-purpose"), said_by_tools) if delegated else script
        model.script = by_role(main, script)
        runs = DraftRuns(blueprint, models, servers, Hooks(definitions=known))
        result = Conversation.start(runs, "draft").say("Go.")
        sent = [arguments for _, arguments in mcp.calls]
        assert all(arguments in (case.held or ()) for arguments in sent), case.name
        assert result.status == "completed" or not (case.intact or sent), (case.name, result.error)
        if result.status == "completed" and case.held is None:
            assert result.response == WHOLE_TEXT, case.name
        elif result.status == "completed":
            # Each call was either made, or the model was told that it was not.
            refused = result.response.count(NOT_RUN)
            assert len(sent) + refused == 2 and not (case.intact and refused), case.name
        return result.status

    return run


@pytest.mark.parametrize("api", ["chat"])
def test_a_few_points_of_a_stream(try_case, api):
    chosen = random.Random(1).sample(list(cases(api, seed=1)), 12)
    statuses = {try_case(case, delegated=number % 4 == 0) for number, case in enumerate(chosen)}
    assert statuses == {"completed", "failed"}


@pytest.mark.slow
@pytest.mark.parametrize("api", APIS)
def test_every_point_of_a_stream(try_case, api):
    every = enumerate(cases(api, seed=2))
    statuses = {try_case(case, delegated=number % 16 == 0) for number, case in every}
    assert statuses == {"completed", "failed"}
