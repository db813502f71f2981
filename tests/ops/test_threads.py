"""Finding, reading, stopping and deleting threads, on each kind of workspace."""

import dataclasses

import pytest

import dago_cli
from dago_cli.core.threads import ThreadQuery
from dago_cli.deploy.status import read_activity
from dago_cli.ops.threads import find_threads, watch_threads
from dago_cli.system.tasks import Task
from tests.support import faults
from tests.support.model_server import call, delegate, steps
from tests.support.running import by_role
from tests.support.waiting import until

# Over HTTPS each of these takes about a second.
SERVED, FLEET = (pytest.param(kind, marks=pytest.mark.slow) for kind in ("served", "fleet"))
CAN_CANCEL = ["local", SERVED, FLEET]


@pytest.mark.parametrize(
    "kind", ["local", SERVED, "fleet", pytest.param("deepagents", marks=pytest.mark.slow)]
)
def test_threads_are_found_read_and_counted(open_shop, kind):
    shop = open_shop(kind)
    failed, paused, idle = map(shop.ask, ("Fail.", "Send.", "Hi\t\x1b[2J"))
    test = shop.workspace.runs.create_thread(shop.id, test=True)
    listed = shop.listed()
    states = [(idle, "idle"), (paused, "paused"), (failed, "failed")]
    assert [(thread["id"], thread["status"]) for thread in listed] == states
    assert listed[1]["waiting"][0]["args"] == {"query": "to everyone"}
    assert [thread["id"] for thread in shop.listed("--tests", "--limit", "2")] == [test, idle]
    assert [thread["id"] for thread in shop.listed("--status", "failed")] == [failed]
    assert shop.listed("--since", "0s") == []

    piped = shop("threads", "list", "--all").ok()
    rows = [line.split("\t") for line in piped.stdout.splitlines()]
    assert [row[1:3] + row[4:] for row in rows[:2]] == [
        ["shop", "idle", "Hi\\t\\x1b[2J", "", ""],
        ["shop", "paused", "Send.", 'send {"query": "to everyone"}', listed[1]["pause_id"]],
    ]
    assert ("caller's own" in piped.stderr) == (kind in ("fleet", "deepagents"))
    assert "The model is out." in shop("threads", "show", failed).ok().stdout
    shown = shop("threads", "show", paused).ok()
    assert "100 tokens in" in shown.stdout
    assert f"--thread {paused} --pause {listed[1]['pause_id']} --approve" in shown.stderr
    status = shop("status", "--dir", shop.root, "--json").ok().json
    assert status["threads"] == {"running": 0, "paused": 1, "failed": 1}


def test_a_transcript_has_subagents_approvals_and_the_revision(open_shop, model, monkeypatch):
    shop = open_shop("local")
    main = steps(delegate("general-purpose"), call("send"), "Done.\napproved nothing")
    model.script = by_role(main, steps(call("search", query="x"), "Found."))
    thread = shop.ask("Go.")
    monkeypatch.setenv("USER", "on-call")
    shop("run", "--thread", thread, "--approve").ok()
    revision = shop("history", "--agent", "shop").ok().stdout.split()[0]
    lines = shop("threads", "show", thread).ok().stdout.splitlines()
    assert lines[0].endswith(f"on revision {revision}")
    assert 'call     [general-purpose] search {"query": "x"}' in lines
    assert [line for line in lines if line.startswith("approved")] == [
        "approved send {} by on-call"
    ]
    document = shop("threads", "show", thread, "--json").ok().json
    assert document["usage"]["input_tokens"] == 100 * len(model.asks)


@pytest.mark.parametrize("kind", CAN_CANCEL)
def test_a_loop_is_cancelled_and_its_thread_stays_usable(open_shop, kind, model):
    shop = open_shop(kind)
    waiting = shop.ask("Send.")
    thread, run = shop.loop()
    assert shop("threads", "cancel", "--dir", shop.root, "--json").ok().json["cancelled"] == [
        thread
    ]
    assert run.result(60).error_code == "cancelled"
    assert "Nothing was running" in shop("threads", "cancel", thread).ok().stdout
    assert shop("run", "--thread", thread, "Hi").ok().stdout == "Hello.\n"
    assert shop("threads", "cancel", waiting, "--json").ok().json["cancelled"] == [waiting]
    assert {listed["status"] for listed in shop.listed()} == {"idle"}


@pytest.mark.parametrize("kind", ["local", FLEET])
def test_deleting_cancels_first(open_shop, kind):
    shop = open_shop(kind)
    kept = shop.ask("Hi")
    thread, run = shop.loop()
    assert "--yes" in shop("threads", "delete", thread).exits(4).stderr
    shop("threads", "delete", thread, "--yes").ok()
    run.result(60)
    shop("threads", "delete", thread, "--yes").exits(1)
    old = ("threads", "delete", "--agent", "shop", "--yes", "--json", "--older-than")
    assert shop(*old, "1d").ok().json["deleted"] == []
    assert shop(*old, "0s").ok().json["deleted"] == [kept]
    thread, run = shop.loop()
    assert shop("agents", "delete", "shop", "--yes", "--json").ok().json["cancelled"] == [thread]
    run.result(60)


@pytest.mark.parametrize("kind", ["local", SERVED])
def test_a_paused_agent_takes_no_runs_and_has_no_drift(open_shop, kind):
    shop = open_shop(kind)
    thread, run = shop.loop()
    assert shop("agents", "pause", "shop", "--json").ok().json["cancelled"] == [thread]
    run.result(60)
    error = shop("run", "--agent", "shop", "Hi", "--json").exits(1).json["error"]
    assert error["code"] == "agent_paused" and "dago agents resume" in error["hint"]
    shop("plan", "--check", "--dir", shop.root).ok()
    assert "shop: deployed, paused" in shop("status", "--agent", "shop").ok().stdout
    shop("agents", "resume", "--dir", shop.root).ok()
    shop("run", "--agent", "shop", "Hi").ok()


def test_following_and_watching_print_each_thing_once(open_shop, mcp):
    shop = open_shop("local")
    changes = watch_threads(shop.workspace.threads, ThreadQuery())
    thread, run = shop.loop()
    assert [[t.status for t in next(changes)] for _ in range(2)] == [["running"], []]
    Task(lambda: until(lambda: len(mcp.calls) > 5) and shop.workspace.threads.cancel(thread))
    followed = shop("threads", "show", thread, "--follow").ok().stdout
    run.result(60)
    assert followed == shop("threads", "show", thread).ok().stdout
    assert [t.status for t in next(changes)] == ["idle"]


def test_a_watched_list_goes_on_until_it_is_interrupted(open_shop, monkeypatch):
    shop = open_shop("local")
    thread = shop.ask("Send.")
    meanwhile = [lambda: shop.workspace.threads.cancel(thread), lambda: None]

    def sleep(seconds):
        if not meanwhile:
            raise KeyboardInterrupt
        meanwhile.pop()()

    monkeypatch.setattr("dago_cli.ops.threads.sleep", sleep)
    rows = shop("threads", "list", "--all", "--watch").exits(130).stdout.splitlines()
    assert [row.split("\t")[2] for row in rows] == ["paused", "idle"]
    shop("threads", "list", "--all", "--watch", "--json").exits(2)


def test_a_result_that_is_no_text_is_named(open_shop, model, mcp):
    shop = open_shop("local")
    picture = {"type": "image", "data": "AAAA", "mimeType": "image/png"}
    mcp.set_tool("search", result={"content": [picture]})
    model.play(call("search"), "Seen.")
    assert "search: [image/png]" in shop("threads", "show", shop.ask("Look.")).ok().stdout


@pytest.mark.parametrize("kind", ["local", FLEET])
def test_a_long_list_is_read_page_by_page(open_shop, kind, monkeypatch):
    shop = open_shop(kind)
    paused = shop.ask("Send.")
    made = [shop.workspace.runs.create_thread(shop.id, test=bool(n % 2)) for n in range(5)]
    for name in ("ops.threads.PAGE", "providers.langsmith.threads.PAGE_SIZE", "deploy.status._FEW"):
        monkeypatch.setattr(f"dago_cli.{name}", 2)
    found = find_threads(shop.workspace.threads, ThreadQuery(tests=True))
    assert [thread.id for thread in found] == [*made[::-1], paused]
    assert read_activity(shop.workspace, shop.id, pytest.fail).threads["paused"] == 1


@pytest.mark.slow
@pytest.mark.parametrize("status", [403, 405])
def test_what_fleet_will_not_do_stops_neither_status_nor_a_delete(open_shop, served, status):
    shop = open_shop("fleet")
    thread, run = shop.loop()
    faults.at(served, lambda r: r.route.endswith("/a2a"), faults.answer(status), times=-1)
    error = shop("threads", "cancel", thread, "--json").exits(1).json["error"]
    assert (error["code"], "fleet-agents:invoke" in error["hint"]) == ("unsupported", True)
    assert "dago threads cancel" in shop("agents", "pause", "shop").exits(1).stderr
    assert "dago threads show" in shop("usage", "--all").exits(1).stderr
    faults.at(served, lambda r: r.route == "/threads", faults.answer(status), times=-1)
    said = shop("status", "--dir", shop.root).ok()
    assert "threads" not in said.stdout and "Warning" not in said.stderr
    assert "may go on" in shop("agents", "delete", "shop", "--yes").ok().stderr
    run.result(60)


@pytest.mark.slow
def test_a_thread_too_large_for_fleet_to_send_is_still_cancelled(open_shop, served):
    shop = open_shop("fleet")
    thread, run = shop.loop()
    reads = lambda r: (r.method, r.route) == ("GET", f"/threads/{thread}")  # noqa: E731
    faults.at(served, reads, faults.answer(422), times=-1)
    assert "too large" in shop("threads", "show", thread).exits(1).stderr
    shop("threads", "cancel", thread).ok()
    assert run.result(60).error_code == "cancelled"


@pytest.mark.slow
def test_a_cancel_that_fleet_ignores_is_an_error(open_shop, served, monkeypatch):
    shop = open_shop("fleet")
    thread, run = shop.loop()
    monkeypatch.setattr("dago_cli.providers.langsmith.threads.STOP_SECONDS", 0)

    def of_no_task(request, forward):
        return forward(dataclasses.replace(request, body=request.body | {"params": {"id": "x"}}))

    faults.at(served, lambda r: (r.body or {}).get("method") == "CancelTask", of_no_task)
    assert "still running" in shop("threads", "cancel", thread).exits(1).stderr
    shop("threads", "cancel", thread).ok()
    run.result(60)


@pytest.mark.slow
def test_ctrl_c_on_a_remote_run_says_how_to_stop_it(open_shop, monkeypatch):
    shop = open_shop("served")

    def interrupt(screen, event):
        raise KeyboardInterrupt

    monkeypatch.setattr("dago_cli.ui.chat.Screen.show", interrupt)
    said = shop("run", "--agent", "shop", "Loop.").exits(130).stderr
    assert "goes on" in said
    assert "Cancelled 1 thread" in shop(*said.splitlines()[-1].split()[1:]).ok().stdout


def test_the_python_api(open_shop):
    shop = open_shop("local")
    thread, _ = shop.ask("Send."), shop.ask("Hi")
    [found] = dago_cli.list_threads(shop.workspace, agent="shop", status="paused")
    assert (found.id, found.waiting[0].name) == (thread, "send")
    kinds = [entry.kind for entry in dago_cli.read_thread(shop.workspace, thread).entries]
    assert kinds == ["prompt", "call"]
    assert [dago_cli.cancel_thread(shop.workspace, thread) for _ in range(2)] == [True, False]
    with pytest.raises(dago_cli.DagoError, match="running, paused"):
        dago_cli.list_threads(shop.workspace, status="busy")


@pytest.mark.parametrize(
    ("args", "code", "said"),
    [
        ("threads list", 2, "--agent"),
        ("threads list --all --since soon", 2, "24h"),
        ("threads list --all --agent a", 2, "cannot be used"),
        ("threads list --all --env prdo", 1, "no project"),
        ("threads show nothing", 1, "no thread"),
        ("threads cancel nothing", 1, "no thread"),
        ("threads delete --all", 2, "--older-than"),
        ("agents pause nobody", 1, "No agent"),
    ],
)
def test_wrong_input(dago, args, code, said):
    assert said in dago(*args.split(), "-w", "local").exits(code).stderr
