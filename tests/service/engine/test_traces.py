"""A run's trace, read from the OTLP requests that a collector gets."""

import pytest

from dago_cli.ops.conversation import Conversation
from dago_cli.service.engine import traces
from dago_cli.service.runs import RunService
from dago_cli.wire.runs import RunRequest
from tests.support.model_apis import INPUT_TOKENS
from tests.support.model_server import Failure, call, delegate, steps
from tests.support.receiver import Receiver, spans_of
from tests.support.running import add_agent, by_role, gated_tools, subagent
from tests.support.waiting import until

pytestmark = pytest.mark.slow

TRACE, PARENT = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"


@pytest.fixture
def collector(home, monkeypatch):
    with Receiver() as collector:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.origin)
        traces.provider.cache_clear()
        yield collector
        traces.provider(None).shutdown()


def exported(collector):
    traces.provider(None).force_flush()
    assert b"PLANTED" not in b"".join(post.body for post in collector.posts)
    return spans_of(collector)


def attributes(span):
    return {a.key: getattr(a.value, a.value.WhichOneof("value")) for a in span.attributes}


def outline(spans, parent=b"", depth=0):
    lines = []
    for span in sorted(spans, key=lambda span: span.start_time_unix_nano):
        if span.parent_span_id == parent:
            lines.append(f"{'  ' * depth}{span.name} {attributes(span).get('error.type', 'ok')}")
            lines += outline(spans, span.span_id, depth + 1)
    return lines


def test_a_run_is_one_trace_that_holds_nothing_that_was_said(local, model, mcp, collector):
    def refuse(arguments):
        raise RuntimeError("PLANTED")

    mcp.set_tool("search", result=refuse)
    model.script = by_role(
        steps([call("PLANTED"), delegate("scout", "PLANTED")], Failure("PLANTED", 400)),
        steps(call("search", query="PLANTED"), "PLANTED"),
    )
    agent = add_agent(local, gated_tools(mcp) | subagent("scout"))
    result = Conversation.start(local.runs, agent).say("PLANTED")
    spans = exported(collector)
    *lines, failed = outline(spans)
    assert lines == [
        "invoke_agent helper run_failed",
        "  chat main ok",
        "  execute_tool task ok",
        "    chat main ok",
        "    execute_tool search tool_error",
        "    chat main ok",
    ]
    assert failed.startswith("  chat main ") and failed.endswith("Error")
    assert len(spans) == 7 and len({span.trace_id for span in spans}) == 1
    assert attributes(spans[0])["gen_ai.usage.input_tokens"] == INPUT_TOKENS
    assert attributes(spans[-1])["gen_ai.conversation.id"] == result.thread_id
    assert collector.posts[0].path == "/v1/traces"


def test_a_subagents_pause_is_no_error(local, model, mcp, collector):
    model.script = by_role(steps(delegate("scout")), steps(call("send", query="PLANTED")))
    agent = add_agent(local, gated_tools(mcp) | subagent("scout"))
    assert Conversation.start(local.runs, agent).say("Go.").status == "paused"
    spans = exported(collector)
    assert [span.status.code for span in spans] == [0, 0, 0, 0]
    assert attributes(spans[-1])["dago.run.status"] == "paused"


@pytest.mark.parametrize(
    ("header", "parent"), [(f"00-{TRACE}-{PARENT}-01", PARENT), ("PLANTED", ""), (None, "")]
)
def test_a_run_joins_its_callers_trace(local, model, collector, header, parent):
    thread = local.runs.create_thread(add_agent(local))
    RunService(local).submit(RunRequest(thread_id=thread, prompt="PLANTED", traceparent=header))
    until(lambda: len(exported(collector)) == 2)
    chat, run = exported(collector)
    assert (run.parent_span_id.hex(), chat.parent_span_id) == (parent, run.span_id)
    assert (run.trace_id.hex() == TRACE) == bool(parent) and chat.trace_id == run.trace_id


def test_spans_that_the_collector_refuses_are_reported(local, model, collector, caplog):
    collector.status = 401
    Conversation.start(local.runs, add_agent(local)).say("Go.")
    exported(collector)
    assert "A trace was lost." in caplog.text

    logged = []
    served = traces.provider(lambda event, **fields: logged.append((event, fields["spans"])))
    served.get_tracer("dago").start_span("chat").end()
    served.shutdown()
    assert logged == [("trace-failed", 1)]
