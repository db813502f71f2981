"""A merge drops dago_deployment_id. The project gets it back, and its agent is never pruned."""

import shutil
from pathlib import Path

import pytest

from dago_cli import load_project
from dago_cli.service.store import memories
from tests.support.projects import commit, edit_agent, git, make_project, write_files


@pytest.fixture
def old_id(project, agent_id):
    return load_project(project).deployment_id


@pytest.fixture
def merged(project, old_id, new_machine):
    """The merge took the version of a branch that never had the id."""
    edit_agent(project, extras=None)
    git(project, "init", "-b", "main")
    commit(project)
    git(project, "branch", "other")
    edit_agent(project, extras={"dago_deployment_id": old_id})
    commit(project)
    git(project, "checkout", "other")
    commit(project, {"AGENTS.md": "Be briefer.\n"})
    git(project, "merge", "-s", "ours", "main", "-m", "Merge")
    new_machine()


def test_the_id_in_git_is_offered(dago, served, project, agent_id, old_id, merged):
    for command in (["deploy"], ["plan"], ["deploy", "--all"]):
        assert old_id in dago(*command).exits(1).stderr
    assert old_id in dago("adopt").exits(4).stderr
    assert load_project(project).deployment_id is None
    dago("adopt", "--yes").ok()
    assert dago("deploy", "--json").ok().json["agent_id"] == agent_id


@pytest.mark.parametrize("args", [[], ["helper"]])
def test_without_git_the_agent_deployed_from_here_has_it(dago, project, old_id, args):
    edit_agent(project, extras=None)
    dago("adopt", *args, "--yes").ok()
    assert load_project(project).deployment_id == old_id


def test_declining_it_gives_a_new_id(dago, project, old_id):
    edit_agent(project, extras=None)
    dago("adopt", input="n\n", terminal=True).ok()
    assert load_project(project).deployment_id not in (None, old_id)


def test_a_copy_is_not_offered_the_originals_id(dago, tmp_path):
    original = make_project(tmp_path / "repo" / "original")
    copy = shutil.copytree(original, tmp_path / "repo" / "copy")
    git(tmp_path / "repo", "init")
    commit(tmp_path / "repo")
    edit_agent(copy, extras=None)
    dago("adopt", "--dir", copy).ok()
    assert load_project(copy).deployment_id not in (None, load_project(original).deployment_id)


@pytest.fixture
def repo(tmp_path, monkeypatch):
    root = tmp_path / "repo"
    for name in ("ant", "bee"):
        make_project(root / name)
    (root / "dago.toml").write_text('repository = "acme"\n')
    monkeypatch.chdir(root)
    return root


@pytest.mark.slow
@pytest.mark.parametrize("also", ["nothing", "renamed", "moved", "no git", "sparse"])
def test_an_agent_whose_folder_holds_a_project_is_not_pruned(dago, served, repo, new_machine, also):
    folder, old_id = repo / "bee", load_project(repo / "bee").deployment_id
    if also != "no git":
        git(repo, "init")
        commit(repo)
    dago("deploy", "--all").ok()
    before = {agent.id for agent in served.agents}
    if also == "moved":
        folder = folder.rename(repo / "wasp")
    edit_agent(folder, name="wasp" if also == "renamed" else "bee")
    edit_agent(folder, extras={"dago_deployment_id": "0" * 32})
    if also != "no git":
        commit(repo)
    if also == "sparse":
        git(repo, "sparse-checkout", "set", "ant")
    new_machine()
    said = dago("deploy", "--all", "--prune", "--yes").ok().stderr
    assert f"{folder.name} still holds a project, which may have lost its id. Put {old_id}" in said
    assert before <= {agent.id for agent in served.agents}


@pytest.mark.slow
def test_prune_saves_the_memory(dago, served, api, repo):
    dago("deploy", "--all").ok()
    bee = next(agent for agent in served.agents if agent.name == "bee")
    served.edit(bee.id, {"memories/notes.md": "Likes tea.\n", "memories/9:30.bin": b"\0\xff"})
    shutil.rmtree(repo / "bee")
    [pruned] = dago("deploy", "--all", "--prune", "--yes", "--json").ok().json["pruned"]
    saved = Path(pruned["saved_to"], "memory", "memories")
    assert {file.name: file.read_bytes() for file in saved.iterdir()} == {
        "notes.md": b"Likes tea.\n",
        "9%3A30.bin": b"\0\xff",
    }


@pytest.mark.slow
def test_a_subagent_that_is_left_behind_is_no_project(dago, served, repo):
    scout = {"agent.json": {"description": "Looks."}, "AGENTS.md": "Look.\n"}
    write_files(repo / "ant/subagents/scout", scout)
    dago("deploy", "--all").ok()
    (repo / "ant/agent.json").unlink()
    dago("deploy", "--all", "--prune", "--yes").ok()
    assert [agent.name for agent in served.agents] == ["bee"]


@pytest.mark.slow
def test_so_it_does_on_dagos_own_server(dago, own_server, repo):
    dago("deploy", "--all").ok()
    bee = next(agent for agent in own_server.agents if agent.name == "bee")
    with own_server.workspace.database.write() as db:
        memories.write(db, memories.View(bee.id), "/memories/notes.md", b"Likes tea.")
    shutil.rmtree(repo / "bee")
    [pruned] = dago("deploy", "--all", "--prune", "--yes", "--json").ok().json["pruned"]
    assert Path(pruned["saved_to"], "memory/memories/notes.md").read_bytes() == b"Likes tea."


@pytest.mark.slow
def test_an_agent_whose_memory_cannot_be_saved_is_kept(dago, served, repo):
    dago("deploy", "--all").ok()
    bee = next(agent for agent in served.agents if agent.name == "bee")
    served.edit(bee.id, {"memories/a.md": "One.\n", "memories/A.md": "Two.\n"})
    shutil.rmtree(repo / "bee")
    assert "collides" in dago("deploy", "--all", "--prune", "--yes").exits(1).output
    assert len(served.agents) == 2
