"""A skill turns a CSV into a chart, while real `dago serve` processes come and go."""

import subprocess
import uuid
from xml.etree import ElementTree

import pytest

from dago_cli.core.errors import WorkspaceError
from dago_cli.ops.conversation import Conversation
from dago_cli.system.tasks import Task
from tests.support.cluster import SECRET_KEY, Cluster
from tests.support.model_server import call
from tests.support.projects import skill
from tests.support.running import add_agent, said_by_tools
from tests.support.sandbox import needs_sandbox, scratch  # noqa: F401
from tests.support.waiting import until

pytestmark = [
    pytest.mark.slow,
    pytest.mark.timeout(400),
    pytest.mark.usefixtures("scratch"),
    needs_sandbox,
]

CHART = """import csv, sys
rows = list(csv.reader(open(sys.argv[1])))
print(f'<svg xmlns="http://www.w3.org/2000/svg" height="{20 * len(rows)}">')
for place, (name, amount) in enumerate(rows):
    print(f'<rect id="{name}" y="{20 * place}" width="{amount}" height="15"/>')
print("</svg>")
"""
SKILL = {"skills/chart/SKILL.md": skill("chart"), "skills/chart/chart.py": CHART}


def test_a_chart_is_made_across_a_kill_and_two_replicas(tmp_path, postgres_url, model, monkeypatch):
    sleep = f"sleep 600.{uuid.uuid4().int % 10**9}"

    def is_sleeping():
        return subprocess.run(["pgrep", "-fx", sleep], capture_output=True).returncode == 0

    model.play(
        call("execute", command="tail -n +2 sales.csv | sort >> sorted.csv"),
        call("execute", command=f"echo half > half; {sleep}"),
        call("execute", command="python /skills/chart/chart.py sorted.csv > chart.svg"),
        said_by_tools,
    )
    monkeypatch.setenv("DAGO_SECRET_KEY", SECRET_KEY)
    with Cluster(tmp_path, postgres_url, "--dead-after", "5") as cluster:
        monkeypatch.setenv("SSL_CERT_FILE", cluster.certificate)
        agent = add_agent(cluster.workspace, SKILL, **{"backend.type": "sandbox"})
        (first,) = cluster.start()
        client = cluster.client()
        talk, files = Conversation.start(client.runs, agent), client.thread_files
        files.put(talk.thread_id, "sales.csv", b"month,sales\nmay,30\njune,45\n")
        run = Task(lambda: talk.say("Chart it."))
        until(is_sleeping)
        with pytest.raises(WorkspaceError, match="busy"):
            files.put(talk.thread_id, "late.csv", b"")
        cluster.start()
        first.kill()

        assert "outcome is unknown" in run.result(120).response and not is_sleeping()
        chart = ElementTree.fromstring(files.read(talk.thread_id, "chart.svg"))
        assert [(bar.get("id"), bar.get("width")) for bar in chart] == [
            ("june", "45"),
            ("may", "30"),
        ]
        assert "/workspace/half" not in [file.path for file in files.list(talk.thread_id)]

        model.play(call("execute", command=sleep), "Done.")
        run = Task(lambda: talk.say("Wait."))
        until(is_sleeping)
        assert client.threads.cancel(talk.thread_id)
        until(lambda: not is_sleeping(), 2)
        client.threads.delete(talk.thread_id)
        with cluster.workspace.database.read() as db:
            assert not db.execute("SELECT 1 FROM thread_blobs").fetchone()
