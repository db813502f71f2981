"""What the server refuses to read, and where it refuses to connect."""

import dataclasses
import json
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dago_cli.core.errors import WorkspaceError
from dago_cli.core.mcp_rules import host_fault
from dago_cli.server.bodies import MAX_DEPTH, MAX_VALUES, read_json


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


def test_a_time_at_either_end_of_the_calendar_is_refused(own_in_process):
    for since in ("0001-01-01T00:00:00+14:00", "9999-12-31T23:59:59-14:00"):
        assert own_in_process.call("GET", "/v1/dago/usage", since=since).status == 400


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
