import pytest

from tests.support.model_server import API_KEY, Failure, ModelServer, call
from tests.support.projects import edit_agent, make_project, write_files

READY = call("report", word="ready")


@pytest.fixture
def model(monkeypatch, tmp_path):
    make_project(tmp_path, model="openai:main")
    with ModelServer(lambda ask: READY) as server:
        server.export(monkeypatch)
        yield server


@pytest.mark.slow
@pytest.mark.parametrize("api", ["chat", "responses", "anthropic", "google"])
def test_a_model_that_calls_the_tool_passes(doctor, model, monkeypatch, tmp_path, api):
    edit_agent(tmp_path, model=model.use(api, monkeypatch))
    assert "model" in doctor("--model", "-w", "local").having("ok")
    assert [ask.api for ask in model.asks] == [api]


def test_each_model_is_asked_once_and_only_with_the_flag(doctor, model, tmp_path):
    edit_agent(tmp_path, model_settings={"fallback": "openai:spare"})
    write_files(tmp_path, {"subagents/s/agent.json": {}, "subagents/s/AGENTS.md": "Look."})
    doctor("-w", "local")
    assert model.asks == []
    model.script = lambda ask: READY if ask.model == "main" else "I have no tools."
    report = doctor("--model", "-w", "local")
    assert [ask.model for ask in model.asks] == ["main", "spare"]
    assert report.having("fail") == ["model"]
    assert "openai:spare answers, but did not call the tool" in report.text("model")


def test_a_refused_key_fails_and_is_not_shown(doctor, model):
    model.script = lambda ask: Failure(f"Incorrect key: {API_KEY}", 401)
    said = doctor("--model", "-w", "local").text("model")
    assert "Incorrect key" in said and API_KEY not in said


def test_a_server_that_refuses_the_field_store_passes(doctor, model, tmp_path):
    edit_agent(tmp_path, model="openai:strict")
    model.script = lambda ask: Failure('Unknown name "store"') if "store" in ask.body else READY
    assert "model" in doctor("--model", "-w", "local").having("ok")


def test_a_missing_key_or_project_fails(doctor, model, monkeypatch, tmp_path):
    monkeypatch.delenv("OPENAI_API_KEY")
    assert "OPENAI_API_KEY" in doctor("--model", "-w", "local").text("model")
    (tmp_path / "empty").mkdir()
    assert doctor("--model", "-w", "local", "--dir", tmp_path / "empty").having("fail") == ["model"]
