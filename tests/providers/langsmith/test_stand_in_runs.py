"""The thread and run routes of `dago serve`, as other clients use them."""

import ssl
import time
import uuid

import httpx
import pytest
from managed_deepagents import Client

from dago_cli.ops.conversation import run_agent
from tests.support.model_server import call, delegate, steps
from tests.support.running import add_agent, by_role, gated_tools, register

GO = {"messages": [{"role": "user", "content": "Go."}]}
ROOT = "/v1/deepagents/threads"


@pytest.fixture
def agent(served, mcp):
    register(served.workspace, mcp)
    return add_agent(served.workspace, gated_tools(mcp))


@pytest.fixture
def sdk(served):
    trust = ssl.create_default_context(cafile=served.cert)
    with httpx.Client(verify=trust, trust_env=False, timeout=60) as http:
        url = f"{served.endpoint}/v1/deepagents"
        yield Client(api_key=served.api_key, api_url=url, http_client=http).threads


def test_the_vendors_sdk_streams_a_run(sdk, agent, model):
    model.script = by_role(steps(delegate("general-purpose"), "Hello."), steps("Private."))
    thread = sdk.create(agent_id=agent)["id"]
    modes = ["values", "messages-tuple"]
    events = list(sdk.stream(thread, agent_id=agent, messages=GO["messages"], stream_mode=modes))
    assert {event.event for event in events} == {"metadata", "values", "messages", "end"}
    pieces = [event.data[0] for event in events if event.event == "messages"]
    assert "".join(p["content"] for p in pieces if p["type"] == "AIMessageChunk") == "Hello."
    assert events[-2].data["messages"][-1]["content"] == "Hello."
    assert "values" not in sdk.get(thread)


def test_the_vendors_sdk_manages_threads(sdk, agent, model):
    first, second = (sdk.create(agent_id=agent, metadata={"n": n})["id"] for n in (1, 2))
    test = sdk.create(agent_id=agent, options={"test_run": True})["id"]
    page = sdk.list(agent_id=agent, page_size=1)
    rest = sdk.list(agent_id=agent, cursor=page["next_cursor"])
    assert [t["id"] for t in page["threads"] + rest["threads"]] == [second, first]
    assert [t["id"] for t in sdk.list(agent_id=agent, test_run=True)["threads"]] == [test]
    assert [t["thread_id"] for t in sdk.search(metadata={"n": 1})] == [first]
    assert sdk.update(first, title="Refund")["title"] == "Refund"
    done = sdk.bulk_update(thread_ids=[first, "x"], data={"metadata": {"read_status": False}})
    assert [result["status"] for result in done["results"]] == ["success", "failure"]
    assert sdk.count(agent_id=agent) == {"attention_count": 1}
    assert sdk.create(agent_id=agent, thread_id=first, if_exists="do_nothing")["id"] == first
    started = sdk.create_and_run(agent_id=agent, input=GO)
    while sdk.get(started["thread_id"])["status"] == "busy":
        time.sleep(0.01)
    (found,) = sdk.search(ids=[started["thread_id"]])
    assert found["values"]["messages"][-1]["content"] == "You said: Go."


def test_an_abandoned_pause_approves_nothing(served, sdk, agent, model, mcp):
    model.play(call("send"))
    thread = run_agent(served.workspace, agent, "Go.").thread_id
    sdk.resolve_interrupt(thread)
    approve = {"agent_id": agent, "command": {"resume": {"decisions": [{"type": "approve"}]}}}
    assert served.call("POST", f"{ROOT}/{thread}/runs/stream", approve).status == 409
    model.play("Fine.")
    assert run_agent(served.workspace, agent, "Next.", thread_id=thread).response == "Fine."
    assert mcp.calls == []


def test_wrong_requests_are_refused(served, agent):
    thread = served.call("POST", ROOT, {"agent_id": agent}).body["id"]
    stream = f"/{thread}/runs/stream"
    for path, body, status in [
        ("", {"agent_id": None}, 400),
        ("", {"thread_id": "../x"}, 400),
        ("", {"thread_id": thread}, 409),
        ("", {"options": []}, 400),
        (stream, {}, 400),
        (stream, {"input": {"messages": []}}, 400),
        (stream, {"input": {"messages": [{"role": "tool", "content": "x"}]}}, 400),
        (stream, {"input": GO, "assistant_id": agent}, 400),
        (stream, {"input": GO, "stream_mode": [{}]}, 400),
        (stream, {"input": GO, "agent_id": str(uuid.uuid4())}, 409),
        (stream, {"command": {"goto": "tools"}}, 400),
        (stream, {"command": {"resume": {"decisions": [{"type": "edit"}]}}}, 400),
        (f"/{uuid.uuid4()}/runs/stream", {"input": GO}, 404),
        (f"/{thread}/resolve-interrupt", {}, 409),
        ("/runs", {}, 400),
    ]:
        assert served.call("POST", ROOT + path, {"agent_id": agent} | body).status == status, body
    listed = served.call("GET", "/v1/fleet/threads", agent_id=agent).body["items"]
    assert [(item["id"], item["status"]) for item in listed] == [(thread, "idle")]
