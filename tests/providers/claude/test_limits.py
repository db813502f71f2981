"""`limits` on Claude, where `max_cost` is the budget of sessions and schedules."""

import pytest

from tests.support.claude.turns import CENTS
from tests.support.projects import edit_agent, write_files

pytestmark = pytest.mark.slow

SCHEDULE = '[[schedule]]\nname = "digest"\ncron = "0 8 * * *"\nprompt = "Sum up."\n'


def cents(resource):
    return resource.get("budget") and resource["budget"]["max_list_cost"]["amount"]


def test_a_run_ends_at_max_cost(dago, service, project):
    edit_agent(project, limits={"max_cost": 2 * CENTS / 100})
    dago("deploy").ok()
    dago("plan", "--check").ok()
    service.script(["One.", "Two.", "Three."])
    result = dago("run", "Go.", "--json").exits(124).json
    assert (result["error"]["code"], result["response"]) == ("max_cost", "Two.")


def test_a_schedules_budget_follows_deploys_and_rollbacks(dago, service, project):
    write_files(project, {"schedules.toml": SCHEDULE})
    edit_agent(project, limits={"max_cost": 0.29})
    dago("deploy").ok()
    (digest,) = service.state.deployments.values()
    thread_id = dago("schedules", "run", "digest", "--json").ok().json["thread_id"]
    assert cents(service.state.sessions[thread_id].json) == "29"
    for limits, budget in (({"max_cost": 3}, "300"), (None, None)):
        edit_agent(project, limits=limits)
        assert "limits.max_cost" in dago("plan", "--json").ok().json["risks"][0]
        dago("deploy", "--yes").ok()
        assert cents(digest) == budget
    dago("rollback", "--yes").ok()
    assert cents(digest) == "300"


@pytest.mark.parametrize("limits", [None, {"max_cost": 20}])
def test_a_budget_from_the_console_stays(dago, service, project, limits):
    edit_agent(write_files(project, {"schedules.toml": SCHEDULE}), limits=limits)
    dago("deploy").ok()
    (digest,) = service.state.deployments.values()
    digest["budget"] = {"type": "limit", "max_list_cost": {"amount": "7", "currency": "USD"}}
    write_files(project, {"AGENTS.md": "Two.\n", "schedules.toml": SCHEDULE.replace("8", "9")})
    dago("deploy").ok()
    assert cents(digest) == "7"


def test_an_archived_agents_schedule_is_no_outside_edit(dago, service, project):
    write_files(project, {"schedules.toml": SCHEDULE})
    dago("deploy").ok()
    dago("agents", "delete", "helper", "--yes").ok()
    assert "--reset" in dago("deploy").exits(1).stderr
    dago("pull")
    assert (project / "schedules.toml").read_text() == SCHEDULE


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"limits": {"max_steps": 9}}, "cannot enforce `limits.max_steps`"),
        ({"limits": {"max_seconds": 9}}, "cannot enforce `limits.max_seconds`"),
        ({"limits": {"daily_cost": 9}}, "cannot enforce `limits.daily_cost`"),
        ({"limits": {"max_cost": 0.004}}, "whole cents"),
        ({"limits": {"max_cost": 1}, "model": "anthropic:home-made"}, "price of"),
    ],
)
def test_what_would_not_hold_is_refused_before_any_write(dago, service, project, settings, words):
    edit_agent(project, **settings)
    assert words in dago("deploy").exits(1).stderr
    assert not service.writes
