"""`dago agents` on every kind of workspace."""

import itertools

import pytest

from tests.support.local_trees import LocalTrees
from tests.support.served import Response
from tests.support.workspaces import LANGSMITH, OWN, each_workspace

workspace = each_workspace(*LANGSMITH, *OWN)


@pytest.fixture
def add(workspace, request):
    ids = (f"d{number}" for number in itertools.count(1))
    if workspace.api == "dago":
        trees = LocalTrees(request.getfixturevalue("own_server").workspace)
    else:
        trees = LocalTrees(workspace) if workspace.in_process else workspace.trees

    def add(name):
        settings = {"name": name, "model": "openai:gpt-5.5", "extras.dago_deployment_id": next(ids)}
        return trees.create(settings, {"AGENTS.md": b"Hi"}, idempotency_key="k")

    return add


def test_list(dago, add):
    empty = dago("agents", "list").ok()
    assert (empty.stdout, "dago deploy" in empty.stderr) == ("", True)
    one, two = add("triage"), add("evil\tname\n\x1b[2J")
    assert dago("agents", "list").ok().stdout.splitlines() == [
        f"{one.id}\ttriage\t{one.raw['updated_at']}",
        f"{two.id}\tevil\\tname\\n\\x1b[2J\t{two.raw['updated_at']}",
    ]
    listed = dago("agents", "list", "--name", "TRI", "--json").ok().json
    [row] = listed["agents"]
    assert (row["id"], row["model"], row["deployment_id"]) == (one.id, "openai:gpt-5.5", "d1")
    assert listed["complete"] is True
    assert "UPDATED" in dago("agents", "list", terminal=True).ok().stdout


def test_get_by_id_or_exact_name(dago, add):
    agent, _ = add("mail bot"), add("mail bot 2")
    plain = dago("agents", "get", agent.id).ok().json
    assert plain["name"] == "mail bot"
    assert not {"files", "schema_version"} & plain.keys()
    assert dago("agents", "get", "mail bot", "--json").ok().json == plain | {"schema_version": 1}
    whole = dago("agents", "get", "--include-files", "mail bot").ok().json
    assert whole["files"]["AGENTS.md"]["content"] == "Hi"


def test_a_name_that_is_partial_or_shared_deletes_nothing(dago, add, workspace):
    twins = [add("twin").id, add("twin").id]
    shared = dago("agents", "delete", "twin", "--yes", "--json").exits(1).json
    assert (shared["error"]["code"], shared["agent_ids"]) == ("ambiguous", twins)
    assert "Similar names: 'twin'" in dago("agents", "delete", "twi", "--yes").exits(1).stderr
    assert dago("agents", "delete", "..", "--yes", "--json").json["error"]["code"] == "not_found"
    dago("agents", "delete", "", "--yes").exits(2)
    dago("agents", "delete", "twin\udcff", "--yes").exits(2)
    dago("agents", "list", "--name", "\udcff").exits(2)
    assert len(workspace.agents.list()) == 2


def test_delete_needs_a_confirmation_and_warns_about_threads(dago, add, workspace):
    add("triage")
    assert "--yes" in dago("agents", "delete", "triage").exits(4).stderr
    dago("agents", "delete", "triage", terminal=True, input="n\n").exits(4)
    [agent] = workspace.agents.list()
    done = dago("agents", "delete", "triage", "--yes").ok()
    assert agent.id in done.stdout
    assert ("threads too" in done.stderr) == (workspace.api != "deepagents")
    assert not workspace.agents.list()


def test_an_archived_agent_is_found_by_name(dago, served):
    agent = served.add_agent("old")
    served.archive(agent.id)
    assert dago("agents", "get", "old").ok().json["id"] == agent.id


def test_an_incomplete_list_is_said_to_be_and_cannot_show_a_name_unique(dago, served):
    served.add_agent("triage")
    served.middleware.append(
        lambda request, forward: (
            Response(b"no", 403) if request.query.get("audience") == "tenant" else forward(request)
        )
    )
    assert "may be incomplete" in dago("agents", "list").ok().stderr
    assert "by its id" in dago("agents", "delete", "triage", "--yes").exits(1).stderr
    assert served.writes == []
