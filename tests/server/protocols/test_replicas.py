"""Real clients on two replicas and PostgreSQL, through a pause and a kill in mid-answer."""

import json
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import pytest

from dago_cli.service.store import runs
from dago_cli.service.store.keys import KeyStore
from tests.support import node
from tests.support.applications import (
    approving,
    call_tool,
    headers_of,
    openai_client,
    person,
)
from tests.support.cluster import SECRET_KEY, Cluster
from tests.support.model_server import Chunks, Edited, call
from tests.support.running import add_agent, gated_tools, register
from tests.support.waiting import until

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]

BEFORE, ANSWER = "Sending.", Chunks(["It ", "has ", "been ", "sent."])
WHOLE = "".join(ANSWER)
VERCEL = ["ai", "@ai-sdk/openai"]

# Each client gives what it was told before the pause, after it, and when it asked to `recall`.


def openai_plain(endpoint, key, prompt):
    """The SDK's own retry takes it through the kill."""
    with openai_client(endpoint, key, prompt) as client:
        paused = client.responses.create(model="helper", input=prompt)
        answer = client.responses.create(**approving(paused))
        return [paused.output_text, answer.output_text, _recall(client, answer)]


def openai_streamed(endpoint, key, prompt):
    import openai

    with openai_client(endpoint, key, prompt) as client:
        with client.responses.stream(model="helper", input=prompt) as stream:
            paused = stream.get_final_response()
        events = []
        with pytest.raises(openai.APIConnectionError):
            for event in client.responses.create(**approving(paused), stream=True):
                events.append(event)
        last = events[-1].sequence_number
        events += client.responses.retrieve(events[0].response.id, stream=True, starting_after=last)
        assert [event.sequence_number for event in events] == [*range(len(events))]
        text = "".join(e.delta for e in events if e.type == "response.output_text.delta")
        assert events[-1].response.output_text == text
        return [paused.output_text, text, _recall(client, events[-1].response)]


def _recall(client, last):
    request = {"model": "helper", "input": "recall", "previous_response_id": last.id}
    return client.responses.create(**request).output_text


def vercel(endpoint, key, prompt):
    source = Path(__file__).with_name("vercel.mjs").read_text()
    return json.loads(node.run(source, endpoint, key, prompt, needs=VERCEL, timeout=400))


def mcp_new(endpoint, key, prompt):
    """It repeats the whole call, so its user is asked a second time."""
    asked = []
    answer = _twice(endpoint, key, prompt, elicitation_callback=person(asked=asked, approve=True))
    assert len(asked) == 2
    arguments = {"message": "recall", "thread": answer["thread"]}
    recalled = call_tool(endpoint, headers_of(key), "helper", arguments).structured_content
    return [None, answer["reply"], recalled["reply"]]


def mcp_old(endpoint, key, prompt):
    """It cannot approve, so the application does that through OpenAI's API."""
    ask = partial(call_tool, endpoint, headers_of(key), "helper", version="2025-11-25")
    paused = ask({"message": prompt}).structured_content
    with openai_client(endpoint, key) as client:
        answer = client.responses.create(**approving(client.responses.retrieve(paused["run"])))
    recalled = ask({"message": "recall", "thread": paused["thread"]}).structured_content
    return [paused["reply"], answer.output_text, recalled["reply"]]


def _twice(endpoint, key, prompt, **options):
    headers = headers_of(key) | {"idempotency-key": prompt}
    ask = partial(call_tool, endpoint, headers, "helper", {"message": prompt}, **options)
    with pytest.raises(ExceptionGroup):
        ask()
    return ask().structured_content


def test_each_client_gets_its_answer_once(tmp_path, postgres_url, model, mcp, monkeypatch):
    node.require(*VERCEL)
    clients = {f.__name__: f for f in (openai_plain, openai_streamed, vercel, mcp_new, mcp_old)}
    killed, halfway = threading.Event(), []

    def stop_halfway(events):
        yield from events[:3]
        halfway.append(True)
        killed.wait(400)

    def script(ask):
        if ask.prompt == "recall":
            return ask.prompts[0]
        if ask.step == 0:
            return [BEFORE, call("send", query=ask.prompt)]
        return ANSWER if killed.is_set() else Edited(ANSWER, stop_halfway)

    model.script = script
    monkeypatch.setenv("DAGO_SECRET_KEY", SECRET_KEY)
    with (
        ThreadPoolExecutor(len(clients)) as pool,
        Cluster(tmp_path, postgres_url, "--dead-after", "5") as cluster,
    ):
        for name in ("SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS"):
            monkeypatch.setenv(name, cluster.certificate)
        database = cluster.workspace.database
        register(cluster.workspace, mcp)
        add_agent(cluster.workspace, gated_tools(mcp))
        key = KeyStore(database).add("shop", "app", agents=("helper",), may_approve=True)[1].value
        doomed = cluster.start(2)

        told = {name: pool.submit(f, cluster.endpoint, key, name) for name, f in clients.items()}
        until(lambda: len(halfway) == len(told) or any(f.done() for f in told.values()), 200)
        assert not [future.result() for future in told.values() if future.done()]
        # Both go, so that every connection and every run is hit, wherever it was.
        cluster.start()
        for replica in doomed:
            replica.kill()
        killed.set()

        for name, future in told.items():
            assert future.result(300) == [None if name == "mcp_new" else BEFORE, WHOLE, name]
        assert sorted(arguments["query"] for _, arguments in mcp.calls) == sorted(clients)
        with database.read() as db:
            made = Counter((run.status, run.attempt > 1) for run in runs.select(db, "1 = 1"))
        kinds = [("paused", False), ("completed", True), ("completed", False)]
        assert made == dict.fromkeys(kinds, len(clients))
