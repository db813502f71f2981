"""OAuth against npm's `oidc-provider`, on `-w local`, through `dago serve` and on Claude."""

import asyncio
import json
import os
import re
import subprocess
import sys
import webbrowser
from contextlib import ExitStack
from dataclasses import replace

import pytest

from dago_cli.core.errors import WorkspaceError
from dago_cli.core.oauth import SignInRequest
from dago_cli.providers.dago.in_process import LocalWorkspace
from dago_cli.runtime.mcp.session import McpSession
from tests.support import cli
from tests.support.model_server import ModelServer, call
from tests.support.oauth import CLIENT_SECRET, OAuthMcpServer, browse, running_issuer
from tests.support.running import deployed, tools_json

pytestmark = pytest.mark.slow

AS_CI = ("--client-credentials", "--client-id", "ci", "--client-secret-env", "CI_SECRET")
KEY, NEW_KEY = "a" * 64, "b" * 64


@pytest.fixture(scope="module")
def _parties():
    with running_issuer() as issuer, OAuthMcpServer(issuer) as mail:
        yield issuer, mail


@pytest.fixture
def issuer(_parties):
    _parties[0].reset()
    return _parties[0]


@pytest.fixture
def mail(_parties, issuer):
    _parties[1].reset()
    return _parties[1]


@pytest.fixture(autouse=True)
def opened(monkeypatch):
    """The URLs that the browser was given. Its user agrees at once."""
    urls = []
    monkeypatch.setattr(webbrowser, "open", lambda url: urls.append(url) or browse(url))
    monkeypatch.setenv("CI_SECRET", CLIENT_SECRET)
    return urls


@pytest.fixture
def here(monkeypatch):
    monkeypatch.setenv("DAGO_WORKSPACE", "local")


@pytest.fixture(params=["here", "own_server"])
def either_door(request):
    request.getfixturevalue(request.param)


@pytest.fixture
def servers(dago, issuer):
    """Runs `dago mcp-servers ... --debug`, and checks that it shows no secret."""

    def run(*args):
        result = dago("mcp-servers", *args, "--debug")
        for secret in (CLIENT_SECRET, *issuer.state["issued"]):
            assert secret not in result.output
        return result

    return run


@pytest.fixture
def add(servers, mail):
    return lambda *more: servers("add", "--name", "mail", "--auth-type", "oauth", mail.url, *more)


def login(servers):
    return servers("get", "mail", "--json").ok().json["login"]


@pytest.mark.usefixtures("either_door")
def test_a_login_lists_tools_renews_itself_and_is_revoked(add, servers, issuer, opened):
    assert "Search the notes" in add("--connect").ok().stdout
    assert "mail: signed in as tester" in servers("list").ok().stderr
    assert (login(servers)["scopes"], login(servers)["issuer"]) == (["read"], issuer.url)
    servers("connect", "mail").ok()
    assert len(opened) == 1

    issuer.withdraw(issuer.state["issued"][0])
    servers("tools", "mail").ok()
    assert issuer.state["grants"] == ["authorization_code", "refresh_token"]

    servers("disconnect", "mail").exits(4)
    assert servers("disconnect", "mail", "--yes", "--json").ok().json["revoked"]
    assert [issuer.look_up(token) for token in issuer.state["issued"]] == [{}] * 4
    assert login(servers)["state"] == "signed_out"
    assert "mcp-servers connect mail" in servers("tools", "mail").exits(1).stderr


@pytest.mark.usefixtures("either_door")
def test_a_plain_entry_is_told_to_connect_and_stays_connected(servers, mail, tmp_path):
    (tmp_path / ".mcp.json").write_text(json.dumps({"mail": {"type": "http", "url": mail.url}}))
    servers("sync").ok()
    error = servers("tools", "mail", "--json").exits(1).json["error"]
    assert (error["code"], "mcp-servers connect mail" in error["hint"]) == ("sign_in_needed", True)
    servers("connect", "mail").ok()
    assert servers("sync", "--json").ok().json["actions"] == []
    servers("add", mail.url).ok()
    servers("tools", "mail").ok()


@pytest.mark.usefixtures("either_door")
def test_client_credentials_need_no_browser(add, servers, issuer, opened, monkeypatch):
    assert "Search the notes" in add("--connect", *AS_CI, "--scope", "read").ok().stdout
    assert (login(servers)["account"], login(servers)["scopes"]) == ("ci", ["read"])

    monkeypatch.setenv("CI_SECRET", "a-wrong-secret")
    assert "invalid_client" in servers("connect", "mail", *AS_CI).exits(1).stderr
    issuer.withdraw(*issuer.state["issued"])
    servers("tools", "mail").ok()
    assert (issuer.state["grants"][-1], opened) == ("client_credentials", [])


@pytest.mark.usefixtures("here")
def test_an_issuer_that_registers_nobody_takes_a_client(add, servers, issuer, monkeypatch):
    issuer.set(registers=False)
    hint = add("--connect", "--json").exits(1).json["error"]["hint"]
    redirect, port = re.search(r"http://127.0.0.1:(\d+)/\w+/callback", hint).group(0, 1)
    issuer.set(registers=True)
    client_id, secret = issuer.register(redirect)
    issuer.set(registers=False)
    monkeypatch.setenv("SECRET", secret)
    client = ("--client-id", client_id, "--client-secret-env", "SECRET")
    assert secret not in servers("connect", "mail", "--port", port, *client).ok().output

    issuer.withdraw(issuer.state["issued"][0])
    servers("tools", "mail").ok()
    servers("connect", "mail", "--force-new").ok()  # with the same client and port


@pytest.mark.usefixtures("here")
def test_a_failed_sign_in_leaves_the_login_and_more_scopes_add_to_it(add, servers, issuer):
    add("--connect").ok()
    issuer.set(deny=True)
    assert "access_denied" in servers("connect", "mail", "--scope", "write").exits(1).stderr
    servers("tools", "mail").ok()
    issuer.set(deny=False)
    servers("connect", "mail", "--scope", "write").ok()
    assert sorted(login(servers)["scopes"]) == ["read", "write"]
    servers("connect", "mail", "--scope", "read", "--force-new").ok()
    assert login(servers)["scopes"] == ["read"]


def test_only_the_key_that_started_a_sign_in_finishes_it(own_server, add, servers):
    started = add("--connect", "--no-browser", "--timeout", "0", "--json").ok().json
    address = browse(started["connection"]["verification_url"], come_back=False)
    other = own_server.connect(own_server.add_key("deploy", "other"))
    with other, pytest.raises(WorkspaceError, match="started this authorization"):
        other.registry.sign_ins.finish(other.registry.list()[0], address)
    assert "no sign-in" in servers("connect", "mail", "--callback", "nonsense").exits(1).stderr
    servers("connect", "mail", "--callback", address).ok()
    assert login(servers)["connected_by"]


@pytest.mark.usefixtures("here")
def test_a_sign_in_can_be_finished_after_its_time_ran_out(add, servers):
    url = re.search(
        r"http\S+/auth\S+", add("--connect", "--no-browser", "--timeout", "1").exits(124).stdout
    )
    servers("connect", "mail", "--callback", browse(url[0], come_back=False)).ok()


@pytest.mark.skipif(os.name == "nt", reason="needs a pseudo-terminal")
@pytest.mark.usefixtures("here")
@pytest.mark.parametrize("pastes", [True, False])
def test_on_a_terminal_the_address_may_be_pasted(add, servers, pastes):
    add().ok()
    keyboard, terminal = os.openpty()
    command = cli.command_line("mcp-servers", "connect", "mail", "--no-browser", "--timeout", "60")
    streams = {"stdin": terminal, "stderr": terminal, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, text=True, **streams) as process:
        url = next(line for line in process.stdout if "http" in line).strip()
        address = browse(url, come_back=not pastes)
        if pastes:
            os.write(keyboard, f"{url}\n{address}\n".encode())
        assert process.wait(60) == 0
    os.close(keyboard)
    os.close(terminal)
    assert login(servers)["state"] == "signed_in"


@pytest.mark.usefixtures("here")
def test_the_issuer_is_not_told_who_asks(dago, add, mail, issuer, tmp_path, monkeypatch):
    add("--connect", "--forward-user").ok()
    with ModelServer() as model:
        model.export(monkeypatch)
        model.play(call("search"), "Done.")
        deployed(dago, tmp_path, {"tools.json": tools_json(mail, "search")})
        issuer.withdraw(issuer.state["issued"][0])
        dago("run", "Go.").ok()
    assert "dago-thread" in mail.headers[-1] and issuer.state["grants"][-1] == "refresh_token"
    assert not [name for name in issuer.state["headers"] if name.startswith("dago-")]


@pytest.mark.usefixtures("either_door")
def test_a_run_uses_the_login_and_never_waits_for_one(
    dago, add, servers, mail, issuer, opened, tmp_path, monkeypatch
):
    add("--connect").ok()
    mail.set_tool("search", result=lambda _: f"You sent {mail.headers[-1]['authorization']}")
    with ModelServer() as model:
        model.export(monkeypatch)
        model.script = lambda ask: (
            " | ".join(ask.results) if ask.results else [call("search"), call("send")]
        )
        deployed(dago, tmp_path, {"tools.json": tools_json(mail, "search", "send")})
        said = " ".join(dago("run", "Go.").ok().stdout.split())
        assert "You sent Bearer ***" in said
        assert "connect mail --scope write" in said
        assert [name for name, _ in mail.calls] == ["search"]
        if os.environ.get("DAGO_WORKSPACE") == "local":
            assert "You sent Bearer ***" in dago("run", "--draft", "Go.").ok().stdout
        assert "signed in as tester" in dago("doctor", "--online").stdout
        [health] = dago("status", "--json").json["health"]["servers"]
        assert health["login"]["account"] == "tester"

        issuer.withdraw(*issuer.state["issued"])
        failed = dago("run", "Go.").exits(1).stderr
        assert "lapsed" in failed and "mcp-servers connect mail" in failed
        for command in (["mcp-servers", "list"], ["status"], ["doctor", "--online"]):
            assert "lapsed" in dago(*command).output
    assert len(opened) == 1
    servers("connect", "mail").ok()
    assert login(servers)["state"] == "signed_in"


@pytest.mark.usefixtures("here")
@pytest.mark.parametrize(
    "change",
    [
        ("delete", "mail"),
        ("update", "mail", "--url", "https://mail.example/mcp"),
        ("update", "mail", "--auth-type", "headers"),
    ],
)
def test_a_login_that_ends_with_a_change_is_revoked(add, servers, issuer, change):
    add("--connect", "--no-tools").ok()
    servers("update", "mail", "--forward-user").ok()
    assert all(map(issuer.look_up, issuer.state["issued"]))
    servers(*change, "--yes").ok()
    assert [issuer.look_up(token) for token in issuer.state["issued"]] == [{}] * 2


@pytest.mark.usefixtures("here")
def test_a_server_is_deleted_even_if_its_issuer_is_out_of_reach(add, issuer):
    add("--connect", "--no-tools").ok()
    with LocalWorkspace() as workspace:
        registry = replace(workspace.registry, allowed_hosts=("mail.example",))
        registry.delete(*registry.list())
        assert registry.list() == [] and all(map(issuer.look_up, issuer.state["issued"]))


@pytest.mark.usefixtures("here")
def test_a_login_does_not_follow_its_server(add, servers, other_mcp):
    add("--connect", *AS_CI).ok()
    servers("update", "mail", "--name", "post").ok()
    servers("tools", "post").ok()
    with LocalWorkspace() as workspace:
        [before] = workspace.registry.list()
        assert "nd the login" in servers("update", "post", "--url", other_mcp.url).exits(4).stderr
        servers("update", "post", "--url", other_mcp.url, "--yes").ok()
        assert workspace.registry.list()[0].login.state == "signed_out"
        assert before.login_records.all() == {}
    servers("tools", "post").ok()
    assert not any("authorization" in headers for headers in other_mcp.headers)


@pytest.mark.usefixtures("here")
def test_a_token_is_renewed_within_a_session_of_the_older_transport(servers, issuer):
    async def call_after_a_withdrawal(server):
        session = McpSession(server)
        await session.tools()
        issuer.withdraw(issuer.state["issued"][0])
        result = await session.call("search", {})
        await session.close()
        return result.content

    with OAuthMcpServer(issuer, "sse") as older, LocalWorkspace() as workspace:
        servers("add", "--auth-type", "oauth", "--connect", "--no-tools", older.url).ok()
        assert asyncio.run(call_after_a_withdrawal(workspace.registry.list()[0])) == "search done"


def test_the_issuer_must_be_an_allowed_host_too(mail, issuer):
    mail.names_issuer = issuer.url.replace("127.0.0.1", "localhost")
    with LocalWorkspace() as workspace:
        registry = replace(workspace.registry, allowed_hosts=("127.0.0.1",))
        server = registry.create(name="mail", url=mail.url, auth_type="oauth")
        with pytest.raises(WorkspaceError, match="localhost is not one that `dago serve"):
            registry.sign_ins.start(server, SignInRequest(port=1))


@pytest.mark.usefixtures("here")
def test_tokens_are_sealed_and_survive_rotation_and_backup(
    dago, add, servers, issuer, home, tmp_path, monkeypatch, new_machine
):
    monkeypatch.setenv("DAGO_SECRET_KEY", KEY)
    add("--connect").ok()
    monkeypatch.setenv("DAGO_SECRET_KEY", NEW_KEY)
    assert servers("list", "--json").exits(1).json["error"]["code"] == "wrong_secret_key"
    monkeypatch.setenv("DAGO_OTHER_SECRET_KEY", KEY)
    assert dago("admin", "rotate-secret", "--json").ok().json["encrypted"] == 1
    monkeypatch.delenv("DAGO_OTHER_SECRET_KEY")
    dago("admin", "backup", tmp_path / "copy").ok()
    files = [tmp_path / "copy", *filter(os.path.isfile, home.rglob("*"))]
    stored = b"".join(path.read_bytes() for path in files)
    assert not any(token.encode() in stored for token in issuer.state["issued"])

    new_machine()
    dago("admin", "restore", tmp_path / "copy").ok()
    issuer.withdraw(issuer.state["issued"][0])
    servers("tools", "mail").ok()

    monkeypatch.setenv("DAGO_SECRET_KEY", KEY)
    dago("admin", "rotate-secret", "--drop-unreadable").ok()
    assert login(servers)["state"] == "signed_out"


# For each line of stdin, four processes list the tools at once. As forks, they load dago once.
_REPLICAS = """
import multiprocessing, sys
from dago_cli.providers.dago.in_process import LocalWorkspace
from dago_cli.runtime.mcp import client

def count_tools(_):
    with LocalWorkspace(sys.argv[1]) as workspace:
        [server] = workspace.registry.list()
        together.wait()
        return len(workspace.registry.tools(server))

forks = multiprocessing.get_context("fork")
together = forks.Barrier(4)
with forks.Pool(4) as pool:
    for _ in sys.stdin:
        print(*pool.map(count_tools, range(4), chunksize=1), flush=True)
"""


@pytest.mark.skipif(os.name == "nt", reason="needs fork")
def test_four_replicas_that_race_refresh_once(postgres_url, mail, issuer, monkeypatch):
    monkeypatch.setenv("DAGO_SECRET_KEY", KEY)
    with LocalWorkspace(postgres_url) as workspace, ExitStack() as stack:
        registry = workspace.registry
        server = registry.create(name="mail", url=mail.url, auth_type="oauth")
        url = registry.sign_ins.start(server, SignInRequest(port=1))
        registry.sign_ins.finish(server, browse(url, come_back=False))
        command = [sys.executable, "-c", _REPLICAS, postgres_url]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
        replicas = stack.enter_context(subprocess.Popen(command, **pipes))

        issuer.set(delay=0.5)  # so that all four find the same token refused
        for _ in range(3):
            issuer.withdraw(issuer.state["issued"][-2])
            replicas.stdin.write("go\n")
            assert replicas.stdout.readline() == "2 2 2 2\n"
    assert issuer.state["grants"] == ["authorization_code", *["refresh_token"] * 3]
    assert len(set(issuer.state["issued"][1::2])) == 4


def test_on_claude_the_vault_gets_the_login(
    claude, add, servers, mail, issuer, opened, monkeypatch
):
    monkeypatch.setenv("DAGO_WORKSPACE", "claude")
    add("--connect").ok()
    [credential] = [w.body["auth"] for w in claude.writes if w.body and "auth" in w.body]
    refresh = credential["refresh"]
    assert [credential["access_token"], refresh["refresh_token"]] == issuer.state["issued"]
    assert (credential["type"], credential["mcp_server_url"]) == ("mcp_oauth", mail.url)
    assert (refresh["token_endpoint"], refresh["resource"]) == (f"{issuer.url}/token", mail.url)
    servers("connect", "mail").ok()
    assert (len(opened), login(servers)["scopes"]) == (1, ["read"])

    servers("connect", "mail", "--force-new").ok()
    assert len(servers("list", "--json").ok().json["servers"]) == 1
    [stored] = claude.state.credentials
    assert claude.state.tokens[stored] == issuer.state["issued"][2]
    servers("connect", "mail", *AS_CI).exits(1)
    servers("disconnect", "mail", "--yes").ok()
    assert (claude.state.credentials, login(servers)["state"]) == ({}, "signed_out")
