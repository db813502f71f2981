from tests.support import faults
from tests.support.projects import edit_agent, spoil, write_files
from tests.support.served import Response


def test_a_bad_prompt_is_rolled_back(dago, served, api, good):
    assert dago("deploy", "--verify", "--json").ok().json["checks"][0]["passed"]
    spoil(good)
    failed = dago("deploy", "--verify").exits(5)
    assert "Sure!" in failed.stdout
    assert "were restored" in failed.stderr
    [agent] = served.agents
    assert agent.tree.files["AGENTS.md"] == b"Follow the policy.\n"
    assert "description" not in agent.settings


def test_a_first_deploy_has_nothing_to_restore(dago, served, good):
    spoil(good)
    failed = dago("deploy", "--verify", "--all", "--json").exits(5)
    assert "nothing to restore" in failed.stderr
    assert failed.json["projects"][0]["restored"] is False


def test_ill_health_is_a_failure_and_restoring_needs_no_hub(dago, served, good):
    dago("deploy").ok()
    edit_agent(good, description="Unwell.")
    report = Response({"mcp_check": {"ok": False, "servers": []}})
    faults.at(served, lambda r: r.route.endswith("/health"), lambda r, f: report, times=9)
    faults.at(served, faults.is_hub, faults.answer(403), times=99)
    assert dago("deploy", "--verify", "--json").exits(5).json["restored"] is True
    assert "description" not in served.agents[0].settings


def test_someone_elses_later_edit_is_not_undone(dago, served, good):
    agent_id = dago("deploy", "--json").ok().json["agent_id"]
    spoil(good)
    edit = faults.just_before(lambda: served.edit(agent_id, {"AGENTS.md": "A hot fix.\n"}))
    faults.at(served, lambda request: request.route == "/threads", edit)
    assert "Nothing was restored" in dago("deploy", "--verify").exits(5).stderr
    assert served.agents[0].tree.files["AGENTS.md"] == b"A hot fix.\n"


def test_broken_checks_stop_it_before_any_write(dago, served, good):
    write_files(good, {"checks.toml": "[[check]]\nnmae = 1\n"})
    assert "checks.toml" in dago("deploy", "--verify").exits(1).stderr
    assert served.writes == []


def test_an_overwritten_edit_that_was_restored_can_still_be_pulled(dago, served, project, agent_id):
    served.edit(agent_id, {"AGENTS.md": "A hot fix.\n"})
    report = Response({"mcp_check": {"ok": False, "servers": None}})
    faults.at(served, lambda r: r.route.endswith("/health"), lambda r, f: report, times=9)
    dago("deploy", "--verify", "--overwrite").exits(5)
    dago("pull", "--force").ok()
    assert (project / "AGENTS.md").read_text() == "A hot fix.\n"
