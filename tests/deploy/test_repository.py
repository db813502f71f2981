"""`--all` on a whole repository: orphans, pruning, and one reviewed plan."""

import shutil

import pytest

import dago_cli
from dago_cli.ops.threads import retire_agent
from tests.support import faults
from tests.support.projects import clone, commit, git, make_project, write_files

pytestmark = pytest.mark.slow

MARKED = 'repository = "acme"\n[env.staging]\n'


@pytest.fixture
def repo(dago, served, tmp_path, monkeypatch):
    root = tmp_path / "repo"
    for name in ("ant", "bee"):
        make_project(root / "agents" / name)
    git(root, "init")
    commit(root, {"dago.toml": MARKED})
    monkeypatch.chdir(root)
    dago("deploy", "--all").ok()
    return root


def remove(repo, *names):
    git(repo, "rm", "-rq", *(f"agents/{name}" for name in names))
    commit(repo)


def plan(dago, *args):
    result = dago("plan", "--all", "--check", "--json", *args)
    lists = (result.json[key] for key in ("orphans", "mentioned"))
    return result.exit_code, *([agent["name"] for agent in agents] for agents in lists)


def live(served):
    return sorted(agent.name for agent in served.agents)


def test_a_removed_project_is_an_orphan_until_it_is_pruned(dago, served, api, repo):
    served.add_agent("stranger")
    remove(repo, "bee")
    assert plan(dago) == (3, ["bee"], [])
    assert "bee\torphaned" in dago("status", "--all").ok().stdout
    dago("deploy", "--all").ok()
    assert "memory are saved" in dago("deploy", "--all", "--prune").exits(4).stderr
    [pruned] = dago("deploy", "--all", "--prune", "--yes", "--json").ok().json["pruned"]
    assert (live(served), plan(dago)) == (["ant", "stranger"], (0, [], []))
    assert dago("deploy", "--dir", pruned["saved_to"], "--json").ok().json["name"] == "bee"


def test_the_python_api_prunes_only_what_is_confirmed(served, repo):
    ant, bee = sorted(served.agents, key=lambda agent: agent.name)
    remove(repo, "ant", "bee")
    served.edit(bee.id, {"AGENTS.md": "Theirs.\n"})
    with dago_cli.open_workspace() as workspace:
        with pytest.raises(dago_cli.RefusedError, match=ant.id):
            dago_cli.prune_agents(repo, workspace)
        with pytest.raises(dago_cli.DagoError, match="no environment named stagin"):
            dago_cli.prune_agents(repo, workspace, env="stagin", confirm=bool)
        assert live(served) == ["ant", "bee"]
        pruned = dago_cli.prune_agents(repo, workspace, confirm=bool)
    assert dago_cli.load_project(pruned[ant.id]).name == "ant"
    assert isinstance(pruned[bee.id], dago_cli.DriftError)
    assert live(served) == ["bee"]


def test_orphans_are_found_where_extras_are_dropped(dago, served, repo, new_machine):
    served.middleware.append(faults.drop_extras)
    remove(repo, "bee")
    new_machine()
    assert plan(dago) == (3, ["bee"], [])


def test_the_last_project_can_go_too(dago, served, repo):
    remove(repo, "ant", "bee")
    assert plan(dago, "--dir", "agents") == (3, ["ant", "bee"], [])
    dago("deploy", "--all", "--dir", "agents", "--prune", "--yes").ok()
    assert live(served) == []


def test_a_mistyped_folder_or_environment_does_not_pass_for_an_emptied_one(dago, served, repo):
    dago("deploy", "--all", "--dir", "agnets").exits(1)
    remove(repo, "bee")
    assert plan(dago, "--dir", "agents/bee") == (3, ["bee"], [])
    remove(repo, "ant")
    dago("plan", "--all", "--check", "--env", "stagin").exits(1)


def test_the_advice_for_a_saved_plan_prunes_what_it_lists(dago, served, repo, tmp_path):
    remove(repo, "bee")
    advice = dago("plan", "--all", "--out", tmp_path / "saved").ok().stderr
    assert "dago deploy --all --prune --plan" in advice


def test_what_only_hides_a_project_makes_no_orphan(dago, served, repo, tmp_path):
    assert plan(dago, "--dir", "agents/ant") == (0, [], [])
    sparse = clone(repo, tmp_path / "sparse")
    git(sparse, "sparse-checkout", "set", "agents/ant")
    assert plan(dago, "--dir", sparse) == (0, [], [])
    shutil.move(repo / "agents/bee", repo / "elsewhere")
    assert plan(dago, "--dir", "agents") == (0, [], [])
    broken = (repo / "elsewhere/agent.json").read_text()[1:]
    write_files(repo, {"elsewhere/agent.json": broken})
    assert plan(dago, "--dir", "agents") == (0, [], [])


@pytest.mark.parametrize("committed", [True, False])
def test_a_teammates_new_agent_is_only_mentioned(dago, served, repo, tmp_path, committed):
    theirs = clone(repo, tmp_path / "theirs")
    make_project(theirs / "agents/cat")
    if committed:
        commit(theirs)
    dago("deploy", "--all", "--dir", theirs).ok()
    assert plan(dago) == (0, [], ["cat"])
    assert "is kept" in dago("deploy", "--all", "--prune", "--yes").ok().stderr
    assert live(served) == ["ant", "bee", "cat"]


def test_other_environments_count_only_once_they_are_undeclared(dago, served, repo):
    dago("deploy", "--dir", "agents/bee", "--env", "staging").ok()
    assert plan(dago) == (0, [], [])
    commit(repo, {"dago.toml": 'repository = "acme"\n'})
    assert plan(dago) == (0, [], ["bee-staging"])


def test_naming_the_repository_marks_the_agents_that_exist(dago, served, repo):
    commit(repo, {"dago.toml": 'repository = "renamed"\n'})
    assert "marked as deployed by the repository renamed" in dago("plan", "--all").ok().stdout
    dago("deploy", "--all").ok()
    remove(repo, "bee")
    assert plan(dago) == (3, ["bee"], [])


def test_a_repository_with_no_name_has_no_orphans(dago, served, repo):
    commit(repo, {"dago.toml": ""})
    remove(repo, "bee")
    assert "orphans" not in dago("plan", "--all", "--check", "--json").ok().json
    assert "repository =" in dago("deploy", "--all", "--prune", "--yes").exits(1).stderr
    dago("deploy", "--prune").exits(2)


def test_an_orphan_that_has_drifted_is_kept(dago, served, repo):
    [bee] = (agent for agent in served.agents if agent.name == "bee")
    remove(repo, "ant", "bee")
    served.edit(bee.id, {"AGENTS.md": "Theirs.\n"})
    assert "edited outside dago" in dago("deploy", "--all", "--prune", "--yes").exits(4).stderr
    assert live(served) == ["bee"]


def test_a_protected_environment_prunes_only_a_committed_removal(dago, served, repo):
    commit(repo, {"dago.toml": MARKED + "protected = true\n"})
    dago("deploy", "--all", "--env", "staging").ok()
    git(repo, "rm", "-rq", "agents/bee")
    prune = ("deploy", "--all", "--env", "staging", "--prune", "--yes")
    assert "not committed" in dago(*prune).exits(4).stderr
    commit(repo)
    dago(*prune).ok()
    assert live(served) == ["ant", "ant-staging", "bee"]


@pytest.fixture
def reviewed(dago, repo, tmp_path):
    for name in ("ant", "bee"):
        write_files(repo / "agents" / name, {"AGENTS.md": "Reviewed.\n"})
    shown = dago("plan", "--all", "--stat", "--out", tmp_path / "plan").ok().stdout
    assert ("~ AGENTS.md" in shown, "Reviewed." in shown) == (True, False)
    return ("deploy", "--all", "--plan", tmp_path / "plan", "--prune", "--yes")


def test_one_reviewed_plan_applies_to_all(dago, served, reviewed):
    dago(*reviewed).ok()
    assert [agent.tree.files["AGENTS.md"] for agent in served.agents] == [b"Reviewed.\n"] * 2


@pytest.mark.parametrize("what", ["edited", "drifted", "added", "removed"])
def test_one_stale_agent_stops_all_before_any_write(dago, served, repo, reviewed, what):
    if what == "edited":
        write_files(repo / "agents/bee", {"AGENTS.md": "Unreviewed.\n"})
    elif what == "drifted":
        served.edit(served.agents[1].id, settings={"description": "Theirs."})
    elif what == "added":
        make_project(repo / "agents/cat")
    else:
        shutil.rmtree(repo / "agents/bee")
    served.requests.clear()
    assert dago(*reviewed, "--json").exits(4).json["error"]["code"] == "stale_plan"
    assert served.writes == []


def test_a_plan_for_another_environment_or_scope_says_so(dago, served, repo, reviewed, tmp_path):
    assert "no environment" in dago(*reviewed, "--env", "staging").exits(4).stderr
    one = ("--dir", "agents/ant")
    assert "with --all" in dago("deploy", *one, "--plan", tmp_path / "plan").exits(2).stderr
    dago("plan", *one, "--env", "staging", "--out", tmp_path / "one").ok()
    error = dago("deploy", *one, "--plan", tmp_path / "one").exits(4).stderr
    assert "made for the environment staging" in error


def test_an_interrupt_still_tells_where_the_pruned_were_saved(dago, served, repo, monkeypatch):
    def retire_only_one(*args):
        if len(served.agents) == 1:
            raise KeyboardInterrupt
        retire_agent(*args)

    monkeypatch.setattr("dago_cli.deploy.prune.retire_agent", retire_only_one)
    remove(repo, "ant", "bee")
    said = dago("deploy", "--all", "--prune", "--yes").exits(130).stderr
    assert live(served) == ["bee"]
    assert "Saved ant" in said


@pytest.mark.parametrize("left", ["", '{"name": "bee"}'])
def test_a_project_that_lost_its_id_stops_pruning(dago, served, repo, left):
    commit(repo, {"agents/bee/agent.json": left})
    dago("deploy", "--all", "--prune", "--yes").exits(1)
    with dago_cli.open_workspace() as workspace, pytest.raises(dago_cli.DagoError):
        dago_cli.prune_agents(repo, workspace, confirm=bool)
    narrower = dago("deploy", "--all", "--dir", "agents/ant", "--prune", "--yes").ok()
    assert "agents/bee still holds a project" in narrower.stderr
    assert live(served) == ["ant", "bee"]
