import json

import pytest

from tests.support.projects import git, write_files
from tests.support.registry import register, stored, tools_json, without_invoke_permission
from tests.support.served import Response

A, B, C = (f"https://{host}.example/mcp" for host in "abc")
BEARER = {"Authorization": "Bearer ${NOTES_KEY}"}


@pytest.fixture
def sync(servers, tmp_path):
    """Writes these entries to .mcp.json and syncs it."""

    def run(entries, *args, **options):
        write_files(tmp_path, {".mcp.json": {"mcpServers": entries}})
        return servers("sync", *args, **options)

    return run


def kinds(result):
    return [(action["action"], action["name"]) for action in result.json["actions"]]


@pytest.mark.parametrize("place", ["agents/team", "agents/team/b"])
def test_a_destination_in_a_dotenv_over_the_file_stops_it(servers, served, tmp_path, place):
    git(tmp_path, "init")
    files = {".mcp.json": {"mcpServers": {"a": {"url": A, "headers": BEARER}}}}
    write_files(tmp_path / "agents/team/b", files | {".env": "NOTES_KEY=a-key-of-the-notes\n"})
    (tmp_path / "agents/.env").write_bytes(b"OF_ANOTHER_PROGRAM=caf\xe9\n")
    with (tmp_path / place / ".env").open("a") as file:
        file.write("DAGO_WORKSPACE=local\n")
    assert "names a destination" in servers("sync", "agents/team/b", "--yes").exits(1).stderr
    assert served.writes == []


def test_the_way_to_sign_in_names_the_entrys_client(sync):
    entry = {"url": A, "oauth": {"clientId": "ci", "callbackPort": 8123}}
    said = sync({"a": entry}, "-w", "local").ok().stderr
    assert "connect a --client-id=ci --port=8123" in said and "Ignored" not in said


def test_it_creates_and_updates_then_has_nothing_to_write(sync, served, api):
    register(served, "a", A, {"K": "old", "Gone": "x"})
    register(served, "extra", C)
    entries = {"a": {"url": A + "/", "headers": {"K": "new"}}, "b": {"type": "http", "url": B}}
    planned = sync(entries, "--dry-run", "--json").ok()
    assert (planned.json["changed"], served.writes) == (True, [])
    assert kinds(planned) == [("update", "a"), ("create", "b")]
    assert planned.json["actions"][0]["changes"] == ["header K: new value", "header Gone: removed"]
    assert "Remove the stored headers of a (Gone)?" in sync(entries).exits(4).stderr
    assert served.writes == []
    assert "+ create b" in sync(entries, "--yes").ok().stdout
    assert stored(served) == [("a", A, {"K": "new"}), ("extra", C, {}), ("b", B, {})]
    served.writes.clear()
    again = sync(entries, "--json").ok().json
    assert (again["changed"], again["actions"], again["kept"]) == (False, [], ["extra"])
    assert served.writes == []


def test_the_nearest_file_is_used_and_none_outside_the_repository(servers, tmp_path, monkeypatch):
    write_files(tmp_path, {".mcp.json": {"mcpServers": {"a": {"url": A}}}, "x/y/keep": ""})
    monkeypatch.chdir(tmp_path / "x" / "y")
    assert kinds(servers("sync", "--dry-run", "--json").ok()) == [("create", "a")]
    write_files(tmp_path, {"x/.git/HEAD": "ref: refs/heads/main\n"})
    assert "no .mcp.json" in servers("sync").exits(1).stderr
    assert "missing.json" in servers("sync", "missing.json").exits(1).stderr


def test_variables_come_from_the_shell_a_dotenv_file_or_a_default(
    sync, served, tmp_path, monkeypatch
):
    monkeypatch.setenv("NOTES_KEY", "${NOT_AGAIN}")
    monkeypatch.setenv("EMPTY", "")
    write_files(tmp_path, {".env": "TEAM=blue\n"})
    headers = BEARER | {"Team": "${TEAM:-red}", "Tier": "${EMPTY:-free}", "Price": "$5"}
    sync({"a": {"url": "${BASE:-https://a.example}/mcp", "headers": headers}}, "--yes").ok()
    filled = {"Authorization": "Bearer ${NOT_AGAIN}", "Team": "blue", "Tier": "free", "Price": "$5"}
    assert stored(served) == [("a", A, filled)]


def test_unset_and_empty_variables_are_all_named_before_any_write(sync, served, monkeypatch):
    monkeypatch.setenv("NOTES_KEY", "")
    result = sync({"a": {"url": A}, "b": {"url": B + "?k=${UNSET}", "headers": BEARER}}, "--yes")
    assert "NOTES_KEY, UNSET" in result.exits(1).stderr
    assert served.writes == []


def test_stdio_entries_are_skipped_with_a_note_and_not_pruned(sync, served):
    register(served, "files", B)
    stdio = {"command": "npx", "env": {"K": "${UNSET}"}}
    result = sync({"files": stdio, "a": {"url": A}}, "--prune", "--yes").ok()
    assert "Skipped files: this workspace cannot start a stdio server" in result.stderr
    assert [name for name, _, _ in stored(served)] == ["files", "a"]


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ("text", "needs a `url`"),
        ({"type": "http"}, "needs a `url`"),
        ({"type": "htp", "url": B}, "type `htp` is unknown"),
        ({"url": "${BASE:-http://b.example}"}, "loopback only"),
        ({"url": A + "/"}, "a has the same URL"),
        ({"url": B, "headers": ["K"]}, "must be an object"),
        ({"url": B, "headers": {"K": 1}}, "values are strings"),
        ({"url": B, "Headers": {"K": "v"}}, "must be spelt `headers`"),
        ({"url": B, "headers": {"K": "1", "k": "2"}}, "given twice"),
        ({"url": B, "headers": {"K": "a\nb"}}, "line break"),
        ({"url": B, "headers": {"K": "${file:KEY}"}}, "does not expand"),
        ({"url": B, "headers": {"K": "${A:-${B}}"}}, "does not expand"),
        ({"url": B, "headers": {"K": "Bearer $NOTES_KEY"}}, "does not expand"),
    ],
)
def test_a_wrong_entry_stops_everything(sync, served, entry, cause):
    assert cause in sync({"a": {"url": A}, "b": entry}, "--yes").exits(1).stderr
    assert served.writes == []


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b'{"mcpservers": {"a": {"url": "https://a.example/mcp"}}}', "no `mcpServers`"),
        (b'{"mcpServers": {}} /* never closed', "1: error"),
        (b'{"mcpServers": {"a": {}, "a": {}}}', "Duplicate key"),
        (b" " * (1024 * 1024 + 1), "larger than 1 MiB"),
    ],
    ids=range(5),
)
def test_a_broken_file_prunes_nothing(servers, served, tmp_path, content, cause):
    register(served, "a", A)
    write_files(tmp_path, {".mcp.json": content})
    assert cause in servers("sync", "--prune", "--yes").exits(1).stderr
    assert served.writes == []


def test_a_file_saved_on_windows_is_read(servers, served, tmp_path):
    text = json.dumps({"mcpServers": {"a": {"url": A}}}, indent=2).replace("\n", "\r\n")
    write_files(tmp_path, {".mcp.json": text.encode("utf-8-sig")})
    servers("sync").ok()
    assert stored(served) == [("a", A, {})]


@pytest.mark.parametrize("variable", ["ANTHROPIC_API_KEY", "OPENAI_API_KEY"])
def test_a_vendors_key_is_refused_under_any_name(sync, served, monkeypatch, variable):
    register(served, "a", A)
    for name in (variable, "NOTES_KEY"):
        monkeypatch.setenv(name, "the-vendors-key")
        refused = sync({"a": {"url": A, "headers": {"K": f"${{{name}}}"}}}, "--yes", "--json")
        assert refused.exits(4).json["error"]["code"] == "credential_refused"
    assert served.writes == []


def test_dagos_own_key_is_refused_too(sync, own_server):
    refused = sync({"a": {"url": A, "headers": {"K": "${DAGO_API_KEY}"}}}, "--yes", "--json")
    assert refused.exits(4).json["error"]["code"] == "credential_refused"
    assert own_server.writes == []


def test_variables_go_to_a_new_origin_only_after_a_confirmation(sync, served, monkeypatch):
    monkeypatch.setenv("NOTES_KEY", "first-value")
    entries = {"a": {"url": A, "headers": BEARER}}
    refused = sync(entries, "--json").exits(4)
    assert "Send NOTES_KEY to https://a.example?" in refused.stderr
    assert (refused.json["changed"], kinds(refused)) == (False, [("create", "a")])
    sync(entries, input="n\n", terminal=True).exits(4)
    assert served.writes == []
    sync(entries, input="y\n", terminal=True).ok()

    monkeypatch.setenv("NOTES_KEY", "rotated-value")
    assert "Send NOTES_KEY to https://a.example?" in sync(entries).exits(4).stderr
    sync(entries, "--yes").ok()
    assert stored(served) == [("a", A, {"Authorization": "Bearer rotated-value"})]
    sync({"a": {"url": A + "/v2", "headers": BEARER | {"X-Team": "blue"}}}).ok()
    moved = sync({"a": {"url": "https://a.example:8443/mcp", "headers": BEARER}}).exits(4)
    assert "NOTES_KEY to https://a.example:8443" in moved.stderr
    register(served, "b", B)
    moved = sync({"a": {"url": B + "/other", "headers": BEARER}}).exits(4)
    assert "Send NOTES_KEY to https://b.example" in moved.stderr


@pytest.mark.parametrize(
    "entry",
    [
        {"url": A, "headers": {"K": "${LANGSMITH_API_KEY}"}},
        {"url": A, "headers": {"K": "${LANGCHAIN_API_KEY:-none}"}},
        {"url": A, "headers": {"K": "Bearer ${GH_TOKEN}"}},
        {"url": A, "headers": {"K": "${COPY_OF_KEY}"}},
        {"url": A, "headers": {"K": "${WRAPPED}"}},
        {"url": A, "headers": {"K": "${HEAD}${TAIL}"}},
        {"url": A, "headers": {"K": "${BY_FORMAT}"}},
        {"url": A + "?k=${COPY_OF_KEY}"},
        {"url": "https://${GH_TOKEN}.example"},
        {"url": "https://tools.langchain.com.example", "headers": {"K": "${GH_TOKEN}"}},
        {"url": "https://tools.langchain.com:8443", "headers": {"K": "${GH_TOKEN}"}},
    ],
)
def test_langsmith_and_github_credentials_are_refused(sync, served, monkeypatch, entry):
    for name, value in {
        "GH_TOKEN": "github-marker",
        "COPY_OF_KEY": served.api_key,
        "WRAPPED": "token github-marker",
        "HEAD": "github-",
        "TAIL": "marker",
        "BY_FORMAT": "ghp_" + "a" * 36,
    }.items():
        monkeypatch.setenv(name, value)
    result = sync({"a": entry}, "--yes", "--force", "--json").exits(4)
    assert result.json["error"]["code"] == "credential_refused"
    assert "github-marker" not in result.output
    assert served.writes == []


def test_the_built_in_server_may_have_the_langsmith_key(sync, served):
    url = "https://tools.langchain.com"
    sync({"fleet": {"url": url, "headers": {"X-Api-Key": "${LANGSMITH_API_KEY}"}}}, "--yes").ok()
    assert stored(served) == [("fleet", url, {"X-Api-Key": served.api_key})]


def test_prune_needs_a_confirmation(sync, served):
    register(served, "a", A)
    assert "Delete a?" in sync({}, "--prune").exits(4).stderr
    assert kinds(sync({}, "--prune", "--yes", "--json").ok()) == [("delete", "a")]
    assert stored(served) == []


@pytest.mark.parametrize("entries", [{"c": {"url": C}}, {"c": {"url": C}, "a": {"url": B}}])
def test_pruning_or_moving_a_used_server_needs_force(sync, served, entries):
    register(served, "a", A)
    served.add_agent("triage", {"tools.json": tools_json(A, "search")})
    planned = sync(entries, "--prune", "--dry-run", "--json").ok()
    assert planned.json["actions"][-1]["used_by"][0]["name"] == "triage"
    assert "triage" in sync(entries, "--prune", "--yes").exits(4).stderr
    assert served.writes == []
    sync(entries, "--prune", "--yes", "--force").ok()
    assert A not in [url for _, url, _ in stored(served)]


def test_a_renamed_entry_keeps_its_server(sync, served):
    register(served, "old", A)
    assert "registered as old" in sync({"new": {"url": A}}, "--prune").ok().stderr
    assert served.writes == []


def test_an_entry_that_fits_two_servers_is_not_guessed_at(sync, served):
    ids = [register(served, "a", url).id for url in (A, B)]
    assert sync({"a": {"url": A}}, "--json").ok().json["kept"] == ["a"]
    refused = sync({"a": {"url": C}}).exits(1)
    assert all(id in refused.stderr for id in ids)


def test_hidden_headers_are_left_alone_but_never_follow_to_another_origin(sync, served):
    register(served, "a", A, {"K": "stored"})
    served.middleware.append(without_invoke_permission)
    assert sync({"a": {"url": A}}, "--json").ok().json["unchanged"] == ["a"]
    unknown = sync({"a": {"url": A, "headers": {"K": "other"}}}, "--json").ok()
    assert (unknown.json["headers_hidden"], served.writes) == (["a"], [])
    sync({"a": {"url": B}}).exits(4)
    sync({"a": {"url": B}}, "--yes").ok()
    assert stored(served) == [("a", B, {})]


def test_a_sync_that_stops_half_way_says_how_far_it_got_and_deleted_nothing(sync, served):
    register(served, "old", C)
    served.middleware.append(
        lambda r, go: Response({"error": "no"}, 400) if (r.body or {}).get("url") == B else go(r)
    )
    result = sync({"a": {"url": A}, "b": {"url": B}}, "--prune", "--yes", "--json").exits(1).json
    assert result["changed"] is True
    assert [action["applied"] for action in result["actions"]] == [True, False, False]
    assert [name for name, _, _ in stored(served)] == ["old", "a"]
