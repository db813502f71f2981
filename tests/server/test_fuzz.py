"""No request that schemathesis makes from /openapi.json gets a 5xx."""

import copy
import dataclasses
import json
import random
import socket
from contextlib import closing
from urllib.parse import quote, urlsplit

import httpx
import pytest
from hypothesis import HealthCheck, Phase, given, settings

from dago_cli.core.schedules import Schedule
from dago_cli.ops.conversation import run_agent
from tests.support.own_server import OwnInProcess
from tests.support.registry import register
from tests.support.running import add_agent

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:Overriding standard format")]

EXAMPLES = 5  # for each operation
AWKWARD = {
    # The last one does not compress, so that it is too long for an index of PostgreSQL.
    str: [
        "",
        "a\0b",
        "\ud800",
        "0001-01-01T00:00:00+14:00",
        random.Random(0).randbytes(3000).hex(),
    ],
    int: [-1, 2**31, 2**63, 10**30],
    float: [-1.0, 1e308],
}


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    """Requests for each operation. Making them is slow, so both databases get the same."""
    import schemathesis

    with closing(OwnInProcess(tmp_path_factory.mktemp("served"))) as server:
        document = server.call("GET", "/openapi.json").body
    operations = [
        found.ok() for found in schemathesis.openapi.from_dict(document).get_all_operations()
    ]
    # Deletions come last, and the agent's last of all, so that other requests find something.
    operations.sort(key=lambda operation: (operation.method == "delete", -len(operation.path)))
    return [case for operation in operations for case in examples(operation.as_strategy())]


def examples(strategy):
    drawn = []

    @settings(
        max_examples=EXAMPLES, phases=[Phase.generate], suppress_health_check=list(HealthCheck)
    )
    @given(strategy)
    def draw(case):
        drawn.append(case)

    draw()
    return drawn


@pytest.fixture
def server(own_in_process, location, model, monkeypatch):
    """A server that can connect to the test's model and to nothing else."""
    connect, port = socket.socket.connect, urlsplit(model.url).port

    def only_to_the_model(self, address):
        if address[1] != port:
            raise ConnectionRefusedError
        connect(self, address)

    monkeypatch.setattr(socket.socket, "connect", only_to_the_model)
    own_in_process.move_to(location)
    workspace = own_in_process.workspace
    workspace.registry = dataclasses.replace(workspace.registry, allowed_hosts=("notes.example",))
    return own_in_process


@pytest.fixture
def known(server):
    """Values that the workspace knows, by the name of the field or parameter that takes them."""
    workspace = server.workspace
    agent = add_agent(workspace)
    thread = run_agent(workspace, agent, "Go.").thread_id
    schedule = Schedule(name="helper", cron="0 0 1 1 *", prompt="Go.")
    workspace.schedules.put(agent, schedule)
    return {
        "agent_id": agent,
        "thread_id": thread,
        "run_id": workspace.threads.transcript(thread).runs[0].id,
        "server_id": register(server, "notes", "https://notes.example/mcp").id,
        "url": "https://notes.example/other",
        "model": "helper",
        **dataclasses.asdict(schedule),
    }


def with_known(value, known):
    if not isinstance(value, dict):
        return value
    return {key: known.get(key, with_known(item, known)) for key, item in value.items()}


def with_one_awkward(value, place=()):
    """Copies of the value with one text or number replaced, each with that change."""
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(min(len(value), 1)):
            for change, item in with_one_awkward(value[key], (*place, key)):
                changed = copy.copy(value)
                changed[key] = item
                yield change, changed
    for awkward in AWKWARD.get(type(value), ()):
        yield (place, awkward), awkward


def requests_of(cases, known):
    tried = set()
    for case in cases:
        body = case.body if isinstance(case.body, dict | list | str | int | float) else None
        drawn = {"path": case.path_parameters or {}, "query": case.query or {}, "body": body}
        aimed = with_known(drawn, known)
        yield case, drawn
        yield case, aimed
        for change, parts in with_one_awkward(aimed):
            # Keys below the first few levels are made up, and so never repeat.
            if len(change[0]) <= 4 and (case.operation.label, change) not in tried:
                tried.add((case.operation.label, change))
                yield case, parts


def escaped(value):
    return quote(str(value), safe="", errors="surrogatepass")


def test_no_request_gets_a_5xx(server, cases, known):
    place = {"base_url": server.endpoint, "transport": server.transport()}
    client, failures, accepted = httpx.Client(headers=server.key_header, **place), {}, set()
    for case, parts in requests_of(cases, known):
        path = case.path.format_map({name: escaped(v) for name, v in parts["path"].items()})
        query = "&".join(f"{escaped(name)}={escaped(v)}" for name, v in parts["query"].items())
        content = None if parts["body"] is None else json.dumps(parts["body"])
        reply = client.request(case.method, f"{path}?{query}", content=content)
        if reply.status_code >= 500:
            failures[case.operation.label, json.loads(server.log[-1]).get("cause")] = str(parts)[
                :400
            ]
        elif reply.is_success:
            accepted.add(case.operation.label)
    assert failures == {}
    # Most operations must have got past their checks, or the test would prove little.
    assert len(accepted) > len({case.operation.label for case in cases}) / 2
