"""The examples of docs/applications.md."""

import json
import shutil
from pathlib import Path

import pytest

from tests.docs.test_pages import blocks, shell
from tests.support import node
from tests.support.model_server import call
from tests.support.running import _servers, add_agent, gated_tools, mcp, model, register  # noqa: F401

pytestmark = pytest.mark.slow

PAGE = "docs/applications.md"


@pytest.fixture(autouse=True)
def _support(own_server, model, mcp, monkeypatch):  # noqa: F811
    def answer(ask):
        if ask.step:
            return "Done."
        if "Refund" in ask.prompt:
            return call("send")
        if "orders.csv" in ask.prompt:
            return call("write_file", file_path="/workspace/sum.txt", content="42")
        return "In Oslo."

    model.script = answer
    register(own_server.workspace, mcp)
    add_agent(own_server.workspace, gated_tools(mcp), name="support")
    key = own_server.add_key("app", "shop", agents=("support",), may_approve=True)
    monkeypatch.setenv("DAGO_API_KEY", key)
    for name in ("CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"):
        monkeypatch.setenv(name, str(own_server.cert))


@pytest.mark.skipif(not all(map(shutil.which, ("sh", "curl"))), reason="needs a shell and curl")
def test_curl():
    [script] = [block for block in blocks(PAGE, "sh") if "/v1/responses" in block]
    assert json.loads(shell(script))["output"][0]["content"][0]["text"] == "In Oslo."


def test_python(mcp, capsys):  # noqa: F811
    Path("orders.csv").write_text("40\n2\n")
    exec("\n".join(block for block in blocks(PAGE, "python") if "responses." in block), {})
    assert capsys.readouterr().out.splitlines() == ["In Oslo.", "sum.txt b'42'"]
    assert mcp.calls == [("send", {})]


def test_typescript():
    [script] = [block for block in blocks(PAGE, "ts") if "@ai-sdk" in block]
    assert node.run(script, needs=["ai", "@ai-sdk/openai"]) == "In Oslo."
