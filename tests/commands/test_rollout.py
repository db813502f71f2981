"""`dago rollout`, in process and on a server, with no checkout."""

import pytest

from dago_cli.commands import rollout as rollout_command
from dago_cli.core.monitors import Monitor
from dago_cli.providers.dago.in_process import LocalWorkspace
from dago_cli.service import access
from dago_cli.service.agents import AgentService
from dago_cli.service.caller import IN_PROCESS
from dago_cli.service.monitoring.judge import count_refusal
from dago_cli.service.rollouts import RolloutService
from dago_cli.wire.values import dump
from tests.support.rollouts import deploying, start_rollout


@pytest.fixture(params=["local", pytest.param("served", marks=pytest.mark.slow)])
def service(request, home, monkeypatch):
    if request.param == "served":
        yield request.getfixturevalue("own_server").workspace
        return
    monkeypatch.setenv("DAGO_WORKSPACE", "local")
    with LocalWorkspace() as workspace:
        yield workspace


@pytest.fixture
def agent(service):
    return AgentService(service).create(deploying("Old.")).id


@pytest.fixture
def rollout(dago, agent):
    return lambda *words: dago("rollout", *words, "--agent", "helper")


def test_status_shows_both_sides_and_the_threads_that_failed(rollout, service, agent):
    assert rollout("status", "--json").ok().json["state"] == "none"
    assert rollout("abort", "--json").exits(4).json["error"]["code"] == "no_rollout"
    monitors = tuple(dump([Monitor("kind\x1b[2J", rubric="Kind.")]))
    revision = start_rollout(service, agent, deploying("New."), 100, monitors=monitors).revision
    with service.database.write() as db:
        thread = access.new_thread(db, IN_PROCESS, agent)
    count_refusal(service, thread, revision)
    status = rollout("status", "--json").ok().json
    assert (status["state"], status["revision"], status["share"]) == ("running", revision, 100)
    assert (status["candidate"]["failures"], status["live"]["runs"]) == (1, 0)
    assert status["failed_threads"] == [{"id": thread.id, "measures": ["failed runs"]}]
    text = rollout("status").ok().stdout
    assert "failed runs\t-\t1 of 1 (100%)\nfailed: kind\\x1b[2J, 20% sample\t-\t-\n" in text
    assert thread.id in text


def test_a_rollout_is_steered_and_ended_by_hand(rollout, service, agent):
    start_rollout(service, agent, deploying("Bad."), 10)
    assert rollout("set", "30", "--json").ok().json["share"] == 30
    rollout("set", "101").exits(2)
    assert rollout("abort", "--json").ok().json["state"] == "aborted"
    rollout("promote", "--yes").exits(4)
    revision = start_rollout(service, agent, deploying("Good."), 10).revision
    assert "--yes" in rollout("promote").exits(4).stderr
    assert rollout("promote", "--yes", "--json").ok().json["state"] == "promoted"
    assert AgentService(service).get(agent).revision == revision
    rollout("abort").exits(4)


def test_watching_ends_with_the_rollout(rollout, service, agent, monkeypatch):
    start_rollout(service, agent, deploying("New."))
    monkeypatch.setattr(
        rollout_command, "sleep", lambda _: RolloutService(service).abort(agent, "Enough.")
    )
    text = rollout("status", "--watch").ok().stdout
    assert text.index("Running: ") < text.index("Aborted: ") < text.index("Enough.")


def test_a_hosted_service_has_no_rollouts(dago, served):
    served.add_agent("helper")
    result = dago("rollout", "status", "--agent", "helper", "--json").exits(1)
    assert result.json["error"]["code"] == "unsupported"
