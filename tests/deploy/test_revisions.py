"""A deploy has one id, and the history says how its checks ended."""

import pytest

from dago_cli.deploy import verdict
from tests.support.claude.projects import MODEL
from tests.support.projects import edit_agent, spoil, write_files

pytestmark = pytest.mark.slow
everywhere = pytest.mark.parametrize(
    "on", ["local", "deepagents", "fleet", "claude"], indirect=True
)
# Elsewhere, what fails its checks is never live.
hosted = pytest.mark.parametrize("on", ["deepagents", "fleet", "claude"], indirect=True)
on_fleet = pytest.mark.parametrize("on", ["fleet"], indirect=True)
EASY = {"checks.toml": '[[check]]\nname = "a"\nprompt = "Hi."\nnot_contains = ["?"]\n'}


@pytest.fixture
def on(request, dago, good, monkeypatch):
    """Runs dago on one service."""
    kind = getattr(request, "param", "local")
    if kind == "claude":
        request.getfixturevalue("claude")
        edit_agent(good, model=MODEL)
    elif kind != "local":
        request.getfixturevalue("served").apis = (kind,)
    if kind in ("local", "claude"):
        monkeypatch.setenv("DAGO_WORKSPACE", kind)
    return dago


def history(on):
    entries = on("history", "--json").ok().json["history"]
    return [(entry["revision"], entry["verification"]) for entry in entries]


@everywhere
def test_every_command_shows_the_same_id(on, good):
    write_files(good, EASY)
    first = on("deploy", "--verify", "--json").ok().json
    revision = first["revision"]
    assert first["deploy_id"] == revision
    assert history(on) == [(revision, "passed")]
    for command in ("deploy", "status", "plan"):
        assert on(command, "--json").ok().json["revision"] == revision
    for command in ("deploy", "status", "history"):
        assert revision in on(command).ok().stdout.split()
    write_files(good, {"AGENTS.md": "Follow the policy, please.\n"})
    printed = on("deploy", "--verify").ok().stdout
    assert f"revision: {history(on)[0][0]}\n" in printed
    back = on("rollback", revision, "--yes", "--json").ok().json
    assert (back["revision"], back["restored_revision"]) == (history(on)[0][0], revision)


@pytest.mark.parametrize("on", ["local", "claude"], indirect=True)
def test_threads_and_usage_show_it_too(on, good):
    write_files(good, EASY)
    revision = on("deploy", "--verify", "--json").ok().json["revision"]
    thread = on("run", "Hello.", "--json").ok().json["thread_id"]
    assert f"on revision {revision}" in on("threads", "show", thread).ok().stdout
    groups = on("usage", "--by", "revision", "--json").ok().json["groups"]
    assert [group["key"] for group in groups] == [revision]


@hosted
def test_a_deploy_that_failed_and_was_undone_says_so(on, good):
    on("deploy").ok()
    spoil(good)
    failed = on("deploy", "--verify", "--json").exits(5).json
    assert history(on)[:2] == [(failed["revision"], None), (failed["deploy_id"], "failed")]
    error = on("rollback", failed["deploy_id"], "--yes", "--json").exits(4).json["error"]
    assert error["code"] == "failed_before"


def test_what_failed_its_checks_goes_out_only_to_be_checked_again(on, good, model):
    on("deploy").ok()
    spoil(good)
    on("deploy", "--verify").exits(5)
    assert on("plan", "--check", "--json").exits(4).json["guards"][0]["code"] == "failed_before"
    on("deploy").exits(4)
    model.script = lambda ask: "Only for 30 days."
    on("deploy", "--verify").ok()


@on_fleet
def test_a_deploy_whose_checks_were_stopped_has_not_failed(on, good, monkeypatch):
    def interrupt(*args, **kwargs):
        raise KeyboardInterrupt

    on("deploy").ok()
    spoil(good)
    monkeypatch.setattr(verdict, "run_checks", interrupt)
    assert "were restored" in on("deploy", "--verify").stderr
    assert history(on)[1][1] == "unverified"
    on("deploy").ok()


@on_fleet
def test_rollback_passes_over_a_deploy_that_failed(on, good):
    spoil(good)
    failed = on("deploy", "--verify", "--json").exits(5).json["deploy_id"]
    write_files(good, {"AGENTS.md": "Follow the policy.\n"})
    on("deploy").ok()
    assert "failed its checks" in on("rollback", "--yes").exits(1).stderr
    on("rollback", failed, "--yes").exits(4)
    on("rollback", failed, "--yes", "--overwrite").ok()
    assert history(on)[0][1] == "failed"
