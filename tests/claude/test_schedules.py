"""schedules.toml on Claude's deployments, each of which pins a version of the agent."""

import hashlib

import pytest

from tests.support import faults
from tests.support.claude.projects import FILES, MODEL, is_post
from tests.support.projects import make_project, write_files

pytestmark = pytest.mark.slow


def toml(prompt="Sum up.", cron="0 8 * * 1-5"):
    entry = f'[[schedule]]\nname = "digest"\ncron = "{cron}"\nprompt = "{prompt}"\n'
    return {"schedules.toml": entry}


@pytest.fixture
def digest(dago, service, project, agent):
    """The deployment of the project's one schedule."""
    write_files(project, toml())
    dago("deploy").ok()
    service.requests.clear()
    (deployment,) = service.state.deployments.values()
    return deployment


def test_a_schedule_runs_the_agents_latest_deploy(dago, service, project, agent, digest):
    assert dago("deploy", "--json").ok().json["changed"] is False and not service.writes
    write_files(project, {"AGENTS.md": "Two.\n"})
    dago("deploy").ok()
    assert digest["agent"]["version"] == agent["version"]
    assert "0 8 * * 1-5" in dago("schedules", "list").ok().stdout
    thread_id = dago("schedules", "run", "digest", "--json").ok().json["thread_id"]
    session = service.state.sessions[thread_id].json
    assert (session["agent"]["system"], session["vault_ids"]) == ("Two.\n", [*service.state.vaults])
    assert "You said: Sum up." in dago("threads", "show", thread_id).ok().stdout


def test_a_deploy_that_stopped_before_moving_it_is_finished(dago, service, project, agent, digest):
    write_files(project, {"AGENTS.md": "Two.\n"})
    faults.at(service, is_post(f"/deployments/{digest['id']}"), faults.answer(400))
    dago("deploy").exits(1)
    dago("plan", "--check").exits(3)
    dago("deploy").ok()
    assert digest["agent"]["version"] == agent["version"]


def test_a_dropped_one_is_paused_and_a_rollback_revives_it(dago, service, project, agent, digest):
    write_files(project, {"schedules.toml": None})
    dago("deploy").ok()
    assert (digest["status"], digest["archived_at"]) == ("paused", None)
    dago("plan", "--check").ok()
    dago("rollback", "--yes").ok()
    assert (digest["status"], digest["agent"]["version"]) == ("active", agent["version"])
    assert len(service.state.deployments) == 1


def test_an_edit_is_drift_and_can_be_pulled(dago, service, project, digest):
    service.call("POST", f"/deployments/{digest['id']}/pause")
    dago("deploy").exits(4)
    dago("pull").ok()
    assert "enabled = false" in (project / "schedules.toml").read_text()
    dago("deploy").ok()
    assert digest["status"] == "paused"


def test_someone_elses_schedule_stays_behind_with_a_warning(dago, service, project, agent, digest):
    body = {key: digest[key] for key in ("agent", "environment_id", "initial_events")}
    theirs = service.call("POST", "/deployments", body | {"name": "theirs"})
    write_files(project, {"AGENTS.md": "Two.\n"})
    assert theirs["id"] in dago("deploy").ok().stderr
    assert service.state.deployments[theirs["id"]] == theirs


def test_a_lost_reply_leaves_one_schedule(dago, service, project):
    write_files(project, toml())
    faults.at(service, is_post("/deployments"), faults.drop_reply)
    dago("deploy").ok()
    assert len(service.state.deployments) == 1
    dago("plan", "--check").ok()


def test_a_record_that_does_not_fit_is_refused_offline(dago, service, project):
    noise = "".join(hashlib.sha256(bytes([number])).hexdigest() for number in range(120))
    write_files(project, toml(noise))
    assert "too long" in dago("validate").exits(1).stderr
    write_files(project, toml(noise[:5000]))
    dago("deploy").ok()
    dago("plan", "--check").ok()


def test_many_agents_share_one_list_of_schedules(dago, service, tmp_path):
    for number in range(5):
        make_project(tmp_path / f"agent-{number}", FILES | toml(), model=MODEL)
    dago("deploy", "--all").ok()
    service.requests.clear()
    dago("deploy", "--all").ok()
    assert len(service.requests) <= 5 and not service.writes
