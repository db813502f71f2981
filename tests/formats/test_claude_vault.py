"""The marks on dago's vault and environment at Claude, and the note of a server without a token."""

import json
from pathlib import Path

from dago_cli.providers.claude.environment import ensure_environment
from dago_cli.providers.claude.vault import Vault

LISTS = json.loads((Path(__file__).parent / "samples" / "claude-vault-v1.json").read_bytes())


class Frozen:
    """The service as the sample has it. Writes are only recorded."""

    def __init__(self):
        self.writes = []

    def items(self, path, params=None):
        return LISTS[path]

    def post(self, path, body, **options):
        self.writes.append((path, body))


def test_version_1_of_a_noted_server_opens_and_is_written_the_same():
    vault = Vault(api := Frozen())
    (server,) = vault.list()
    assert (server.name, server.url, server.headers) == ("notes", "https://notes.example/mcp", {})
    vault.create(name=server.name, url=server.url)
    note = {server.id: LISTS["/vaults"][1]["metadata"][server.id]}
    assert api.writes == [("/vaults/vlt_1", {"metadata": note})]


def test_the_environment_is_found_by_its_mark():
    assert ensure_environment(api := Frozen()) == "env_1"
    assert api.writes == []
