import pytest

import dago_cli
from tests.support.projects import edit_agent, make_project, write_files


@pytest.fixture
def workspace(in_process, monkeypatch):
    monkeypatch.setenv("LANGSMITH_ENDPOINT", in_process.endpoint)
    monkeypatch.setenv("LANGSMITH_API_KEY", in_process.api_key)
    with dago_cli.open_workspace(transport=in_process.transport()) as opened:
        yield opened


def test_it_deploys_through_a_transport_and_prints_nothing(workspace, in_process, tmp_path, capfd):
    project = dago_cli.load_project(str(make_project(tmp_path / "helper")))
    in_process.add_agent("helper")
    warnings = []
    deployed = dago_cli.deploy_project(project, workspace, warn=warnings.append)
    assert (deployed.changed, deployed.plan.action, workspace.api) == (True, "create", "fleet")
    assert deployed.agent_id == in_process.agents[1].id
    assert ["already named helper" in warning for warning in warnings] == [True]
    assert not dago_cli.plan_project(project, workspace).changed
    assert capfd.readouterr() == ("", "")


def test_it_raises_the_documented_errors(workspace, in_process, tmp_path):
    root = make_project(tmp_path / "helper")
    project = dago_cli.load_project(root)
    with pytest.raises(dago_cli.WorkspaceError):
        dago_cli.run_agent(project, workspace, "Hello")
    plan = dago_cli.plan_project(project, workspace)
    agent_id = dago_cli.deploy_project(project, workspace, plan=plan).agent_id
    with pytest.raises(dago_cli.RefusedError, match="stale"):
        dago_cli.deploy_project(project, workspace, plan=plan)
    in_process.edit(agent_id, {"AGENTS.md": "Theirs.\n"})
    with pytest.raises(dago_cli.DriftError):
        dago_cli.deploy_project(project, workspace)
    edit_agent(root, agent_id=agent_id)
    with pytest.raises(dago_cli.RefusedError, match="Not confirmed"):
        dago_cli.deploy_project(dago_cli.load_project(root), workspace, overwrite=True)
    write_files(root, {"AGENTS.md": None})
    with pytest.raises(dago_cli.ProjectError) as caught:
        dago_cli.load_project(root)
    assert [problem.path for problem in caught.value.problems] == ["AGENTS.md"]
    with pytest.raises(dago_cli.ConfigError):
        dago_cli.open_workspace("unknown")


def test_nothing_else_is_exported():
    with pytest.raises(AttributeError):
        dago_cli.AgentSpec  # noqa: B018


def test_warnings_go_to_the_logger_by_default(workspace, in_process, tmp_path, caplog):
    in_process.add_agent("helper")
    project = dago_cli.load_project(make_project(tmp_path / "helper", {"memories/a.md": ""}))
    dago_cli.plan_project(project, workspace)
    loading, planning = caplog.records
    assert {(r.name, r.levelname) for r in caplog.records} == {("dago_cli", "WARNING")}
    assert "memories: This is not deployed" in loading.message
    assert "already named helper" in planning.message
