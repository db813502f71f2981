"""A file that is saved while a command works is never lost."""

import errno
import json
import os

import pytest

from dago_cli.core.errors import RefusedError
from dago_cli.mcp_servers.snippet import merge_tools, snapshot_tools
from tests.support import faults
from tests.support.projects import edit_agent, make_project, skill, write_files

pytestmark = pytest.mark.slow

A = {"skills/a/SKILL.md": skill("a"), "skills/a/notes.md": "Notes.\n"}
MINE = "Saved meanwhile.\n"


@pytest.fixture
def agent_id(dago, served, root, monkeypatch):
    monkeypatch.chdir(write_files(root, A))
    return dago("deploy", "--json").ok().json["agent_id"]


def meanwhile(served, action):
    faults.at(served, lambda request: True, faults.just_before(action))


@pytest.mark.parametrize("flags", [[], ["--force"]])
@pytest.mark.parametrize(
    ("path", "theirs"),
    [("AGENTS.md", "Theirs.\n"), ("skills/a/notes.md", None), ("skills/a/new.md", "Theirs.\n")],
)
def test_pull_leaves_a_file_that_was_saved_while_it_waited(
    dago, served, root, agent_id, snapshot, path, theirs, flags
):
    served.edit(agent_id, {path: theirs, "skills/a/SKILL.md": skill("a", "Other.\n")})
    before = snapshot()
    meanwhile(served, lambda: write_files(root, {path: MINE}))
    result = dago("pull", "--json", *flags).exits(4).json
    assert (result["error"]["code"], result["conflicts"]) == ("conflict", [path])
    assert snapshot() == before | {root / path: MINE.encode()}


def test_pull_leaves_settings_that_were_saved_while_it_waited(dago, served, root, agent_id):
    served.edit(agent_id, {}, {"description": "Theirs."})
    meanwhile(served, lambda: edit_agent(root, description="Mine."))
    dago("pull").exits(4)
    assert json.loads((root / "agent.json").read_text())["description"] == "Mine."


def test_saving_another_file_is_no_conflict(dago, served, root, agent_id):
    served.edit(agent_id, {"AGENTS.md": "Theirs.\n"})
    meanwhile(served, lambda: write_files(root, {"skills/a/notes.md": MINE}))
    dago("pull").ok()
    assert (root / "skills/a/notes.md").read_text() == MINE


def test_a_new_folder_that_fills_up_is_left_alone(dago, served, tmp_path):
    served.add_agent("made", {"AGENTS.md": "Theirs.\n"})
    meanwhile(served, lambda: write_files(tmp_path / "new", {"AGENTS.md": MINE}))
    dago("pull", "made", "--dir", "new").exits(4)
    assert [path.read_text() for path in (tmp_path / "new").iterdir()] == [MINE]


def test_a_full_disk_names_the_file_and_changes_nothing(
    dago, served, agent_id, snapshot, monkeypatch
):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    served.edit(agent_id, {"AGENTS.md": "Theirs.\n", "skills/a/notes.md": None})
    before = snapshot()
    monkeypatch.setattr(os, "fsync", lambda fd: os.fstat(fd).st_size and full(fd))
    assert "Could not write AGENTS.md: No space left" in dago("pull").exits(1).stderr
    assert snapshot() == before


@pytest.fixture
def sharing(dago, served, repo, link, monkeypatch):
    """The agent of `one`, whose skill `two` deploys as well."""
    write_files(repo, {"shared/a/SKILL.md": skill("a"), "shared/a/notes.md": "Notes.\n"})
    for name in ("one", "two"):
        link(make_project(repo / name) / "skills/a", "../../shared/a")
    make_project(repo / "three", A)
    monkeypatch.chdir(repo)
    return dago("deploy", "--dir", "one", "--json").ok().json["agent_id"]


@pytest.mark.parametrize(
    ("name", "theirs"), [("notes.md", "Theirs.\n"), ("notes.md", None), ("deep/new.md", "New.\n")]
)
def test_pull_through_a_link_names_the_file_and_who_shares_it(dago, served, sharing, name, theirs):
    served.edit(sharing, {f"skills/a/{name}": theirs})
    lines = dago("pull", "--dir", "one").ok().stderr.splitlines()
    assert [line.strip() for line in lines if line[:1] == " "] == [f"shared/a/{name}", "two"]


def test_a_terminal_is_asked_before_a_shared_file_changes(dago, served, sharing, repo, snapshot):
    served.edit(sharing, {"skills/a/notes.md": "Theirs.\n"})
    before = snapshot()
    dago("pull", "--dir", "one", terminal=True, input="n\n").exits(4)
    assert snapshot() == before
    dago("pull", "--dir", "one", "--yes", terminal=True).ok()
    assert (repo / "shared/a/notes.md").read_text() == "Theirs.\n"


def test_a_skill_that_others_link_to_counts_as_shared(dago, served, sharing, repo, link):
    link(repo / "three/skills/b", "../../one/skills/b")
    write_files(repo / "one", {"skills/b/SKILL.md": skill("b")})
    dago("deploy", "--dir", "one").ok()
    served.edit(sharing, {"skills/b/SKILL.md": skill("b", "Theirs.\n")})
    assert "\n    three\n" in dago("pull", "--dir", "one").ok().stderr


def test_dropping_a_link_touches_no_other_project(dago, served, sharing):
    served.edit(sharing, dict.fromkeys(A))
    assert "share" not in dago("pull", "--dir", "one", terminal=True).ok().stderr


def test_adopt_leaves_settings_that_were_saved_while_it_waited(dago, served, root):
    served.add_agent("made", {"AGENTS.md": "Theirs.\n"})
    write_files(root, {"agent.json": {"name": "made"}})
    mine = {"name": "made", "extras": {"dago_deployment_id": "from-a-teammate"}}
    meanwhile(served, lambda: write_files(root, {"agent.json": mine}))
    dago("adopt", "made", "--yes", "--dir", root).exits(4)
    assert json.loads((root / "agent.json").read_text()) == mine
    assert served.writes == []


def test_lock_leaves_a_lock_that_was_saved_while_it_waited(dago, served, root):
    mine = {"version": 1, "tools": []}
    meanwhile(served, lambda: write_files(root, {"tools.lock": json.dumps(mine)}))
    dago("mcp-servers", "lock", "--dir", root).exits(4)
    assert (root / "tools.lock").read_text() == json.dumps(mine)


def test_adding_tools_leaves_a_file_that_was_saved_since_it_was_seen(root):
    seen = snapshot_tools(root)
    write_files(root, {"tools.json": "{}"})
    with pytest.raises(RefusedError):
        merge_tools(seen, [{"name": "pay"}], gated=(), subagent=None)
    assert (root / "tools.json").read_text() == "{}"


@pytest.mark.parametrize("command", [["init", "new"], ["import", "export", "--dir", "new"]])
def test_a_file_saved_during_the_writing_is_left(dago, tmp_path, monkeypatch, command):
    write_files(tmp_path / "export", {"config.json": {"name": "a"}, "AGENTS.md": "Hi.\n"})
    monkeypatch.setattr(os, "fsync", lambda _: write_files(tmp_path / "new", {"AGENTS.md": MINE}))
    dago(*command).exits(4)
    assert (tmp_path / "new/AGENTS.md").read_text() == MINE
