"""schedules.toml, dago's record of it, and the digests that manifests and dago.pulled hold."""

from pathlib import Path

from dago_cli.core.schedules import schedule_digest
from dago_cli.manifest.schedule_record import decode_schedules
from dago_cli.project.load.loader import load_project
from tests.support.projects import make_project

SAMPLES = Path(__file__).parent / "samples"


def test_version_1_of_the_file_and_of_the_record_agree(tmp_path):
    files = {"schedules.toml": (SAMPLES / "schedules-v1.toml").read_bytes()}
    spec = load_project(make_project(tmp_path / "shop", files)).spec
    assert spec.schedules == decode_schedules((SAMPLES / "schedules-record-v1.json").read_bytes())
    digest, sweep = spec.schedules
    assert (digest.timezone, sweep.prompt, sweep.enabled) == (
        "Europe/Berlin",
        "Close what is stale.",
        False,
    )
    assert schedule_digest("sweep", sweep).startswith("43ecea94c3f3a395")
    assert spec.digest.startswith("382bc8330513b9bc")


def test_a_damaged_record_holds_none():
    assert decode_schedules(b'{"schema_version": 1, "schedules": [1]}') == ()
