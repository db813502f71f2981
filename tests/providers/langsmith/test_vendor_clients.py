"""LangChain's own clients, unchanged, against the stand-in."""

import pytest

from tests.support.projects import edit_agent, make_project, skill, write_files
from tests.support.vendor import deepagents

URL = "https://mcp.example.com/mcp"
TOOLS = {
    "tools": [{"name": "search", "mcp_server_url": URL}],
    "interrupt_config": {f"{URL}::search": True},
}


@pytest.mark.slow
def test_deepagents_cli_creates_updates_lists_and_deletes(served, tmp_path):
    served.workspace.registry.create(name="docs", url=URL, headers=None, auth_type="headers")
    project = make_project(
        tmp_path / "triage",
        {
            "tools.json": TOOLS,
            "skills/sort/SKILL.md": skill("sort"),
            "skills/sort/notes.md": "Notes\n",
            "subagents/reader/agent.json": {"description": "Reads: closely"},
            "subagents/reader/AGENTS.md": "Read.\n",
        },
    )
    deepagents(served, "deploy", "--dir", project, "--detach").ok()
    [created] = served.agents
    assert created.settings["model"] == "openai:gpt-5.5"
    assert sorted(created.tree.files) == [
        "AGENTS.md",
        "skills/sort/SKILL.md",
        "skills/sort/notes.md",
        "subagents/reader/AGENTS.md",
        "tools.json",
    ]

    edit_agent(project, description="Sorts mail")
    write_files(project, {"AGENTS.md": "Be kind.\n", "skills/sort/notes.md": None})
    deepagents(served, "deploy", "--dir", project, "--detach").ok()
    [updated] = served.agents
    assert (updated.id, updated.settings["description"]) == (created.id, "Sorts mail")
    assert updated.tree.files["AGENTS.md"] == b"Be kind.\n"
    assert "skills/sort/notes.md" not in updated.tree.files

    assert f"{created.id}\ttriage" in deepagents(served, "agents", "list").ok().stdout
    deepagents(served, "agents", "delete", created.id, "--yes").ok()
    assert served.agents == []


def test_managed_deepagents_creates_updates_lists_and_deletes(served):
    from managed_deepagents import Client
    from managed_deepagents.errors import ManagedDeepAgentsAPIError

    with Client(api_url=served.endpoint, api_key=served.api_key) as client:
        agent = client.agents.create(
            name="triage", model="openai:gpt-5.5", instructions="Sort.", files={"a.md": "A"}
        )
        assert client.agents.health(agent["id"])["mcp_check"] == {"ok": True, "servers": []}
        client.agents.update(agent["id"], description="Sorts", tools=TOOLS, deleted_paths=["a.md"])

        read = client.agents.get(agent["id"], include_files=True)
        assert (read["description"], read["system_prompt"]) == ("Sorts", "Sort.")
        assert read["runtime"] == {"model": {"model_id": "openai:gpt-5.5"}}
        assert sorted(read["files"]) == ["AGENTS.md", "tools.json"]
        assert [item["id"] for item in client.agents.list(name="TRI")["items"]] == [agent["id"]]

        client.agents.delete(agent["id"])
        with pytest.raises(ManagedDeepAgentsAPIError, match="no agent"):
            client.agents.get(agent["id"])


def test_langsmith_lists_and_reads_agents(served):
    from langsmith import Langsmith

    served.apis = ("fleet",)
    files = {
        "AGENTS.md": "Sort.",
        "subagents/reader/AGENTS.md": '---\ndescription: "Reads"\nmodel_id: "a:b"\n---\n\nRead.',
        "logo.png": b"\x89PNG\0",
    }
    agents = [served.add_agent(f"agent {number}", files) for number in range(6)]
    served.link_skill(agents[0].id)
    served.archive(agents[5].id)

    with Langsmith(
        base_url=served.endpoint, api_key=served.api_key, _strict_response_validation=True
    ) as client:
        listed = client.fleet.agents.list(page_size=2, sort_by="name", sort_order="asc")
        assert [agent.id for agent in listed] == [agent.id for agent in agents[:5]]
        [archived] = client.fleet.agents.list(is_archived=True)
        assert archived.id == agents[5].id and archived.archived_at
        chosen = client.fleet.agents.list(id=[agents[1].id, agents[5].id])
        assert {agent.id for agent in chosen} == {agents[1].id, agents[5].id}
        read = client.fleet.agents.retrieve(agents[0].id, include="files")

    assert (read.name, read.model.id, read.system_prompt) == ("agent 0", "openai:gpt-5.5", "Sort.")
    [reader] = read.subagents
    assert (reader.description, reader.model.id, reader.system_prompt) == ("Reads", "a:b", "Read.")
    assert read.files["logo.png"].encoding == "base64"
    assert read.files["skills/shared"].repo_handle == "shared"
