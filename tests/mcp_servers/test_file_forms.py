"""MCP files as other tools write them."""

import pytest

from tests.support.projects import write_files
from tests.support.registry import register, stored, without_invoke_permission

A, B = "https://a.example/mcp", "https://b.example/mcp"
KEY = {"Authorization": "Bearer working-key"}
WITH_COMMENTS = """// From the editor's settings, "quoted
{
  "inputs": [],
  "servers": { /* one
    "b": {"url": "https://b.example/mcp"}, */
    "a": {"url": "https://a.example/mcp", "headers": {"K": "${env:TEAM} /* ,} \\" //",},}, // end
  },
}"""
ENTRY = {"url": A, "headers": {"K": '${TEAM} /* ,} " //'}}


@pytest.fixture
def sync(servers, tmp_path):
    def run(document, *args):
        write_files(tmp_path, {".mcp.json": document})
        return servers("sync", "--yes", *args)

    return run


@pytest.mark.parametrize(
    "document",
    [
        {"$schema": "https://schemas.example", "a": ENTRY},
        {"mcpServers": {"_comment": "Ours.", "a": {"serverUrl": A, "headers": ENTRY["headers"]}}},
        {"editor.tabSize": 2, "mcp": {"servers": {"a": ENTRY}}},
        WITH_COMMENTS,
    ],
    ids=["plugin", "remark", "settings", "comments"],
)
def test_each_form_means_the_same(sync, served, monkeypatch, document):
    monkeypatch.setenv("TEAM", "blue")
    sync(document).ok()
    assert stored(served) == [("a", A, {"K": 'blue /* ,} " //'})]


def test_entries_of_no_use_are_skipped_and_their_servers_kept(sync, served):
    register(served, "other-name", B, KEY)
    reasons = {
        "is empty": {"url": ""},
        "https://": {"url": "<your address>"},
        "loopback only": {"url": "http://intranet.example/mcp"},
        "${input:api-key}": {"url": B, "headers": {"K": "${input:api-key}"}},
        "${user_config.host}": {"url": "https://${user_config.host}/mcp"},
        "no mcp-remote": {"command": "npx", "args": ["mcp-remote", B]},
        "supergateway": {"command": "uvx", "args": ["files"]},
    }
    entries = {f"s{number}": entry for number, entry in enumerate(reasons.values())}
    notes = sync({**entries, "a": {"url": A}}, "--prune", "--json").ok().json["notes"]
    assert all(reason in note for reason, note in zip(reasons, notes, strict=True))
    assert stored(served) == [("other-name", B, KEY), ("a", A, {})]


LACKING = [
    {"headers": {"authorization": "${NOTES_KEY:-}", "Team": "red"}},
    {"headers": {"Authorization": "Bearer ${NOTES_KEY:-}", "Team": "red"}},
    {"headersHelper": "./headers.sh", "headers": {"team": "red"}},
]


@pytest.mark.parametrize("entry", LACKING)
def test_a_key_that_the_file_cannot_give_is_kept_but_not_sent_elsewhere(sync, served, entry):
    register(served, "a", A, KEY | {"Team": "blue"})
    assert "stored" in sync({"a": {"url": A, **entry}}, "--json").ok().json["notes"][0]
    assert [*stored(served)[0][2].values()] == [KEY["Authorization"], "red"]
    assert sync({"a": {"url": A, **entry}}, "--json").ok().json["actions"] == []
    assert "stored" not in sync({"a": {"url": B, **entry}}, "--json").ok().json["notes"][0]
    assert [*stored(served)[0][2].values()] == ["red"]


@pytest.mark.parametrize("entry", LACKING)
def test_such_a_key_is_kept_when_it_is_hidden_too(sync, served, entry):
    register(served, "a", A, KEY)
    served.middleware.append(without_invoke_permission)
    sync({"a": {"url": A + "/v2", **entry}}).ok()
    assert stored(served) == [("a", A + "/v2", KEY)]


def test_a_key_in_the_query_is_kept_too(sync, served):
    register(served, "a", A + "?key=working")
    assert "stored query" in sync({"a": {"url": A + "?key=${NOTES_KEY:-}"}}).ok().stderr
    assert served.writes == []


@pytest.mark.parametrize(
    "entry", [{"auth": "oauth"}, {"oauth": {}}, {"auth": {"CLIENT_ID": "${env:UNSET}"}}]
)
def test_an_oauth_entry_asks_for_an_oauth_server(sync, served, entry):
    result = sync({"a": {"url": A, **entry}, "b": {"url": B}}, "--json").ok().json
    assert result["actions"][0]["changes"] == ["auth type: oauth"]
    assert [server.auth_type for server in served.workspace.registry.list()] == ["oauth", "headers"]


def test_the_local_workspace_keeps_a_key_where_oauth_is_wanted(dago, tmp_path):
    dago("mcp-servers", "add", A, "--header", "K=v", "--no-tools", "-w", "local").ok()
    write_files(tmp_path, {".mcp.json": {"a": {"url": A, "auth": "oauth"}}})
    assert "keeps its headers" in dago("mcp-servers", "sync", "-w", "local").ok().stderr
    server = dago("mcp-servers", "get", A, "-w", "local").ok().json
    assert (server["auth_type"], server["headers"][0]["key"]) == ("headers", "K")
