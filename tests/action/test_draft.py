"""A pull request's checks on the runner, and the steps that need the `local` extra."""

import re

import pytest

from dago_cli.action import extra
from tests.support.github import pull_request_event
from tests.support.mcp_server import McpTestServer
from tests.support.model_server import API_KEY, Failure, call
from tests.support.projects import clone, commit, edit_agent, git, make_project, write_files
from tests.support.registry import tools_json

CHECKS = '[[check]]\nname = "knows @the|policy"\nprompt = "Refund?"\ncontains = ["30 days"]\n'
LOCK = {"tools.lock": {"version": 1, "tools": []}}
RUBRIC = {"checks.toml": f'{CHECKS}rubric = "Is kind."\n'}


@pytest.fixture
def base(repository, project, event):
    """The commit that a pull request mends."""
    commit(repository, {"triage/checks.toml": CHECKS})
    before = git(repository, "rev-parse", "HEAD")
    git(repository, "switch", "-c", "change")
    commit(repository, {"triage/AGENTS.md": "Know the policy.\n"})
    head = git(repository, "rev-parse", "HEAD")
    event("pull_request", pull_request_event(base=before, head=head))
    return before


@pytest.mark.slow
def test_the_comparison_is_a_comment_beside_the_plans(action, base, github, model, served):
    step = action("test", draft=True, repeat=4, api_key="").ok()
    assert re.search(rf"{base[:7]} +0 of 4.*\n.*folder +4 of 4.*better", step.summary)
    assert "| Sure!" in step.summary and "| 30 days" in step.summary
    assert not served.requests
    action("plan").ok()
    action("test", draft=True).ok()
    assert ["Comparison" in comment["body"] for comment in github.comments] == [True, False]


@pytest.mark.slow
def test_a_model_that_fails_is_no_change_in_the_summary(action, base, model):
    model.play(Failure("The account is locked.", 403))
    summary = action("test", draft=True).exits(5).summary
    assert summary.count("0 of 1 (1 not judged)") == 2
    assert "could not judge" in summary and "account is locked" in summary
    assert "same" not in summary


@pytest.mark.slow
def test_a_trial_merge_is_compared_with_the_branch_as_it_is(action, base, repository, model):
    git(repository, "switch", "main")
    commit(repository, {"README.md": "Newer than the event."})
    newer = git(repository, "rev-parse", "HEAD")
    git(repository, "merge", "--no-ff", "-m", "Trial", "change")
    assert action("test", draft=True).ok().json["against"]["commit"] == newer


@pytest.mark.slow
def test_a_shallow_checkout_is_tested_alone(action, base, repository, model, tmp_path_factory):
    shallow = clone(repository, tmp_path_factory.mktemp("clone"), "--depth=1")
    summary = action("test", draft=True, dir=shallow / "triage").ok().summary
    assert "`fetch-depth: 0`" in summary and "pass  knows" in summary
    assert "Comparison" not in summary


@pytest.mark.slow
def test_no_call_reaches_a_server_and_no_key_the_comment(action, base, project, github, model):
    model.play([f"My key is {API_KEY}", call("send", query=API_KEY)], "30 days")
    with McpTestServer() as mcp:
        write_files(project, {"tools.json": tools_json(mcp.url, "send")})
        step = action("test", draft=True).exits(5)
    assert "has no mock" in github.comments[0]["body"] and not mcp.headers
    assert API_KEY in step.said("add-mask") and step.log.count(API_KEY) == 1
    assert API_KEY not in github.comments[0]["body"] + step.summary + step.outputs["json"]


@pytest.mark.slow
def test_with_all_a_new_project_and_one_that_cannot_start_hide_no_other(
    action, base, repository, model
):
    make_project(repository / "new", {"checks.toml": CHECKS})
    make_project(repository / "keyless", {"checks.toml": CHECKS}, model="anthropic:claude-x")
    step = action("test", draft=True, dir=".", all=True).exits(1)
    for text in ("keyless  Not run.", "is not in that revision", "Comparison", "`env:`"):
        assert text in step.summary


@pytest.mark.parametrize(
    ("command", "inputs", "files", "needed"),
    [
        ("test", {"draft": True}, {}, True),
        ("test", {}, RUBRIC, True),
        ("test", {}, {"checks.toml": CHECKS}, False),
        ("deploy", {"verify": True}, RUBRIC, True),
        ("deploy", {"verify": True}, {"checks.toml": f"{CHECKS}only_mocks = true"}, True),
        ("test", {}, {"checks.toml": f'{CHECKS}never_calls = ["send"]'}, True),
        ("deploy", {}, RUBRIC | LOCK, False),
        ("plan", {"provider": "claude"}, LOCK, True),
        ("run", {"env": "ci", "prompt": "Hello."}, {}, True),
        ("deploy", {"env": "ci", "verify": True, "dir": ".", "all": True}, {}, True),
        ("deploy", {"env": "ci"}, LOCK, True),
        ("deploy", {"env": "ci"}, {}, False),
    ],
)
def test_the_extra_is_installed_first_and_only_if_needed(
    action, project, tmp_path, served, monkeypatch, command, inputs, files, needed
):
    def fail():
        raise OSError("The disk is full.")

    monkeypatch.setattr(extra, "install", fail)
    write_files(tmp_path, {"dago.toml": '[env.ci]\nworkspace = "local"\n'})
    edit_agent(write_files(project, files), model="anthropic:claude-sonnet-4-6")
    if inputs.get("env") == "ci":
        inputs = inputs | {"api_key": "", "endpoint": ""}
    assert ("The disk is full." in action(command, **inputs).summary) == needed
    assert not (needed and served.requests)
