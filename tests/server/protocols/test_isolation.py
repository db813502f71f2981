"""Nothing of one user's reaches another user, another application or whoever watches the server."""

import base64
import json
import random
import re
from types import SimpleNamespace

import httpx
import pytest

from dago_cli.server.app import ROUTES
from dago_cli.service.store.keys import KeyStore
from dago_cli.service.store.sealing import Sealer
from dago_cli.service.store.webhooks import WebhookStore
from dago_cli.system.tasks import each
from tests.support.applications import headers_of, trust
from tests.support.cluster import SECRET_KEY, Cluster
from tests.support.model_server import Failure, call, steps
from tests.support.receiver import Receiver, spans_of
from tests.support.running import add_agent, gated_tools, register, said_by_tools
from tests.support.waiting import until

pytestmark = [pytest.mark.slow, pytest.mark.timeout(400)]

ALL_RIGHTS = {"agents": ("helper",), "may_approve": True, "show_tools": True}
WORD = "marzipan"
NOTE = "/memories/note.md"

# The routes for applications that cannot name a thread, a run or a file.
NAMES_NOTHING = {"GET /v1/models", "GET /v1/models/{model}", "POST /v1/chat/completions"}


def tool_call(message, **more):
    params = {"name": "helper", "arguments": {"message": message, **more}}
    return {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}


def bodies_naming(ann):
    """For each route that takes ids in its body, every way to give it one of Ann's."""
    say = {"model": "helper", "input": "Hi"}
    approval = {"type": "mcp_approval_response", "approval_request_id": ann.approval}
    reference = {"type": "item_reference", "id": ann.message}
    responses = [
        say | {"previous_response_id": ann.response_id},
        say | {"previous_response_id": ann.response_id, "stream": True},
        say | {"conversation": ann.thread_id},
        say | {"conversation": {"id": ann.thread_id}, "background": True},
        say | {"input": [reference, {"role": "user", "content": "Hi"}]},
        say | {"input": [approval | {"approve": True}]},
    ]
    answer = tool_call("Hi")
    answer["params"] |= {"requestState": ann.run_id, "inputResponses": {"0": {"action": "decline"}}}
    return {
        "POST /v1/responses": responses,
        "POST /mcp": [tool_call("Hi", thread=ann.thread_id), answer],
    }


def requests_for(route, ann):
    """Requests to the route that aim at what is Ann's, as arguments of `Client.request`."""
    (method,), template = route.methods, route.path_format
    name, ids = f"{method} {template}", vars(ann)
    parameters = re.findall(r"\{(\w+)\}", template)
    bodies = bodies_naming(ann).get(name, [None])
    if route.role == "app" and name not in NAMES_NOTHING:
        known = ids.keys() >= set(parameters) and (parameters or bodies != [None])
        assert known, f"Say here how {name} can name something of a user's."
    path = template.format_map({each: ids.get(each, "x") for each in parameters})
    queries = ["", "?stream=true"] if name == "GET /v1/responses/{response_id}" else [""]
    return [{"method": method, "url": path + q, "json": body} for body in bodies for q in queries]


def is_not_found(reply):
    is_tool_error = reply.url.path == "/mcp" and '"text":"not_found: ' in reply.text
    return reply.status_code == 404 or is_tool_error


@pytest.fixture
def server(own_server, location, model, mcp):
    own_server.move_to(location)
    register(own_server.workspace, mcp)
    own_server.agent_id = add_agent(own_server.workspace, gated_tools(mcp))
    return own_server


def test_every_route_as_another_user_another_application_and_with_no_key(server, model, mcp):
    shop, blog = (server.add_key("app", name, **ALL_RIGHTS) for name in ("shop", "blog"))
    strangers = {
        "another user": headers_of(shop, "bob"),
        "no user": headers_of(shop),
        "another application": headers_of(blog, "ann"),
        "no key": {"dago-user": "ann"},
    }
    model.play([WORD, call("send", query=WORD)], WORD)
    with server.client(headers={}) as http:
        ann = paused_thread(http, headers_of(shop, "ann"), server.agent_id)
        before = server.workspace.threads.transcript(ann.thread_id)
        aimed = [(route, request) for route in ROUTES for request in requests_for(route, ann)]
        for route, request in aimed:
            for who, headers in strangers.items():
                reply = http.request(**request, headers=headers)
                case = (who, request, reply.status_code, reply.text[:300])
                assert WORD not in reply.text, case
                if route.role is None:
                    continue
                if who == "no key":
                    assert reply.status_code == 401, case
                elif route.role != "app":
                    assert reply.status_code == 403, case
                elif f"{request['method']} {route.path_format}" not in NAMES_NOTHING:
                    assert is_not_found(reply), case
        assert server.workspace.threads.transcript(ann.thread_id) == before and not mcp.calls

        # The same requests do find something when Ann makes them.
        for route, request in aimed:
            if route.role == "app":
                reply = http.request(**request, headers=headers_of(shop, "ann"))
                assert not is_not_found(reply), (request, reply.text)


def paused_thread(http, headers, agent_id):
    """The ids of a paused thread that has a file, by the names that the routes give them."""
    data = base64.b64encode(WORD.encode()).decode()
    content = [{"type": "input_file", "filename": f"{WORD}.txt", "file_data": data}]
    body = {"model": "helper", "input": [{"role": "user", "content": content}]}
    response = http.post("/v1/responses", json=body, headers=headers).json()
    thread = response["conversation"]["id"]
    (file,) = http.get(f"/v1/containers/{thread}/files", headers=headers).json()["data"]
    message, approval = (item["id"] for item in response["output"])
    return SimpleNamespace(
        agent_id=agent_id,
        model="helper",
        thread_id=thread,
        container_id=thread,
        response_id=response["id"],
        run_id=response["id"].removeprefix("resp_"),
        file_id=file["id"],
        message=message,
        approval=approval,
    )


def tell_all(ask):
    """The model gives away all that it has been shown."""
    return json.dumps([ask.system, ask.prompts, ask.results])


# What the agent does for a prompt of the form `ACTION WORD`.
ACTIONS = {
    "remember": steps(lambda ask: call("write_file", file_path=NOTE, content=ask.prompt), tell_all),
    "recall": steps(
        [call("read_file", file_path=NOTE), call("grep", pattern="w0rd", output_mode="content")],
        tell_all,
    ),
    "search": steps(lambda ask: call("search", query=ask.prompt), said_by_tools),
    "pause": steps(lambda ask: call("send", query=ask.prompt)),
    "fail": steps(lambda ask: Failure(ask.prompt)),
}
DOORS = [
    lambda said: ("/v1/responses", {"model": "helper", "input": said, "metadata": {"m": said}}),
    lambda said: ("/v1/responses", {"model": "helper", "input": said, "stream": True}),
    lambda said: (
        "/v1/chat/completions",
        {"model": "helper", "messages": [{"role": "user", "content": said}]},
    ),
    lambda said: ("/mcp", tool_call(said)),
]


def test_a_planted_word_stays_with_its_user(tmp_path, postgres_url, model, mcp, monkeypatch):
    chance = random.Random(0)
    owners = [("shop", "ann"), ("shop", "bob"), ("blog", "ann"), ("shop", None), ("ops", None)]
    words = {owner: f"w0rd{chance.randbytes(6).hex()}" for owner in owners}
    model.script = lambda ask: ACTIONS[ask.prompt.split()[0]](ask)
    failure = {"isError": True}
    mcp.set_tool(
        "search",
        read_only=True,
        result=lambda given: failure | {"content": [{"type": "text", "text": given["query"]}]},
    )
    monkeypatch.setenv("DAGO_SECRET_KEY", SECRET_KEY)
    monkeypatch.setenv("OTEL_BSP_SCHEDULE_DELAY", "50")
    with (
        Receiver() as receiver,
        Receiver() as collector,
        Cluster(tmp_path, postgres_url) as cluster,
    ):
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.origin)
        monkeypatch.setenv("SSL_CERT_FILE", cluster.certificate)
        database = cluster.workspace.database
        for form in ("standard", "slack"):
            WebhookStore(database, Sealer.from_environment()).add(receiver.url, (), form)
        register(cluster.workspace, mcp)
        add_agent(cluster.workspace, gated_tools(mcp))
        keys = {
            app: KeyStore(database).add(app, "app", **ALL_RIGHTS)[1] for app in ("shop", "blog")
        }
        keys["ops"] = cluster.key
        cluster.start()

        with httpx.Client(base_url=cluster.endpoint, verify=trust(), timeout=200) as http:

            def ask(owner, action, door):
                path, body = door(f"{action} {words[owner]}")
                # A user's name is as private as their words.
                headers = headers_of(keys[owner[0]].value, owner[1] and f"n4me-{owner[1]}")
                reply = http.post(path, json=body, headers=headers).text
                assert set(re.findall(r"w0rd[0-9a-f]{12}", reply)) <= {words[owner]}, reply
                return reply

            def together(actions):
                jobs = [(o, action, chance.choice(DOORS)) for o in owners for action in actions]
                chance.shuffle(jobs)
                return zip(jobs, each(lambda job: ask(*job), jobs, jobs=5), strict=True)

            together(["remember"])
            for (owner, action, _), reply in together(list(ACTIONS)[1:]):
                if action == "recall":
                    assert (f"remember {words[owner]}" in reply) == (owner != ("shop", None))
            count = len(owners) * len(ACTIONS)
            until(lambda: len(receiver.posts) >= 2 * count)
            until(
                lambda: sum(s.name == "invoke_agent helper" for s in spans_of(collector)) == count
            )
            until(lambda: len(cluster.replicas[0].events("run")) == count)
            metrics = http.get("/metrics", headers=headers_of(cluster.key.value))
        watched = {
            "the log": b"".join(path.read_bytes() for path in tmp_path.glob("replica-*")),
            "metrics": metrics.raise_for_status().content,
            "webhooks": repr(receiver.posts).encode(),
            "traces": b"".join(post.body for post in collector.posts),
        }
    assert [place for place, text in watched.items() if re.search(b"w0rd|n4me", text)] == []
