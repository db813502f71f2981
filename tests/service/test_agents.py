"""The rules for agents, which are the same in process and over HTTP."""

import dataclasses

import pytest

from dago_cli import open_workspace
from dago_cli.core.errors import ConflictError, NotFoundError, WorkspaceError
from dago_cli.core.files import plain_digest
from dago_cli.service.engine.revisions import live_revision
from dago_cli.service.engine.setup import blueprint_of
from dago_cli.service.store.trees import StoredTrees
from dago_cli.wire.agents import AgentWrite, Content
from tests.support.model_server import ModelServer
from tests.support.projects import edit_agent, make_project, write_files

NAMED = {"name": "helper", "model": "openai:m"}


@pytest.fixture(params=["in process", "over HTTP"])
def api(request, own_in_process):
    if request.param == "in process":
        yield own_in_process.workspace.agents.api
    else:
        with own_in_process.connect() as workspace:
            yield workspace.agents.api


def writing(files, settings=NAMED):
    hashes = {path: plain_digest(content) for path, content in files.items()}
    contents = tuple(Content.of(hashes[path], content) for path, content in files.items())
    return AgentWrite(settings=settings, files=hashes, contents=contents)


def test_files_come_back_byte_for_byte(api):
    files = {"AGENTS.md": b"\xef\xbb\xbfHi\r\n", "skills/a/x": bytes(range(256)), "skills/a/y": b""}
    made = api.create(writing(files))
    hashes = api.get(made.id).files.sha256
    contents = api.contents(made.id, [*hashes.values()])
    assert {path: contents[sha] for path, sha in hashes.items()} == files
    assert api.get(made.id, known=made.files_digest).files is None


def test_a_write_on_what_has_changed_since_is_refused(api):
    made = api.create(writing({}))
    api.update(made.id, made.fingerprint, AgentWrite(settings={"description": "First."}))
    with pytest.raises(ConflictError):
        api.update(made.id, made.fingerprint, writing({"AGENTS.md": b"Second."}))
    assert api.get(made.id).files.sha256 == {}


@pytest.mark.parametrize(
    ("write", "code"),
    [
        (AgentWrite(contents=(Content("0" * 64, "Hi"),)), "wrong_digest"),
        (AgentWrite(contents=(Content("0" * 64, "*", "base64"),)), "invalid_request"),
        (AgentWrite(files={"AGENTS.md": "0" * 64}), "missing_content"),
        (writing({"dago-manifest.json": b"{}"}), "invalid_path"),
        (writing({"skills/../x": b""}), "invalid_path"),
        (writing({"skills/a": b"", "skills/a/b": b""}), "invalid_path"),
        (AgentWrite(settings={"name": None}), "invalid_request"),
        (AgentWrite(settings={"colour": "red"}), "invalid_request"),
        (AgentWrite(settings={"model_settings.temperature": "hot"}), "invalid_request"),
        (AgentWrite(settings={"extras.dago_deployment_id": "d"}), "invalid_request"),
    ],
)
def test_a_bad_write_changes_nothing(api, write, code):
    made = api.create(writing({}))
    with pytest.raises(WorkspaceError) as refused:
        api.update(made.id, made.fingerprint, write)
    assert (refused.value.code, api.list()) == (code, (made,))


def test_the_size_limit_counts_a_content_for_each_path_that_has_it(api):
    write = writing({"skills/a/0": b"x" * 2**20})
    copies = {f"skills/a/{number}": write.files["skills/a/0"] for number in range(26)}
    with pytest.raises(WorkspaceError) as refused:
        api.create(dataclasses.replace(write, files=copies))
    assert (refused.value.code, api.list()) == ("agent_files_too_large", ())


def test_a_content_is_read_only_through_an_agent_that_has_had_it(api):
    owner, other = api.create(writing({"AGENTS.md": b"Mine."})), api.create(writing({}))
    hashes = [plain_digest(b"Mine.")]
    with pytest.raises(NotFoundError):
        api.contents(other.id, hashes)
    assert not api.missing(hashes)
    api.delete(owner.id)
    assert [*api.missing(hashes)] == hashes


def test_a_staged_revision_can_run_and_changes_nothing_that_is_live(own_in_process):
    workspace = own_in_process.workspace
    api, store = workspace.agents.api, workspace.store
    made = api.create(writing({"AGENTS.md": b"Old.", "skills/a/x": b"x", "skills/a/y": b"y"}))
    before = api.get(made.id), api.history(made.id), live_revision(store, made.id)
    changes = {"AGENTS.md": b"New.", "skills/a/y": None}
    commit = store.stage(made.id, {"model": "openai:new"}, changes)
    store.stage(made.id, {}, {"skills/a/z": b"z"})
    assert (api.get(made.id), api.history(made.id), live_revision(store, made.id)) == before

    staged = StoredTrees(workspace.database).snapshot(made.id, commit)
    assert staged.files == {"AGENTS.md": b"New.", "skills/a/x": b"x"}
    role = blueprint_of(store, made.id, {"commit": commit, "document": staged.settings}).agent
    assert (role.prompt, role.model) == ("New.", "openai:new")
    api.update(made.id, made.fingerprint, AgentWrite(files={"AGENTS.md": plain_digest(b"New.")}))
    assert len(api.history(made.id)) == 2 and len(api.get(made.id).files.sha256) == 3
    api.delete(made.id)
    assert api.missing([plain_digest(b"z")])


@pytest.fixture(params=["local", pytest.param("served", marks=pytest.mark.slow)])
def door(request, tmp_path, monkeypatch):
    """A project in the current folder, and dago's own workspace as the default one."""
    monkeypatch.chdir(make_project(tmp_path / "helper", model="openai:m"))
    if request.param == "local":
        monkeypatch.setenv("DAGO_WORKSPACE", "local")
    else:
        request.getfixturevalue("own_server")


def test_the_identity_of_an_agent_can_change(dago, door, tmp_path):
    dago("deploy").ok()
    edit_agent(tmp_path / "helper", permissions={"identity": "shared"})
    dago("deploy").ok()
    assert dago("agents", "get", "helper", "--json").json["permissions"] == {"identity": "shared"}


@pytest.mark.slow
@pytest.mark.parametrize(
    "edit", [None, writing({"AGENTS.md": b"Edited."}, {}), writing({}, {"model": "openai:other"})]
)
def test_a_revision_has_one_id(dago, tmp_path, monkeypatch, edit):
    monkeypatch.chdir(make_project(tmp_path / "helper", model="openai:m"))
    monkeypatch.setenv("DAGO_WORKSPACE", "local")
    revision = dago("deploy", "--json").ok().json["revision"]
    if edit:
        with open_workspace() as workspace:
            [agent] = workspace.agents.api.list()
            edited = workspace.agents.api.update(agent.id, agent.fingerprint, edit).revision
        assert edited != revision
        revision = edited
    with ModelServer(lambda ask: "Done.") as model:
        model.export(monkeypatch)
        thread_id = dago("run", "Go", "--json").ok().json["thread_id"]
    assert dago("status", "--json").json["revision"] == revision
    assert f'"{revision}"' in dago("usage", "--by", "revision", "--json").ok().stdout
    assert f'"{revision}"' in dago("threads", "show", thread_id, "--json").ok().stdout
    write_files(tmp_path / "helper", {"AGENTS.md": "Later.\n"})
    dago("deploy", "--overwrite").ok()
    assert dago("history", "--json").ok().json["history"][1]["revision"] == revision
    dago("rollback", revision, "--yes").ok()
    model = dago("agents", "get", "helper", "--json").json["model"]
    assert model == (edit.settings.get("model", "openai:m") if edit else "openai:m")
