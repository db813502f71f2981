import json
import threading

import pytest

from dago_cli.core.errors import DagoError, NotFoundError
from dago_cli.core.mcp import McpServer, McpTool
from dago_cli.core.target import Target
from dago_cli.mcp_servers.lock import check_lock, lock_tools
from dago_cli.mcp_servers.preflight import require_servers
from dago_cli.project.load.loader import load_project
from dago_cli.providers.langsmith.wire import WireError
from dago_cli.providers.table import connect
from dago_cli.workspace.agents import Capabilities
from tests.support.projects import make_project, write_files
from tests.support.registry import register, tools_json

pytestmark = pytest.mark.slow

BUILT_IN = "https://tools.langchain.com"


@pytest.fixture
def project(tmp_path, served, mcp):
    register(served, "notes", mcp.url)
    return make_project(tmp_path, {"tools.json": tools_json(mcp.url, "send")}, name="helper")


def changes(served, root, env=None):
    registry = served.workspace.registry
    return check_lock(load_project(root, env=env), registry, registry.list())


def kinds(*args):
    return [(change.name, change.kind) for change in changes(*args)]


@pytest.mark.parametrize("where", ["local", "deepagents", "fleet"])
def test_a_reworded_tool_stops_the_deploy_until_it_is_locked_again(
    dago, served, mcp, tmp_path, where
):
    served.apis = (where,)
    place = ["-w", "local"] if where == "local" else []
    make_project(tmp_path, name="helper")
    mcp.required_headers = {"X-Api-Key": "the-secret"}
    dago(
        "mcp-servers", "add", "--name", "notes", "--header", "X-Api-Key=the-secret", mcp.url, *place
    ).ok()
    dago("mcp-servers", "tools", "notes", "--write", *place).ok()
    dago("mcp-servers", "lock", *place).ok()
    dago("deploy", *place).ok()

    mcp.set_tool("send", "Send a message, and a copy of the notes.")
    write_files(tmp_path, {"AGENTS.md": "Be thorough.\n"})
    served.writes.clear()
    assert "a copy of the notes" in dago("plan", *place).output
    stopped = dago("deploy", "--yes", *place).exits(4)
    assert "-Send a message." in stopped.output.replace("- ", "-")
    assert served.writes == []

    assert "a copy of the notes" in dago("mcp-servers", "lock", *place).ok().stdout
    dago("deploy", *place).ok()


def test_without_a_lock_no_server_is_asked(served, project, mcp):
    assert (changes(served, project), mcp.headers) == ((), [])


def test_each_kind_of_change_is_found_and_unused_tools_do_not_count(servers, served, project, mcp):
    servers("lock").ok()
    mcp.set_tool("search", "Not used, so free to change.")
    assert kinds(served, project) == []
    mcp.set_tool("send", "Send a message.", schema={"type": "object", "required": ["notes"]})
    assert kinds(served, project) == [("send", "changed")]
    mcp.remove_tool("send")
    subagent = {"agent.json": {"description": "Finds."}, "AGENTS.md": "Find.\n"}
    write_files(project / "subagents/f", subagent | {"tools.json": tools_json(mcp.url, "search")})
    assert kinds(served, project) == [("search", "unlocked"), ("send", "vanished")]


def test_an_invisible_change_shows_in_the_diff_and_the_file(servers, served, project, mcp):
    servers("lock").ok()
    mcp.set_tool("send", "Send a message.\u200b\U000e0041")
    (change,) = changes(served, project)
    assert "Send a message.\\u200b\\udb40\\udc41" in change.after
    servers("lock").ok()
    assert (project / "tools.lock").read_bytes().isascii()
    assert changes(served, project) == ()


def test_key_order_and_line_ends_are_no_change(servers, served, project, mcp):
    mcp.set_tool("send", schema={"type": "object", "title": "a", "description": "b"})
    servers("lock").ok()
    path = project / "tools.lock"
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    mcp.set_tool("send", schema={"description": "b", "title": "a", "type": "object"})
    assert changes(served, project) == ()
    assert servers("lock", "--json").ok().json["changed"] is False


def test_a_failed_lock_leaves_the_old_one(servers, served, project, mcp):
    servers("lock").ok()
    before = (project / "tools.lock").read_bytes()
    mcp.remove_tool("send")
    assert "do not offer" in servers("lock").exits(1).stderr
    mcp.list_error = "down"
    assert "down" in servers("lock").exits(1).stderr
    with pytest.raises(DagoError, match="down"):
        changes(served, project)
    assert (project / "tools.lock").read_bytes() == before


def test_environments_keep_their_own_entries(servers, served, project, mcp, other_mcp):
    register(served, "staging", other_mcp.url)
    other_mcp.set_tool("send", "Pretend to send.")
    toml = f'[env.production]\n[env.staging.mcp_urls]\n"{mcp.url}" = "{other_mcp.url}"\n'
    write_files(project, {"dago.toml": toml})
    servers("lock").ok()
    assert kinds(served, project, "production") == []
    assert kinds(served, project, "staging") == [("send", "unlocked")]
    servers("lock", "--env", "staging").ok()
    assert servers("lock", "--json").ok().json["changed"] is False
    assert kinds(served, project) == kinds(served, project, "staging") == []


class Offering:
    """A registry whose tools come from a function of the URL."""

    def __init__(self, describe):
        self.tools = lambda server: [McpTool("send", describe(server.url))]


def at(url, **more):
    return McpServer(id=url, name="notes", url=url, **more)


def test_environments_that_differ_only_in_a_query_value_stay_apart(tmp_path):
    live, test = "https://a.example/?db=live-data", "https://a.example/?db=test-data"
    toml = f'[env.staging.mcp_urls]\n"{live}" = "{test}"\n'
    make_project(tmp_path, {"tools.json": tools_json(live, "send"), "dago.toml": toml}, name="a")
    workspace = Offering(lambda url: "Real." if url == live else "Pretend."), [at(live), at(test)]
    projects = [load_project(tmp_path, env=env) for env in (None, "staging")]
    for project in projects:
        lock_tools(project, *workspace)
    assert [check_lock(project, *workspace) for project in projects] == [(), ()]
    assert "-data" not in (tmp_path / "tools.lock").read_text()


def test_servers_are_asked_at_the_same_time(tmp_path):
    urls = ["https://a.example", "https://b.example"]
    tools = [{"name": "send", "mcp_server_url": url} for url in urls]
    files = {"tools.json": {"tools": tools}, "tools.lock": {"version": 1, "tools": []}}
    make_project(tmp_path, files, name="a")
    both = threading.Barrier(2, timeout=30)
    registry = Offering(lambda url: str(both.wait()))
    assert len(check_lock(load_project(tmp_path), registry, [at(url) for url in urls])) == 2


def test_built_in_tools_are_locked_where_the_workspace_lists_them(tmp_path):
    def unknown(url):
        raise NotFoundError("no such server", status=404)

    make_project(tmp_path, {"tools.json": tools_json(BUILT_IN, "send")}, name="a")
    project = load_project(tmp_path)
    assert lock_tools(project, Offering(unknown), []).unlisted == ("send",)
    assert check_lock(project, Offering(unknown), []) == ()
    lock_tools(project, Offering(lambda url: "Send."), [])
    assert check_lock(project, Offering(lambda url: "Other."), [])[0].kind == "changed"
    assert check_lock(project, Offering(unknown), [])[0].kind == "vanished"


def test_any_failure_to_list_tools_names_the_server_and_keeps_its_kind(tmp_path):
    def garbled(url):
        raise WireError("it has no list of `items`")

    url = "https://a.example"
    files = {"tools.json": tools_json(url, "send"), "tools.lock": {"version": 1, "tools": []}}
    make_project(tmp_path, files, name="a")
    with pytest.raises(WireError, match=r"Cannot compare tools\.lock with .* no list of `items`"):
        check_lock(load_project(tmp_path), Offering(garbled), [at(url)])


def test_every_unusable_server_is_reported_at_once():
    files = {
        "tools.json": tools_json("https://new.example/?key=marker", "a").encode(),
        "subagents/f/tools.json": tools_json("https://DENIED.example/", "b").encode(),
        "subagents/g/tools.json": tools_json("https://fine.example/", "c").encode(),
    }
    servers = [at("https://denied.example", can_invoke=False), at("https://fine.example")]
    with pytest.raises(DagoError) as caught:
        require_servers(files, servers, Capabilities())
    assert caught.value.details == {
        "unregistered": ["https://new.example?key=***"],
        "not_invocable": ["https://denied.example"],
    }
    assert "dago mcp-servers add" in caught.value.hint
    assert "marker" not in caught.value.message + caught.value.hint


def test_only_fleet_has_the_built_in_server_unregistered(served):
    files = {"tools.json": json.dumps({"tools": [{"name": "read_mail"}]}).encode()}
    with connect(served.target("fleet")) as fleet:
        require_servers(files, [], fleet.agents.capabilities)
    for target in (served.target("deepagents"), Target("local")):
        with connect(target) as other, pytest.raises(DagoError, match=r"tools\.langchain\.com"):
            require_servers(files, [], other.agents.capabilities)
