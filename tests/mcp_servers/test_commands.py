"""list, get, add, update and delete."""

import pytest

from tests.support.registry import register, stored, tools_json, without_invoke_permission
from tests.support.running import add_agent
from tests.support.served import Response, error_response

URL = "https://tools.example"


def add(servers, *args):
    return servers("add", "--no-tools", *args)


def test_the_life_of_a_server(servers, served, api):
    add(servers, "--name", "tools", "--header", "X-Api-Key=VALUE", URL).ok()
    assert stored(served) == [("tools", URL, {"X-Api-Key": "VALUE"})]
    server = servers("get", "tools").ok().json
    assert server["headers"] == [{"key": "X-Api-Key", "value": "***"}]
    assert servers("list").ok().stdout == f"{server['id']}\ttools\t{URL}\n"
    servers("update", "tools", "--url", "https://new-tools.example", "--yes").ok()
    assert stored(served) == [("tools", "https://new-tools.example", {"X-Api-Key": "VALUE"})]
    servers("delete", "tools", input="y\n", terminal=True).ok()
    assert servers("list", "--json").ok().json == {"schema_version": 1, "servers": []}


def test_a_server_is_named_by_id_name_or_url(servers, served):
    server = register(served, "tools", "https://tools.example/Mcp?key=abc")
    for text in (server.id, "tools", "HTTPS://Tools.Example/Mcp/?key=abc", server.shown_url):
        assert servers("get", text).ok().json["id"] == server.id
    missing = servers("get", "https://tools.example/mcp?key=abc", "--json").exits(1)
    assert missing.json["error"]["code"] == "not_found"
    assert "abc" not in missing.output


def test_an_ambiguous_name_lists_the_candidates(servers, served):
    ids = [register(served, "tools", url).id for url in (URL, "https://other.example")]
    result = servers("delete", "tools", "--yes").exits(1)
    assert all(id in result.stderr for id in ids)
    assert served.writes == []


def test_add_names_the_server_after_its_host_and_lists_its_tools(servers, served, mcp):
    result = servers("add", "--url", mcp.url).ok()
    assert stored(served) == [("127.0.0.1", mcp.url, {})]
    assert "search\tread-only\tSearch the notes.\n" in result.stdout


def test_add_succeeds_when_the_tools_cannot_be_listed(dago, mcp):
    mcp.required_headers = {"X-Api-Key": "missing"}
    result = dago("mcp-servers", "add", mcp.url, "-w", "local", "--json").ok()
    assert (result.json["changed"], result.json["tools"]) == (True, None)
    assert "HTTP 401" in result.stderr
    assert "dago mcp-servers tools 127.0.0.1 -w local" in result.stderr


def test_adding_the_same_server_again_writes_nothing(servers, served):
    register(served, "tools", URL, {"X-Api-Key": "one"})
    again = add(servers, "https://TOOLS.example/", "--header", "x-api-key: one", "--json").ok()
    assert (again.json["changed"], served.writes) == (False, [])


@pytest.mark.parametrize(
    ("args", "difference"),
    [
        ([URL, "--header", "K=two"], "header K: new value"),
        ([URL], "header K: removed"),
        ([URL, "--header", "K=one", "--name", "other"], "name: tools -> other"),
        ([URL, "--auth-type", "oauth"], "auth type: headers -> oauth"),
        ([f"{URL}/b", "--header", "K=one", "--name", "tools"], f"url: {URL} -> {URL}/b"),
    ],
)
def test_a_clash_says_what_differs(servers, served, args, difference):
    register(served, "tools", URL, {"K": "one"})
    assert difference in add(servers, *args).exits(1).stderr
    assert served.writes == []


def test_hidden_headers_are_no_clash(servers, served):
    register(served, "tools", URL, {"K": "one"})
    served.middleware.append(without_invoke_permission)
    assert "not compared" in add(servers, URL, "--header", "K=one").ok().stderr
    assert served.writes == []


def test_losing_a_race_to_add_the_same_server_is_no_error(servers, served):
    def rival(request, forward):
        response = forward(request)
        return Response({"error": "conflict"}, 409) if request.method == "POST" else response

    served.middleware.append(rival)
    assert add(servers, URL, "--json").ok().json["changed"] is False


def test_headers_in_every_spelling(servers, served, monkeypatch):
    monkeypatch.setenv("TOOLS_KEY", "from-env\n")
    typed = ["--header", "A=b:c==", "--header", "Authorization: Basic dT1w="]
    add(servers, URL, *typed, "--header-env", "K=TOOLS_KEY").ok()
    assert stored(served)[0][2] == {"A": "b:c==", "Authorization": "Basic dT1w=", "K": "from-env"}


def test_an_unset_header_variable_is_named(servers, served):
    assert "TOOLS_KEY" in add(servers, URL, "--header-env", "K=TOOLS_KEY").exits(1).stderr
    assert served.writes == []


@pytest.mark.parametrize(
    "args",
    [
        ["add"],
        ["add", URL, "--url", URL],
        ["add", "tools.example"],
        ["add", "http://tools.example"],
        ["add", "https://user:password@tools.example"],
        ["add", "https://tools.example:port"],
        ["add", URL, "--name", ""],
        ["add", URL, "--connect"],
        ["add", URL, "--auth-type", "oauth", "--header", "K=v"],
        ["add", URL, "--header", "K=1", "--header", "k=2"],
        ["update", "tools"],
        ["update", "tools", "--header", "K=v", "--clear-headers"],
        ["tools", "tools", "--subagent", "helper"],
        ["connect", "tools", "--timeout", "-1"],
    ],
)
def test_wrong_usage_makes_no_request(servers, served, args):
    servers(*args).exits(2)
    assert served.requests == []


def test_update_replaces_and_clears_headers_and_skips_an_idle_write(servers, served):
    register(served, "tools", URL, {"Old": "1"})
    for args in (["--header", "New=2"], ["--clear-headers"]):
        assert "headers of tools (Old)?" in servers("update", "tools", *args).exits(4).stderr
    assert served.writes == []
    assert "Old: removed" in servers("update", "tools", "--header", "New=2", "--yes").ok().stdout
    assert stored(served)[0][2] == {"New": "2"}
    served.writes.clear()
    assert servers("update", "tools", "--header", "New=2", "--json").ok().json["changed"] is False
    assert served.writes == []
    servers("update", "tools", "--clear-headers", "--yes").ok()
    assert stored(served)[0][2] == {}


def test_hidden_headers_can_be_cleared(servers, served):
    register(served, "tools", URL, {"K": "one"})
    served.middleware.append(without_invoke_permission)
    servers("update", "tools", "--clear-headers", "--yes").ok()
    assert stored(served)[0][2] == {}


def test_update_asks_only_when_stored_headers_follow_to_another_origin(servers, served):
    register(served, "tools", URL, {"X-Api-Key": "one"})
    assert servers("update", "tools", "--url", f"{URL}/v2").ok().stderr == ""
    move = ("update", "tools", "--url", "https://new.example/v2")
    assert "(X-Api-Key) to https://new.example?" in servers(*move).exits(4).stderr
    assert stored(served) == [("tools", f"{URL}/v2", {"X-Api-Key": "one"})]
    servers(*move, input="y\n", terminal=True).ok()
    servers("update", "tools", "--url", URL, "--header", "x-api-key=two").ok()


def test_update_does_not_take_another_servers_url(servers, served):
    register(served, "tools", URL)
    register(served, "other", "https://other.example")
    assert "tools" in servers("update", "other", "--url", URL + "/").exits(1).stderr


def test_delete_needs_a_confirmation(servers, served):
    register(served, "tools", URL)
    assert "--yes" in servers("delete", "tools").exits(4).stderr
    servers("delete", "tools", input="n\n", terminal=True).exits(4)
    assert served.writes == []


@pytest.mark.parametrize(
    "args", [["delete", "tools", "--yes"], ["update", "tools", "--url", "https://new.example"]]
)
def test_agents_that_use_a_url_are_named_and_need_force(servers, served, api, args):
    register(served, "tools", URL)
    served.add_agent("direct", {"tools.json": tools_json("https://TOOLS.example/", "a")})
    served.add_agent("delegating", {"subagents/helper/tools.json": tools_json(URL, "a")})
    served.archive(served.add_agent("retired", {"tools.json": tools_json(URL, "a")}).id)
    served.add_agent("bystander", {"tools.json": tools_json(f"{URL}/other", "a")})
    refused = servers(*args, "--json").exits(4)
    users = {user["name"] for user in refused.json["used_by"]}
    assert users == {"direct", "delegating", "retired"}
    assert served.writes == []
    assert "delegating" in servers(*args, "--force").ok().stderr
    assert len(served.writes) == 1


def test_an_agent_that_cannot_be_read_counts_as_a_possible_user(servers, served):
    register(served, "tools", URL)
    agent = served.add_agent("private")
    served.middleware.append(
        lambda r, go: error_response(403, "forbidden", "no") if agent.id in r.path else go(r)
    )
    assert "private" in servers("delete", "tools", "--yes").exits(4).stderr
    servers("delete", "tools", "--yes", "--force").ok()


def test_a_new_header_does_not_read_the_agents(servers, served):
    register(served, "tools", URL)
    served.add_agent("direct", {"tools.json": tools_json(URL, "a")})
    servers("update", "tools", "--header", "K=v").ok()
    assert not any("/agents/" in request.path for request in served.requests)


def test_a_scope_without_connect_is_not_dropped_in_silence(servers):
    added = servers("add", "--auth-type", "oauth", "--scope", "read", "https://localhost/mcp")
    assert "--scope has no effect without --connect" in added.stderr


def test_servers_on_one_host_get_names_of_their_own(dago):
    paths = ["/mcp", "/crm/mcp", "/crm/sse", ":8443/mcp", "/s/9f8Kq2Lm7Xw4Zr1Tb6Vn3Yc5/mcp", "/mcp"]
    added = [
        dago("mcp-servers", "add", URL + path, "--no-tools", "-w", "local", "--json").ok().json
        for path in paths
    ]
    names = [result["server"]["name"].removeprefix("tools.example") for result in added]
    assert names == ["", "-crm", "-crm-2", "-8443", "-s", ""]


def test_a_server_is_renamed_unless_the_name_is_taken_or_in_use(servers, own_server):
    masked = register(own_server, "mail", "https://mail.example/mcp?key=abcdefgh")
    register(own_server, "tools", URL, {"K": "v"})
    urls = [{"name": "search", "mcp_server_url": url} for url in (URL, masked.public_url)]
    add_agent(own_server.workspace, {"tools.json": {"tools": urls}})
    servers("update", "tools", "--name", "notes").ok()
    servers("update", "notes", "--name", "mail").exits(1)
    # Agents know this one by its name, since its URL is a secret.
    assert "helper" in servers("update", "mail", "--name", "post").exits(4).stderr
    assert [(name, headers) for name, _, headers in stored(own_server)] == [
        ("mail", {}),
        ("notes", {"K": "v"}),
    ]


def test_langsmith_cannot_rename_a_server(servers, served):
    register(served, "tools", URL)
    assert "cannot rename" in servers("update", "tools", "--name", "notes").exits(1).stderr
    assert served.writes == []
