"""Events, from their cause to a receiver that checks them with the Standard Webhooks library."""

import json
import threading
from contextlib import closing

import pytest
from standardwebhooks import Webhook

from dago_cli.ops.conversation import Conversation
from dago_cli.service import webhooks
from dago_cli.service.engine.deliveries import SENDERS, WAITS, Deliveries
from dago_cli.service.store import events
from dago_cli.service.store.location import open_database
from dago_cli.service.store.sealing import Sealer
from dago_cli.service.store.webhooks import WebhookStore
from tests.support.model_server import Failure, call
from tests.support.receiver import Receiver
from tests.support.running import add_agent, gated_tools
from tests.support.waiting import until


@pytest.fixture
def receiver():
    with Receiver() as receiver:
        yield receiver


@pytest.fixture
def store(home, location):
    with closing(open_database(location)) as database:
        yield WebhookStore(database, Sealer([]))


class Replica:
    """The part of a server that delivers."""

    def __init__(self, store, allowed_hosts=()):
        self.store, self.log = store, []
        self.deliveries = Deliveries(store, allowed_hosts, self._log, threading.Event())

    def _log(self, event, **fields):
        self.log.append({"event": event, **fields})

    def send_all(self):
        """Try each delivery once, whenever it is due."""
        with self.store.database.write() as db:
            db.execute("UPDATE deliveries SET due_at = ''")
        self.deliveries.send_due()
        wait_for_senders()


def wait_for_senders():
    for thread in threading.enumerate():
        if thread.name == "dago-webhook":
            thread.join()


def emit(store, number=1, kind="run.completed", **data):
    with store.database.write() as db:
        for _ in range(number):
            events.emit(db, kind, {"agent_id": "a", "thread_id": "t", **data})


def waiting(store):
    return [webhook.waiting for webhook in store.all()]


def serve(workspace):
    with workspace.database.write() as db:
        db.execute("INSERT INTO replicas VALUES ('a-server', 0, '')")


@pytest.mark.slow
def test_each_end_of_a_run_is_told_without_its_content(dago, local, model, mcp, receiver):
    secret = dago("admin", "webhook", "add", receiver.url, "--json").ok().json["secret"]
    agent, store = add_agent(local, gated_tools(mcp)), WebhookStore(local.database, Sealer([]))
    Conversation.start(local.runs, agent).say("Nothing serves the workspace.")
    serve(local)
    Conversation.start(local.runs, agent, test=True).say("A check.")
    assert waiting(store) == [0]

    model.play(call("send", query="PLANTED"), "PLANTED")
    talk = Conversation.start(local.runs, agent)
    pause_id = talk.say("PLANTED").pause_id
    talk.decide(True)
    model.play(Failure("PLANTED", 400))
    assert "PLANTED" in talk.say("Again.").error.message
    Replica(store).send_all()

    told = [Webhook(secret).verify(post.body, post.headers) for post in receiver.posts]
    paused, completed, failed = sorted(told, key=lambda event: event["timestamp"])
    assert [e["type"] for e in (paused, completed, failed)] == [*events.EVENT_TYPES[:3]]
    assert (paused["data"]["tools"], paused["data"]["pause_id"]) == (["send"], pause_id)
    assert (failed["data"]["code"], failed["data"]["agent"]) == ("run_failed", "helper")
    assert {event["data"]["thread_id"] for event in told} == {talk.thread_id}
    assert "PLANTED" not in str(receiver.posts) and waiting(store) == [0]


def test_an_event_stands_or_falls_with_its_cause(store, receiver):
    store.add(receiver.url, (), "standard")
    store.add(receiver.url, ["run.paused"], "standard")
    with pytest.raises(ZeroDivisionError), store.database.write():
        emit(store)
        raise ZeroDivisionError
    assert waiting(store) == [0, 0]
    emit(store)
    assert waiting(store) == [1, 0]


@pytest.mark.parametrize("status", [500, 307])
def test_an_event_keeps_its_id_until_it_is_taken(store, receiver, status):
    _, secret = store.add(receiver.url, (), "standard")
    replica, receiver.status = Replica(store), status
    emit(store)
    replica.send_all()
    replica.send_all()
    assert store.all()[0].error == f"The receiver answered HTTP {status}."
    assert [line["retry_in"] for line in replica.log] == [1, 2]
    receiver.status = 200
    replica.send_all()
    assert len({(post.path, post.headers["webhook-id"]) for post in receiver.posts}) == 1
    assert len([Webhook(secret.value).verify(p.body, p.headers) for p in receiver.posts]) == 3
    assert (store.all()[0].error, waiting(store)) == (None, [0])


def test_tries_end_after_a_day(store, receiver):
    store.add(receiver.url, (), "standard")
    replica, receiver.status = Replica(store), 503
    emit(store)
    with store.database.write() as db:
        db.execute("UPDATE deliveries SET tries = ?", (len(WAITS) - 1,))
    replica.send_all()
    assert waiting(store) == [1] and sum(WAITS) > 86_400
    replica.send_all()
    assert waiting(store) == [0]


def test_a_slow_receiver_holds_up_no_other_and_replicas_share_the_work(store, receiver):
    with Receiver() as slow:
        slow.answering.clear()
        for each in (slow, receiver):
            store.add(each.url, (), "standard")
        emit(store, 2 * SENDERS + 2)
        for replica in (Replica(store), Replica(store)):
            replica.deliveries.send_due()
        until(lambda: waiting(store) == [2 * SENDERS + 2, 0])
        slow.answering.set()
        wait_for_senders()
    assert len(slow.posts) == len(receiver.posts) == 2 * SENDERS + 2


def test_a_silent_receiver_is_given_up_on(dago, home, receiver, monkeypatch):
    monkeypatch.setattr(webhooks, "TIME_LIMIT", 0.05)
    receiver.answering.clear()
    added = dago("admin", "webhook", "add", receiver.url, "--json").ok().json
    assert "no answer" in dago("admin", "webhook", "test", added["id"]).exits(1).stderr


def test_gone_switches_it_off_until_a_test_arrives(dago, local, receiver):
    store = WebhookStore(local.database, Sealer([]))
    webhook, secret = store.add(receiver.url, (), "standard")
    receiver.status = 410
    emit(store)
    Replica(store).send_all()
    emit(store)
    assert dago("admin", "webhook", "list").ok().stdout.split()[-2:] == ["off", "0"]
    receiver.status = 204
    dago("admin", "webhook", "test", webhook.id).ok()
    post = receiver.posts[-1]
    assert Webhook(secret.value).verify(post.body, post.headers)["type"] == "webhook.test"
    emit(store)
    assert waiting(store) == [1]
    dago("admin", "webhook", "remove", webhook.id, terminal=True, input="n\n").exits(4)
    dago("admin", "webhook", "remove", webhook.id).ok()
    dago("admin", "webhook", "remove", webhook.id, "--yes").exits(1)
    assert store.take(webhook.id, 1) is None


def test_the_address_rules_of_mcp_servers_hold(dago, local, receiver):
    for url in (receiver.url.replace("//", "//me:T0KEN@"), receiver.url.replace("http", "ftp")):
        assert "T0KEN" not in dago("admin", "webhook", "add", url).exits(2).stderr
    store = WebhookStore(local.database, Sealer([]))
    store.add(receiver.url, (), "standard")
    emit(store)
    Replica(store, allowed_hosts=["localhost"]).send_all()
    assert not receiver.posts and "--mcp-allow" in store.all()[0].error


def test_slack_gets_one_line_in_which_a_name_is_only_text(local, receiver):
    store = WebhookStore(local.database, Sealer([]))
    store.add(receiver.url, (), "slack")
    agent = add_agent(local, name="<!channel> *a*\n& b")
    emit(store, kind="run.paused", agent_id=agent, tools=["<@U1>", "pay", "pay"])
    Replica(store).send_all()
    (message,) = receiver.events
    assert not message["mrkdwn"] and message["text"] == (
        "&lt;!channel&gt; *a* &amp; b waits for approval to call &lt;@U1&gt;, pay. "
        "See: dago threads show t"
    )
    for kind in events.EVENT_TYPES:
        emit(store, kind=kind, tools=[], code="cut_off", limit="daily_cost", reason="Why.")
    Replica(store).send_all()
    assert len({event["text"] for event in receiver.events[1:]}) == len(events.EVENT_TYPES)


def test_url_and_secret_stay_sealed_through_a_restore_and_a_new_key(
    dago, local, receiver, tmp_path, monkeypatch
):
    added = dago("admin", "webhook", "add", receiver.url, "--json").ok().json
    dago("admin", "backup", tmp_path / "backup").ok()
    monkeypatch.setenv("DAGO_DATA_DIR", str(tmp_path / "restored"))
    monkeypatch.setenv("DAGO_SECRET_KEY", "a" * 32)
    dago("admin", "restore", tmp_path / "backup").ok()
    stored = b"".join(path.read_bytes() for path in (tmp_path / "restored").glob("*.db*"))
    assert added["id"].encode() in stored and b"T0KEN" not in stored and b"whsec_" not in stored

    monkeypatch.setenv("DAGO_SECRET_KEY", "b" * 32)
    assert added["id"] in dago("admin", "rotate-secret").exits(1).stderr
    monkeypatch.setenv("DAGO_OTHER_SECRET_KEY", "a" * 32)
    dago("admin", "rotate-secret").ok()
    monkeypatch.delenv("DAGO_OTHER_SECRET_KEY")
    dago("admin", "webhook", "test", added["id"]).ok()
    Webhook(added["secret"]).verify(receiver.posts[0].body, receiver.posts[0].headers)
    shown = [
        dago("admin", *words, "--json").ok().json for words in (["audit"], ["webhook", "list"])
    ]
    assert "T0KEN" not in json.dumps([added, shown]) and "whsec_" not in json.dumps(shown)

    monkeypatch.setenv("DAGO_SECRET_KEY", "c" * 32)
    assert added["id"] in dago("admin", "rotate-secret", "--drop-unreadable").ok().stderr
    assert dago("admin", "webhook", "list", "--json").ok().json["webhooks"] == []
