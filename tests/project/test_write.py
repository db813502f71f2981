import json
import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dago_cli.core.agent import AgentSpec
from dago_cli.core.errors import DagoError
from dago_cli.core.files import digest
from dago_cli.project.load.loader import load_project, load_ref
from dago_cli.project.write.editor import editing
from dago_cli.project.write.folder import set_deployment_id, write_changes, write_project
from dago_cli.project.write.snapshot import FileSnapshot
from tests.support.projects import edit_agent, make_project, skill, write_files

A = {"skills/a/SKILL.md": skill("a").encode()}
SANDBOX = "backend.sandbox_config."
PROD, STAGE = "https://prod.example/mcp", "https://stage.example/mcp"


def change(root, files=None, env=None, settings=None):
    with editing(root, "test") as editor:
        ref = load_ref(root, env=env)
        return write_changes(editor, ref, settings=settings or {}, files=files or {})


def digests(files):
    return {path: digest(path, content) for path, content in files.items()}


backends = st.sampled_from([{}, {"backend.type": "state"}]) | st.fixed_dictionaries(
    {"backend.type": st.just("sandbox"), SANDBOX + "scope": st.sampled_from(["thread", "agent"])},
    optional={SANDBOX + "idle_ttl_seconds": st.integers(0, 2)},
)
others = st.fixed_dictionaries(
    {"name": st.sampled_from(["a", "a-qa", "é b"])},
    optional={
        "description": st.text('a \n"é', min_size=1),
        "model": st.sampled_from(["a:b", "c:d"]),
        "permissions.visibility": st.sampled_from(["user", "tenant"]),
        "permissions.shared_users.run": st.just(["u"]),
        "extras.a.b": st.sampled_from([1, True, "x", {"k": 1}, {"j": [2]}]),
    },
)
all_settings = st.builds(lambda a, b: a | b, others, backends)
spellings = st.fixed_dictionaries(
    {},
    optional={
        "runtime": st.just({"model": {"model_id": "a:b"}}),
        "backend": st.sampled_from(
            [
                {"type": "default"},
                {"type": "agent_scoped_sandbox"},
                {"type": "thread_scoped_sandbox", "sandbox_config": {"scope": "agent"}},
                {"type": "sandbox", "sandbox": {"scope": "agent", "idle_ttl_seconds": 1}},
            ]
        ),
    },
)


@given(spellings, st.lists(all_settings, min_size=2, max_size=3), st.sampled_from([None, "qa"]))
@pytest.mark.slow
def test_loading_gives_the_settings_that_were_written(spelling, steps, env):
    with tempfile.TemporaryDirectory() as scratch:
        root = make_project(Path(scratch, "a"), {"agent.qa.json": {}}, model=None, **spelling)
        shared = (root / "agent.json").read_bytes()
        for wanted in steps:
            now = load_project(root, env=env).spec.settings
            differing = [k for k in {*now, *wanted} if repr(now.get(k)) != repr(wanted.get(k))]
            change(root, env=env, settings={key: wanted.get(key) for key in differing})
            loaded = load_project(root, env=env).spec.settings
            assert json.dumps(loaded, sort_keys=True) == json.dumps(wanted, sort_keys=True)
        assert env is None or (root / "agent.json").read_bytes() == shared


@pytest.mark.parametrize("env", [None, "qa"])
def test_a_written_project_loads_to_the_same_agent(tmp_path, env):
    files = A | {
        "AGENTS.md": b"Hi\r\n",
        "tools.json": b'{"tools": [{"name": "a"}], "interrupt_config": null}',
        "skills/README.md": b"",
        "skills/a/.hidden/[é] x.bin": b"\0\xff",
        "skills/a/.gitignore": b"*.md\n",
        "subagents/s/AGENTS.md": b"---\ndescription: Use when: x\nmodel_id: a:b\n---\n\nGo.",
        "subagents/s/notes/n.txt": b"n",
    }
    spec = AgentSpec({"name": "a-qa", "model": "a:b", "extras.x": 1}, files)
    with editing(tmp_path / "new", "test") as editor:
        write_project(editor, spec, deployment_id="id1", environment=env)
    project = load_project(tmp_path / "new", env=env)
    assert (project.deployment_id, project.spec.settings) == ("id1", spec.settings)
    assert digests(project.spec.files) == digests(files)
    assert ("model" in load_project(tmp_path / "new").spec.settings) == (env is None)


def test_a_project_is_never_written_over_a_folder_in_use(root):
    with pytest.raises(DagoError, match="not an empty folder"), editing(root, "test") as editor:
        write_project(editor, AgentSpec({"name": "a"}, {}), deployment_id=None)


def test_agent_json_keeps_its_order_spelling_and_layout(root):
    text = (
        '\ufeff{\r\n\t"runtime": {\r\n\t\t"model": {\r\n\t\t\t"model_id": "a:b"\r\n'
        "\t\t}\r\n\t},\r\n"
        '\t"backend": {\r\n\t\t"type": "agent_scoped_sandbox"\r\n\t},\r\n\t"name": "é"\r\n}\r\n'
    )
    write_files(root, {"agent.json": text})
    assert change(root, settings={"model": "c:d", SANDBOX + "scope": "thread"}) == ["agent.json"]
    expected = text.replace("a:b", "c:d").replace("agent_scoped", "thread_scoped")
    assert (root / "agent.json").read_bytes() == expected.encode()


def test_a_subagent_keeps_its_spelling_and_goes_whole(root):
    write_files(root, {"subagents/s/agent.json": {"model_id": "a:b"}, "subagents/s/AGENTS.md": ""})
    change(root, {"subagents/s/AGENTS.md": b"---\nmodel_id: c:d\n---\n\nGo."})
    assert json.loads((root / "subagents/s/agent.json").read_bytes()) == {"model_id": "c:d"}
    change(root, {"subagents/s/AGENTS.md": None})
    assert not (root / "subagents").exists()


@pytest.mark.parametrize(
    "path",
    [
        *("../x", "/x", "C:/x", "skills/../x", "skills//x", "skills/a/", "skills\\a", "skills/a\0"),
        *("skills/a/.git/x", "skills/a/.GIT", "skills/a/.g\u200cit/x", "skills/a/GIT~1/x"),
        *("skills/a/nul.txt", "skills/a/x.", "skills/a/x:y", "skills/a/" + "x" * 256),
        *("skills/A/x", "skills/a/skill.md", "skills/a/SKILL.md/x", "skills/a", "skills/a/NEW"),
        *("agent.json", "memories/x", "subagents/s/agent.json", "subagents/s/Agent.JSON"),
        *("skills/a/.env", "skills/a/.env/x", "skills/a/.cache", "skills/a/.dagoignore"),
    ],
)
def test_one_unsafe_path_stops_every_write(root, snapshot, path):
    write_files(root, {**A, "skills/a/.env": "mine", "skills/a/.cache/x": "mine"})
    before = snapshot()
    with pytest.raises(DagoError, match="Nothing was written"):
        change(root, {"AGENTS.md": b"new", "skills/a/new": b"", path: b"x"}, settings={"name": "b"})
    assert snapshot() == before


def test_files_can_become_folders_and_change_case(root):
    write_files(root, {**A, "skills/a/x": "", "skills/a/d/y": "", "skills/a/Z": ""})
    new = {"skills/a/x/1": b"1", "skills/a/d": b"2", "skills/a/z": b"3"}
    change(root, new | dict.fromkeys(["skills/a/x", "skills/a/d/y", "skills/a/Z"]))
    assert load_project(root).spec.files == A | new | {"AGENTS.md": b"Be brief.\n"}


def test_a_file_that_is_left_out_is_never_removed(root):
    write_files(root, {**A, "skills/a/.env": "mine"})
    assert change(root, dict.fromkeys([*A, "skills/a/.env"])) == list(A)
    assert (root / "skills/a/.env").read_text() == "mine"
    assert list(load_project(root).spec.files) == ["AGENTS.md"]


def test_a_shared_skill_is_edited_through_its_link_but_never_deleted(repo, link):
    write_files(repo, {"common/SKILL.md": skill("a")})
    root = make_project(repo / "one")
    link(root / "skills/a", "../../common")
    change(root, {"skills/a/SKILL.md": skill("a", "New.").encode()})
    change(root, {"skills/a/SKILL.md": None})
    assert (repo / "common/SKILL.md").read_text() == skill("a", "New.")
    assert not (root / "skills").exists()


def test_nothing_is_written_through_a_link_to_outside(root, link, snapshot):
    (root.parent / "out").mkdir()
    link(root / "skills/a", "../../out")
    before = snapshot()
    with pytest.raises(DagoError, match="outside"):
        change(root, A)
    assert snapshot() == before


def tools(url, *names):
    entries = [{"name": name, "mcp_server_url": url, "mcp_server_name": url} for name in names]
    return {"tools": entries, "interrupt_config": {f"{url}::{name}::{url}": True for name in names}}


def test_an_environments_urls_never_reach_the_shared_file(root):
    other = "https://other.example"
    toml = f'[env.qa.mcp_urls]\n"{other}" = "{STAGE}"\n"{PROD}" = "{STAGE}"'
    write_files(root, {"dago.toml": toml, "tools.json": tools(PROD, "a")})
    remote = {"tools.json": json.dumps(tools(STAGE, "a", "b")).encode()}
    assert change(root, remote, "qa", {"model": None}) == ["agent.qa.json", "tools.json"]
    assert json.loads((root / "tools.json").read_bytes()) == tools(PROD, "a", "b")
    assert json.loads((root / "agent.qa.json").read_bytes()) == {"model": None}
    assert digests(remote).items() <= digests(load_project(root, env="qa").spec.files).items()
    with pytest.raises(DagoError, match="replaces"):
        change(root, {"tools.json": json.dumps(tools(PROD, "a")).encode()}, "qa")


def test_markers_are_not_settings_to_write(root):
    edit_agent(root, extras={"dago_deployment_id": "mine"})
    assert (
        change(root, settings={"extras.dago_deployment_id": "x", "extras.dago_deploy": "y"}) == []
    )


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ('{"name":"a"}', '{"name":"a","extras": {ID}}'),
        ('\ufeff{\r\n\t"name" : "é"\r\n}', '\ufeff{\r\n\t"name" : "é",\r\n\t"extras": {ID}\r\n}'),
        ('{"extras": { }, "name": "a"}', '{"extras": {ID }, "name": "a"}'),
        ('{"extras": null, "name": "a"}', '{"extras": {ID}, "name": "a"}'),
        ('{"name": "}", "extras": { "x": [1.0] }}', '{"name": "}", "extras": { "x": [1.0], ID }}'),
        ('{"name": "a", "extras": {"dago_deployment_id": "o"}}', '{"name": "a", "extras": {ID}}'),
    ],
)
def test_setting_the_id_changes_no_other_byte(root, before, after):
    set_deployment_id(FileSnapshot(write_files(root, {"agent.json": before}), ["agent.json"]), "n")
    expected = after.replace("ID", '"dago_deployment_id": "n"')
    assert (root / "agent.json").read_bytes() == expected.encode()
