import dataclasses
import itertools
import os
import signal
import subprocess
import threading

import pytest

from dago_cli.core import fields
from tests.support import cli, faults
from tests.support.machine import machine_env
from tests.support.projects import edit_agent, write_files
from tests.support.served import Response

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


def test_a_create_that_drops_the_marker_is_undone(dago, served, api, project):
    faults.at(served, faults.is_create, without("extras"), times=9)
    assert "marker" in dago("deploy").exits(1).stderr
    assert served.agents == []


def test_a_lost_marker_never_leads_to_a_second_agent(dago, served, project, agent_id, new_machine):
    served.edit(agent_id, {"AGENTS.md": "Edited.\n"}, dict.fromkeys(fields.MARKERS))
    assert f"dago adopt {agent_id}" in dago("deploy").exits(4).stderr
    new_machine()
    assert f"dago adopt {agent_id}" in dago("deploy").exits(4).stderr
    dago("adopt", agent_id, "--yes").ok()
    assert dago("deploy", "--json").exits(4).json["drift"]["files"] == ["AGENTS.md"]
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


@pytest.mark.parametrize("content", [b"{", b"[]", b"\xff", b'{"schema_version": 1, "agent_id": 7}'])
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
