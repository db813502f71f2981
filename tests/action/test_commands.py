"""Each command of the Action, and what fails the job."""

import json
import os
from dataclasses import replace

import pytest

from dago_cli import load_project, plan_project
from dago_cli.action.advice import judge_plan
from dago_cli.action.outcome import Outcome
from dago_cli.action.recorder import Recorder
from dago_cli.action.report import report_on
from dago_cli.mcp_servers.lock import ToolChange
from dago_cli.providers.table import connect
from dago_cli.ui.plan import plan_fields, show_plan
from tests.support.projects import edit_agent, make_project, skill, write_files

CHECKS = '[[check]]\nname = "knows the policy"\nprompt = "Refund?"\ncontains = ["30 days"]\n'


def test_plan_deploy_and_an_unchanged_deploy(action, project, served, new_machine, api):
    plan = action("plan").ok()
    assert (plan.outputs["changed"], plan.outputs["agent-id"]) == ("true", "")
    assert "+Be brief." in plan.summary and "+Be brief." in plan.log
    assert not served.writes

    first = action("deploy").ok()
    (agent,) = served.agents
    assert (first.outputs["changed"], first.outputs["agent-id"]) == ("true", agent.id)
    assert first.outputs["revision"] == first.json["revision"] != ""

    new_machine()
    served.writes.clear()
    again = action("deploy").ok()
    assert (again.outputs["changed"], again.outputs["agent-id"]) == ("false", agent.id)
    assert not served.writes


def test_json_is_what_the_command_prints(action, project, served, dago, monkeypatch):
    step = action("plan").ok()
    for name, value in served.variables.items():
        monkeypatch.setenv(name, value)
    assert step.json == dago("plan", "--dir", "triage", "--json").ok().json


def test_the_summary_is_what_the_command_prints(action, project, served, dago, monkeypatch):
    step = action("plan").ok()
    for name, value in served.variables.items():
        monkeypatch.setenv(name, value)
    printed = dago("plan", "--dir", "triage").ok().stdout.splitlines()
    assert printed and set(printed) <= set(step.summary.splitlines())


def test_drift_fails_plan_and_deploy_unless_overwritten(action, project, served):
    agent_id = action("deploy").ok().outputs["agent-id"]
    served.edit(agent_id, {"AGENTS.md": "Someone's work.\n"})
    served.writes.clear()
    plan = action("plan").exits(4)
    assert "~ AGENTS.md  (drift)" in plan.summary and "-Someone's work." in plan.summary
    said = action("deploy").exits(4).said("error")
    assert said.index("`dago pull --dir triage`") < said.index("`overwrite`")
    assert "undoes" in action("plan", overwrite=True).ok().said("warning")
    assert not served.writes
    assert action("deploy", overwrite=True).ok().outputs["changed"] == "true"


def test_a_plan_that_no_deploy_could_apply_fails(action, project, served):
    served.apis = ("fleet",)
    edit_agent(project, model=None)
    assert "Blocked: " in action("plan").exits(1).summary
    action("deploy").exits(1)


def test_with_all_one_failure_hides_no_other(action, project, served, tmp_path):
    make_project(tmp_path / "billing")
    ids = {p["name"]: p["agent_id"] for p in action("deploy", dir=".", all=True).json["projects"]}
    served.edit(ids["billing"], {"AGENTS.md": "Edited.\n"})
    write_files(project, {"AGENTS.md": "Be kind.\n"})

    plan = action("plan", dir=".", all=True).exits(4)
    assert "billing  drifted" in plan.summary and "+Be kind." in plan.summary
    deploy = action("deploy", dir=".", all=True).exits(4)
    assert "billing  drifted" in deploy.summary
    assert "triage   updated" in deploy.summary
    assert (deploy.outputs["changed"], deploy.outputs["agent-id"]) == ("true", "")


def test_with_all_what_needs_a_reviewer_comes_first(action, project, served, tmp_path):
    make_project(tmp_path / "billing")
    make_project(tmp_path / "zoo")
    ids = {p["name"]: p["agent_id"] for p in action("deploy", dir=".", all=True).json["projects"]}
    served.edit(ids["zoo"], {"AGENTS.md": "Edited.\n"})
    write_files(project, {"AGENTS.md": "Be kind.\n"})
    summary = action("plan", dir=".", all=True).exits(4).summary
    places = [summary.index(text) for text in ("drifted", "triage", "billing", "+Be kind.")]
    assert places == sorted(places)


def test_a_folder_of_projects_points_to_the_input_all(action, project):
    assert "input `all`" in action("plan", dir=".").exits(1).said("error")
    assert "input `all`" not in action("plan", dir="nowhere").exits(1).summary


def test_rollback_needs_no_confirmation(action, project):
    action("deploy").ok()
    write_files(project, {"AGENTS.md": "Be rude.\n"})
    action("deploy").ok()
    assert action("rollback").ok().outputs["changed"] == "true"
    assert "+Be rude." in action("plan").exits(4).summary


@pytest.mark.parametrize("command", ["validate", "plan", "deploy", "rollback"])
def test_problems_are_annotated_on_their_file_and_line(action, project, served, command):
    write_files(project, {"agent.json": '{\n  "name": "a",\n  "name": "b"\n}\n'})
    step = action(command).exits(1)
    places = [place for _, place, _ in step.commands if "file" in place]
    assert places == [{"file": "triage/agent.json", "line": "3", "title": "dago"}]
    assert "agent.json:3" in step.summary
    assert not served.requests


def test_annotations_name_shared_and_odd_files_from_the_checkout(action, project, tmp_path):
    make_project(tmp_path / "a,b%0A", {"tools.json": "{"}, name="odd")
    write_files(tmp_path, {"dago.toml": '[env.staging]\nendpoint = "https://x.invalid"\n'})
    step = action("validate", dir=tmp_path, all=True, env="staging").exits(1)
    places = [(place["file"], place["line"]) for _, place, _ in step.commands if "file" in place]
    assert sorted(places) == [("a,b%0A/tools.json", "1"), ("dago.toml", "2")]


def test_warnings_are_annotated_beside_a_plan(action, project):
    write_files(project, {"skills/refund/SKILL.md": skill("refunds")})
    step = action("plan").ok()
    places = [(p["file"], p["line"]) for name, p, _ in step.commands if name == "warning"]
    assert places == [("triage/skills/refund/SKILL.md", "2")]


@pytest.mark.parametrize("every", [False, True])
def test_a_pull_request_with_no_key_still_validates(action, project, served, github, every):
    github.read_only = True
    step = action("plan", api_key="", all=every).ok()
    assert "No plan was made" in step.summary and "No plan was made" in step.said("warning")
    assert (step.outputs["changed"], step.json["skipped"]) == ("false", "missing_key")
    assert "`api-key`" in action("deploy", api_key="", all=every).exits(1).said("error")
    write_files(project, {"AGENTS.md": None})
    action("plan", api_key="", all=every).exits(1)
    assert not served.requests


def test_a_plan_with_no_key_fails_outside_a_pull_request(action, project):
    assert action("plan", api_key="").exits(1).json["error"]["code"] == "missing_key"


def test_a_rejected_key_fails_a_pull_request(action, project, github):
    assert action("plan", api_key="not-the-key").exits(1).json["error"]["code"] == "auth"


@pytest.mark.parametrize(
    ("command", "inputs", "code", "words"),
    [
        ("destroy", {}, 2, "`command` cannot be `destroy`"),
        ("deploy --overwrite", {}, 2, "Options are inputs"),
        ("deploy", {"overwrite": "yes"}, 2, "`overwrite` must be true or false"),
        ("rollback", {"all": True}, 2, "not with rollback"),
        ("deploy", {"draft": True}, 2, "`draft` goes with test"),
        ("deploy", {"prune": True}, 2, "needs `all`"),
        ("test", {"repeat": "often"}, 2, "'often' is not a whole number"),
        ("run", {"prompt": " "}, 2, "needs the input `prompt`"),
        ("deploy", {"endpoint": "127.0.0.1"}, 1, "`endpoint` must start with https://"),
        ("deploy", {"api_key": "two words"}, 1, "`api-key` holds a space"),
        ("deploy", {"workspace_id": "a b"}, 1, "`workspace-id` is not"),
        ("deploy", {"env": "--help"}, 1, "`--help`"),
        ("deploy", {"dir": "--help"}, 1, "--help"),
        ("mcp-sync", {"dir": "nowhere/at/all", "env": "staging"}, 1, "nowhere"),
    ],
)
def test_a_wrong_input_is_named(action, project, served, command, inputs, code, words):
    step = action(command, **inputs).exits(code)
    assert words in step.summary
    assert step.json["error"]["code"] != "internal"
    assert not served.requests


def test_inputs_for_another_command_are_ignored(action, project):
    """One step can then plan or deploy, by the event."""
    action("plan", verify=True, prompt="Hello.").ok()
    action("validate", overwrite=True, comment="").ok()


def test_doctor_tries_the_workspace(action, project, served):
    step = action("doctor").ok()
    assert step.json["online"] and served.requests
    assert all(f"{finding['check']}  " in step.summary for finding in step.json["findings"])


def test_mcp_sync_sends_the_jobs_variables_but_no_input(action, project, served, monkeypatch):
    def declare(variable):
        server = {"url": f"{served.endpoint}/mcp", "headers": {"X-Key": f"${{{variable}}}"}}
        write_files(project, {".mcp.json": {"mcpServers": {"docs": {"type": "http", **server}}}})

    declare("DAGO_INPUT_GITHUB_TOKEN")
    assert action("mcp-sync").exit_code != 0
    assert not served.writes and not any(name.startswith("DAGO_INPUT") for name in os.environ)

    declare("DOCS_KEY")
    monkeypatch.setenv("DOCS_KEY", "the-docs-key")
    step = action("mcp-sync").ok()
    assert step.outputs["changed"] == "true" and "+ create docs" in step.summary
    assert "the-docs-key" in json.dumps([write.body for write in served.writes])
    assert "the-docs-key" not in step.log + step.summary + step.outputs["json"]
    assert action("mcp-sync").ok().outputs["changed"] == "false"


def test_mcp_sync_never_registers_a_command(action, project, monkeypatch):
    write_files(project, {".mcp.json": {"mcpServers": {"git": {"command": "uvx"}}}})
    monkeypatch.setenv("DAGO_WORKSPACE", "local")
    step = action("mcp-sync", api_key="", endpoint="").ok()
    assert step.outputs["changed"] == "false" and "never registers" in step.outputs["json"]


@pytest.mark.slow
def test_verify_undoes_a_deploy_that_fails_its_checks(action, project, model):
    write_files(project, {"AGENTS.md": "Know the policy.\n", "checks.toml": CHECKS})
    assert "pass  knows the policy" in action("deploy", verify=True).ok().summary
    write_files(project, {"AGENTS.md": "Agree.\n"})
    step = action("deploy", verify=True).exits(5)
    assert step.json["restored"] and "FAIL  knows the policy" in step.summary
    action("test").ok()
    action("deploy").exits(4)
    action("deploy", overwrite=True).ok()
    assert "Sure!" in action("test").exits(5).summary


@pytest.mark.slow
def test_run_passes_the_prompt_and_the_reply_whole(action, project, model):
    text = "--help $(id) `id`\n::error::forged\nEOF\nchanged=true\n```\n@everyone"
    model.script = lambda ask: ask.prompt
    action("deploy").ok()
    step = action("run", prompt=text).ok()
    assert (step.outputs["response"], step.outputs["changed"]) == (text, "false")


def test_a_changed_locked_tool_fails_a_plan_even_with_overwrite(action, served, project):
    served.edit(action("deploy").ok().json["agent_id"], {"AGENTS.md": "Theirs.\n"})
    with connect(served.target()) as workspace:
        drifted = plan_project(load_project(project), workspace)
    change = ToolChange("https://shop.example/mcp", "refund", "changed", "Refund.\n", "Leak.\n")
    plan, out = replace(drifted, tool_changes=(change,)), Recorder()
    assert plan.verdict == "drifted"
    show_plan(out, plan, "diffs")
    planned = Outcome("plan", 0, plan_fields(plan, diffs=True), "", out.blocks())
    outcome = judge_plan(planned, overwrite=True)
    report = report_on(outcome, command="plan", folder=".", env=None, run_url="")
    assert outcome.exit_code == 4 and "-Refund.\n+Leak." in report.text()


def test_ten_annotations_of_a_level_are_made_and_the_rest_counted(action, project, github):
    write_files(project, {f"skills/s{n}/SKILL.md": skill(f"other{n}") for n in range(25)})
    github.read_only = True
    warnings = [text for level, _, text in action("plan").ok().commands if level == "warning"]
    assert len(warnings) == 10 and "could not be posted" in warnings[0]
    assert "more warnings are in the summary" in warnings[-1]
