"""Unless told to, a deploy undoes no other machine's deploy, no rollback and no pulled edit."""

import shutil

import pytest

import dago_cli
from dago_cli.config.paths import data_dir
from dago_cli.deploy import write
from tests.support.claude.projects import MODEL
from tests.support.local_trees import LocalTrees
from tests.support.projects import (
    clone,
    commit,
    edit_agent,
    git,
    make_project,
    skill,
    spoil,
    write_files,
)

SLOW = [pytest.param(kind, marks=pytest.mark.slow) for kind in ("deepagents", "fleet", "claude")]
everywhere = pytest.mark.parametrize("team", ["local", *SLOW], indirect=True)
slow = pytest.mark.slow
PREVIEW = ("--env", "preview")


class Team:
    """Several machines and one workspace. `ours` is a checkout whose first commit is deployed."""

    def __init__(self, dago, monkeypatch, top, workspace):
        self._dago, self._monkeypatch, self.top, self.workspace = dago, monkeypatch, top, workspace
        self._options = ("-w", workspace) if workspace else ()
        self._time = 1_700_000_000
        self.ours = make_project(top / "ours", name="helper", model=MODEL, description="Helps.")
        git(self.ours, "init")
        self.commit(self.ours, {"dago.toml": "[env.preview]\n"})
        self("deploy").ok()

    def __call__(self, *args, at=None):
        return self._dago(*args, "--dir", at or self.ours, *self._options)

    def commit(self, folder, files=None):
        """Each is a minute later than the last."""
        self._time += 60
        self._monkeypatch.setenv("GIT_COMMITTER_DATE", f"{self._time} +0000")
        commit(folder, files)

    def clone(self, name, *options):
        return clone(self.ours, self.top / name, *options)

    def as_machine(self, name):
        """Only the home folder moves, since the local workspace is in the data folder."""
        for variable in ("HOME", "USERPROFILE"):
            self._monkeypatch.setenv(variable, str(self.top / name))

    def refused(self, *args, at=None):
        """The code with which `plan`, `status` and `deploy` all refuse, with nothing written."""
        plan = self("plan", "--check", "--json", *args, at=at).exits(4).json
        error = self("deploy", "--yes", "--json", *args, at=at).exits(4).json["error"]
        status = self("status", "--json", *args, at=at).ok().json
        assert status["refusals"][0]["code"] == error["code"]
        assert status["revision"] == plan["revision"]
        return error["code"]


@pytest.fixture
def team(request, dago, monkeypatch, tmp_path):
    kind = getattr(request, "param", "local")
    if kind == "claude":
        request.getfixturevalue("claude")
    elif kind != "local":
        request.getfixturevalue("served").apis = (kind,)
    monkeypatch.setenv("DAGO_DATA_DIR", str(data_dir()))
    return Team(dago, monkeypatch, tmp_path, kind if kind in ("local", "claude") else None)


def deploy_newer(team, *args):
    team.commit(team.ours, {"AGENTS.md": "Newer.\n", "skills/greet/SKILL.md": skill("greet")})
    team("deploy", *args).ok()


@everywhere
def test_an_older_clone_cannot_undo_another_machines_deploy(team):
    older = team.clone("older")
    deploy_newer(team)
    team.as_machine("other")
    team.commit(older, {"AGENTS.md": "Mine.\n"})
    assert team.refused(at=older) == "behind_live"
    git(older, "pull", "--no-rebase", "--no-edit", "-Xours")
    team("deploy", at=older).ok()


@slow
@everywhere
def test_nor_one_that_was_made_before_its_commit(team):
    older = team.clone("older")
    write_files(team.ours, {"AGENTS.md": "Newer.\n", "skills/greet/SKILL.md": skill("greet")})
    team("deploy").ok()
    team.commit(team.ours)
    team.as_machine("other")
    edit_agent(older, description="Mine.")
    team.commit(older)
    assert team.refused(at=older) == "uncommitted_live"
    git(older, "pull", "--no-rebase", "--no-edit")
    team("deploy", at=older).ok()


@slow
def test_nor_can_a_copy_without_git(team):
    copy = shutil.copytree(team.ours, team.top / "copy", ignore=shutil.ignore_patterns(".git"))
    deploy_newer(team)
    team.as_machine("other")
    assert team.refused(at=copy) == "behind_live"


@slow
@pytest.mark.parametrize(("name", "env"), [("helper", ()), ("helper-preview", PREVIEW)])
def test_a_project_that_was_pulled_whole_lacks_nothing(team, name, env):
    deploy_newer(team, *env)
    team.as_machine("other")
    pulled = team.top / "pulled"
    team("pull", name, at=pulled).ok()
    git(pulled, "init")
    team.commit(pulled, {"AGENTS.md": "Mine.\n"})
    team("deploy", *env, at=pulled).ok()


@slow
def test_an_emergency_edit_outlasts_the_next_deploy(team):
    team.commit(team.ours, {"dago.toml": "[env.preview]\nprotected = true\n"})
    team("deploy", *PREVIEW).ok()
    runner = team.clone("runner")
    edit_agent(team.ours, description="Mended.")
    team("deploy", *PREVIEW, "--break-glass", "Now").ok()
    team.as_machine("other")
    assert team.refused(*PREVIEW, at=runner) == "uncommitted_live"
    team("deploy", *PREVIEW, "--overwrite", at=runner).ok()


@slow
def test_ones_own_uncommitted_edit_may_be_dropped(team):
    write_files(team.ours, {"AGENTS.md": "A try.\n"})
    team("deploy").ok()
    git(team.ours, "restore", ".")
    assert team("deploy", "--json").ok().json["changed"]


@slow
def test_overwrite_passes_once_and_for_all(team):
    older = team.clone("older")
    deploy_newer(team)
    team.as_machine("other")
    plan = team("plan", "--json", at=older).ok().json
    assert (plan["verdict"], plan["verdict_with_overwrite"]) == ("refused", "changes")
    assert "Refused: This would undo the deploy" in team("plan", at=older).ok().stdout
    team("deploy", "--break-glass", "Now", at=older).exits(4)
    team.commit(older, {"AGENTS.md": "Mine.\n"})
    team("deploy", "--overwrite", at=older).ok()
    write_files(older, {"AGENTS.md": "Mine, amended.\n"})
    git(older, "commit", "-a", "--amend", "-m", "Amended")
    team("deploy", at=older).ok()


@slow
@pytest.mark.parametrize(
    ("table", "plain", "with_overwrite"),
    [("", 4, 0), ("protected = true", 4, 4), ("any_branch = true", 0, 0)],
)
def test_an_environment_decides_what_passes(team, table, plain, with_overwrite):
    team.commit(team.ours, {"dago.toml": f"[env.preview]\n{table}\n"})
    older = team.clone("older")
    deploy_newer(team, *PREVIEW)
    team.as_machine("other")
    team("deploy", *PREVIEW, at=older).exits(plain)
    team("deploy", *PREVIEW, "--overwrite", at=older).exits(with_overwrite)


@slow
def test_ones_own_amend_and_change_of_branch_go_through(team):
    git(team.ours, "branch", "first")
    deploy_newer(team)
    write_files(team.ours, {"AGENTS.md": "Amended.\n"})
    git(team.ours, "commit", "-a", "--amend", "-m", "Amended")
    team("deploy").ok()
    git(team.ours, "checkout", "first")
    assert team("deploy", "--json").ok().json["changed"]


@slow
def test_ones_own_deploy_does_not_excuse_undoing_the_one_beneath_it(team):
    git(team.ours, "branch", "first")
    deploy_newer(team)
    team.as_machine("other")
    team.commit(team.ours, {"AGENTS.md": "On top.\n"})
    team("deploy").ok()
    git(team.ours, "checkout", "first")
    assert team.refused() == "behind_live"


@slow
def test_a_runner_has_no_deploys_of_its_own(team, monkeypatch):
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    deploy_newer(team)
    git(team.ours, "checkout", "HEAD~")
    assert team.refused() == "behind_live"


@slow
def test_a_shallow_clone_compares_commit_times(team):
    older = team.clone("older", "--depth", "1")
    deploy_newer(team)
    team.as_machine("other")
    team.commit(older, {"AGENTS.md": "Later, but on an old base.\n"})
    assert team.refused(at=older) == "behind_live"
    assert "--unshallow" in team("deploy", at=older).stderr
    team.commit(team.ours)
    team.commit(team.ours, {"AGENTS.md": "Newest.\n"})
    team("deploy", at=team.clone("newer", "--depth", "1")).ok()
    team.as_machine("third")
    commit(team.ours, {"AGENTS.md": "In the same second.\n"})
    team("deploy", at=team.clone("next", "--depth", "1")).ok()


@slow
def test_a_record_that_names_no_machine(team, monkeypatch):
    older, shallow = team.clone("older"), team.clone("shallow", "--depth", "1")
    with monkeypatch.context() as patch:
        patch.setattr(write, "machine_id", lambda create: None)
        patch.setattr(write, "commit_time", lambda repository, commit: 0)
        deploy_newer(team)
    write_files(team.ours, {"AGENTS.md": "Amended.\n"})
    git(team.ours, "commit", "-a", "--amend", "-m", "Amended")
    team("plan", "--check").exits(3)
    team.as_machine("other")
    assert {team.refused(at=at) for at in (team.ours, older, shallow)} == {"behind_live"}


@slow
def test_after_a_rollback_the_restored_commit_counts(team):
    older = team.clone("older")
    deploy_newer(team)
    team("rollback", "--yes").ok()
    team.as_machine("other")
    team.commit(older, {"AGENTS.md": "Mine.\n"})
    team("deploy", at=older).ok()


@slow
def test_a_plan_that_was_saved_and_the_python_api_are_refused_too(team):
    older = team.clone("older")
    deploy_newer(team)
    team.as_machine("other")
    team("plan", "--out", "saved.plan", at=older).ok()
    team("deploy", "--plan", "saved.plan", at=older).exits(4)
    with dago_cli.open_workspace("local") as workspace:
        project = dago_cli.load_project(older)
        with pytest.raises(dago_cli.RefusedError, match="does not have in its history"):
            dago_cli.deploy_project(project, workspace)
        plan = dago_cli.plan_project(project, workspace)
        assert dago_cli.deploy_project(project, workspace, plan=plan, overwrite=True).changed


@everywhere
def test_what_was_rolled_back_needs_overwrite(team):
    spoil(team.ours)
    team("deploy").ok()
    team("rollback", "--yes").ok()
    team.as_machine("other")
    assert team.refused() == "rolled_back"
    write_files(team.ours, {"skills/greet/SKILL.md": skill("greet")})
    assert team("deploy", "--verify", "--json").exits(4).json["error"]["code"] == "rolled_back"
    team("deploy", "--overwrite").ok()


@slow
def test_a_mended_version_goes_out_and_the_old_one_stays_refused(team):
    spoil(team.ours)
    team("deploy").ok()
    team("rollback", "--yes").ok()
    write_files(team.ours, {"AGENTS.md": "Mended.\n"})
    team("deploy").ok()
    spoil(team.ours)
    assert team.refused() == "rolled_back"
    team("deploy", "--overwrite").ok()
    write_files(team.ours, {"AGENTS.md": "Mended.\n"})
    team("deploy").ok()
    spoil(team.ours)
    team("deploy").ok()


@slow
def test_the_other_agents_go_on(dago, tmp_path):
    bad, other = (make_project(tmp_path / name) for name in ("bad", "other"))
    dago("deploy", "--all", "-w", "local").ok()
    spoil(bad)
    dago("deploy", "--all", "-w", "local").ok()
    dago("rollback", "--agent", "bad", "--yes", "-w", "local").ok()
    write_files(other, {"AGENTS.md": "New.\n"})
    first, second = (
        dago("deploy", "--all", "--yes", "-w", "local", "--json").exits(4).json["projects"]
    )
    assert (first["error"]["code"], second["action"]) == ("rolled_back", "updated")


def edit_outside(prompt):
    """As on the service's web pages."""
    with dago_cli.open_workspace("local") as workspace:
        [agent] = workspace.agents.list()
        trees = LocalTrees(workspace)
        trees.update(trees.get(agent.id), {"description": prompt}, {"AGENTS.md": prompt.encode()})


def test_a_pulled_edit_that_is_stashed_is_drift_again(team):
    edit_outside("Hotfix.\n")
    team("pull").ok()
    git(team.ours, "stash")
    error = team("deploy", "--json").exits(4).json
    assert error["drift"] == {"files": ["AGENTS.md"], "settings": ["description"], "schedules": []}
    team("pull").ok()
    assert (team.ours / "AGENTS.md").read_text() == "Hotfix.\n"
    edit_agent(team.ours, description="The hotfix, and then ours.")
    team("deploy").ok()


@slow
def test_work_that_follows_the_stash_does_not_pass_for_an_edit_of_the_hotfix(team):
    edit_outside("Hotfix.\n")
    team("pull").ok()
    git(team.ours, "stash")
    write_files(team.ours, {"AGENTS.md": "Other work.\n"})
    assert team("plan", "--json").ok().json["drift"]["files"] == ["AGENTS.md"]
    git(team.ours, "restore", "AGENTS.md")
    git(team.ours, "stash", "pop")
    write_files(team.ours, {"AGENTS.md": "Hotfix, and more.\n"})
    team("deploy").ok()


@slow
def test_a_forced_pull_that_is_put_back_is_drift_again(team):
    team.commit(team.ours, {"AGENTS.md": "Ours, not yet deployed.\n"})
    edit_outside("Hotfix.\n")
    team("pull", "--force").ok()
    edit_outside("Second hotfix.\n")
    team("pull").ok()
    git(team.ours, "restore", "AGENTS.md")
    assert team.refused() == "drift"
    team("pull").exits(4)


@slow
def test_drift_does_not_hide_what_else_overwrite_would_undo(team):
    older = team.clone("older")
    deploy_newer(team)
    edit_outside("Hotfix.\n")
    team.as_machine("other")
    said = team("deploy", at=older).exits(4).stderr
    assert "edited outside dago" in said and "would undo the deploy" in said
