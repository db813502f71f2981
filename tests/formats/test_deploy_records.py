"""The samples tell one story: two deploys, an edit on the web page, a pull and a saved plan.

Digests are part of these formats. If one is ever computed differently, this shows false drift.
"""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path, PurePosixPath
from types import SimpleNamespace

import pytest

from dago_cli.config.paths import data_dir
from dago_cli.core.files import digest
from dago_cli.core.state import part_digest
from dago_cli.deploy.pins import PinFile
from dago_cli.manifest.format import read_manifest
from dago_cli.manifest.trees import Snapshot

SAMPLES = Path(__file__).parent / "samples"
AGENT_ID = "43dcfd84-47de-4f59-bc08-8f9e0809302c"
PIN_NAME = "e0c7991e6c93fc7d4aabb6e0b1cd42e041ea55a52f439b13da6109265b4686c1.json"


@pytest.fixture
def stored(dago, tmp_path):
    """Runs dago on the stored project and the stored workspace."""
    shutil.copytree(SAMPLES / "project-v1", tmp_path, dirs_exist_ok=True)
    data_dir().mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(data_dir() / "workspace.db")) as db:
        db.executescript((SAMPLES / "deployed-workspace-v1.sql").read_text(encoding="utf-8"))
    return lambda *args: dago(*args, "-w", "local")


def test_a_version_1_manifest_opens():
    content = (SAMPLES / "manifest-v1.json").read_bytes()
    manifest = read_manifest(Snapshot({"dago-manifest.json": content}))
    assert list(manifest.files) == ["AGENTS.md", "skills/greet/SKILL.md", "tools.json"]
    assert [(deploy.by, deploy.settings["description"]) for deploy in manifest.deploys] == [
        ("ci", "Helps kindly."),
        ("ci", "Helps."),
    ]
    assert manifest.before.settings == {"description": "Helps."}


def test_a_version_1_manifest_still_tells_drift_and_leads_back(stored, tmp_path):
    (tmp_path / "dago.pulled").unlink()
    drift = stored("plan", "--json").ok().json["drift"]
    assert drift == {"files": ["AGENTS.md"], "settings": [], "schedules": []}
    history = stored("history", "--json").ok().json["history"]
    assert [entry["kind"] for entry in history] == ["edit", "deploy", "deploy"]
    stored("rollback", history[-1]["revision"], "--overwrite", "--yes").ok()
    assert '"Helps."' in stored("agents", "get", AGENT_ID).ok().stdout


def test_a_version_1_dago_pulled_still_excuses_the_edit(stored):
    stored("plan", "--check").exits(3)


def test_a_version_1_saved_plan_still_applies(stored):
    done = stored("deploy", "--plan", str(SAMPLES / "saved-plan-v1.json"), "--json").ok().json
    assert (done["action"], done["agent_id"]) == ("updated", AGENT_ID)


def test_a_version_1_pin_is_found_under_its_name(home):
    (pins := home / ".deepagents" / "deployments").mkdir(parents=True)
    shutil.copy(SAMPLES / "pin-v1.json", pins / PIN_NAME)
    project = SimpleNamespace(root=PurePosixPath("/agents/helper"), env=None)
    pin = PinFile(project, SimpleNamespace(endpoint="local", workspace_id=None), pytest.fail).pin
    assert (pin.agent_id, pin.revision, pin.unconfirmed) == (AGENT_ID, "1ee0180685986f7a", False)


def test_a_version_1_plan_for_all_still_applies(stored):
    done = stored("deploy", "--all", "--plan", str(SAMPLES / "saved-plans-v1.json"), "--json")
    assert [entry["action"] for entry in done.ok().json["projects"]] == ["updated"]


def test_a_version_1_manifest_keeps_its_verification_and_repository():
    content = (SAMPLES / "manifest-v1-verified.json").read_bytes()
    manifest = read_manifest(Snapshot({"dago-manifest.json": content}))
    assert (manifest.repository, len(manifest.nonce)) == ("acme-agents", 32)
    deploy = manifest.latest
    assert (deploy.verification, deploy.reason, len(deploy.source)) == ("passed", "Outage", 64)


def test_a_version_1_manifest_still_knows_what_a_rollback_took_away():
    content = (SAMPLES / "manifest-v1-rolled-back.json").read_bytes()
    rollback = read_manifest(Snapshot({"dago-manifest.json": content})).latest
    assert rollback.undone_parts == (part_digest("AGENTS.md", digest("AGENTS.md", b"Be rude.\n")),)
    assert (rollback.machine, rollback.git_time) == ("88703d868bba", 1798589117)
