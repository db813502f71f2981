"""Reading and editing schedules.toml."""

import json
import tomllib

import jsonschema
import pytest

from dago_cli.core.schedules import Schedule
from dago_cli.project.files.schedules import schedule_edits
from dago_cli.project.load.loader import load_project
from tests.support.projects import make_project, write_files
from tests.support.schedules import DIGEST, schedules

GOOD = schedules(DIGEST)["schedules.toml"]


@pytest.fixture
def root(tmp_path):
    return make_project(tmp_path / "shop", schedules(DIGEST))


@pytest.mark.parametrize(
    ("text", "line", "said"),
    [
        (GOOD.replace("0 8", "0 25"), 3, "bad hour"),
        (GOOD.replace("0 8", "0 0 8"), 3, "five fields"),
        (GOOD.replace("* * 1-5", "30 2 *"), 3, "not a cron"),
        (GOOD + 'timezone = "europe/berlin"\n', 5, '"Europe/Berlin"?'),
        (GOOD + 'timezone = "../../etc/passwd"\n', 5, "not a time zone"),
        (GOOD.replace("prompt", "promt"), 4, "`prompt`?"),
        (GOOD + GOOD, 6, "Two schedules"),
        (GOOD.replace("Sum", "x" * 8000), 4, "8,000"),
        (GOOD.replace("morning", "a\\nb"), 2, "control"),
        (GOOD.replace("[[schedule]]", "[schedule]"), None, "[[schedule]]"),
        (GOOD.replace("[[schedule]]", "[[schedules]]"), None, "`schedule`?"),
        ("schedule = [1]", None, "an object"),
        (GOOD * 21, None, "limit of 20"),
        ("version = 2\n", None, "dago update"),
        (GOOD + "=\n", 5, "not valid TOML"),
        (GOOD.encode("utf-16"), None, "UTF-8"),
        (GOOD.replace("Sum", "ghp_" + "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7cF0iL3oR6"), 4, "Remove the key"),
    ],
    ids=lambda value: None if isinstance(value, int) else str(value)[-12:],
)
def test_a_fault_is_named_with_its_line(dago, root, text, line, said):
    write_files(root, {"schedules.toml": text})
    [report] = dago("validate", "--dir", root, "--json").exits(1).json["projects"]
    [problem] = report["problems"]
    assert (problem["path"], problem["line"]) == ("schedules.toml", line)
    assert said in f"{problem['message']} {problem['fix']}"


def test_a_file_from_windows_means_the_same_and_keeps_its_comments(root):
    clean = load_project(root).spec
    saved = ("\ufeff# Mine.\n" + GOOD.replace('1-5"', ' 1-5"  # Weekdays.')).replace("\n", "\r\n")
    write_files(root, {"schedules.toml": saved})
    assert load_project(root).spec == clean
    changed = Schedule(**DIGEST | {"prompt": 'Two\n"""lines\\ \x1b', "enabled": False})
    added = Schedule(name="a", cron="0 0 * * *", prompt="Hi", timezone="Asia/Tokyo")
    edits = schedule_edits(root, {each.name: each for each in (changed, added)} | {"gone": None})
    assert b"# Mine.\r\n" in edits["schedules.toml"] and b"# Weekdays." in edits["schedules.toml"]
    assert load_project(write_files(root, edits)).spec.schedules == (added, changed)


def test_an_overlay_switches_them_off_and_the_source_keeps_them(root):
    write_files(root, {"agent.staging.json": {"schedules": False}, "agent.live.json": {}})
    staging, live = (load_project(root, env=env) for env in ("staging", "live"))
    assert (staging.spec.schedules, live.spec.schedules) == ((), (Schedule(**DIGEST),))
    assert staging.source.digest == live.source.digest
    write_files(root, schedules(DIGEST | {"prompt": "Other."}))
    assert load_project(root, env="staging").source.digest != live.source.digest


def test_the_schema_agrees(dago):
    schema = jsonschema.Draft7Validator(json.loads(dago("schema", "schedules").ok().stdout))
    assert schema.is_valid(tomllib.loads(GOOD))
    assert not schema.is_valid(tomllib.loads(GOOD.replace("cron", "crown")))
