from pathlib import Path

import pytest

from dago_cli.config.file import load_config
from dago_cli.config.resolve import Resolver

SAMPLE = Path(__file__).parent / "samples" / "config-v1.toml"


@pytest.mark.parametrize("first_line", ["version = 1", ""])
def test_version_1_opens_with_or_without_its_version(tmp_path, monkeypatch, first_line):
    path = tmp_path / "config.toml"
    path.write_text(SAMPLE.read_text().replace("version = 1", first_line))
    monkeypatch.setenv("DAGO_CONFIG", str(path))
    monkeypatch.setenv("CI_API_KEY", "key")

    target = Resolver().target("ci", tmp_path, warn=pytest.fail)
    assert (target.endpoint, target.api) == ("https://ci.example.com", "fleet")
    assert (target.workspace_id[:8], target.api_key.value) == ("0a1b2c3d", "key")
    config = load_config()
    assert config.get("api").value == "deepagents"
    assert config.update_manifest_base == "https://releases.example.com/dago"
    assert config.update_public_key == str(tmp_path / "release.pem")


def test_version_1_with_a_provider_opens(tmp_path, monkeypatch):
    monkeypatch.setenv("DAGO_CONFIG", str(SAMPLE.with_name("config-v1-providers.toml")))
    monkeypatch.setenv("EU_API_KEY", "key")
    target = Resolver().target("eu", tmp_path, warn=pytest.fail)
    assert (target.provider, target.endpoint) == ("claude", "https://api.anthropic.com")
