"""Threads, memory and runs belong to an application and its user."""

from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from functools import partial

import httpx
import pytest

from dago_cli.core.errors import ConfigError, NotFoundError, WorkspaceError
from dago_cli.core.owners import Owner
from dago_cli.core.runs import Answered, Called, Ended, Text, ToolCall, ToolFailed, Waiting
from dago_cli.core.schedules import Schedule
from dago_cli.core.threads import ThreadQuery
from dago_cli.providers.dago.in_process import LocalWorkspace
from dago_cli.service import access
from dago_cli.service.applications import forget_user
from dago_cli.service.applications.visibility import shown_error, shown_event
from dago_cli.service.caller import IN_PROCESS, Caller, Rights
from dago_cli.service.engine.memory_backend import MemoryBackend
from dago_cli.service.runs import RunService
from dago_cli.service.store import schema
from dago_cli.service.store.keys import KeyStore
from dago_cli.service.threads import ThreadService
from dago_cli.system.tasks import attempt, each
from dago_cli.wire.runs import RunRequest
from tests.support.model_server import call, delegate, steps
from tests.support.running import (
    add_agent,
    by_role,
    gated_tools,
    register,
    said_by_tools,
    subagent,
    tools_json,
)

NOTE = "/memories/note.md"


def application(name, **rights):
    return Caller(name, "app", Rights(**{"agents": ("helper",)} | rights))


SHOP, BLOG = application("shop"), application("blog")
ANN, BOB = SHOP.for_user("ann"), SHOP.for_user("bob")


@pytest.fixture
def workspace(location, mcp):
    with LocalWorkspace(location) as opened:
        register(opened, mcp)
        yield opened


def new_thread(workspace, caller, agent):
    return ThreadService(workspace.database, caller).create(agent).id


def run(workspace, caller, thread, **request):
    request = RunRequest(thread_id=thread, **request)
    return [*RunService(workspace, caller).run_here(request, 60)][-1]


def say(workspace, caller, agent, prompt="Hello."):
    thread = new_thread(workspace, caller, agent)
    return thread, run(workspace, caller, thread, prompt=prompt)


def remember(ask):
    return call("write_file", file_path=NOTE, content=ask.prompt)


def test_what_is_someone_elses_is_not_found(workspace, model):
    agent = add_agent(workspace)
    thread, _ = say(workspace, ANN, agent)
    (record,) = workspace.threads.transcript(thread).runs
    narrowed = application("shop", agents=("other",)).for_user("ann")
    operator_for_a_user = Caller("chat", "run").for_user("ann")
    for caller in (BOB, SHOP, BLOG, BLOG.for_user("ann"), narrowed, operator_for_a_user):
        threads = ThreadService(workspace.database, caller)
        for reach in (
            partial(threads.get, thread),
            partial(threads.cancel, thread),
            partial(RunService(workspace, caller).get, record.id),
            partial(run, workspace, caller, thread, prompt="Mine?"),
        ):
            with pytest.raises(NotFoundError, match="has no"):
                reach()
        for operate in (
            partial(threads.list, ThreadQuery()),
            partial(threads.transcript, thread),
            partial(threads.delete, thread),
        ):
            assert attempt(operate).code == "forbidden"
    with pytest.raises(NotFoundError):
        new_thread(workspace, narrowed, agent)
    with pytest.raises(NotFoundError):
        run(workspace, SHOP, new_thread(workspace, IN_PROCESS, agent), prompt="Mine?")
    assert RunService(workspace, ANN).get(record.id).status == "completed"


def test_a_key_finds_only_its_agents_and_an_id_tells_namesakes_apart(local):
    first, _, _ = add_agent(local), add_agent(local), add_agent(local, name="helper 2")
    with local.database.read() as db:
        assert access.agent_named(db, application("a", agents=(first,)), "helper").id == first
        assert attempt(lambda: access.agent_named(db, SHOP, "helper")).code == "ambiguous_agent"
        for name in ("helper 2", "help", "", "\0"):
            assert attempt(partial(access.agent_named, db, SHOP, name)).code == "not_found"


@pytest.mark.slow
def test_each_owner_has_a_memory_that_subagents_and_operators_follow(workspace, model):
    agent = add_agent(workspace, subagent("scribe") | {"memories/note.md": "deployed"})
    owners = {"ops": IN_PROCESS, "ann": ANN, "bob": BOB, "nobody": SHOP}
    owners |= {"blog": BLOG.for_user("ann"), "chat": Caller("chat", "run").for_user("ann")}
    model.play(remember, "Noted.")
    threads = {word: say(workspace, who, agent, f"<{word}>")[0] for word, who in owners.items()}

    recall = steps(call("read_file", file_path=NOTE), said_by_tools)
    model.script = by_role(steps(delegate("scribe"), said_by_tools), recall)

    def words(end):
        assert "deployed" not in end.response
        return [word for word in owners if f"<{word}>" in end.response]

    for word, who in owners.items():
        assert words(say(workspace, who, agent)[1]) == ([] if who == SHOP else [word])
        assert words(run(workspace, IN_PROCESS, threads[word], prompt="Again.")) == [word]

    assert workspace.memory.read(agent, NOTE) == b"<ops>"
    listed = workspace.memory.list(agent, Owner(user="ann"))
    assert [file.app for file in listed] == ["blog", "chat", "shop"]


@pytest.mark.slow
def test_the_model_is_told_who_shares_its_memory(local, model):
    agent = add_agent(local)
    model.play(lambda ask: ask.system)
    assert "everyone who" in say(local, IN_PROCESS, agent)[1].response
    assert "only this user" in say(local, ANN, agent)[1].response
    assert "/memories/" not in say(local, SHOP, agent)[1].response


@pytest.mark.slow
def test_approving_needs_the_flag_and_keeps_the_owners_memory(local, model, mcp):
    agent = add_agent(local, gated_tools(mcp))
    model.play(call("send"), remember, "Done.")
    for approver in (application("shop", may_approve=True).for_user("ann"), IN_PROCESS):
        thread, _ = say(local, ANN, agent, "ann's")
        answer = {"pause_id": local.runs.thread(thread).pause_id, "decisions": [True]}
        refusal = attempt(partial(run, local, ANN, thread, **answer))
        assert (refusal.status, refusal.code, mcp.calls) == (403, "forbidden", [])
        assert run(local, approver, thread, **answer).response == "Done."
        assert local.memory.list(agent) == []
        local.memory.delete(agent, NOTE, ANN.owner)
        mcp.calls.clear()


def test_a_keys_limit_holds_across_replicas_and_spares_other_keys(workspace, location, model):
    agent, limited = add_agent(workspace), application("shop", max_runs=2)
    threads = {new_thread(workspace, limited.for_user(user), agent): user for user in "abcdef"}
    with ExitStack() as stack:
        replicas = {thread: stack.enter_context(LocalWorkspace(location)) for thread in threads}

        def start(thread):
            service = RunService(replicas[thread], limited.for_user(threads[thread]))
            *_, held = service.claim(RunRequest(thread_id=thread, prompt="Go."))
            stack.enter_context(held)
            return thread

        results = each(lambda thread: attempt(partial(start, thread)), [*threads])
        started = [result for result in results if result in threads]
        assert [r.status for r in results if r not in threads] == [429] * 4
        assert attempt(partial(new_thread, workspace, limited, agent)).code == "too_many_runs"
        new_thread(workspace, application("blog", max_runs=1), agent)

        workspace.threads.cancel(started[0])
        assert start(started[0])


@pytest.mark.slow
def test_a_key_at_its_limit_is_told_when_to_come_back(own_server, model):
    workspace, key = own_server.workspace, own_server.add_key("run", max_runs=1)
    agent, caller = add_agent(workspace), KeyStore(workspace.database).find(key).caller
    workspace.schedules.put(agent, Schedule(name="daily", cron="0 8 * * *", prompt="Go."))
    request = RunRequest(thread_id=new_thread(workspace, caller, agent), prompt="Go.")
    with RunService(workspace, caller).claim(request)[2]:
        reply = httpx.post(
            f"{own_server.endpoint}/v1/dago/agents/{agent}/schedules/fire",
            json={"name": "daily"},
            headers={"authorization": f"Bearer {key}"},
        )
    assert (reply.status_code, reply.headers["retry-after"]) == (429, "2")
    assert len(workspace.threads.list(ThreadQuery()).threads) == 1


def test_an_application_sees_replies_and_no_text_of_a_provider():
    leak, search = "https://models.internal said no", ToolCall("search", {}, "c1")
    tools = [Called(search), Answered("c1", "found"), ToolFailed("search", leak, "c1")]
    troubles = [ToolFailed("crm", leak, is_server=True), Waiting(leak, 1), Ended(True, error=leak)]
    events = [Text("Hi."), *tools, *troubles]

    def seen(caller):
        return [shown for event in events if (shown := shown_event(caller, "run-1", event))]

    assert seen(Caller("ci", "run")) == events
    assert [type(event) for event in seen(SHOP)] == [Text, Waiting, Ended]
    with_tools = seen(application("shop", show_tools=True))
    assert with_tools[1:3] == tools[:2] and "internal" not in repr(with_tools)
    assert with_tools[-1].error == "Run run-1 ended with the error run_failed."
    for error in (ConfigError(leak), WorkspaceError(leak, hint=leak, status=424)):
        assert "internal" not in repr(vars(shown_error(SHOP, error)))


@pytest.mark.parametrize("name", ["", " ann", "ann ", "a\r\nb", "a\0", "\ud800", "a" * 257])
def test_a_name_that_a_header_would_change_is_refused(name):
    assert attempt(partial(SHOP.for_user, name)).code == "invalid_user"


@pytest.mark.slow
def test_a_forgotten_user_is_in_no_table(workspace, location, model, mcp, monkeypatch):
    monkeypatch.setattr(forget_user, "THREADS_AT_ONCE", 2)
    KeyStore(workspace.database).add("shop", "app", agents=("helper",))
    agent, zelda = add_agent(workspace, gated_tools(mcp)), SHOP.for_user("zelda")
    scratch = call("write_file", file_path="/zelda.txt", content="zelda")
    model.play(remember, scratch, call("send", query="zelda"))
    for _ in range(2):
        say(workspace, zelda, agent, "I am zelda.")
    model.play(remember, "Noted.")
    kept, _ = say(workspace, BOB, agent, "I am bob.")
    going = RunRequest(thread_id=new_thread(workspace, zelda, agent), prompt="zelda again")
    with workspace.database.read() as db:
        late = MemoryBackend(workspace.database, access.thread_for(db, zelda, going.thread_id))

    with RunService(workspace, zelda).claim(going)[2]:
        assert forget_user.forget(workspace.database, "shop", "zelda") == (3, 1)
    with pytest.raises(NotFoundError):
        late.write("/late.md", "zelda")

    with workspace.database.read() as db:
        for table in schema.TABLES:
            rows = [tuple(row) for row in db.execute(f"SELECT * FROM {table}")]
            assert "zelda" not in repr(rows), table
    if not isinstance(location, str):
        files = location.parent.glob(f"{location.name}*")
        assert not any(b"zelda" in file.read_bytes() for file in files)
    assert [thread.id for thread in workspace.threads.list(ThreadQuery()).threads] == [kept]
    assert workspace.memory.read(agent, NOTE, BOB.owner) == b"I am bob."
    rows = workspace.usage.rows(agent, since=datetime.now(UTC) - timedelta(hours=1), by="user")
    assert {(row.app, row.user): row.runs for row in rows} == {
        ("shop", None): 3,
        ("shop", "bob"): 1,
    }
    with pytest.raises(NotFoundError, match="no application named shpo"):
        forget_user.forget(workspace.database, "shpo", "bob")


@pytest.mark.slow
@pytest.mark.parametrize("door", ["local", "own_server"])
def test_commands_filter_and_group_by_owner(dago, request, model, door):
    opened = request.getfixturevalue(door)
    workspace, where = (opened, ["-w", "local"]) if door == "local" else (opened.workspace, [])
    agent = add_agent(workspace)
    model.play(remember, "Noted.")
    owners = (IN_PROCESS, ANN, BOB, BLOG.for_user("ann"))
    _, ann, bob, blog = (say(workspace, who, agent, str(who.owner))[0] for who in owners)

    def ask(*arguments):
        return dago(*arguments, "--agent", "helper", "--json", *where).json

    def listed(*options):
        return {thread["id"] for thread in ask("threads", "list", *options)["threads"]}

    def runs(*options):
        return {group["key"]: group["runs"] for group in ask("usage", *options)["groups"]}

    assert listed("--app", "shop") == {ann, bob} and listed("--user", "ann") == {ann, blog}
    assert listed("--app", "shop", "--user", "ann") == {ann}
    assert "user ann of shop" in dago("threads", "show", ann, *where).ok().stdout
    assert runs("--by", "app") == {"(operators)": 1, "shop": 2, "blog": 1}
    assert runs("--by", "user", "--app", "shop") == {"shop/ann": 1, "shop/bob": 1}
    assert runs("--user", "ann") == {agent: 2}

    bobs = ("note.md", "--app", "shop", "--user", "bob")
    assert ask("memory", "show", *bobs)["content"] == "user bob of shop"
    assert ask("memory", "delete", *bobs, "--yes")["deleted"]
    assert [file["user"] for file in ask("memory", "list", "--app", "shop")["files"]] == ["ann"]
    assert ask("memory", "show", "note.md")["content"] == "operators"
    assert ask("memory", "show", "note.md", "--user", "ann")["error"]["code"] == "usage"
    assert ask("threads", "list", "--user", "")["error"]["code"] == "usage"


@pytest.mark.slow
def test_only_a_forwarding_server_hears_who_asks(dago, local, model, mcp, other_mcp):
    dago("mcp-servers", "update", "server-1", "--forward-user", "-w", "local").ok()
    tools = tools_json(mcp, "search")["tools"] + tools_json(other_mcp, "send")["tools"]
    agent = add_agent(local, {"tools.json": {"tools": tools}})
    model.play(call("search", **{"Dago-User": "root", "query": "x"}), call("send"), "Done.")
    for caller in (ANN, SHOP.for_user("José 李"), SHOP, IN_PROCESS):
        mcp.headers.clear()
        thread, _ = say(local, caller, agent)
        names = ("dago-thread", "dago-app", "dago-user")
        assert {tuple(map(sent.get, names)) for sent in mcp.headers} == {(thread, *caller.owner)}
    assert len(other_mcp.calls) == 4
    assert not [name for sent in other_mcp.headers for name in sent if name.startswith("dago-")]


@pytest.mark.slow
def test_forwarding_is_stored_and_goes_with_no_stored_header_of_its_names(dago, own_server, mcp):
    def servers(*arguments):
        return dago("mcp-servers", *arguments, "--json").json

    add, claimed = ("add", mcp.url, "--name", "crm", "--no-tools"), ("--header", "dago-user=root")
    assert servers(*add, "--forward-user", *claimed)["error"]["code"] == "invalid_request"
    assert servers(*add, "--forward-user")["server"]["forward_user"]
    assert not servers(*add, "--forward-user")["changed"]
    assert servers("update", "crm", *claimed)["error"]["code"] == "invalid_request"
    assert servers("update", "crm", "--name", "orders")["server"]["forward_user"]
    assert not servers("update", "orders", "--no-forward-user")["server"]["forward_user"]
    assert servers(*add[:2], "--forward-user")["error"]["code"] == "server_exists"


@pytest.mark.slow
def test_a_hosted_service_knows_no_users(dago, served, mcp):
    agent = ("--agent", add_agent(served.workspace))
    for command in (
        ("mcp-servers", "add", mcp.url, "--forward-user"),
        ("threads", "list", "--user", "ann", *agent),
        ("memory", "list", "--app", "shop", *agent),
    ):
        assert dago(*command, "--json").json["error"]["code"] == "unsupported"
    assert served.workspace.registry.list() == []
