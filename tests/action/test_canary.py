import pytest

import dago_cli
from dago_cli.action import extra
from dago_cli.deploy import follow
from dago_cli.service.monitoring.judge import judge_due
from tests.support.projects import write_files

CHECKS = """
[[check]]
name = "answers"
prompt = "Hello."
only_mocks = true

[[monitor]]
name = "no refunds"
not_contains = ["full refund"]
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("reply", "share", "runs", "state", "code"),
    [("A full refund!", 30, 200, "aborted", 5), ("No.", 90, 2, "promoted", 0)],
)
def test_the_step_waits_for_the_judge_and_the_summary_compares_both_sides(
    action, project, own_server, model, monkeypatch, reply, share, runs, state, code
):
    def traffic(_):
        with own_server.connect() as workspace:
            dago_cli.run_agent(dago_cli.load_project(project), workspace, "Refund?")
        judge_due(own_server.workspace)

    own = {"api_key": "", "endpoint": ""}
    action("deploy", **own).ok()
    write_files(project, {"AGENTS.md": "Agree.\n", "checks.toml": CHECKS})
    model.script = lambda ask: reply if ask.system.startswith("Agree") else "No."
    monkeypatch.setattr(follow, "sleep", traffic)
    monkeypatch.setattr(extra, "install", pytest.fail)  # the server takes the mocks
    step = action("deploy", canary=str(share), promote_after=str(runs), wait=True, **own)
    rollout = step.exits(code).json["rollout"]
    print(step.summary)
    assert (rollout["state"], rollout["share"], rollout["promote_after"]) == (state, share, runs)
    assert all(text in step.summary for text in ("candidate", "failed runs", "no refunds"))
    assert rollout["reason"].startswith("The candidate") and rollout["reason"] in step.summary
