import pytest

from dago_cli.deploy import follow
from tests.support.projects import write_files


@pytest.mark.slow
def test_an_aborted_canary_fails_the_step_and_the_summary_compares_both_sides(
    action, project, own_server, model, monkeypatch
):
    own = {"api_key": "", "endpoint": ""}
    agent_id = action("deploy", **own).ok().json["agent_id"]
    write_files(project, {"AGENTS.md": "Agree.\n"})
    monkeypatch.setattr(follow, "sleep", lambda _: own_server.workspace.rollouts.abort(agent_id))
    step = action("deploy", canary="10", promote_after="200", wait=True, **own).exits(5)
    rollout = step.json["rollout"]
    assert (rollout["state"], rollout["share"], rollout["promote_after"]) == ("aborted", 10, 200)
    assert all(text in step.summary for text in ("candidate", "failed runs", rollout["reason"]))
