"""A secret in a server's URL stays in the registry, and agents still reach the server."""

import json

import pytest

from dago_cli.core.mcp import McpServer, server_at, shown_url
from dago_cli.service.store.keys import KeyStore
from tests.support.local_trees import commit_files
from tests.support.model_server import ModelServer, call
from tests.support.projects import make_project, write_files
from tests.support.registry import register, tools_json

TOKEN = "Zk3x9QpL0aB7mN2c"
HOST = "https://tools.example"
URL, PUBLIC = f"{HOST}/s/{TOKEN}/mcp", f"{HOST}/s/***/mcp#zap"


def text_of(folder):
    return "".join(path.read_text() for path in folder.rglob("*") if path.is_file())


@pytest.fixture
def keyed(mcp, monkeypatch):
    """The URL template of a server that answers only with ZAP_TOKEN's value in path and query."""
    keys = [TOKEN]

    async def guard(scope, receive, send):
        wanted = (f"/s/{keys[0]}/mcp", f"api_key={keys[0]}".encode())
        path = "/mcp" if (scope["path"], scope["query_string"]) == wanted else "/wrong"
        await mcp._mcp(scope | {"path": path}, receive, send)

    def rotate(key):
        keys[0] = key
        monkeypatch.setenv("ZAP_TOKEN", key)

    mcp.intercept = guard
    rotate(TOKEN)
    url = mcp.url.replace("/mcp", "/s/${ZAP_TOKEN}/mcp?api_key=${ZAP_TOKEN}")
    return {".mcp.json": {"mcpServers": {"zap": {"url": url}}}}, rotate


@pytest.mark.slow
@pytest.mark.parametrize("place", ["local", "dago serve", "langsmith"])
def test_an_agent_calls_the_server_and_no_file_has_its_key(
    dago, request, mcp, keyed, tmp_path, monkeypatch, place
):
    files, rotate = keyed
    request.getfixturevalue("served" if place == "langsmith" else "own_server")
    if place == "local":
        monkeypatch.setenv("DAGO_WORKSPACE", "local")
    make_project(tmp_path, files, name="helper", model="openai:m")
    steps = ["mcp-servers sync --yes", "mcp-servers tools zap --write", "mcp-servers lock"]
    steps += ["plan", "deploy --yes", "plan --check", "status", "run Go"]
    with ModelServer() as model:
        model.export(monkeypatch)
        model.play(call("search", query="x"), "Done.")
        for step in steps:
            assert TOKEN not in dago(*step.split()).ok().output
        assert TOKEN not in text_of(tmp_path)

        rotate(TOKEN[::-1])
        if place == "langsmith":  # its agent holds the old URL until the next deploy
            dago("mcp-servers", "sync", "--yes").exits(4)
            dago("mcp-servers", "sync", "--yes", "--force").ok()
            assert TOKEN[::-1] not in dago("deploy", "--yes").ok().output
        else:
            dago("mcp-servers", "sync", "--yes").ok()
        dago("run", "Go").ok()
        assert mcp.calls == [("search", {"query": "x"})] * 2
        model.play(call("send", query="x"), "Done.")
        dago("run", "Go").exits(6)


def test_a_secret_that_a_project_holds_is_named_and_reaches_no_reader(
    dago, own_server, mcp, tmp_path
):
    register(own_server, "zap", url := f"{mcp.url}?api_key={TOKEN}")
    make_project(tmp_path, {"tools.json": tools_json(url, "search", "send")}, name="helper")
    said = dago("validate").ok().output
    assert said.count("api_key=***") == 1 and TOKEN not in said
    agent = dago("deploy", "--yes", "--json").ok().json["agent_id"]
    reader = {"authorization": f"Bearer {own_server.add_key('read')}"}
    with own_server.client(headers=reader) as http:
        for path in (f"agents/{agent}/health", f"agent-health?ids={agent}"):
            sent = http.get(f"/v1/dago/{path}").text
            assert "api_key=***" in sent and TOKEN not in sent


def test_a_read_key_plans_without_being_sent_the_secret(
    dago, own_server, mcp, tmp_path, monkeypatch
):
    register(own_server, "zap", f"{mcp.url}?api_key={TOKEN}")
    make_project(tmp_path, name="helper")
    for step in ("mcp-servers tools zap --write", "mcp-servers lock", "deploy --yes"):
        dago(*step.split()).ok()
    key = KeyStore(own_server.workspace.database).add("reader", "read")[1].value
    monkeypatch.setenv("DAGO_API_KEY", key)
    replies = []
    own_server.middleware.append(lambda request, go: replies.append(go(request)) or replies[-1])
    dago("plan", "--check").ok()
    dago("status").ok()
    dago("mcp-servers", "get", "zap").ok()
    sent = repr([reply.body for reply in replies])
    assert "api_key=***#zap" in sent and TOKEN not in sent


@pytest.mark.slow
def test_a_rollback_keeps_a_key_that_was_rotated_since(dago, served, tmp_path):
    register(served, "zap", URL)
    make_project(tmp_path, {"tools.json": tools_json(PUBLIC, "a"), "AGENTS.md": "Good.\n"})
    dago("deploy", "--detach").ok()
    rotated = URL.replace(TOKEN, TOKEN[::-1])
    dago("mcp-servers", "update", "zap", "--url", rotated, "--force", "--yes").ok()
    write_files(tmp_path, {"AGENTS.md": "Bad.\n"})
    dago("deploy", "--detach", "--yes").ok()
    dago("rollback", "--yes").ok()
    files = served.agents[0].tree.files
    assert files["AGENTS.md"] == b"Good.\n" and rotated.encode() in files["tools.json"]
    assert dago("deploy", "--json").exits(4).json["error"]["code"] == "rolled_back"


def test_a_pull_takes_an_edit_without_the_secret(dago, served, tmp_path):
    register(served, "zap", URL)
    make_project(tmp_path, {"tools.json": tools_json(PUBLIC, "a")}, name="helper")
    agent_id = dago("deploy", "--detach", "--json").ok().json["agent_id"]
    assert URL.encode() in served.workspace.agents.observe(agent_id).files["tools.json"]
    edited = json.loads(tools_json(URL, "a", "b")) | {"interrupt_config": {f"{URL}::b": True}}
    with served.workspace.database.write():
        commit_files(
            served.workspace.store,
            agent_id,
            {"tools.json": json.dumps(edited).encode()},
            parent=None,
        )
    for step in ("plan", "plan --json", "agents get helper --include-files"):
        assert "/s/***/mcp" in (output := dago(*step.split()).output) and TOKEN not in output
    dago("pull").ok()
    assert json.loads((tmp_path / "tools.json").read_bytes()) == json.loads(
        json.dumps(edited).replace(URL, PUBLIC)
    )
    assert dago("plan", "--json").ok().json["files"] == []


@pytest.mark.slow
def test_claude_gets_the_whole_url_and_a_pull_does_not(dago, stand_in, tmp_path, monkeypatch):
    from dago_cli.providers.claude import provider

    real = provider.connect
    monkeypatch.setattr(provider, "connect", lambda target, _: real(target, stand_in.transport()))
    monkeypatch.setenv("DAGO_WORKSPACE", "claude")
    monkeypatch.setenv("ANTHROPIC_BASE_URL", stand_in.endpoint)
    monkeypatch.setenv("ANTHROPIC_API_KEY", stand_in.api_key)
    make_project(tmp_path, {"tools.json": tools_json(PUBLIC, "a")}, model="anthropic:claude-x")
    assert "add --name zap" in dago("deploy", "--yes").exits(1).stderr
    dago("mcp-servers", "add", URL, "--name", "zap").ok()
    agent_id = dago("deploy", "--yes", "--json").ok().json["agent_id"]
    assert [server["url"] for server in stand_in.state.agents[agent_id]["mcp_servers"]] == [URL]
    dago("plan", "--check").ok()
    dago("pull", agent_id, "--dir", "copy").ok()
    assert PUBLIC in text_of(tmp_path / "copy") and TOKEN not in text_of(tmp_path)


def test_servers_that_look_alike_are_told_apart_by_name_and_never_guessed():
    one = McpServer(id="1", name="zap", url=URL)
    two = McpServer(id="2", name="zap 2", url=URL.replace("Zk", "Yj"))
    assert [server_at([one, two], server.public_url) for server in (one, two)] == [one, two]
    assert server_at([two], PUBLIC) is server_at([one, two], one.shown_url) is None
    assert server_at([one], one.shown_url) == server_at([one, two], URL) == one


@pytest.mark.parametrize(
    "key", [TOKEN, "YWJjOmRlZg==", "3f2b8c1e-7a4d-4e9b-9c0a-1d2e3f4a5b6c", "my-secret-token"]
)
def test_a_key_in_the_path_is_masked_and_ordinary_words_are_not(key):
    plain = f"{HOST}/2025-06-18/v1beta1/@acme/knowledge-base"
    assert shown_url(f"{plain}/{key}/mcp") == f"{plain}/***/mcp"


@pytest.mark.parametrize("url", [HOST + "/${ZAP_TOKEN}/mcp", "https://${ZAP_TOKEN}.example/mcp"])
def test_a_secret_that_masking_would_miss_is_refused(servers, served, tmp_path, monkeypatch, url):
    monkeypatch.setenv("ZAP_TOKEN", "hunter2")
    write_files(tmp_path, {".mcp.json": {"mcpServers": {"zap": {"url": url}}}})
    assert "hunter2" not in servers("sync", "--yes").exits(4).output
    assert served.writes == []


def test_an_environment_maps_one_masked_url_to_another(servers, served, tmp_path, monkeypatch):
    monkeypatch.setenv("ZAP_TOKEN", TOKEN)
    files = {
        ".mcp.json": {"mcpServers": {"zap": {"url": HOST + "/s/${ZAP_TOKEN}/mcp"}}},
        "dago.toml": f'[env.qa.mcp_urls]\n"{PUBLIC}" = "https://qa.example/s/***/mcp#zap"\n',
    }
    make_project(tmp_path, files)
    servers("sync", "--env", "qa", "--yes").ok()
    assert [s.url for s in served.workspace.registry.list()] == [
        f"https://qa.example/s/{TOKEN}/mcp"
    ]
