from pathlib import Path

from dago_cli.project.load.loader import load_ref
from dago_cli.project.model import Environment
from tests.support.projects import make_project

SAMPLE = Path(__file__).parent / "samples" / "dago-v1.toml"


def test_version_1_still_opens(tmp_path):
    root = make_project(tmp_path, {"dago.toml": SAMPLE.read_bytes()})
    urls = {"https://shop.example/mcp": "https://staging.shop.example/mcp"}
    assert load_ref(root, env="staging").environment == Environment("staging", "team", "w1", urls)


def test_version_1_with_guards_still_opens(tmp_path):
    guards = SAMPLE.with_name("dago-v1-guards.toml").read_bytes()
    ref = load_ref(make_project(tmp_path, {"dago.toml": guards}), env="production")
    assert ref.environment == Environment("production", protected=True, after="staging")
    assert (ref.policy.repository, ref.policy.require_env) == ("acme-agents", True)
