"""A program that was written against the released version keeps working."""

import re
from pathlib import Path

import pytest
import yaml

from tests.support.projects import make_project
from tests.support.wheelhouse import ROOT

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]


def test_every_flag_and_exported_name_is_still_there(in_both, released_source):
    surface = Path(__file__).with_name("surface.py")
    page = released_source / "docs" / "python-api.md"
    then, now = (set(result.stdout.splitlines()) for result in in_both(surface, page))
    assert {"dago deploy flag --verify", "deploy_project(plan=)", "Plan.files"} <= then
    gone = (line for line in then - now if not line.startswith("dago serve option --api"))
    assert sorted(gone) == []  # the changelog has that option's step


def test_the_action_keeps_its_inputs_their_defaults_and_its_outputs(released_source):
    then, now = (yaml.safe_load((r / "action.yml").read_bytes()) for r in (released_source, ROOT))
    assert then["outputs"].keys() <= now["outputs"].keys()
    for name, spec in then["inputs"].items():
        assert now["inputs"][name].get("default") == spec.get("default"), name


def test_the_released_python_example_runs(released_source, model, tmp_path, capsys):
    page = (released_source / "docs" / "python-api.md").read_text("utf-8")
    make_project(tmp_path / "helper")
    model.play("Hello to you.")
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], {})
    assert re.fullmatch(
        r"add AGENTS.md\ndeployed \S+\ncompleted Hello to you.\n", capsys.readouterr().out
    )
