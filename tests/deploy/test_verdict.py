"""`status`, `plan` and `deploy` agree, and what they suggest is about the same agent."""

import shutil

from tests.support import faults
from tests.support.projects import edit_agent, git, make_project, write_files
from tests.support.registry import tools_json


def test_status_of_a_copied_folder_says_that_a_deploy_would_stop(dago, tmp_path):
    git(tmp_path, "init")
    make_project(tmp_path / "a")
    dago("deploy", "--dir", "a", "-w", "local").ok()
    shutil.copytree(tmp_path / "a", tmp_path / "b")
    status = dago("status", "--dir", "b", "-w", "local", "--json").ok().json
    assert (status["state"], status["refusals"][0]["code"]) == ("refused", "duplicate_id")
    hint = dago("deploy", "--dir", "a", "-w", "local", "--json").exits(4).json["error"]["hint"]
    assert "`dago adopt --dir COPY -w local`" in hint


def test_status_names_an_unregistered_server(dago, served, project, agent_id):
    write_files(project, {"tools.json": tools_json("https://tools.example/mcp", "search")})
    result = dago("status").ok()
    assert "helper: blocked" in result.stdout
    assert "is not registered" in result.stderr


def test_a_hint_keeps_the_environment_and_under_all_names_the_project(dago, served, tmp_path):
    project = make_project(tmp_path / "a", {"agent.staging.json": {}})
    agent_id = dago("deploy", "--dir", "a", "--env", "staging", "--json").ok().json["agent_id"]
    error = dago("rollback", "--dir", "a", "--env", "staging", "--json").exits(1).json["error"]
    assert "`dago history --dir a --env staging`" in error["hint"]
    served.edit(agent_id, {"AGENTS.md": "Theirs.\n"})
    write_files(project, {"AGENTS.md": "Ours.\n"})
    [entry] = dago("deploy", "--all", "--env", "staging", "--json").exits(4).json["projects"]
    assert "`dago pull --dir a --env staging`" in entry["error"]["hint"]


def test_a_write_that_had_to_wait_reads_again(dago, served, api, project, agent_id):
    def busy(request, forward):
        served.edit(agent_id, settings={"description": "Theirs."})
        return faults.answer(429)(request, forward)

    edit_agent(project, description="Ours.")
    faults.at(served, faults.is_patch, busy)
    dago("deploy").exits(4)
    assert served.agents[0].settings["description"] == "Theirs."
