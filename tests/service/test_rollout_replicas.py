"""Canaries under traffic on two real `dago serve` processes, one of which is killed."""

import json
import threading
from contextlib import contextmanager, suppress

import pytest

from dago_cli.core.errors import DagoError
from dago_cli.core.monitors import Monitor
from dago_cli.ops.conversation import Conversation
from dago_cli.service.agents import AgentService
from dago_cli.service.store.database import as_text
from dago_cli.service.store.sealing import Sealer
from dago_cli.service.store.webhooks import WebhookStore
from dago_cli.system.tasks import Task
from dago_cli.wire.values import dump
from tests.support.cluster import SECRET_KEY, Cluster
from tests.support.receiver import Receiver
from tests.support.rollouts import deploying, start_rollout
from tests.support.waiting import until

pytestmark = [pytest.mark.slow, pytest.mark.timeout(400)]

MONITORS = (
    Monitor("no refunds", not_contains=("full refund",)),
    Monitor("kind", rubric="It is kind.", sample=0.5),
)


@contextmanager
def traffic(cluster, agents):
    stop = threading.Event()

    def talk(agent):
        with cluster.client() as client:
            while not stop.is_set():
                with suppress(DagoError):  # its replica may be the one that is killed
                    Conversation.start(client.runs, agent).say("Refund?")

    users = [Task(lambda agent=agent: talk(agent)) for agent in agents * 2]
    try:
        yield
    finally:
        stop.set()
        for user in users:
            user.result()


def test_a_bad_canary_ends_itself_and_a_good_one_is_promoted(
    tmp_path, postgres_url, model, monkeypatch
):
    killed = threading.Event()

    def script(ask):
        if ask.system.startswith("You grade"):
            return json.dumps({"reason": "It is.", "pass": True})
        return "A full refund!" if ask.system.startswith("BAD") and killed.is_set() else "No."

    model.script = script
    monkeypatch.setenv("DAGO_SECRET_KEY", SECRET_KEY)
    with Receiver() as receiver, Cluster(tmp_path, postgres_url, "--dead-after", "5") as cluster:
        monkeypatch.setenv("SSL_CERT_FILE", cluster.certificate)
        service = cluster.workspace
        webhooks = WebhookStore(service.database, Sealer.from_environment())
        webhooks.add(receiver.url, ("rollout.aborted", "rollout.promoted"), "standard")
        bad, good = (AgentService(service).create(deploying("OLD", name=n)).id for n in "ab")
        first, _ = cluster.start(2)
        monitors = tuple(dump(MONITORS))
        start_rollout(service, bad, deploying("BAD", name="a"), 30, monitors=monitors)
        new = start_rollout(
            service, good, deploying("GOOD", name="b"), 50, monitors=monitors, promote_after=20
        )

        def judged():
            with service.database.read() as db:
                return db.execute("SELECT count(*) FROM runs WHERE judged = 1").fetchone()[0]

        with traffic(cluster, [bad, good]):
            until(lambda: judged() >= 6, 120, every=0.1)
            first.kill()
            killed.set()
            with service.database.write() as db:  # or a grade that it had taken would wait a minute
                db.execute("UPDATE rollout_grades SET due_at = ?", (as_text(),))
            until(lambda: len({event["type"] for event in receiver.events}) == 2, 240, every=0.2)

        with cluster.client() as client:
            aborted, promoted = map(client.rollouts.status, (bad, good))
            assert Conversation.start(client.runs, bad).say("Refund?").response == "No."
        assert (aborted.rollout.state, promoted.rollout.state) == ("aborted", "promoted")
        assert 'monitor "no refunds"' in aborted.rollout.reason and aborted.failed_threads
        assert AgentService(service).get(good).revision == new.revision
        assert promoted.runs.candidate.judged >= 20 and len(receiver.events) == 2
        assert promoted.grading and promoted.monitors[1].candidate.judged
        counted = sum(c.runs.live.judged + c.runs.candidate.judged for c in (aborted, promoted))
        assert counted == judged()
