"""Candidates on the service: who reaches them, and how they end."""

import json
from datetime import UTC, datetime

import pytest

from dago_cli.core.errors import AuthError, ConflictError, NotFoundError, RefusedError
from dago_cli.core.schedules import Schedule
from dago_cli.providers.dago.in_process import LocalWorkspace
from dago_cli.service import access, retention
from dago_cli.service.agents import AgentService
from dago_cli.service.applications.forget_user import forget
from dago_cli.service.caller import IN_PROCESS, Caller, Rights
from dago_cli.service.engine.revisions import revision_for
from dago_cli.service.monitoring.judge import count_refusal
from dago_cli.service.rollouts import RolloutService
from dago_cli.service.schedules import ScheduleService
from dago_cli.service.store import backup
from dago_cli.service.store.keys import KeyStore
from dago_cli.service.store.sealing import Sealer
from dago_cli.service.store.webhooks import WebhookStore
from tests.support.rollouts import deploying, stage, start_rollout

SHOP = Caller("shop", "app", Rights(agents=("helper",)))
DAILY = Schedule(name="daily", cron="0 9 * * *", prompt="Report.")


@pytest.fixture
def service(location):
    with LocalWorkspace(location) as workspace:
        yield workspace


@pytest.fixture
def agent(service):
    return AgentService(service).create(deploying("Old."))


def new_thread(service, agent_id, caller=IN_PROCESS, **options):
    with service.database.write() as db:
        return access.new_thread(db, caller, agent_id, **options)


def revision_of(service, thread):
    return revision_for(service.store, thread)["id"]


def chosen_users(service, agent):
    users = map(str, range(60))
    return {u for u in users if new_thread(service, agent.id, SHOP.for_user(u)).on_candidate}


def test_users_keep_their_side_when_the_share_is_raised_and_are_drawn_anew_next_time(
    service, agent
):
    rollouts = RolloutService(service)
    start_rollout(service, agent.id, deploying("New."), share=30)
    first = chosen_users(service, agent)
    rollouts.set_share(agent.id, 70)
    more = chosen_users(service, agent)
    assert set() < first < more and len(more) < 60
    rollouts.abort(agent.id, "Enough.")
    start_rollout(service, agent.id, deploying("New."), share=70)
    assert chosen_users(service, agent) != more


def test_a_thread_keeps_its_side_until_the_rollout_ends(service, agent):
    rollouts, earlier = RolloutService(service), new_thread(service, agent.id)
    candidate = start_rollout(service, agent.id, deploying("New."), share=100).revision
    chosen, test = new_thread(service, agent.id), new_thread(service, agent.id, test=True)
    rollouts.set_share(agent.id, 0)
    other = new_thread(service, agent.id)
    picked = [revision_for(service.store, thread) for thread in (chosen, other, earlier, test)]
    assert [(each["id"], each.get("rollout")) for each in picked] == [
        (candidate, candidate),
        (agent.revision, candidate),
        (agent.revision, None),
        (agent.revision, None),
    ]
    rollouts.abort(agent.id, "Worse.")
    assert revision_for(service.store, chosen) == picked[2]
    assert AgentService(service).get(agent.id).fingerprint == agent.fingerprint


@pytest.mark.parametrize(("end", "state"), [("promote", "promoted"), ("abort", "aborted")])
def test_a_rollout_ends_once_and_says_why(service, agent, end, state):
    WebhookStore(service.database, Sealer([])).add("http://127.0.0.1:9/", (), "standard")
    rollouts = RolloutService(service)
    revision = start_rollout(service, agent.id, deploying("New.", schedules=(DAILY,))).revision
    assert not ScheduleService(service).list(agent.id)
    for reason in ("Because.", "Again."):
        ended = getattr(rollouts, end)(agent.id, reason, revision)
    assert (ended.state, ended.reason) == (state, "Because.")
    with pytest.raises(RefusedError):
        getattr(rollouts, "abort" if end == "promote" else "promote")(agent.id, "No.", revision)
    with service.database.read() as db:
        (event,) = [json.loads(text) for (text,) in db.execute("SELECT event FROM deliveries")]
    assert (event["type"], event["data"]["reason"]) == (f"rollout.{state}", "Because.")
    now = AgentService(service).get(agent.id)
    expected = (revision, [DAILY]) if end == "promote" else (agent.revision, [])
    assert (now.revision, [live.schedule for live in now.schedules]) == expected


def test_a_running_rollout_keeps_out_every_other_change(service, agent):
    agents, waiting = AgentService(service), stage(service, agent.id, deploying("Other."))
    start_rollout(service, agent.id, deploying("New."))
    for change in (
        lambda: agents.update(agent.id, agent.fingerprint, deploying("Third.")),
        lambda: stage(service, agent.id, deploying("Third.")),
        lambda: RolloutService(service).release(agent.id, waiting.revision),
    ):
        with pytest.raises(RefusedError, match="being rolled out"):
            change()


def test_a_candidate_cannot_replace_what_was_deployed_after_it(service, agent):
    staged = stage(service, agent.id, deploying("Checked."))
    later = AgentService(service).update(agent.id, agent.fingerprint, deploying("Later."))
    with pytest.raises(ConflictError):
        RolloutService(service).release(agent.id, staged.revision, 1)
    assert AgentService(service).get(agent.id).revision == later.revision


def test_only_a_check_by_a_deploy_key_reaches_a_first_candidate(service):
    staged = stage(service, None, deploying("First."))
    agent_id, revision = staged.agent_id, staged.revision
    with service.database.read() as db:
        assert (access.agents_for(db, SHOP), AgentService(service).list()) == ([], ())
    for caller in (SHOP, IN_PROCESS):
        with pytest.raises(NotFoundError):
            new_thread(service, agent_id, caller)
    with pytest.raises(AuthError):
        new_thread(service, agent_id, Caller("ops", "run"), candidate=revision)
    assert revision_of(service, new_thread(service, agent_id, candidate=revision)) == revision

    RolloutService(service).release(agent_id, revision, 2)
    (live,) = AgentService(service).list()
    assert (live.id, live.revision, live.deploys[0].verification) == (agent_id, revision, "passed")


def test_a_rollout_goes_on_after_a_user_is_forgotten_and_a_backup_is_restored(
    service, agent, tmp_path
):
    KeyStore(service.database).add("shop", "run")
    revision = start_rollout(service, agent.id, deploying("New."), share=100).revision
    threads = [new_thread(service, agent.id, SHOP.for_user(user)) for user in "aab"]
    for thread in threads:
        count_refusal(service, thread, revision)
    forget(service.database, "shop", "a")
    before = service.rollouts.status(agent.id)
    assert [each.id for each in before.failed_threads] == [threads[2].id]
    backup.back_up(service.database, tmp_path / "backup")
    with LocalWorkspace(tmp_path / "restored.db") as restored:
        backup.restore(restored.database, tmp_path / "backup", Sealer([]))
        assert restored.rollouts.status(agent.id) == before
        assert revision_of(restored, threads[2]) == revision
        restored.rollouts.promote(agent.id)
        assert AgentService(restored).get(agent.id).revision == revision


def test_retention_takes_the_files_of_candidates_that_are_over(service, agent):
    rollouts = RolloutService(service)
    stage(service, None, deploying("Never live.", name="other"))
    stage(service, agent.id, deploying("Killed."))
    for prompt, end in (("Promoted.", rollouts.promote), ("Aborted.", rollouts.abort)):
        start_rollout(service, agent.id, deploying(prompt))
        end(agent.id, "So.")
    running = start_rollout(service, agent.id, deploying("Running."))
    history = AgentService(service).history(agent.id)
    list(retention.trim(service.database, datetime.max.replace(tzinfo=UTC)))
    with service.database.read() as db:
        kept = {bytes(content) for (content,) in db.execute("SELECT content FROM blobs")}
        assert [row[0] for row in db.execute("SELECT id FROM agents")] == [agent.id]
    assert {text for text in kept if text.endswith(b".")} == {b"Old.", b"Promoted.", b"Running."}
    assert AgentService(service).history(agent.id) == history
    rollouts.promote(agent.id, "So.")
    assert AgentService(service).get(agent.id).revision == running.revision
