import dataclasses
import shutil

import pytest

from dago_cli.core import fields
from tests.support import faults
from tests.support.projects import edit_agent, git, write_files

pytestmark = pytest.mark.slow


@pytest.fixture
def release(dago, project):
    def release(version):
        write_files(project, {"AGENTS.md": f"{version}\n", f"skills/greet/{version}.bin": b"\0"})
        edit_agent(project, description=version)
        return dago("deploy", "--json").ok().json

    return release


def live(served):
    [agent] = served.agents
    assert agent.tree.files["AGENTS.md"].decode().strip() == agent.settings["description"]
    return agent.settings["description"]


def test_history_and_status_tell_who_did_what(dago, served, api, project, release, monkeypatch):
    monkeypatch.setenv("GITHUB_ACTOR", "deployer")
    git(project, "init")
    git(project, "add", ".")
    git(project, "commit", "-m", "First")
    agent_id = dago("deploy", "--json").ok().json["agent_id"]
    status = dago("status", "--json").ok().json
    assert (status["state"], status["health"]["ok"]) == ("in_sync", True)
    assert status["last_deploy"]["by"] == "deployer"
    release("two")
    served.edit(agent_id, {"memories/a.md": "unseen"})
    served.edit(agent_id, {"AGENTS.md": "Edited.\n"}, {"model": "a:b"}, author="editor")
    history = dago("history", "--json").ok().json["history"]
    assert [(e["kind"], e["by"], e["git_dirty"]) for e in history] == [
        ("edit", None, None),
        ("edit", "editor", None),
        ("deploy", "deployer", True),
        ("deploy", "deployer", False),
    ]
    assert (history[0]["settings"], history[1]["files"]) == (["model"], ["AGENTS.md"])
    assert history[3]["git_commit"] == git(project, "rev-parse", "HEAD")
    assert [len(line.split("\t")) for line in dago("history").ok().stdout.splitlines()] == [6] * 4


def test_memories_do_not_cost_a_request_each(dago, served, release):
    agent_id = release("one")["agent_id"]
    for number in range(300):
        served.edit(agent_id, {"memories/a.md": str(number)})
    release("two")
    served.requests.clear()
    assert len(dago("history", "--json").ok().json["history"]) == 2
    assert len(served.requests) < 40


def test_status_before_the_first_deploy_and_with_changes(dago, served, project, release):
    assert dago("status", "--json").ok().json["state"] == "not_deployed"
    assert "not deployed" in dago("history").exits(1).stderr
    release("one")
    write_files(project, {"AGENTS.md": "New.\n"})
    assert "helper: changes" in dago("status").ok().stdout


def test_each_rollback_goes_further_back(dago, served, api, project, release, new_machine):
    for version in ("one", "two", "three"):
        served.edit(release(version)["agent_id"], {"memories/a.md": version})
    for version in ("two", "one"):
        new_machine()
        dago("rollback", "--yes").ok()
        assert live(served) == version
    files = served.agents[0].tree.files
    assert ("skills/greet/two.bin" in files, files["memories/a.md"]) == (False, b"three")
    assert "no earlier deploy" in dago("rollback", "--yes").exits(1).stderr
    assert (project / "AGENTS.md").read_text() == "three\n"
    dago("deploy", "--overwrite").ok()
    dago("rollback", "--yes").ok()
    assert live(served) == "one"


@pytest.mark.parametrize("name", ["revision", "deploy_id", "listed"])
def test_a_named_revision(dago, served, api, release, name):
    first = release("one")
    release("two")
    release("three")
    first["listed"] = dago("history").ok().stdout.splitlines()[-1].split("\t")[0]
    dago("rollback", first[name], "--yes").ok()
    assert live(served) == "one"
    assert "no revision" in dago("rollback", "nonsense", "--yes").exits(1).stderr


def test_an_overwritten_edit_can_be_brought_back(dago, served, agent_id):
    served.edit(agent_id, {"AGENTS.md": "Theirs.\n"})
    dago("deploy", "--overwrite").ok()
    edit = dago("history", "--json").ok().json["history"][1]
    dago("rollback", edit["revision"], "--yes").ok()
    assert served.agents[0].tree.files["AGENTS.md"] == b"Theirs.\n"


def test_rollback_asks_and_respects_drift(dago, served, project, release):
    release("one")
    agent_id = release("two")["agent_id"]
    served.writes.clear()
    write_files(project, {"tools.json": "broken, as may be the case in an emergency"})
    assert "--yes" in dago("rollback").exits(4).stderr
    served.edit(agent_id, {"AGENTS.md": "Theirs.\n"})
    assert "add `--overwrite`" in dago("rollback", "--yes").exits(4).stderr
    assert served.writes == []
    dago("rollback", "--yes", "--overwrite").ok()
    assert live(served) == "one"


def test_without_the_hub_all_else_works(dago, served, api, release):
    faults.at(served, faults.is_hub, faults.answer(403), times=1000)
    release("one")
    release("two")
    history = dago("history", "--json").ok()
    assert (len(history.json["history"]), "hub does not answer" in history.stderr) == (2, True)
    assert "hub does not answer" in dago("rollback", "--yes").exits(1).stderr
    assert live(served) == "two"


def test_the_manifest_keeps_ten_deploys_and_the_hub_the_rest(dago, served, release):
    for number in range(12):
        release(f"v{number}")
    assert served.agents[0].tree.files["dago-manifest.json"].count(b'"kind"') == 10
    oldest = dago("history", "--json").ok().json["history"][11]
    dago("rollback", oldest["revision"], "--yes").ok()
    assert live(served) == "v0"


def test_a_removal_that_takes_a_second_request_is_one_deploy(dago, served, project, release):
    def older_spelling_only(request, forward):
        body = {key: value for key, value in request.body.items() if key != "remove_file_paths"}
        return forward(dataclasses.replace(request, body=body))

    faults.at(served, faults.is_patch, older_spelling_only, times=9)
    release("one")
    shutil.rmtree(project / "subagents")
    release("two")
    release("three")
    assert [e["kind"] for e in dago("history", "--json").ok().json["history"]] == ["deploy"] * 3
    dago("rollback", "--yes").ok()
    assert live(served) == "two"
    assert "subagents/scout/AGENTS.md" not in served.agents[0].tree.files


def test_rollback_passes_an_adoption_that_only_put_markers_back(dago, served, release):
    agent_id = release("one")["agent_id"]
    served.edit(agent_id, {"AGENTS.md": "Edited.\n"}, dict.fromkeys(fields.MARKERS))
    dago("adopt", "--yes").ok()
    dago("pull").ok()
    release("two")
    dago("rollback", "--yes").ok()
    assert live(served) == "one"


def test_status_shows_the_revision_that_history_lists(dago, served, api, project, agent_id):
    write_files(project, {"AGENTS.md": "New.\n"})
    dago("deploy").ok()
    for edit in ({"memories/a.md": "Noted."}, {"AGENTS.md": "Theirs.\n"}):
        served.edit(agent_id, edit)
        rows = [row.split("\t") for row in dago("history").ok().stdout.splitlines()]
        revision = next(row[0] for row in rows if row[2] == "deploy")
        assert f"revision: {revision}\n" in dago("status").ok().stdout


def test_status_names_the_live_commit_after_a_rollback(dago, served, project):
    commits = []
    git(project, "init")
    for prompt in ("One.\n", "Two.\n"):
        write_files(project, {"AGENTS.md": prompt})
        git(project, "add", ".")
        git(project, "commit", "-m", prompt)
        dago("deploy").ok()
        commits.append(dago("status", "--json").ok().json["git_commit"])
    asked = dago("rollback", input="y\n", terminal=True).ok()
    assert "+One." in asked.stdout
    assert dago("status", "--json").ok().json["git_commit"] == commits[0] != commits[1]
    assert f"from git {commits[0][:7]}" in dago("status").ok().stdout


def test_history_and_rollback_need_no_checkout(dago, served, project, agent_id, monkeypatch, home):
    first = served.agents[0].tree.files["AGENTS.md"]
    write_files(project, {"AGENTS.md": "New.\n"})
    dago("deploy").ok()
    monkeypatch.chdir(home)
    assert len(dago("history", "--agent", "helper", "--json").ok().json["history"]) == 2
    dago("rollback", "--agent", agent_id, "--yes").ok()
    assert served.agents[0].tree.files["AGENTS.md"] == first
    served.add_agent("stranger")
    assert "not deployed by dago" in dago("rollback", "--agent", "stranger").exits(1).stderr
    dago("history", "--agent", "helper", "--env", "staging").exits(2)


def test_a_limit_reads_only_the_newest_revisions(dago, served, api, project, agent_id):
    for number in range(60):
        served.edit(agent_id, {"AGENTS.md": f"Edit {number}.\n"})
    whole = dago("history", "--json").ok().json["history"]
    served.requests.clear()
    assert dago("history", "--limit", 20, "--json").ok().json["history"] == whole[:20]
    assert len(served.requests) <= 25
    for number in range(30):
        served.edit(agent_id, {"memories/a.md": f"Note {number}."})
    assert dago("history", "--limit", 2, "--json").ok().json["history"] == whole[:2]
