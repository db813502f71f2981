"""What `deploy --verify` does before its write, after its checks, and when the write fails."""

import pytest

from tests.support import faults
from tests.support.checks import toml
from tests.support.model_server import Failure
from tests.support.projects import spoil, write_files
from tests.support.schedules import DIGEST, schedules


def live(dago):
    return dago("status", "--json").ok().json["verification"]


@pytest.fixture
def mocked(good):
    """The project, with a second check that only a draft can run."""
    drafted = toml(drafted='only_mocks = true\ncontains = ["30 days"]')
    return write_files(good, {"checks.toml": toml(plain="") + drafted})


def test_a_check_with_mocks_runs_as_a_draft_before_the_write(dago, served, mocked):
    assert "\t2 of 2 passed" in dago("deploy", "--all", "--verify").ok().stdout
    assert live(dago) == "passed"
    spoil(mocked)
    served.requests.clear()
    for options in ((), ("--all",)):
        failed = dago("deploy", "--verify", *options).exits(5)
        assert "FAIL  drafted" in failed.stdout and "Nothing was deployed" in failed.stderr
    assert served.writes == []


@pytest.mark.slow
def test_live_content_that_fails_as_a_draft_loses_its_pass(dago, served, mocked, model):
    dago("deploy", "--verify").ok()
    model.play("Sure!")
    dago("deploy", "--verify").exits(5)
    assert live(dago) == "failed"


def test_a_draft_that_cannot_run_stops_the_write(dago, served, mocked, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY")
    told = dago("deploy", "--verify").exits(5).stderr
    assert '"drafted"' in told and "OPENAI_API_KEY" in told and served.writes == []


@pytest.mark.slow
def test_no_draft_runs_for_a_deploy_that_is_refused(dago, served, mocked, model):
    served.edit(dago("deploy", "--json").ok().json["agent_id"], {"AGENTS.md": "A hot fix.\n"})
    dago("deploy", "--verify").exits(4)
    assert model.asks == []


def test_without_checks_there_is_no_pass(dago, served, project):
    dago("deploy", "--verify").ok()
    assert live(dago) is None


def test_a_refused_settings_write_takes_the_files_back(dago, served, good):
    served.apis = ("deepagents",)
    dago("deploy", "--verify").ok()
    spoil(good)
    faults.at(served, faults.is_patch, faults.answer(422), times=9)
    failed = dago("deploy", "--verify", "--json").exits(1).json
    assert failed["restored"] and "were restored" in failed["error"]["message"]
    assert served.agents[0].tree.files["AGENTS.md"] == b"Follow the policy.\n"
    assert live(dago) == "passed"


def test_schedules_start_only_once_the_checks_have_passed(dago, good):
    def deploy(code):
        dago("deploy", "--verify", "-w", "local").exits(code)
        return dago("agents", "list", "-w", "local", "--json").ok().json["agents"]

    spoil(write_files(good, schedules(DIGEST)))
    assert deploy(5) == deploy(5) == []
    write_files(good, {"AGENTS.md": "Follow the policy.\n"})
    assert len(deploy(0)) == 1
    live = dago("schedules", "list", "-w", "local", "--json").ok().json["schedules"]
    assert [each["enabled"] for each in live] == [True]
    dago("plan", "--check", "-w", "local").ok()


@pytest.mark.slow
@pytest.mark.parametrize("as_draft", [False, True])
def test_what_could_not_be_judged_is_not_recorded_as_failed(dago, served, good, model, as_draft):
    def records():
        return [entry["verification"] for entry in dago("history", "--json").ok().json["history"]]

    write_files(good, {"checks.toml": toml(a="only_mocks = true" * as_draft)})
    dago("deploy", "--verify").ok()
    model.play(Failure("The account is locked.", 403))
    assert "could not be judged" in dago("deploy", "--verify").exits(5).stderr
    assert records() == ["passed"]
    write_files(good, {"AGENTS.md": "Follow the policy, kindly.\n"})
    dago("deploy", "--verify").exits(5)
    assert served.agents[0].tree.files["AGENTS.md"] == b"Follow the policy.\n"
    assert records() == (["passed"] if as_draft else ["passed", "unverified", "passed"])
    dago("deploy").ok()
