"""action.yml, the workflows and the pins."""

import re
import subprocess
import sys
import sysconfig
import tomllib
from importlib import metadata
from pathlib import Path

import pytest
import yaml
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from dago_cli.selfupdate.requirements import applies, parse_pins

ROOT = Path(__file__).parents[2]
ACTION = ROOT / "action.yml"
PINS = ROOT / "requirements" / "action.txt"


@pytest.fixture
def workflows(dago, tmp_path):
    (tmp_path / ".git").mkdir()
    dago("init", "my agent", "--github").ok()
    (tmp_path / "dago.toml").write_text('repository = "a"\n[env.live]\nafter = "staging"\n')
    dago("init", "--github").ok()
    plain, promoting = tmp_path.glob(".github/workflows/*.yml")
    return [plain, promoting, *ROOT.glob(".github/workflows/*.yml")]


def check(*command):
    done = subprocess.run(list(map(str, command)), capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.slow
def test_zizmor_finds_nothing(workflows):
    zizmor = Path(sysconfig.get_path("scripts"), "zizmor")
    check(zizmor, "--offline", "--strict-collection", "--persona", "pedantic", ACTION, *workflows)


@pytest.mark.slow
def test_the_schemas_accept_them(workflows):
    command = (sys.executable, "-m", "check_jsonschema", "--builtin-schema")
    check(*command, "vendor.github-actions", ACTION)
    check(*command, "vendor.github-workflows", *workflows)


def test_inputs_reach_no_shell_text_and_outputs_keep_their_names():
    action = yaml.safe_load(ACTION.read_bytes())
    (step,) = action["runs"]["steps"]
    assert "${{" not in step["run"]
    for name, output in action["outputs"].items():
        assert output["value"] == f"${{{{ steps.{step['id']}.outputs.{name} }}}}"


def test_the_manual_lists_every_input_and_output():
    action = yaml.safe_load(ACTION.read_bytes())
    rows = re.findall(r"^\| `([\w-]+)` \|", (ROOT / "docs" / "ci.md").read_text("utf-8"), re.M)
    assert {*action["inputs"], *action["outputs"]} <= set(rows)


def test_the_pins_are_the_tested_versions_with_hashes_and_no_index():
    text = PINS.read_text()
    assert "://" not in text
    tested = (ROOT / "requirements" / "dev.txt").read_text()
    for pin in parse_pins(text.encode()):
        assert pin.hashes, pin.name
        assert re.search(rf"^{pin.name}=={re.escape(pin.version)}( |$)", tested, re.M), pin.name


def test_the_pins_are_exactly_what_dago_needs():
    """pip installs them with --no-deps, so it would not notice a gap."""
    pins = {p.name: p.version for p in parse_pins(PINS.read_bytes()) if applies(p.marker, ())}
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    waiting, needed = [Requirement(text) for text in project["dependencies"]], set()
    while waiting:
        requirement = waiting.pop()
        name = canonicalize_name(requirement.name)
        assert pins[name] in requirement.specifier, f"{name}: run `python scripts/dev.py lock`"
        if name not in needed:
            needed.add(name)
            theirs = map(Requirement, metadata.requires(name) or ())
            waiting += [each for each in theirs if applies(each.marker, requirement.extras)]
    assert needed == pins.keys()
