"""What dago's own API refuses, and how an error reaches the client."""

import json

import httpx
import pytest

from dago_cli.core import errors
from dago_cli.core.hints import invocation
from dago_cli.core.schedules import Schedule
from dago_cli.service.memory import MemoryService
from dago_cli.service.schedules import ScheduleService
from dago_cli.ui.exits import exit_code

SERVERS = "/v1/dago/mcp-servers"
SERVER = {"name": "a", "url": "https://a.example"}


@pytest.fixture
def server(own_in_process):
    return own_in_process


@pytest.fixture
def http(server):
    place = {"base_url": server.endpoint, "transport": server.transport()}
    return httpx.Client(headers=server.key_header, **place)


def raised(action):
    with pytest.raises(errors.DagoError) as caught:
        action()
    error = caught.value
    return type(error), error.code, error.message, error.hint, error.details, exit_code(error)


def fail_with(monkeypatch, kind, method, error):
    def fail(*args, **kwargs):
        raise error

    monkeypatch.setattr(kind, method, fail)


def test_a_served_workspace_raises_what_the_local_one_does(server):
    agent, remote = server.add_agent().id, server.connect()
    for action in (
        lambda w: w.memory.read(agent, "/memories/none.md"),
        lambda w: w.schedules.fire(agent, "none"),
        lambda w: w.schedules.put(agent, Schedule(name="a", cron="often", prompt="Go.")),
        lambda w: w.pausing.pause("none"),
        lambda w: w.registry.create(name="a", url="ftp://a.example"),
    ):
        with invocation(workspace="our server", env="qa"):
            assert raised(lambda: action(remote)) == raised(lambda: action(server.workspace))  # noqa: B023


@pytest.mark.parametrize(
    "error",
    [
        errors.DriftError("Edited.", details={"paths": ["a"]}),
        errors.StepLimitError("Too many."),
        errors.UnsupportedError("No.", instead="Do otherwise."),
        errors.MissingExtraError("A run", "local"),
        errors.ProjectError("Invalid.", [errors.Problem("a.md", "Empty.", "Fill it.")]),
    ],
)
def test_each_kind_of_error_crosses_the_wire_in_one_request(server, monkeypatch, error):
    fail_with(monkeypatch, MemoryService, "list", error)
    there = raised(lambda: server.connect().memory.list("a"))
    assert (there, len(server.requests)) == (raised(lambda: server.workspace.memory.list("a")), 1)


def test_after_a_failure_of_the_server_only_a_read_is_sent_again(server, monkeypatch):
    for method in ("list", "fire"):
        fail_with(monkeypatch, ScheduleService, method, errors.WorkspaceError("The disk is full."))
    schedules = server.connect().schedules
    with pytest.raises(errors.OutcomeUnknownError, match="disk is full"):
        schedules.fire("a", "b")
    with pytest.raises(errors.UnreachableError, match="disk is full"):
        schedules.list("a")
    assert [request.method for request in server.requests] == ["POST", *["GET"] * 5]


@pytest.mark.parametrize(
    ("method", "query", "body", "said"),
    [
        ("POST", "", SERVER | {"webhook": "secret"}, "webhook is not a known field."),
        ("POST", "", {"name": "a"}, "url is required."),
        ("POST", "", SERVER | {"name": "a\0secret"}, "name is wrong: it holds a NUL character."),
        ("POST", "", SERVER | {"headers": [{"key": "a", "value": ["secret"]}]}, "headers[0].value"),
        ("POST", "", ["secret"], "The body must be an object."),
        ("POST", "", SERVER | {"name": "\ud800"}, "not usable JSON"),
        ("POST", "?dry_run=secret", SERVER, "dry_run is not a parameter"),
        ("GET", "", {"name": "secret"}, "takes no body"),
        ("GET", "/a%00", None, "NUL"),
    ],
)
def test_a_wrong_request_is_refused_without_quoting_a_value(
    server, http, method, query, body, said
):
    reply = http.request(method, SERVERS + query, content=body and json.dumps(body))
    error = reply.json()["error"]
    assert (reply.status_code, error["code"]) == (400, "invalid_request")
    assert said in error["message"] and "secret" not in reply.text
    assert server.workspace.registry.list() == []


def test_a_fault_in_a_handler_is_a_500_that_quotes_nothing(server, http, monkeypatch):
    fail_with(monkeypatch, MemoryService, "list", KeyError("a secret"))
    reply = http.get("/v1/dago/agents/a/memory")
    assert (reply.status_code, reply.json()["error"]["code"]) == (500, "internal")
    assert "a secret" not in reply.text + "".join(server.log)


@pytest.mark.parametrize("path", ["/v1/fleet/agents", "/api/v1/deepagents/agents", "/commits/-/a"])
def test_a_client_of_langsmith_is_told_the_new_variables(server, http, path):
    reply = http.get(path, headers={"Authorization": "", "X-Api-Key": server.api_key})
    assert (reply.status_code, "Dago-Server" in reply.headers) == (410, True)
    assert "DAGO_ENDPOINT and DAGO_API_KEY" in reply.json()["error"]["message"]


def test_the_log_and_the_metrics_hold_nothing_that_a_caller_wrote(server, http):
    http.post(f"{SERVERS}?name=private", json={"name": "private"})
    http.request("PRIVATE", "/private")
    http.get(f"{SERVERS}/private", headers={"Authorization": "Bearer private"})
    http.get(f"{SERVERS}/a")
    lines = [json.loads(line) for line in server.log]
    assert [(line["method"], line["route"], line["status"], line["key"]) for line in lines] == [
        ("POST", SERVERS, 400, "api-key"),
        ("", "", 404, "api-key"),
        ("GET", "", 401, None),
        ("GET", SERVERS + "/{server_id}", 404, "api-key"),
    ]
    metrics = http.get("/metrics").text
    assert f'dago_requests_total{{method="POST",route="{SERVERS}",status="400"}} 1.0' in metrics
    assert "private" not in (metrics + "".join(server.log)).lower()
