import json

import pytest

from dago_cli.core.files import MAX_AGENT_BYTES
from dago_cli.project.load.loader import load_project
from dago_cli.project.load.size_limit import least_record_size, record_size
from tests.support.projects import edit_agent, skill, write_files


def fill(root, *, spare):
    """Bring the agent's files to the limit, less `spare(spec)`."""
    write_files(root, {"skills/a/SKILL.md": skill("a"), "skills/a/big": b""})
    spec = load_project(root).spec
    size = MAX_AGENT_BYTES - sum(map(len, spec.files.values())) - spare(spec)
    write_files(root, {"skills/a/big": bytes(size)})


def test_a_project_that_leaves_no_room_for_the_record_is_invalid(root, errors):
    fill(root, spare=lambda spec: 0)
    (problem,) = errors(root)
    assert (problem.path, "record of deploys" in problem.message) == ("skills/a/big", True)


@pytest.mark.slow
def test_a_project_with_room_for_one_deploy_is_deployed_with_a_warning(dago, served, root):
    fill(root, spare=lambda spec: 2048)
    assert "a deploy may be refused" in dago("deploy", "--dir", root).ok().stderr


def test_no_room_is_demanded_that_a_first_deploy_does_not_take(dago, served, root):
    dago("deploy", "--dir", root).ok()
    record = served.agents[0].tree.files["dago-manifest.json"]
    assert 0 <= len(record) - least_record_size(load_project(root).spec) < 500


@pytest.mark.slow
def test_a_full_record_fits_the_room_kept_for_it(dago, served, root):
    write_files(root, {"skills/a/SKILL.md": skill("a"), "skills/a/日本語.md": "x"})
    for number in range(12):
        edit_agent(root, description=f"{number:02} " + "é" * 500)
        dago("deploy", "--dir", root).ok()
    record = served.agents[0].tree.files["dago-manifest.json"]
    assert len(record) < record_size(load_project(root).spec)


def test_many_misspelt_approval_keys_are_all_listed(root, errors):
    names = [f"billing_refund_order_{n:03}" for n in range(500)]
    rules = {name.replace("refund", "refnud"): True for name in names}
    tools = {"tools": [{"name": name} for name in names], "interrupt_config": rules}
    problems = errors(write_files(root, {"tools.json": json.dumps(tools, indent=1)}))
    assert len(problems) == 500
    assert [p.fix for p in problems[:50]] == [f"Did you mean `{name}`?" for name in names[:50]]


def test_a_file_lists_a_thousand_errors_at_most(root, errors):
    edit_agent(root, **{f"key{n}": 1 for n in range(1_100)})
    problems = errors(root)
    assert (len(problems), "first 1,000 errors" in problems[0].message) == (1_001, True)
