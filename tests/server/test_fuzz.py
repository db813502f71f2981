"""No request gets a 5xx: neither those that schemathesis makes, nor dago's own with one change."""

import copy
import dataclasses
import json
import random
import socket
import uuid
from contextlib import closing
from urllib.parse import quote, urlsplit

import httpx
import pytest
from hypothesis import HealthCheck, Phase, given, settings
from jsonschema import Draft202012Validator

from dago_cli.core.oauth import SignInRequest
from dago_cli.core.schedules import Schedule
from dago_cli.ops.conversation import run_agent
from dago_cli.providers.dago import provider
from dago_cli.service.agents import AgentService
from tests.support.oauth import CLIENT_SECRET, OAuthMcpServer, browse, running_issuer
from tests.support.own_server import OwnInProcess
from tests.support.projects import make_project, write_files
from tests.support.registry import register
from tests.support.rollouts import deploying, stage, start_rollout
from tests.support.running import add_agent

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:Overriding standard format")]

EXAMPLES = 3  # for each operation that takes a body or a query
TOO_LONG_FOR_AN_INDEX = random.Random(0).randbytes(3000).hex()  # PostgreSQL compresses it first
AWKWARD = {
    str: ["a\0b", "\ud800", "0001-01-01T00:00:00+14:00", TOO_LONG_FOR_AN_INDEX],
    int: [-1, 2**31, 10**30],
    float: [-1.0, 1e308],
}
AFRESH = SignInRequest(port=1, force_new=True)
SCHEDULE = Schedule(name="helper", cron="0 0 1 1 *", prompt="Go.")


class Sender:
    """Sends requests, and keeps one example of each 5xx and each reply that is not as described."""

    def __init__(self, server):
        self.server, self.failures = server, {}
        place = {"base_url": server.endpoint, "transport": server.transport()}
        self._document = server.call("GET", "/openapi.json").body
        self._client = httpx.Client(headers=server.key_header, **place)

    def send(self, method, template, parts):
        """Whether it was accepted. `parts` has the values of the path, the query and the body."""
        path = template.format_map({name: escaped(v) for name, v in parts["path"].items()})
        query = "&".join(f"{escaped(name)}={escaped(v)}" for name, v in parts["query"].items())
        content = None if parts["body"] is None else json.dumps(parts["body"])
        reply = self._client.request(method, f"{path}?{query}", content=content)
        if reply.status_code >= 500:
            cause = json.loads(self.server.log[-1]).get("cause")
            self.failures[method, template, cause] = str(parts)[:500]
        elif fault := self._undescribed(method, template, reply):
            self.failures[method, template, reply.status_code] = fault[:500]
        return reply.is_success

    def _undescribed(self, method, template, reply):
        """How the reply differs from what the OpenAPI document says of it."""
        described = self._document["paths"][template][method.lower()]["responses"]
        response = described.get(str(reply.status_code) if reply.is_success else "default")
        if response is None:
            return "this status is not described"
        if reply.headers.get("content-type") != "application/json":
            return None
        schema = response["content"]["application/json"]["schema"]
        validator = Draft202012Validator(schema | {"components": self._document["components"]})
        return next((error.message for error in validator.iter_errors(reply.json())), None)


def escaped(value):
    return quote(str(value), safe="", errors="surrogatepass")


def changes(value, place=()):
    """Each text and number in the value as its place, with each awkward value for it."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from changes(item, (*place, key))
    elif isinstance(value, list) and value:
        yield from changes(value[0], (*place, 0))
    else:
        yield from ((place, awkward) for awkward in AWKWARD.get(type(value), ()))


def changed(value, place, new):
    if not place:
        return new
    value = copy.copy(value)
    value[place[0]] = changed(value[place[0]], place[1:], new)
    return value


def with_known(value, known):
    if not isinstance(value, dict):
        return value
    return {key: known.get(key, with_known(item, known)) for key, item in value.items()}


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


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    """Requests for each operation. Making them is slow, so both databases get the same."""
    import schemathesis

    with closing(OwnInProcess(tmp_path_factory.mktemp("served"))) as server:
        schema = schemathesis.openapi.from_dict(server.call("GET", "/openapi.json").body)
    operations = [found.ok() for found in schema.get_all_operations()]
    # Reads see what the writes stored. Deletions come last, and the agent's last of all.
    order = {"get": 1, "delete": 2}
    operations.sort(key=lambda each: (order.get(each.method, 0), -len(each.path)))
    return [case for operation in operations for case in examples(operation)]


def examples(operation):
    drawn, count = [], EXAMPLES if operation.body or operation.query else 1

    @settings(max_examples=count, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
    @given(operation.as_strategy())
    def draw(case):
        drawn.append(case)

    draw()
    return drawn


@pytest.fixture
def known(server):
    """Values that the workspace knows, by the name of the field or parameter that takes them."""
    workspace = server.workspace
    agent = add_agent(workspace)
    thread = run_agent(workspace, agent, "Go.").thread_id
    workspace.schedules.put(agent, SCHEDULE)
    return {
        "agent_id": agent,
        "thread_id": thread,
        "run_id": workspace.threads.transcript(thread).runs[0].id,
        "server_id": register(server, "notes", "https://notes.example/mcp").id,
        "model": "helper",
        **dataclasses.asdict(SCHEDULE),
    }


def test_no_request_from_the_openapi_document_gets_a_5xx(server, cases, known):
    sender, accepted, tried = Sender(server), set(), set()
    for case in cases:
        label = case.operation.label
        body = case.body if isinstance(case.body, dict | list | str | int | float) else None
        drawn = {"path": case.path_parameters or {}, "query": case.query or {}, "body": body}
        aimed = with_known(drawn, known | {"url": f"https://notes.example/{len(tried)}"})
        requests = [drawn, aimed]
        for place, awkward in changes(aimed):
            # Deeper keys are mostly made up, and so never repeat.
            if len(place) <= 4 and (label, place, awkward) not in tried:
                tried.add((label, place, awkward))
                requests.append(changed(aimed, place, awkward))
        for parts in requests:
            if sender.send(case.method, case.path, parts):
                accepted.add(label)
        if case.path.endswith("/pause"):  # or no later request could start a run
            server.workspace.pausing.resume(known["agent_id"])
    assert sender.failures == {}
    # Most operations must have got past their checks, or the test would prove little.
    assert len(accepted) > len({case.operation.label for case in cases}) / 2


def test_no_deploy_with_one_awkward_value_gets_a_5xx(server, dago, tmp_path, monkeypatch):
    """Schemathesis does not find a body that passes all the rules of a deploy."""
    monkeypatch.setenv("DAGO_ENDPOINT", server.endpoint)
    monkeypatch.setenv("DAGO_API_KEY", server.api_key)
    monkeypatch.setattr(provider, "connect", lambda target, transport: server.connect())
    make_project(tmp_path, description="Helps.", limits={"max_steps": 5, "max_seconds": 1.5})
    schedule = '[[schedule]]\nname = "a"\ncron = "0 0 1 1 *"\nprompt = "Go."\n'
    write_files(tmp_path, {"schedules.toml": schedule})
    dago("deploy", "--yes", "--detach").ok()
    create, sender, accepted = server.writes[0], Sender(server), 0
    assert create.route == "/agents"
    service = AgentService(server.workspace)
    for place, awkward in changes(create.body):
        body = changed(with_known(create.body, {"deployment_id": uuid.uuid4().hex}), place, awkward)
        if sender.send("POST", create.path, {"path": {}, "query": {}, "body": body}):
            accepted += 1
            parts = {"path": {"agent_id": service.list()[0].id}, "query": {}, "body": None}
            for route in ("", "/{agent_id}/history"):
                sender.send("GET", create.path + route, parts)
            sender.send("DELETE", create.path + "/{agent_id}", parts)
    assert (sender.failures, accepted > 10) == ({}, True)


def with_one_change(body):
    return [body, *(changed(body, place, awkward) for place, awkward in changes(body))]


def test_no_step_of_a_rollout_with_one_awkward_value_gets_a_5xx(server):
    """Each request has a candidate of its own, since most of them end it."""
    monitor = {"name": "m", "contains": ["a"], "matches": ["a"], "sample": 0.5}
    start = {"share": 5, "promote_after": 5, "checks_run": 1, "monitors": [monitor]}
    bodies = {
        "candidates/{revision}/start": start,
        "candidates/{revision}/release": {"checks_run": 1},
        "candidates/{revision}/discard": {"failure": "It failed."},
        "rollout/share": {"share": 5},
        "rollout/promote": {},
        "rollout/abort": {},
    }
    sender, service, accepted = Sender(server), server.workspace, set()
    agent = "/v1/dago/agents/{agent_id}"
    for route, usual in bodies.items():
        begin = start_rollout if route.startswith("rollout") else stage
        for body in with_one_change(usual):
            name = uuid.uuid4().hex
            agent_id = AgentService(service).create(deploying("Old.", name=name)).id
            revision = begin(service, agent_id, deploying("New.", name=name)).revision
            parts = {"path": {"agent_id": agent_id, "revision": revision}, "query": {}}
            if sender.send("POST", f"{agent}/{route}", parts | {"body": body}):
                accepted.add(route)
                for read in ("", "/rollout", "/history"):
                    sender.send("GET", agent + read, parts | {"body": None})
    assert (sender.failures, accepted) == ({}, bodies.keys())


def test_no_sign_in_with_one_awkward_value_gets_a_5xx(own_in_process, location):
    own_in_process.move_to(location)
    sender, route = Sender(own_in_process), "/v1/dago/mcp-servers/{server_id}"
    client = {"port": 1, "scopes": ["read"], "client_id": "ci", "client_secret": CLIENT_SECRET}
    with running_issuer() as issuer, OAuthMcpServer(issuer) as mail:
        registry = own_in_process.workspace.registry
        entry = registry.store.create("mail", mail.url, {}, "oauth")

        def send(method, step, body=None):
            parts = {"path": {"server_id": entry.id}, "query": {}, "body": body}
            return sender.send(method, f"{route}/{step}", parts)

        def callback():
            reply = own_in_process.connect().registry.sign_ins.start(entry, AFRESH)
            return browse(reply, come_back=False)

        for awkward in AWKWARD[str]:
            assert not send("POST", "login", {"url": awkward})
            for text in (awkward, escaped(awkward)):
                send("POST", "login", {"url": callback().replace("code=", f"code={text}")})
        assert send("POST", "login", {"url": callback()})
        for unattended in (False, True):
            usual = client | {"force_new": True, "client_credentials": unattended}
            accepted = [send("POST", "sign-ins", body) for body in with_one_change(usual)]
            assert accepted[0]
        assert send("DELETE", "login")
    assert sender.failures == {}
