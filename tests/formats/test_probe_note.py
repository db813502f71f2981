"""The note of a probe's scratch agents."""

from pathlib import Path

from dago_cli.config.paths import data_dir
from dago_cli.doctor.probe import Sweeper
from dago_cli.providers.table import connect

SAMPLE = Path(__file__).parent / "samples" / "probe-note-v1.json"


def test_version_1_is_read(served):
    settings = {"permissions.visibility": "user"}
    agent = served.add_agent("dago-probe-0123456789ab", settings=settings)
    served.disown(agent.id)
    with connect(served.target()) as workspace:
        assert Sweeper(workspace).find() == set()
        Sweeper(workspace).made("another")
        [note] = (data_dir() / "probes").iterdir()
        note.write_text(SAMPLE.read_text().replace("unlisted", agent.id))
        assert Sweeper(workspace).find() == {agent.id}
