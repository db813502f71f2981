"""The comment on a pull request."""

import json
import os
from pathlib import Path

import pytest

from dago_cli.action.comment import marker
from tests.support.github import JOB_LOGIN, PULL_REQUEST, GitHub, pull_request_event
from tests.support.projects import clone, commit, git, make_project, skill, write_files

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("project")]

MARK = marker("triage", None)


def test_the_marker_never_changes():
    assert MARK == "<!-- dago:plan:v1:c63ac0d2a260ba72989e69f94610d8f3 -->"


def test_one_comment_for_each_folder_and_environment(action, github, project, tmp_path):
    make_project(tmp_path / "billing")
    write_files(project, {"agent.staging.json": {}})
    action("plan").ok()
    action("plan", env="staging").ok()
    action("plan", dir="billing").ok()
    write_files(project, {"AGENTS.md": "Be kind.\n"})
    for spelling in ("./triage/", project):
        step = action("plan", dir=spelling).ok()
    assert ["+Be kind." in comment["body"] for comment in github.comments] == [True, False, False]
    assert github.comments[0]["body"].partition("\n")[2] == step.summary


def test_each_workspace_has_a_comment_of_its_own(action, github, staging):
    other = {"api_key": staging.api_key, "endpoint": staging.endpoint}
    action("deploy", **other).ok()
    github.add(f"{MARK}\nFrom an earlier version.", JOB_LOGIN)
    for _ in range(2):
        action("plan").ok()
        action("plan", **other).ok()
    assert ["no changes" in comment["body"] for comment in github.comments] == [False, True]
    action("plan", api_key="a-key-for-another-workspace").exits(1)
    assert len(github.comments) == 3


def test_a_failure_replaces_the_stale_plan(action, github, project):
    action("plan").ok()
    write_files(project, {"tools.json": "{"})
    action("plan").exits(1)
    (comment,) = github.comments
    assert "tools.json:1" in comment["body"] and "Be brief" not in comment["body"]


@pytest.mark.parametrize("login", [JOB_LOGIN, "some-app[bot]", "some-person"])
def test_only_its_own_comment_is_updated_on_any_page(action, github, login):
    github.login = login
    for author in {JOB_LOGIN, "other-app[bot]", "other-person"} - {login}:
        github.add(f"{MARK}\nA copy.", author)
    github.add(f"Another step quotes {MARK}", login)
    for _ in range(210):
        github.add("Looks good.", "other-person")
    github.comments.append({"id": 999, "body": MARK, "user": None})  # a deleted account
    before = json.dumps(github.comments)
    action("plan").ok()
    github.comments[-1]["body"] = f"{MARK}\nStale."
    action("plan").ok()
    assert json.dumps(github.comments[:-1]) == before
    assert "+Be brief." in github.comments[-1]["body"]


def test_a_comment_deleted_meanwhile_is_written_again(action, github):
    action("plan").ok()
    github.override = lambda method, path: github.comments.clear() if method == "PATCH" else None
    assert not action("plan").ok().said("warning")
    assert len(github.comments) == 1


def test_a_token_that_cannot_comment_is_a_warning(action, github):
    github.read_only = True
    step = action("plan").ok()
    assert "pull-requests: write" in step.said("warning") and "+Be brief." in step.summary


@pytest.mark.parametrize("token", ["", "wrong-token", "two\nlines", "tøken"])
def test_a_bad_token_is_a_warning(action, github, token):
    assert "could not be posted" in action("plan", github_token=token).ok().said("warning")


@pytest.mark.parametrize("answer", [(500, {}, {}), (200, b"<html>", {}), (200, {"a": 1}, {})])
def test_a_broken_api_is_a_warning(action, github, answer):
    github.override = lambda method, path: answer
    assert "could not be posted" in action("plan").ok().said("warning")
    assert not github.comments


def test_the_token_follows_no_redirect_or_link(action, github, served):
    with GitHub() as elsewhere:
        github.override = lambda method, path: (307, {}, {"Location": elsewhere.url + path})
        assert "307" in action("plan").ok().said("warning")
        pages = iter([(200, [], {"Link": f'<{elsewhere.url}/next>; rel="next"'})])
        github.override = lambda method, path: next(pages, None)
        action("plan").ok()
    assert len(github.comments) == 1 and not elsewhere.requests
    assert not any(github.token in str(request.headers) for request in served.requests)


def test_only_a_plan_in_a_pull_request_comments(action, github):
    action("plan", comment=False).ok()
    action("validate").ok()
    action("deploy").ok()
    event = Path(os.environ["GITHUB_EVENT_PATH"])
    event.write_text(json.dumps({"issue": {"number": PULL_REQUEST}}))
    action("plan").ok()
    assert not github.requests
    event.write_text(json.dumps({"issue": {"number": PULL_REQUEST, "pull_request": {}}}))
    action("plan").ok()
    assert len(github.comments) == 1


def test_a_huge_plan_fits_everywhere_and_hides_no_small_change(action, github, project):
    big = {
        f"skills/big-{n}/SKILL.md": skill(f"big-{n}", "大きな行です。\n" * 9_000) for n in range(6)
    }
    write_files(project, {**big, "skills/small/SKILL.md": skill("small", "The small change.\n")})
    step = action("plan").ok()
    body = github.comments[0]["body"]
    assert 60_000 < len(body.encode()) <= 65_536 and 900_000 < len(step.summary.encode()) <= 2**20
    assert "+The small change." in body and "cut to fit" in body
    assert step.json["truncated"] and len(step.json["files"]) == 8
    assert step.log.count("大きな行です。") == 54_000


def test_an_enterprise_server_is_asked_at_its_own_graphql_address(action, github, monkeypatch):
    github.login, github.graphql_path = "some-app[bot]", "/api/graphql"
    monkeypatch.setenv("GITHUB_GRAPHQL_URL", f"{github.url}/api/graphql")
    action("plan").ok()
    action("plan").ok()
    assert len(github.comments) == 1


@pytest.mark.parametrize("name", ["pull_request", "pull_request_target", "issue_comment"])
def test_a_plan_is_posted_only_from_a_checkout_of_the_pull_request(
    action, github, event, repository, tmp_path_factory, name
):
    commit(repository)
    git(repository, "switch", "-c", "change")
    commit(repository, {"triage/AGENTS.md": "Be kind.\n"})
    github.head = git(repository, "rev-parse", "HEAD")
    commented = {"issue": {"number": PULL_REQUEST, "pull_request": {}}}
    event(name, commented if name == "issue_comment" else pull_request_event(head=github.head))
    git(repository, "switch", "main")
    assert "has not checked out this pull request" in action("plan").ok().said("warning")
    assert not github.comments

    git(repository, "merge", "--no-ff", "-m", "Trial", "change")
    shallow = clone(repository, tmp_path_factory.mktemp("clone"), "--depth=1")
    assert not action("plan", dir=shallow / "triage").ok().said("warning")
    assert "+Be kind." in github.comments[0]["body"]
