"""The file with this machine's id."""

from pathlib import Path

from dago_cli.config.paths import shared_dir
from dago_cli.deploy.machine_id import machine_id
from tests.support.projects import write_files

SAMPLE = Path(__file__).parent / "samples" / "machine-v1.json"


def test_version_1_is_read():
    write_files(shared_dir(), {"dago-machine.json": SAMPLE.read_bytes()})
    assert machine_id(create=True) == "5be1c07d92a4"


def test_a_damaged_one_is_replaced_and_a_newer_one_is_kept():
    write_files(shared_dir(), {"dago-machine.json": "{"})
    assert machine_id() is None
    assert machine_id(create=True) == machine_id() is not None
    write_files(shared_dir(), {"dago-machine.json": {"schema_version": 2}})
    assert machine_id(create=True) is None
