"""What a deploy does, and records, in the checkouts that people really have."""

import pytest

from tests.support.projects import git, skill, write_files


def commit(folder):
    git(folder, "init")
    git(folder, "add", ".")
    git(folder, "commit", "-m", "Save")


def refuse_to_answer(monkeypatch):
    """As git does in a repository that another user owns."""
    monkeypatch.setenv("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1")


def files_of(served):
    [agent] = served.agents
    return dict(agent.tree.files)


@pytest.mark.parametrize("git_answers", [True, False])
@pytest.mark.slow
def test_a_sparse_checkout_is_not_deployed(dago, served, project, monkeypatch, git_answers):
    commit(project)
    dago("deploy").ok()
    before = files_of(served)
    git(project, "sparse-checkout", "set", "--cone", "subagents")
    if not git_answers:
        refuse_to_answer(monkeypatch)
    for command in (["plan"], ["deploy"], ["deploy", "--overwrite"], ["deploy", "--all"]):
        result = dago(*command)
        assert result.exit_code == 1, command
        assert "the checkout is sparse" in result.stdout + result.stderr
    assert files_of(served) == before


def test_an_absent_submodule_is_not_deployed(dago, served, project, tmp_path, monkeypatch):
    commit(write_files(tmp_path / "csv", {"SKILL.md": skill("csv")}))
    commit(project)
    git(project, "-c", "protocol.file.allow=always", "submodule", "add", "../csv", "skills/csv")
    commit(project)
    git(tmp_path, "clone", project, "clone")
    refuse_to_answer(monkeypatch)
    dago("deploy").ok()
    result = dago("deploy", "--dir", tmp_path / "clone")
    assert (result.exit_code, "git submodule update" in result.stderr) == (1, True)
    assert "skills/csv/SKILL.md" in files_of(served)


def test_a_tracked_file_that_is_ignored_stays_on_the_agent(dago, served, project):
    commit(write_files(project, {"skills/greet/lib/util.py": "pass\n"}))
    dago("deploy").ok()
    write_files(project, {".gitignore": "lib/\n"})
    assert "`!/skills/greet/lib/util.py`" in dago("deploy").exits(1).stderr
    assert "skills/greet/lib/util.py" in files_of(served)


def test_history_names_no_deployer_rather_than_the_author(dago, served, project, monkeypatch):
    commit(project)
    for name in ("USER", "USERNAME", "LOGNAME", "GITLAB_USER_LOGIN"):
        monkeypatch.delenv(name, raising=False)
    dago("deploy").ok()
    [entry] = dago("history", "--json").ok().json["history"]
    assert (entry["by"], entry["git_dirty"]) == (None, False)


def test_an_edit_to_a_shared_skill_is_recorded_as_dirty(dago, served, project):
    write_files(project.parent, {"shared/SKILL.md": skill("shared")})
    try:
        (project / "skills/shared").symlink_to("../../shared", target_is_directory=True)
    except OSError:
        pytest.skip("this account cannot make links")
    commit(project.parent)
    dago("deploy").ok()
    write_files(project.parent, {"shared/SKILL.md": skill("shared", "Edited.\n")})
    dago("deploy").ok()
    history = dago("history", "--json").ok().json["history"]
    assert [entry["git_dirty"] for entry in history] == [True, False]
