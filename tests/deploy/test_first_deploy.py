"""What a first deploy has to be told."""

import pytest

from tests.support.projects import write_files

pytestmark = pytest.mark.slow

LOCAL, STAGING = ("-w", "local"), ("-w", "local", "--env", "staging")
PROTECTED = "[env.production]\nprotected = true\n"
DIGEST = '[[schedule]]\nname = "digest"\ncron = "0 8 * * *"\nprompt = "Mail it."\n'


def refusal(dago, *args):
    """The error with which `plan` and `deploy` both refuse."""
    plan = dago("plan", "--check", "--json", *args).exits(4).json
    error = dago("deploy", "--yes", "--json", *args).exits(4).json["error"]
    assert [guard["code"] for guard in plan["guards"]] == [error["code"]]
    return error


def test_no_agent_is_created_without_env_where_one_is_protected(dago, project):
    write_files(project, {"dago.toml": PROTECTED})
    error = refusal(dago, *LOCAL)
    assert (error["code"], "one of: production" in error["hint"]) == ("env_required", True)
    for flags in (["--all"], ["--overwrite"], ["--break-glass", "now"]):
        dago("deploy", *LOCAL, *flags).exits(4)
    assert dago("agents", "list", *LOCAL, "--json").json["agents"] == []


def test_an_agent_from_before_the_protection_still_deploys(dago, project):
    dago("deploy", *LOCAL).ok()
    write_files(project, {"dago.toml": PROTECTED, "AGENTS.md": "Be kind.\n"})
    assert dago("deploy", *LOCAL, "--json").ok().json["action"] == "updated"


@pytest.mark.parametrize(("is_live", "chosen"), [(False, True), (False, False), (True, True)])
def test_an_environments_first_schedules_need_a_choice(dago, project, is_live, chosen):
    write_files(project, {"agent.staging.json": {}})
    if is_live:
        dago("deploy", *STAGING).ok()
    write_files(project, {"schedules.toml": DIGEST})
    error = refusal(dago, *STAGING)
    assert (error["code"], "agent.staging.json" in error["hint"]) == ("schedules_not_chosen", True)
    write_files(project, {"agent.staging.json": {"schedules": chosen}})
    dago("deploy", *STAGING).ok()
    assert len(dago("schedules", "list", *STAGING, "--json").json["schedules"]) == chosen


def test_an_environment_that_has_schedules_is_not_asked_again(dago, project):
    write_files(project, {"agent.staging.json": {"schedules": True}, "schedules.toml": DIGEST})
    dago("deploy", *STAGING).ok()
    more = DIGEST + DIGEST.replace("digest", "weekly")
    write_files(project, {"agent.staging.json": {}, "schedules.toml": more})
    dago("deploy", *STAGING).ok()


@pytest.mark.parametrize("shared", ["require_env = true\n", ""])
def test_a_command_without_env_suggests_one(dago, project, shared):
    write_files(project, {"dago.toml": shared, "agent.staging.json": {}})
    dago("deploy", *STAGING).ok()
    for command in (["threads", "list"], ["history"], ["run", "Hello"]):
        error = dago(*command, *LOCAL, "--json").exits(1).json["error"]
        assert error["hint"] == "Add --env NAME, one of: staging."
        assert "not deployed" not in error["message"]
