"""Events, a trace and a limit under real `dago serve` processes, one of which is killed."""

import asyncio
import ssl
import threading

import httpx
import pytest
from standardwebhooks import Webhook

from dago_cli.core.prices import priced
from dago_cli.core.usage import Tokens
from dago_cli.ops.conversation import Conversation
from dago_cli.service.store.sealing import Sealer
from dago_cli.service.store.webhooks import WebhookStore
from tests.support.cluster import SECRET_KEY, Cluster
from tests.support.model_apis import INPUT_TOKENS, OUTPUT_TOKENS
from tests.support.model_server import call, steps
from tests.support.receiver import Receiver, spans_of
from tests.support.running import add_agent, gated_tools, register
from tests.support.waiting import until

pytestmark = [pytest.mark.slow, pytest.mark.timeout(400)]

TRACE, PARENT = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
CALL = priced(Tokens("openai:gpt-5.5", INPUT_TOKENS, OUTPUT_TOKENS)).cost


def test_nothing_is_lost_or_counted_afresh(tmp_path, postgres_url, model, mcp, monkeypatch):
    killed = threading.Event()

    async def search(arguments):
        while len(mcp.calls) > 1 and not killed.is_set():
            await asyncio.sleep(0.02)
        return "PLANTED"

    mcp.set_tool("search", read_only=True, result=search)
    model.script = lambda ask: steps(call(ask.prompt, query="PLANTED"))(ask)
    monkeypatch.setenv("DAGO_SECRET_KEY", SECRET_KEY)
    monkeypatch.setenv("OTEL_BSP_SCHEDULE_DELAY", "50")
    with (
        Receiver() as receiver,
        Receiver() as collector,
        Cluster(tmp_path, postgres_url, "--dead-after", "5") as cluster,
    ):
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.origin)
        monkeypatch.setenv("SSL_CERT_FILE", cluster.certificate)
        store = WebhookStore(cluster.workspace.database, Sealer.from_environment())
        _, secret = store.add(receiver.url, (), "standard")
        register(cluster.workspace, mcp)
        limits = {"limits.max_cost": 2.5 * CALL, "limits.daily_cost": 4.5 * CALL}
        agent = add_agent(cluster.workspace, gated_tools(mcp), model="openai:gpt-5.5", **limits)
        (first,) = cluster.start()

        receiver.status = 503
        receiver.answering.clear()
        with cluster.client() as client:
            assert Conversation.start(client.runs, agent).say("send").status == "paused"
            looping = client.runs.create_thread(agent)

        def start(thread_id):
            return httpx.post(
                f"{cluster.endpoint}/v1/dago/threads/{thread_id}/runs",
                json={"prompt": "search"},
                headers={
                    "authorization": f"Bearer {cluster.key.value}",
                    "traceparent": f"00-{TRACE}-{PARENT}-01",
                },
                verify=ssl.create_default_context(cafile=cluster.certificate),
                timeout=60,
            )

        def spans():
            return [span for span in spans_of(collector) if span.trace_id.hex() == TRACE]

        start(looping).raise_for_status()
        until(lambda: len(mcp.calls) == 2 and receiver.posts and len(spans()) == 3)
        first.kill()  # in a tool's call, and while it waits for the receiver
        killed.set()
        receiver.status = 200
        receiver.answering.set()
        cluster.start()

        def told():
            return sorted(e["data"].get("code", e["type"]) for e in receiver.events)

        until(lambda: "max_cost" in told(), 120)
        assert len(model.asks) == 4
        with cluster.client() as client:
            talk = Conversation.start(client.runs, agent)
            assert [talk.say("search").error.code for _ in range(2)] == ["daily_cost"] * 2
        assert len(model.asks) == 5
        until(lambda: store.all()[0].waiting == 0, every=0.2)
        assert told() == ["agent.limit_reached", "daily_cost", "max_cost", "run.paused"]
        assert len({post.headers["webhook-id"] for post in receiver.posts}) == 4
        assert all(Webhook(secret.value).verify(p.body, p.headers) for p in receiver.posts)

        until(lambda: spans()[-1].name == "invoke_agent helper")
        *inner, run = spans()
        assert run.parent_span_id.hex() == PARENT
        assert {span.parent_span_id for span in inner} == {run.span_id}
        assert [span.name for span in inner].count("chat gpt-5.5") == 3
        logs = b"".join(path.read_bytes() for path in tmp_path.glob("replica-*.log"))
        sent = b"".join(post.body for post in (*receiver.posts, *collector.posts))
        assert b"PLANTED" not in sent and b"T0KEN" not in logs
