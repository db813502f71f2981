"""What the server refuses to read, and where it refuses to connect."""

import dataclasses
import json
import random
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dago_cli.core.errors import WorkspaceError
from dago_cli.core.mcp_rules import host_fault
from dago_cli.server.bodies import MAX_DEPTH, MAX_VALUES, read_json
from tests.support.running import add_agent


@pytest.mark.parametrize("item", [b"{}", b"[]", b'""', b"0", b"[[[[[[[[]]]]]]]]"])
def test_a_body_of_many_values_is_refused_at_little_cost(item):
    content = b'{"a": [' + (item + b",") * (2**21 // len(item)) + b"0]}"
    tracemalloc.start()
    with pytest.raises(ValueError, match="values"):
        read_json(content)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * len(content)


def test_a_body_at_the_limits_is_read():
    assert len(read_json(json.dumps(dict.fromkeys(range(MAX_VALUES), "")).encode())) == MAX_VALUES
    assert read_json(b"[" * MAX_DEPTH + b"]" * MAX_DEPTH)
    with pytest.raises(ValueError, match="nested"):
        read_json(b"[" * (MAX_DEPTH + 1) + b"]" * (MAX_DEPTH + 1))


@given(st.lists(st.text('[]{},"\\é', max_size=5), max_size=4), st.sampled_from([0, 1]))
def test_text_neither_counts_as_structure_nor_hides_it(texts, extra):
    deep = []
    for _ in range(MAX_DEPTH - 2 + extra):
        deep = [deep]
    value = [*texts, "[" * 500, deep]
    if extra:
        with pytest.raises(ValueError, match="nested"):
            read_json(json.dumps(value).encode())
    else:
        assert read_json(json.dumps(value).encode()) == value


def test_times_and_numbers_of_any_size_get_an_answer(in_process, location):
    in_process.move_to(location)
    in_process.additions, agent = True, add_agent(in_process.workspace, name="a_%")
    thread = in_process.workspace.runs.create_thread(agent)
    first, last, huge = "0001-01-01T00:00:00+14:00", "9999-12-31T23:59:59-14:00", 10**30

    def threads(**query):
        return len(in_process.call("GET", "/v1/dago/threads", **query).body["result"]["threads"])

    def agents(**query):
        return len(in_process.call("GET", "/v1/fleet/agents", **query).body["items"])

    assert [threads(since=first), threads(before=last), threads(limit=huge)] == [1, 1, 1]
    assert [threads(since=last), threads(before=first)] == [0, 0]
    assert [agents(name=name) for name in ("A_%", "%", "a%", "_" * 60_000)] == [1, 1, 0, 0]
    assert agents(id=",".join([agent] * 10_000)) == 1
    run = {"agent_id": agent, "input": {"messages": [{"role": "user", "content": "Go."}]}}
    schedule = {"name": "a", "cron": "0 0 * * *", "prompt": "Go.", "timezone": "a/" * 3000 + "a"}
    too_long_for_an_index = {"name": random.Random(0).randbytes(2000).hex()}
    for method, path, body, query, status in [
        ("GET", "dago/usage", None, {"since": first}, 200),
        ("GET", "dago/usage", None, {"since": last}, 200),
        ("GET", "dago/usage", None, {"since": "0000-01-01T00:00:00Z"}, 400),
        ("GET", "dago/runs/a/stream", None, {"after": huge}, 400),
        ("GET", "fleet/agents", None, {"page_size": huge}, 400),
        ("GET", "fleet/agents", None, {"id": "," * 10_000}, 400),
        ("POST", "fleet/threads/search", {"offset": huge, "limit": huge}, {}, 200),
        ("POST", f"fleet/threads/{thread}/runs", run | {"max_steps": huge}, {}, 400),
        ("POST", f"dago/agents/{agent}/schedules", schedule, {}, 400),
        (
            "POST",
            "deepagents/agents",
            too_long_for_an_index,
            {},
            400 if type(location) is str else 201,
        ),
    ]:
        assert in_process.call(method, f"/v1/{path}", body, **query).status == status, path


@pytest.mark.parametrize(
    ("host", "allowed", "addresses", "fault"),
    [
        ("a.example", [], ["192.0.2.1", "10.0.0.1"], None),
        ("169.254.1.1", [], [], "link-local"),
        ("169.254.1.1", ["169.254.1.1"], [], "link-local"),
        ("[fe80::1]", [], [], "link-local"),
        ("[::ffff:169.254.1.1]", [], [], "link-local"),
        ("a.example", ["a.example"], ["192.0.2.1", "169.254.1.1"], "link-local"),
        ("a.example", [], ["fe80::1%eth0"], "link-local"),
        ("A.example.:8443", ["a.EXAMPLE"], [], None),
        ("[::1]", ["[::1]"], [], None),
        ("b.a.example", ["*.a.example"], [], None),
        ("b.a.example", ["a.example"], [], "--mcp-allow"),
        ("a.example", ["*.a.example"], [], "--mcp-allow"),
        ("ba.example", ["*.a.example"], [], "--mcp-allow"),
        ("a.example.b.example", ["a.example"], [], "--mcp-allow"),
    ],
)
def test_which_hosts_may_be_reached(host, allowed, addresses, fault):
    found = host_fault(f"https://{host}/mcp", allowed, addresses)
    assert found is None if fault is None else fault in found


def test_allowed_hosts_hold_for_servers_that_were_registered_before(local, mcp):
    limited = dataclasses.replace(local.registry, allowed_hosts=("tools.example",))
    server = limited.list()[0]
    for attempt in (
        lambda: limited.tools(server),
        lambda: limited.create(name="new", url=mcp.url + "/new"),
        lambda: limited.update(server, url=mcp.url + "/new"),
    ):
        with pytest.raises(WorkspaceError, match="--mcp-allow"):
            attempt()
    assert dataclasses.replace(limited, allowed_hosts=("127.0.0.1",)).tools(server)
