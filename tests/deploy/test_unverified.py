"""A deploy that was not verified never stays live unnoticed."""

import json
import os
import signal
import subprocess
import sys
import threading

import pytest

import dago_cli
from dago_cli.deploy import run, verdict
from dago_cli.deploy.interrupts import Shield
from tests.support import cli, faults
from tests.support.projects import spoil, write_files

pytestmark = pytest.mark.slow

GOOD = b"Follow the policy.\n"
posix = pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals")


def starts_a_check(request):
    return request.method == "POST" and request.route == "/threads"


def prompt(served):
    return served.agents[0].tree.files["AGENTS.md"]


def verification(dago):
    return dago("status", "--json").ok().json["verification"]


@pytest.fixture
def killed(dago, monkeypatch):
    """Call it to run `deploy --verify` up to its checks, where the process dies."""

    def deploy():
        with monkeypatch.context() as patch, pytest.raises(SystemExit):
            patch.setattr(verdict, "run_checks", lambda *args, **kwargs: sys.exit())
            dago("deploy", "--verify")

    return deploy


@posix
@pytest.mark.parametrize("every", [(), ("--all",)])
@pytest.mark.parametrize("when", [starts_a_check, faults.is_patch])
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM"])
def test_a_signal_restores_before_exiting(dago, served, good, name, when, every):
    dago("deploy").ok()
    write_files(good, {"AGENTS.md": "Follow the policy, please.\n"})
    ready = threading.Event()

    def interrupt(request, forward):
        ready.wait()
        deploy.send_signal(getattr(signal, name))
        with pytest.raises(subprocess.TimeoutExpired):
            deploy.wait(0.5)
        deploy.send_signal(getattr(signal, name))
        return forward(request)

    faults.at(served, when, interrupt)
    command = cli.command_line("deploy", "--verify", *every)
    deploy = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    ready.set()
    errors = deploy.communicate(timeout=90)[1]
    assert (deploy.returncode, prompt(served)) == (130, GOOD), errors
    assert "were restored" in errors


@pytest.mark.parametrize("has_checks", [True, False])
def test_an_interrupt_during_the_write_restores_however_quick_the_checks_are(
    dago, served, good, monkeypatch, has_checks
):
    dago("deploy").ok()
    write_files(good, {"AGENTS.md": "Follow the policy, please.\n"})
    if not has_checks:
        (good / "checks.toml").unlink()
    shield = Shield()
    monkeypatch.setattr(run, "Shield", lambda: shield)
    faults.at(served, faults.is_write, faults.just_before(shield.stop.set))
    assert "were restored" in dago("deploy", "--verify").stderr
    assert prompt(served) == GOOD
    assert not any(map(starts_a_check, served.requests))


def test_a_closed_output_does_not_stop_the_checks(dago, served, good):
    dago("deploy").ok()
    spoil(good)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    deploy = subprocess.Popen(cli.command_line("deploy", "--verify"), **pipes)
    deploy.stdout.readline()
    deploy.stdout.close()
    assert (deploy.wait(90), prompt(served)) == (5, GOOD)


def test_a_killed_deploy_shows_and_any_machine_restores_it(
    dago, served, api, good, killed, new_machine
):
    dago("deploy", "--verify").ok()
    spoil(good)
    killed()
    new_machine()
    assert "unverified" in dago("status").ok().stdout
    assert "unverified" in dago("history").ok().stdout.splitlines()[0]
    assert "unverified" in dago("deploy").ok().stderr
    assert dago("deploy", "--verify", "--json").exits(5).json["restored"] is True
    assert (prompt(served), verification(dago)) == (GOOD, "passed")
    assert "description" not in served.agents[0].settings


def test_a_failure_goes_back_past_deploys_that_were_never_checked(dago, served, good, killed):
    dago("deploy").ok()
    spoil(good)
    killed()
    write_files(good, {"AGENTS.md": "Agree to even more.\n"})
    dago("deploy", "--verify").exits(5)
    assert (prompt(served), verification(dago)) == (GOOD, None)


def test_a_killed_deploy_that_is_good_passes_later(dago, served, good, killed):
    killed()
    assert verification(dago) == "unverified"
    assert dago("deploy", "--verify", "--json").ok().json["changed"] is False
    assert verification(dago) == "passed"


def test_a_pass_is_recorded_once_and_is_no_history(dago, served, api, good):
    dago("deploy").ok()
    assert verification(dago) is None
    for expected in (1, 0):
        served.requests.clear()
        dago("deploy", "--verify").ok()
        assert sum("threads" not in write.path for write in served.writes) == expected
    [entry] = dago("history", "--json").ok().json["history"]
    assert entry["verification"] == "passed"
    assert json.loads(served.agents[0].tree.files["dago-manifest.json"])["schema_version"] == 1


def test_a_pass_does_not_outlive_its_content(dago, served, good):
    dago("deploy", "--verify").ok()
    spoil(good)
    dago("deploy").ok()
    result = dago("status").ok()
    assert (verification(dago), "verified" in result.output) == (None, False)


def test_a_first_deploy_that_failed_says_so(dago, served, good):
    spoil(good)
    dago("deploy", "--verify").exits(5)
    assert "failed its checks" in dago("status").ok().stdout


def test_pulled_content_gets_a_deploy_of_its_own_to_pass(dago, served, good):
    agent_id = dago("deploy", "--json").ok().json["agent_id"]
    served.edit(agent_id, {"AGENTS.md": "Follow the policy closely.\n"})
    dago("pull").ok()
    dago("deploy", "--verify").ok()
    history = dago("history", "--json").ok().json["history"]
    assert [entry.get("verification") for entry in history] == ["passed", None, None]


def test_what_would_stop_the_checks_stops_the_write(dago, good, monkeypatch):
    dago("deploy", "-w", "local").ok()
    spoil(good)
    monkeypatch.delenv("OPENAI_API_KEY")
    assert "OPENAI_API_KEY" in dago("deploy", "--verify", "-w", "local").exits(5).stderr
    assert len(dago("history", "-w", "local", "--json").ok().json["history"]) == 1


def test_the_python_api_verifies_one_or_all(served, good):
    with dago_cli.open_workspace() as workspace:
        [deployed] = dago_cli.deploy_projects(dago_cli.load_projects(), workspace, verify=True)
        spoil(good)
        [plan] = dago_cli.plan_projects(dago_cli.load_projects(), workspace)
        assert (deployed.changed, plan.verdict) == (True, "changes")
        with pytest.raises(dago_cli.ChecksFailedError, match="were restored"):
            dago_cli.deploy_project(dago_cli.load_project(), workspace, verify=True)
        [error] = dago_cli.deploy_projects(dago_cli.load_projects(), workspace, verify=True)
    assert (error.code, prompt(served)) == ("checks_failed", GOOD)


def test_checks_that_ran_on_an_outside_edit_earn_the_deploy_no_pass(dago, served, good):
    dago("deploy").ok()
    write_files(good, {"AGENTS.md": "Follow the policy, please.\n"})
    edit = faults.just_before(lambda: served.edit(served.agents[0].id, {"AGENTS.md": GOOD}))
    faults.at(served, starts_a_check, edit)
    assert "no pass is recorded" in dago("deploy", "--verify").ok().stderr
    assert verification(dago) == "unverified"


def test_a_pass_is_not_given_to_the_deploy_that_replaced_this_one(dago, served, good):
    dago("deploy").ok()
    write_files(good, {"AGENTS.md": "Follow the policy, please.\n"})

    def overtake(request, forward):
        forward(request)
        write_files(good, {"AGENTS.md": "Follow the policy, always.\n"})
        with dago_cli.open_workspace() as workspace:
            dago_cli.deploy_project(dago_cli.load_project(good), workspace)
        return faults.drop_request(request, forward)

    faults.at(served, faults.is_write, overtake)
    assert "is not recorded" in dago("deploy", "--verify").ok().stderr
    assert verification(dago) is None
