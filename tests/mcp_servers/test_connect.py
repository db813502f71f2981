"""OAuth on LangSmith, against routes that follow its contract."""

import uuid
import webbrowser

import pytest

from tests.support.served import Response

URL = "https://oauth-tools.example"
SIGN_IN = "https://login.example/authorize?state=abc"
TOKEN = "oauth-token-marker"


class OAuthRoutes:
    """`polls` are the statuses still to be given; the last one repeats."""

    def __init__(self):
        self.id, self.provider = str(uuid.uuid4()), str(uuid.uuid4())
        self.servers = [{"id": self.id, "name": "tools", "url": URL, "auth_type": "oauth"}]
        self.start = {"id": "s1", "status": "pending", "verification_url": SIGN_IN}
        self.polls = ["PENDING", "completed"]
        self.provider_key = None

    def __call__(self, request, forward):
        key = self.provider_key or {"fleet": "provider_slug"}.get(request.api, "provider_id")
        match request.method, request.route:
            case "GET", "/mcp-servers":
                return Response(self.servers)
            case "POST", "/mcp-servers":
                self.servers.append({"id": self.id, **request.body})
                return Response(self.servers[-1], 201)
            case "POST", route if route == f"/mcp-servers/{self.id}/oauth-provider":
                return Response({"oauth_provider_id": self.provider})
            case "POST", "/auth-sessions" if request.body.get(key) == self.provider:
                return Response(self.start | {"token": TOKEN}, 201)
            case "GET", "/auth-sessions/s1":
                status = self.polls.pop(0) if len(self.polls) > 1 else self.polls[0]
                return Response({"id": "s1", "status": status})
            case "GET", "/mcp/tools" if request.query.get("oauth_provider_id") == self.provider:
                return Response({"tools": [{"name": "read_mail", "description": None}]})
        return forward(request)


@pytest.fixture
def oauth(served):
    routes = OAuthRoutes()
    served.middleware.append(lambda r, go: routes(r, go) if r.api in served.apis else go(r))
    return routes


@pytest.fixture
def opened(monkeypatch):
    urls = []
    monkeypatch.setattr(webbrowser, "open", lambda url: urls.append(url) or True)
    return urls


def test_add_registers_signs_in_and_lists_the_tools(servers, served, api, oauth):
    oauth.servers.clear()
    result = servers(
        "add", "--auth-type", "oauth", "--connect", "--no-browser", URL, "--debug"
    ).ok()
    create, provider, start = served.writes
    assert create.body["oauth_mode"] == "per_user_dynamic_client"
    assert provider.body == {}
    assert (start.body["scopes"], start.body["strategy"]) == ([], "REUSE")
    assert SIGN_IN in result.stdout
    assert "read_mail" in result.stdout
    assert TOKEN not in result.output


def test_connect_opens_a_browser_and_long_polls(servers, served, oauth, opened):
    result = servers("connect", "tools", "--scope", "a", "--scope", "b", "--force-new", "--json")
    assert result.ok().json["connection"]["status"] == "completed"
    assert (opened, SIGN_IN in result.stderr) == ([SIGN_IN], True)
    start = served.writes[-1].body
    assert (start["scopes"], start["strategy"]) == (["a", "b"], "CREATE")
    assert [r.query["wait_seconds"] for r in served.requests if "wait_seconds" in r.query] == [
        "25",
        "25",
    ]


def test_fleet_is_also_asked_in_its_published_spelling(servers, served, oauth):
    served.apis, oauth.provider_key = ("fleet",), "provider_id"
    assert "Connected" in servers("connect", "tools", "--no-browser").ok().stdout


def test_an_earlier_sign_in_needs_no_browser(servers, oauth, opened):
    oauth.start = {"status": "COMPLETED"}
    assert (servers("connect", "tools").ok().stdout, opened) == ("Connected tools\n", [])


def test_timeout_zero_starts_and_returns(servers, served, oauth):
    result = servers("connect", "tools", "--no-browser", "--timeout", "0", "--json").ok()
    assert result.json["connection"] == {"status": "pending", "verification_url": SIGN_IN}
    assert served.requests[-1].method == "POST"


def test_a_poll_that_hangs_does_not_outlast_the_timeout(servers, served, oauth):
    def hang(request, forward):
        if "wait_seconds" in request.query:
            served.closed.wait()
        return forward(request)

    served.middleware.insert(0, hang)
    servers("connect", "tools", "--no-browser", "--timeout", "1").exits(124)
    assert {request.query.get("wait_seconds", "1") for request in served.requests} == {"1"}


@pytest.mark.parametrize("status", ["TOKEN_EXPIRED", "connection_required"])
def test_a_failed_sign_in_names_its_status(servers, oauth, status):
    oauth.polls = [status]
    assert status.upper() in servers("connect", "tools", "--no-browser").exits(1).stderr


@pytest.mark.parametrize("url", ["http://login.example", "file:///notes.txt", None])
def test_only_https_is_opened(servers, oauth, opened, url):
    oauth.start["verification_url"] = url
    assert "no HTTPS verification URL" in servers("connect", "tools").exits(1).stderr
    assert opened == []


def test_a_server_with_headers_has_nothing_to_connect(servers, served, oauth):
    oauth.servers[0]["auth_type"] = "headers"
    assert "not OAuth" in servers("connect", "tools").exits(1).stderr
    assert served.writes == []


def test_what_only_a_sign_in_on_this_machine_takes_is_refused(servers, served, oauth):
    for args in (["connect", "tools", "--client-id", "mine"], ["disconnect", "tools"]):
        assert servers(*args, "--json").exits(1).json["error"]["code"] == "unsupported"
    assert served.writes == []


def test_sync_registers_an_oauth_entry_once(servers, served, oauth, tmp_path):
    oauth.servers.clear()
    (tmp_path / ".mcp.json").write_text(f'{{"tools": {{"url": "{URL}", "auth": "oauth"}}}}')
    assert "mcp-servers connect tools" in servers("sync").ok().stderr
    servers("sync").ok()
    assert [write.body["auth_type"] for write in served.writes] == ["oauth"]
