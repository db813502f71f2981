"""The `mcp-servers` commands of the real deepagents-cli, against the served workspace."""

import pytest

from tests.support.registry import stored
from tests.support.vendor import deepagents


@pytest.mark.slow
def test_deepagents_cli_manages_servers(served, mcp):
    def run(*args):
        return deepagents(served, "mcp-servers", *args)

    mcp.required_headers = {"X-Api-Key": "first"}
    added = run("add", "--url", mcp.url, "--name", "notes", "--header", "X-Api-Key=first").ok()
    assert "Search the notes." in added.stdout
    assert f"\tnotes\t{mcp.url}" in run("list").ok().stdout
    assert '"name": "notes"' in run("get", mcp.url).ok().stdout
    assert '"mcp_server_name": "notes"' in run("tools", "notes").ok().stdout
    assert "does not support OAuth" in run("connect", "notes", "--no-browser").exits(1).output
    run("update", "notes", "--header", "X-Api-Key=second").ok()
    assert stored(served) == [("notes", mcp.url, {"X-Api-Key": "second"})]
    run("delete", "notes", "--yes").ok()
    assert stored(served) == []
