"""The stamp and the record of schedules in a Claude agent's metadata."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

from dago_cli.core.errors import DagoError
from dago_cli.core.identity import Identity
from dago_cli.core.schedules import Schedule
from dago_cli.providers.claude.schedules import live_schedules
from dago_cli.providers.claude.skills import label, project_key
from dago_cli.providers.claude.stamp import read_schedules, read_stamp
from dago_cli.providers.claude.wire import read_version

SAMPLES = Path(__file__).parent / "samples"
SAMPLE = json.loads((SAMPLES / "claude-agent-v1.json").read_bytes())


def test_version_1_opens():
    version = read_version(SAMPLE)
    deploy = version.stamp.deploy
    assert (deploy.id, deploy.by, deploy.verification) == ("0a1b2c3d4e5f", "ci", "passed")
    assert (version.owned, version.mark.repository) == ({"team": "support"}, "acme")
    assert version.stamp.is_unmerged("AGENTS.md") and not version.stamp.is_unmerged("model")
    daily = Schedule(name="daily", cron="0 9 * * *", prompt="Sum up.")
    assert read_schedules(version.metadata) == (daily,)


def test_the_marks_on_deployments_still_tell_whose_they_are():
    deployments = json.loads((SAMPLES / "claude-deployments-v1.json").read_bytes())
    live = live_schedules(deployments, "agent_1")
    assert [(s.schedule.name, s.managed) for s in live] == [("daily", True), ("theirs", False)]


def test_the_mark_on_a_subagent_still_names_its_folder():
    mark = {"dago_parent": "7b372b08064b1bc44639:researcher"}
    assert read_version(SAMPLE | {"metadata": mark}).folder == "researcher"


def test_a_skills_label_stays_the_same():
    key = project_key(Identity("d1", "staging", "https://anywhere.example"))
    assert (
        label(key, "greet", {"SKILL.md": b"Hello.\n"})
        == "dago:7b372b08064b1bc44639:greet:ee1201608c4d7f1cb85f28b98568e23a"
    )


@pytest.mark.parametrize(
    "edit",
    [
        {"version": 8},
        {"system": "Other."},
        {"skills": []},
        {"metadata": SAMPLE["metadata"] | {"team": "other"}},
        {"metadata": SAMPLE["metadata"] | {"dago_deploy_2": "damaged"}},
    ],
)
def test_a_stamp_vouches_only_for_its_own_version_and_content(edit):
    assert read_version(SAMPLE | edit).stamp is None


def test_a_newer_stamp_is_an_error():
    with pytest.raises(DagoError, match="A newer dago"):
        read_stamp({"dago_deploy": '{"v":2}'})


@pytest.mark.parametrize("piece", ["a", '"', "é🙂", '"a b'])
def test_the_longest_record_fits_and_keeps_its_digests(piece):
    stamp, text = read_version(SAMPLE).stamp, piece * 300
    deploy = replace(
        stamp.deploy,
        **{"by": text, "path": text, "reason": text[:200], "undoes": "3" * 64},
        changed_settings=(text[:70],) * 9,
        replacing=("abcdef",) * 40,
    )
    metadata = {key: v for key, v in replace(stamp, deploy=deploy).metadata().items() if v}
    assert len(metadata) <= 3 and max(map(len, metadata.values())) <= 512
    read = read_stamp(metadata).deploy
    assert (read.source, read.undoes, read.replacing) == ("2" * 64, "3" * 64, deploy.replacing)
