"""The guards of dago.toml, and agents whose project is gone, in a workflow."""

import os
from pathlib import Path

import pytest

from tests.support.github import pull_request_event
from tests.support.projects import clone, commit, git, make_project, write_files

pytestmark = pytest.mark.slow

AFTER = '[env.staging]\nworkspace = "staging"\n[env.production]\nafter = "staging"\n'
CHECKS = '[[check]]\nname = "answers"\nprompt = "Hello."\n'


def keys_seen(server):
    return {request.headers.get("x-api-key") for request in server.requests}


@pytest.fixture
def production(action, repository, project, staging):
    """Runs a step for production, with a second key for staging."""
    commit(repository, {"dago.toml": AFTER})
    after = {"after_api_key": staging.api_key, "after_endpoint": staging.endpoint}
    return lambda command, **given: action(command, env="production", **after | given)


def test_what_passed_staging_is_read_there_with_its_own_key(
    action, production, project, served, staging, model
):
    write_files(project, {"checks.toml": CHECKS})
    there = {"api_key": staging.api_key, "endpoint": staging.endpoint}
    action("deploy", env="staging", verify=True, **there).ok()
    staging.requests.clear()
    alone = production("deploy", after_api_key="", after_endpoint="").exits(4)
    assert "`after-api-key`" in alone.said("error")
    step = production("deploy").ok()
    assert [agent.name for agent in served.agents] == ["triage-production"]
    assert (keys_seen(served), keys_seen(staging)) == ({served.api_key}, {staging.api_key})
    assert not staging.writes and staging.api_key in step.said("add-mask")


def test_a_guard_fails_the_plan_and_the_deploy_until_the_glass_is_broken(production, served):
    plan = production("plan", break_glass="Ignored.").exits(4)
    assert "Refused: production comes after staging, and the agent is not" in plan.summary
    assert "triage-production: production comes after" in plan.said("error")
    assert "input `break-glass`" in plan.summary and "--break-glass" not in plan.summary
    assert production("deploy").exits(4).json["error"]["code"] == "not_promoted"
    assert not served.writes
    assert "--urgent" in production("deploy", break_glass="--urgent").ok().said("warning")
    assert "--urgent" in str(served.writes[0].body)


@pytest.mark.parametrize(
    ("name", "payload"),
    [("pull_request", pull_request_event()), ("merge_group", {"merge_group": {"base_sha": "a"}})],
)
def test_before_a_merge_staging_is_awaited_and_hides_no_drift(
    production, event, project, served, name, payload
):
    event(name, payload)
    step = production("plan").ok()
    assert "comes after staging" in step.said("notice") and "After the merge" in step.summary
    agent_id = production("deploy", break_glass="First.").ok().outputs["agent-id"]
    served.edit(agent_id, {"AGENTS.md": "Someone's work.\n"})
    assert "edited outside dago" in production("plan").exits(4).said("error")
    production("plan", overwrite=True).ok()


def test_productions_key_never_goes_to_stagings_address(production, served, staging):
    assert "`after-api-key` is empty" in production("plan", after_api_key="").exits(4).summary
    config = Path(os.environ["DAGO_CONFIG"])
    table = f'[workspaces.staging]\nendpoint = "{staging.endpoint}"\n'
    write_files(config.parent, {config.name: table})
    assert "cannot be read" in production("plan", after_api_key="", after_endpoint="").summary
    assert not staging.requests


def test_the_second_key_goes_to_the_same_address_unless_told(production, served):
    assert "cannot be read" in production("plan", after_endpoint="").exits(4).summary
    assert len(keys_seen(served)) == 2


def test_a_shallow_checkout_is_told_how_to_fetch_more(
    action, repository, project, github, tmp_path_factory
):
    commit(repository, {"dago.toml": "[env.production]\nprotected = true\n"})
    action("deploy", env="production").ok()
    commit(repository, {"triage/AGENTS.md": "Be kind.\n"})
    shallow = clone(repository, tmp_path_factory.mktemp("clone"), "--depth=1")
    step = action("plan", env="production", dir=shallow, all=True).exits(4)
    assert "Refused: " in github.comments[0]["body"] and "`fetch-depth: 0`" in step.said("error")


@pytest.mark.parametrize("others", [[], ["billing"]])
def test_a_removed_project_is_shown_and_then_pruned(action, repository, github, served, others):
    for name in ("old", *others):
        make_project(repository / "agents" / name)
    commit(repository, {"dago.toml": 'repository = "acme"\n'})
    every = {"dir": "agents", "all": True}
    action("deploy", **every).ok()
    action("plan", check=True, **every).ok()
    git(repository, "rm", "-r", "agents/old")
    commit(repository)

    plan = action("plan", prune=True, **every).ok()
    assert "agents/old is gone" in github.comments[0]["body"] and "old" in plan.said("warning")
    assert plan.outputs["changed"] == "true"
    assert action("plan", api_key="", **every).ok().json["skipped"] == "missing_key"
    action("plan", check=True, **every).exits(3)
    action("deploy", **every).ok()
    assert len(served.agents) == 1 + len(others)

    pruned = action("deploy", prune=True, **every).ok()
    assert "pruned" in pruned.summary and "Pruned old" in pruned.said("notice")
    assert [agent.name for agent in served.agents] == others


def test_an_orphan_that_drifted_fails_the_prune(action, repository, project, served):
    commit(repository, {"dago.toml": 'repository = "acme"\n'})
    served.edit(action("deploy").ok().outputs["agent-id"], {"AGENTS.md": "Theirs.\n"})
    git(repository, "rm", "-r", "triage")
    step = action("deploy", dir=".", all=True, prune=True).exits(4)
    assert "drifted" in step.summary and len(served.agents) == 1
