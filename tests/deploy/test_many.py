import pytest

from dago_cli.ui import exits
from tests.support import faults
from tests.support.projects import edit_agent, git, make_project, write_files


@pytest.fixture
def projects(tmp_path):
    git(tmp_path, "init")
    return [make_project(tmp_path / "agents" / name) for name in ("ant", "bee", "cat", "doe")]


def column(result, key):
    return [entry.get(key) for entry in result.json["projects"]]


def test_the_workspace_is_listed_once_for_all(dago, served, projects, new_machine):
    served.apis = ("deepagents",)
    assert column(dago("deploy", "--all", "--json").ok(), "action") == ["created"] * 4
    assert sum(faults.is_list(r) for r in served.requests if r.api == "deepagents") == 2
    write_files(projects[1], {"AGENTS.md": "New.\n"})
    new_machine()
    served.requests.clear()
    table = dago("deploy", "--all", "--jobs", "2").ok().stdout.splitlines()[-4:]
    assert [row.split("\t")[1] for row in table] == ["unchanged", "updated", *["unchanged"] * 2]
    assert sum(faults.is_list(r) for r in served.requests if r.api == "deepagents") == 1
    assert len(served.writes) == 1


def test_one_failure_neither_stops_nor_hides_the_others(dago, served, api, projects):
    ids = column(dago("deploy", "--all", "--json").ok(), "agent_id")
    for project in projects[:3]:
        write_files(project, {"AGENTS.md": "New.\n"})
    dago("plan", "--all", "--check").exits(3)
    served.edit(ids[0], {"AGENTS.md": "Theirs.\n"})
    assert column(dago("plan", "--all", "--check", "--json").exits(4), "exit_code") == [4, 3, 3, 0]
    states = column(dago("status", "--all", "--json").ok(), "state")
    assert states == ["drifted", "changes", "changes", "in_sync"]
    faults.at(served, lambda r: faults.is_write(r) and ids[1] in r.path, faults.answer(403))
    result = dago("deploy", "--all", "--json").exits(1)
    assert column(result, "exit_code") == [4, 1, 0, 0]
    assert all(f"Error in agents/{name}" in result.stderr for name in ("ant", "bee"))
    assert column(dago("deploy", "--all", "--json").exits(4), "changed") == [
        None,
        True,
        False,
        False,
    ]


@pytest.mark.parametrize("flaw", [{"modle": "x"}, {"extras": None}, "copy"])
def test_all_are_validated_before_any_is_written(dago, served, projects, flaw):
    if flaw == "copy":
        write_files(projects[3], {"agent.json": (projects[0] / "agent.json").read_bytes()})
    else:
        edit_agent(projects[3], **flaw)
    assert "agents/doe" in dago("deploy", "--all").exits(1).stderr
    assert served.requests == []


def test_a_copy_outside_the_folder_still_counts(dago, served, projects, tmp_path):
    write_files(tmp_path, {"old/agent.json": (projects[0] / "agent.json").read_bytes()})
    result = dago("deploy", "--all", "--dir", "agents", "--json").exits(4)
    assert column(result, "exit_code") == [4, 0, 0, 0]


def test_a_project_keeps_its_own_key(dago, served, projects, monkeypatch):
    monkeypatch.delenv("LANGSMITH_API_KEY")
    write_files(projects[0].parent, {".env": f"LANGSMITH_API_KEY={served.api_key}\n"})
    write_files(projects[2], {".env": "LANGSMITH_API_KEY=another-workspaces-key\n"})
    assert column(dago("deploy", "--all", "--json").exits(1), "exit_code") == [0, 0, 1, 0]


def test_progress_shows_only_on_a_terminal(dago, projects):
    assert "4/4" in dago("deploy", "--all", "-w", "local", terminal=True).ok().stderr
    [hint] = dago("deploy", "--all", "-w", "local").ok().stderr.splitlines()
    assert "needs OPENAI_API_KEY" in hint


@pytest.mark.parametrize(
    ("codes", "worst"), [([], 0), ([0, 3], 3), ([3, 4], 4), ([4, 5, 3], 5), ([5, 1, 4], 1)]
)
def test_the_worst_exit_code(codes, worst):
    assert exits.worst(codes) == worst
