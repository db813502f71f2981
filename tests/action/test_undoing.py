"""A job undoes no other deploy and no rollback, unless its input `overwrite` is set."""

import pytest

from tests.support.projects import commit, git, make_project

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("advice", ["Pull or merge that commit", "Revert or mend"])
def test_a_plan_fails_where_the_deploy_does(action, repository, served, monkeypatch, advice):
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    make_project(repository / "triage")
    for prompt in ("First.\n", "Second.\n"):
        commit(repository, {"triage/AGENTS.md": prompt})
        action("deploy").ok()
    if advice.startswith("Pull"):
        git(repository, "checkout", "HEAD~")  # an old job is run again
    else:
        action("rollback").ok()
    served.writes.clear()
    for command in ("plan", "deploy"):
        said = action(command).exits(4).said("error")
        assert advice in said and "input `overwrite`" in said
    assert "undoes" in action("plan", overwrite=True).ok().said("warning")
    assert not served.writes
    assert action("deploy", overwrite=True).ok().outputs["changed"] == "true"
