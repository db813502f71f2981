import dataclasses
import itertools
import os
import signal
import subprocess
import threading

import pytest

from dago_cli import load_project
from dago_cli.core import fields
from tests.support import cli, faults
from tests.support.local_trees import LocalTrees
from tests.support.machine import machine_env
from tests.support.projects import edit_agent, write_files
from tests.support.served import Response

pytestmark = pytest.mark.slow

LOSSES = [faults.drop_request, faults.drop_reply, faults.html_reply, faults.truncated_reply]


def start(*args, home):
    env = os.environ | machine_env(home)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.Popen(cli.command_line(*args), env=env, **pipes)


def without(*keys):
    """The workspace accepts a write and ignores these parts of it."""

    def layer(request, forward):
        body = {key: value for key, value in request.body.items() if key not in keys}
        return forward(dataclasses.replace(request, body=body))

    return layer


@pytest.mark.parametrize("loss", LOSSES)
def test_a_create_with_no_answer_is_settled_in_the_same_run(dago, served, api, project, loss):
    faults.at(served, faults.is_create, loss)
    result = dago("deploy", "--json").ok().json
    assert [agent.id for agent in served.agents] == [result["agent_id"]]
    assert result["action"] == "created"


@pytest.mark.parametrize("loss", LOSSES)
def test_an_update_with_no_answer_lands_once(dago, served, api, project, agent_id, loss):
    write_files(project, {"AGENTS.md": "New.\n"})
    edit_agent(project, description="New.")
    faults.at(served, faults.is_commit, loss)
    faults.at(served, faults.is_patch, loss)
    assert dago("deploy", "--json").ok().json["action"] == "updated"
    dago("plan", "--check").ok()
    assert len(dago("history", "--json").ok().json["history"]) == 2


@pytest.mark.parametrize("status", [429, 503])
def test_a_busy_server_is_waited_out_within_bounds(dago, served, api, project, status):
    faults.at(served, faults.is_write, faults.answer(status), times=3)
    dago("deploy").ok()
    write_files(project, {"AGENTS.md": "New.\n"})
    faults.at(served, faults.is_write, faults.answer(status), times=1000)
    dago("deploy").exits(1)
    assert len(served.agents) == 1
    assert len(served.writes) < 20


@pytest.mark.parametrize("status", [401, 403, 409])
def test_a_refusal_fails_at_once_with_its_cause(dago, served, api, project, status, home):
    faults.at(served, faults.is_create, faults.answer(status, "The cause."), times=9)
    assert "The cause" in dago("deploy").exits(1).stderr
    assert len(served.writes) == 1
    assert not list(home.glob(".deepagents/deployments/*.json"))


def test_four_first_deploys_at_once_leave_one_agent(served, api, project, tmp_path_factory):
    together = threading.Barrier(4)
    faults.at(served, faults.is_create, faults.just_before(lambda: together.wait(60)), times=4)
    deploys = [start("deploy", home=tmp_path_factory.mktemp("home")) for _ in range(4)]
    outputs = [deploy.communicate(timeout=120)[0] for deploy in deploys]
    assert [deploy.returncode for deploy in deploys] == [0] * 4, outputs
    [agent] = served.agents
    assert all(agent.id in output for output in outputs)


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals")
@pytest.mark.parametrize(
    ("at", "name"), [(faults.is_create, "SIGKILL"), (faults.is_commit, "SIGINT")]
)
def test_after_a_signal_another_machine_converges(dago, served, project, new_machine, at, name):
    served.apis = ("deepagents",)
    if at is faults.is_commit:
        dago("deploy").ok()
    edit_agent(project, description="Interrupted.")
    ready = threading.Event()

    def interrupt(request, forward):
        response = forward(request)
        ready.wait()
        deploy.send_signal(getattr(signal, name))
        deploy.wait(60)
        return response

    faults.at(served, at, interrupt)
    deploy = start("deploy", home=new_machine())
    ready.set()
    assert "Traceback" not in deploy.communicate(timeout=60)[0]
    assert deploy.returncode == {"SIGKILL": -9, "SIGINT": 130}[name]
    new_machine()
    edit_agent(project, description="Other.")
    dago("deploy").ok()
    assert [agent.settings["description"] for agent in served.agents] == ["Other."]


def test_a_foreign_duplicate_is_reported_and_the_oldest_wins(dago, served, api, project, agent_id):
    marker = {fields.DEPLOYMENT_ID: served.agents[0].settings[fields.DEPLOYMENT_ID]}
    older = served.add_agent("helper", settings=marker)
    with served.workspace.database.write() as db:
        db.execute(
            "UPDATE agents SET created_at = '2020-01-01T00:00:00Z' WHERE id = ?", (older.id,)
        )
    result = dago("deploy", "--json").ok()
    assert result.json["agent_id"] == older.id
    assert f"dago agents delete {agent_id}" in result.stderr
    assert len(served.agents) == 2


def test_an_agent_that_is_not_listed_is_deleted_again(dago, served, api, project):
    nothing = Response({"items": []})
    faults.at(served, lambda r: faults.is_list(r) and r.api == api, lambda r, f: nothing, times=99)
    assert dago("deploy", "--json").exits(1).json["error"]["code"] == "not_listed"
    assert served.agents == []


def test_a_create_that_drops_all_of_the_identity_is_undone(dago, served, api, project):
    faults.at(served, faults.is_create, without("extras", "files"), times=9)
    assert "marker" in dago("deploy").exits(1).stderr
    assert served.agents == []


def test_a_lost_marker_never_leads_to_a_second_agent(dago, served, project, agent_id, new_machine):
    served.edit(agent_id, {"AGENTS.md": "Edited.\n"}, dict.fromkeys(fields.MARKERS))
    for _ in range(2):
        assert dago("deploy", "--json").exits(4).json["drift"]["files"] == ["AGENTS.md"]
        new_machine()
    assert len(served.agents) == 1


@pytest.mark.parametrize(
    ("ignored", "lost"),
    [
        (["files"], "AGENTS.md"),
        (["remove_file_paths", "deleted_paths"], "subagents/scout/AGENTS.md"),
        (["description"], "description"),
    ],
)
def test_what_did_not_stick_is_named(dago, served, project, agent_id, ignored, lost):
    write_files(project, {"AGENTS.md": "New.\n"})
    (project / "subagents").rename(project / "unused")
    edit_agent(project, description="New.")
    faults.at(served, faults.is_patch, without(*ignored), times=9)
    failed = dago("deploy").exits(1)
    assert "did not stick" in failed.stderr
    assert f"  {lost}\n" in failed.stderr
    assert "Updated" not in failed.stdout
    served.middleware.clear()
    assert dago("deploy", "--json").ok().json["action"] == "updated"
    dago("plan", "--check").ok()


@pytest.mark.parametrize("write", [faults.is_create, faults.is_patch])
def test_an_ignored_setting_is_not_drift_on_any_machine(
    dago, served, api, project, new_machine, write
):
    if write is faults.is_patch:
        dago("deploy").ok()
    edit_agent(project, description="New.")
    faults.at(served, write, without("description"))
    assert "did not stick" in dago("deploy").exits(1).stderr
    new_machine()
    dago("deploy").ok()
    assert [agent.settings["description"] for agent in served.agents] == ["New."]


def test_an_edit_that_outlives_an_overwrite_is_still_drift(dago, served, agent_id):
    served.edit(agent_id, settings={"description": "Theirs."})
    faults.at(served, faults.is_patch, without("description"))
    dago("deploy", "--overwrite").exits(1)
    dago("deploy").exits(4)


def test_refused_settings_after_the_commit_are_named_as_half_a_deploy(dago, served, project):
    served.apis = ("deepagents",)
    dago("deploy").ok()
    write_files(project, {"AGENTS.md": "New.\n"})
    edit_agent(project, model="openai:unknown")
    faults.at(served, faults.is_patch, faults.answer(422))
    assert "files were deployed, and the settings were not" in dago("deploy").exits(1).stderr


@pytest.mark.parametrize("prompt", ["Be brief.\n", "Be brief."])
def test_the_server_may_end_the_prompt_in_its_own_way(dago, served, project, tmp_path, prompt):
    def render(request, forward):
        other = prompt.strip() if prompt.endswith("\n") else prompt + "\n"
        return forward(dataclasses.replace(request, body={**request.body, "system_prompt": other}))

    write_files(project, {"AGENTS.md": prompt})
    faults.at(served, faults.is_create, render)
    dago("deploy").ok()
    dago("plan", "--check").ok()
    dago("pull", "helper", "--dir", tmp_path / "copy").ok()
    dago("plan", "--check", "--dir", tmp_path / "copy").ok()


@pytest.fixture
def lag(served, monkeypatch):
    """Call it so that an agent is listed only after dago has paused so many times."""

    def start(pauses):
        paused, born = [], {}
        monkeypatch.setattr("dago_cli.deploy.retries.sleep", paused.append)

        def late(request, forward):
            response = forward(request)
            for agent in served.agents:
                born.setdefault(agent.id, len(paused))
            if faults.is_list(request):
                items = response.body["items"]
                items[:] = [item for item in items if len(paused) - born[item["id"]] >= pauses]
            return response

        served.middleware.append(late)

    return start


def test_a_list_that_lags_is_waited_for(dago, served, project, lag):
    lag(4)
    assert dago("deploy", "--json").ok().json["agent_id"] == served.agents[0].id


@pytest.mark.parametrize(("pauses", "creates"), [(2, 1), (3, 2)])
def test_lost_replies_and_a_lagging_list_leave_one_agent(
    dago, served, project, lag, pauses, creates
):
    faults.at(served, faults.is_create, faults.html_reply, times=9)
    lag(pauses)
    dago("deploy").ok()
    assert len(served.agents) == 1
    assert len(list(filter(faults.is_create, served.writes))) == creates


def test_a_tied_winner_that_is_about_to_withdraw_is_not_reported(
    dago, served, project, monkeypatch
):
    marker = {fields.DEPLOYMENT_ID: load_project(project).deployment_id}
    rivals = []

    def same_second(request, forward):
        if faults.is_create(request):
            rivals.extend(sorted(served.add_agent("helper", settings=marker).id for _ in "ab"))
        response = forward(request)
        for agent in (response.body or {}).get("items", [response.body or {}]):
            if agent.get("id") in rivals:
                agent["created_at"] = "2020-01-01T00:00:00Z"
        return response

    served.middleware.append(same_second)
    monkeypatch.setattr(
        "dago_cli.deploy.retries.sleep",
        lambda seconds: LocalTrees(served.workspace).delete(rivals[0]),
    )
    reported = dago("deploy", "--json").ok().json["agent_id"]
    assert [agent.id for agent in served.agents] == [reported] == rivals[1:]


def test_an_adoption_that_did_not_stick_never_leads_to_a_second_agent(dago, served, project):
    agent = served.add_agent("another name")
    served.apis = ("fleet",)
    faults.at(served, faults.is_patch, without("extras", "files"))
    assert "did not stick" in dago("adopt", agent.id, "--yes").exits(1).stderr
    assert f"dago adopt {agent.id}" in dago("deploy").exits(4).stderr
    dago("adopt", "--yes").ok()
    dago("deploy").ok()
    assert len(served.agents) == 1


def test_an_agent_that_only_the_pin_leads_to_is_warned_of(dago, served, project):
    agent = served.add_agent("helper", settings={"permissions.visibility": "user"})
    served.disown(agent.id)
    assert "as agent_id" in dago("adopt", agent.id, "--yes").ok().stderr
    assert "as agent_id" in dago("deploy").ok().stderr
    edit_agent(project, agent_id=agent.id)
    assert dago("deploy", "--yes").ok().stderr == ""


@pytest.mark.parametrize(
    "content",
    [b"{", b"[]", b"\xff", b'{"schema_version": 1, "agent_id": 7}', b"[" * 50_000],
    ids=lambda content: repr(content[:4]),
)
def test_a_corrupt_pin_is_ignored_and_replaced(dago, served, agent_id, home, content):
    [pin] = home.glob(".deepagents/deployments/*.json")
    pin.write_bytes(content)
    assert "Ignored the pin" in dago("deploy").ok().stderr
    assert dago("deploy").ok().stderr == ""
    assert served.writes == []


def test_an_unwritable_pin_is_a_warning(dago, served, project, home):
    (home / ".deepagents").write_text("a file where the folder should be")
    for _ in range(2):
        assert "Could not write the pin" in dago("deploy").ok().stderr
    assert len(served.agents) == 1


def test_a_deleted_agent_is_named_and_made_again(dago, served, api, agent_id):
    dago("agents", "delete", agent_id, "--yes").ok()
    assert f"{agent_id}, deployed from here, no longer exists" in dago("deploy").ok().stderr
    assert len(served.agents) == 1


def test_a_list_that_never_ends_creates_nothing(dago, served, api, project):
    ids = itertools.count()

    def page(request, forward):
        return Response({"items": [{"id": str(next(ids)), "name": "x"}], "next_cursor": "again"})

    faults.at(served, faults.is_list, page, times=1000)
    assert "cursor" in dago("deploy").exits(1).stderr
    assert served.writes == []
