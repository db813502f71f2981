"""schedules.toml on Claude's deployments, each of which pins a version of the agent."""

import hashlib

import pytest

from tests.support import faults
from tests.support.claude.deployments import fail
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


OUTCOME = {
    "type": "user.define_outcome",
    "description": "A digest.",
    "rubric": {"type": "text", "content": "It names every ticket."},
}


def move_in_the_console(service, digest):
    """Give the schedule an environment, a second vault and an outcome of someone's own."""
    place = {"name": "ours", "config": {"type": "self_hosted"}}
    vault = service.call("POST", "/vaults", {"display_name": "ours"})
    added = {
        "environment_id": service.call("POST", "/environments", place)["id"],
        "vault_ids": [*digest["vault_ids"], vault["id"]],
        "initial_events": [*digest["initial_events"], OUTCOME],
    }
    service.call("POST", f"/deployments/{digest['id']}", added)
    return added


def test_a_change_keeps_what_someone_gave_the_schedule(dago, service, project, digest):
    added = move_in_the_console(service, digest)
    write_files(project, toml(cron="0 9 * * *"))
    dago("deploy").ok()
    assert digest["schedule"]["expression"] == "0 9 * * *"
    assert {key: digest[key] for key in added} == added
    write_files(project, toml("Be brief.", "0 9 * * *"))
    dago("deploy").ok()
    said, outcome = digest["initial_events"]
    assert (said["content"], outcome) == ([{"type": "text", "text": "Be brief."}], OUTCOME)
    assert digest["environment_id"] == added["environment_id"]
    assert digest["vault_ids"] == added["vault_ids"]


@pytest.mark.parametrize("kind", ["environment", "vault"])
def test_one_that_the_service_paused_is_mended_by_a_deploy(dago, service, project, digest, kind):
    (gone,) = getattr(service.state, f"{kind}s").values()
    service.state.archive(gone)
    fail(digest, f"{kind}_archived_error")
    assert f"{kind} archived" in dago("schedules", "list").ok().stdout
    assert f"The service paused it: {kind} archived" in dago("plan", "--check").exits(3).stdout
    dago("pull").ok()
    assert (project / "schedules.toml").read_text() == toml()["schedules.toml"]
    dago("deploy").ok()
    assert digest["status"] == "active"
    assert gone["id"] not in (digest["environment_id"], *digest["vault_ids"])
    dago("schedules", "run", "digest").ok()
    dago("plan", "--check").ok()


def test_an_edit_is_pulled_without_the_services_pause(dago, service, project, digest):
    digest["schedule"]["expression"] = "0 9 * * *"
    fail(digest, "skill_not_found_error")
    dago("deploy").exits(4)
    dago("pull").ok()
    assert (project / "schedules.toml").read_text() == toml(cron="0 9 * * *")["schedules.toml"]
    dago("deploy").ok()
    assert digest["status"] == "active"


def test_a_deploy_does_not_move_it_out_of_someones_environment(dago, service, project, digest):
    theirs = move_in_the_console(service, digest)["environment_id"]
    service.call("POST", f"/environments/{theirs}/archive")
    fail(digest, "environment_archived_error")
    service.requests.clear()
    assert "Give it another in the console" in dago("deploy").exits(1).stderr
    assert not service.writes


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
