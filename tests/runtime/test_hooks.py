"""What a caller's hooks do to a run, and that runs which share a graph share nothing else."""

import asyncio
from concurrent.futures import Future

import pytest
from deepagents.backends import StoreBackend
from langgraph.store.memory import InMemoryStore

from dago_cli.core.agent import AgentSpec
from dago_cli.core.errors import DagoError, StepLimitError
from dago_cli.core.mcp import McpServer, McpTool
from dago_cli.runtime.blueprint import make_blueprint
from dago_cli.runtime.execute import in_background
from dago_cli.runtime.harness import open_graph
from dago_cli.runtime.hooks import Hooks, ToolResult
from dago_cli.runtime.models.chat import make_models
from tests.support.model_server import Failure, call, delegate, steps
from tests.support.projects import skill
from tests.support.running import by_role, encoded, said_by_tools, tools_json

pytestmark = pytest.mark.slow


@pytest.fixture
def blueprint(mcp):
    files = {"AGENTS.md": "MAIN", "tools.json": tools_json(mcp, "search", "send")}
    files["skills/a/SKILL.md"] = skill("a", "As deployed.")
    return make_blueprint(AgentSpec({"model": "openai:main"}, encoded(files)))


@pytest.fixture
def run(blueprint, model, mcp):
    """Runs the agent once for each set of hooks, all at once. Gives the replies or errors."""

    async def one(hooks):
        servers = [McpServer(id="1", name="notes", url=mcp.url)]
        models = make_models(blueprint, model.env)
        async with open_graph(blueprint, models, servers, hooks=hooks) as graph:
            state = await graph.ainvoke({"messages": [("user", "Go.")]})
        return state["messages"][-1].text

    def run(*all_hooks):
        outcome = Future()

        async def together():
            outcome.set_result(await asyncio.gather(*map(one, all_hooks), return_exceptions=True))

        in_background(together())
        return outcome.result()

    return run


@pytest.mark.parametrize("limit", [0, 1, 4])
def test_the_step_limit_counts_the_model_calls_of_parallel_subagents(run, model, limit):
    both = [delegate("general-purpose"), delegate("general-purpose")]
    model.script = by_role(steps(both), steps(call("search")))
    (error,) = run(Hooks(max_steps=limit))
    assert isinstance(error, StepLimitError) and f"limit of {limit} model call" in error.message
    # The other subagent's last request may be cancelled before it leaves.
    assert len(model.asks) in ({limit} if limit < 2 else {limit - 1, limit})


@pytest.mark.parametrize("limit", [6, 7])
def test_a_summary_of_a_long_thread_is_a_step(run, model, limit):
    def script(ask):
        if not ask.tools:
            return "A summary."
        too_long = Failure("Your input exceeds the context window of this model.")
        return too_long if len(model.asks) == 6 else call("search", query="long " * 300)

    model.script = script
    (error,) = run(Hooks(max_steps=limit))
    assert isinstance(error, StepLimitError) and len(model.asks) == limit
    assert sum(not ask.tools for ask in model.asks) == limit - 6


def test_each_run_has_its_own_count_and_may_use_its_last_step(run, model):
    model.play(call("search"), "Done.")
    short, *enough = run(Hooks(max_steps=1), Hooks(max_steps=2), Hooks(max_steps=2))
    assert isinstance(short, StepLimitError) and enough == ["Done.", "Done."]
    assert len(model.asks) == 5


@pytest.mark.parametrize(("passes", "asks", "calls"), [(2, 1, 0), (3, 2, 0), (4, 2, 1)])
def test_a_gate_stops_the_next_call_even_in_a_subagent(run, model, mcp, passes, asks, calls):
    tickets = [None] * passes

    async def gate():
        if not tickets:
            raise DagoError("Cancelled.")
        tickets.pop()

    model.script = by_role(steps(delegate("general-purpose")), steps(call("send")))
    (error,) = run(Hooks(gate=gate))
    assert (error.message, len(model.asks), len(mcp.calls)) == ("Cancelled.", asks, calls)


def test_each_call_is_seen_before_it_is_sent(run, model, mcp):
    seen = {}

    async def record(made, send):
        seen[made.key] = (made.grant.name, made.arguments, made.repeatable, len(mcp.calls))
        return await send()

    model.play(call("search", query="a"), call("send"), said_by_tools)
    assert run(Hooks(around_call=record)) == ["search done | send done"]
    mcp.tools["send"]["annotations"] = {"idempotentHint": True}
    run(Hooks(around_call=record))
    assert list(seen.values())[:2] == [("search", {"query": "a"}, True, 0), ("send", {}, False, 1)]
    assert list(seen.values())[3] == ("send", {}, True, 3)


def test_with_definitions_and_results_from_elsewhere_no_server_is_contacted(
    run, blueprint, model, mcp
):
    async def mock(made, send):
        return ToolResult(f"mocked {made.grant.name}")

    definitions = {grant: McpTool(grant.name) for grant in blueprint.agent.grants}
    model.play(call("send"), said_by_tools)
    assert run(Hooks(around_call=mock, definitions=definitions)) == ["mocked send"]
    assert mcp.headers == []


def test_a_run_sees_only_its_own_memories_and_its_own_copy_of_the_skills(run, model):
    def memories():
        return StoreBackend(store=InMemoryStore(), namespace=lambda _: ("memories",))

    mine, paths = memories(), ("/memories/note.md", "/skills/a/note.md")
    model.play([call("write_file", file_path=p, content="Remember.") for p in paths], "Done.")
    run(Hooks(memories=mine))
    model.play([call("read_file", file_path=path) for path in paths], said_by_tools)
    again, other = run(Hooks(memories=mine), Hooks(memories=memories()))
    assert (again.count("Remember."), other.count("Remember.")) == (1, 0)
