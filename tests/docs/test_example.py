"""examples/support-desk, and the tutorial and the demo that follow it."""

import asyncio
import os
import runpy
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from scripts import demo
from scripts.demo import EXAMPLE
from tests.docs.test_pages import ROOT, blocks, needs_sh, shell_with_servers
from tests.support.model_server import ModelServer, call
from tests.support.sandbox import needs_sandbox, scratch  # noqa: F401

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

needs_curl = pytest.mark.skipif(not all(map(shutil.which, ("curl", "openssl"))), reason="no curl")


def both_models(ask):
    if "Report on" not in ask.prompt:
        return demo.support_model(ask)
    command = "python3 /skills/refund-report/totals.py /workspace/refunds.csv"
    return ask.results[-1] if ask.results else call("execute", command=command)


def follow(script):
    """Run a page's commands, end what they leave running, and give all that they printed."""
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    env = os.environ | {"PATH": path, "ORDERS_PORT": "0"}
    for role in ("AUTHOR", "COMMITTER"):
        env |= {f"GIT_{role}_NAME": "test", f"GIT_{role}_EMAIL": "test@example.com"}
    log = Path.home() / "output"
    with ModelServer(both_models) as model:
        code = shell_with_servers(script, env | model.env, log, seconds=800)
    assert code == 0, log.read_text()
    return log.read_text()


def assert_in_order(output, *texts):
    rest = output
    for text in texts:
        assert text in rest, output
        rest = rest.partition(text)[2]


STORY = (
    "You have no order 7.",
    "Our staff will review this: refund",
    "Refunded $40.",
    "Aborted",
    'failed monitor "promises no vouchers"',
)


@needs_sh
@needs_curl
def test_the_tutorial():
    shutil.copytree(EXAMPLE, "clone/examples/support-desk")
    output = follow("\n".join(["cd clone", *blocks("docs/tutorial.md", "sh")]))
    assert_in_order(output, "Created: support", "Your kettle was delivered 3 days ago.", *STORY)
    [monitor] = blocks("docs/tutorial.md", "toml")
    assert monitor in (EXAMPLE / "agents/support/checks.toml").read_text()

    url = Path("my-desk/orders.url").read_text().strip()
    for name in ("tools.json", "tools.lock"):
        written = Path("my-desk/agents/support", name).read_text().replace(url, demo.EXAMPLE_URL)
        assert written == (EXAMPLE / "agents/support" / name).read_text()


@needs_sh
@needs_curl
@needs_sandbox
@pytest.mark.usefixtures("scratch")
def test_the_examples_readme():
    shutil.copytree(EXAMPLE, ".", dirs_exist_ok=True)
    start, *rest = blocks("examples/support-desk/README.md", "sh")
    # The test's orders server has a free port, so each environment is given its address.
    move = f"""
        for name in staging production; do
          echo "[env.$name.mcp_urls]"
          echo "'{demo.EXAMPLE_URL}' = '$(cat orders.url)'"
        done >> dago.toml
        dago mcp-servers lock --dir agents/support --env staging
        dago mcp-servers lock --dir agents/support --env production
        git commit --quiet --all -m "Move the orders server"
    """
    output = follow("\n".join([start, move, *rest]))
    assert_in_order(output, "support-staging", "support-production", "Your kettle", "total: $160")


def test_the_workflow_is_the_one_that_init_writes(dago, monkeypatch):
    shutil.copytree(EXAMPLE, ".", dirs_exist_ok=True, ignore=shutil.ignore_patterns(".github"))
    subprocess.run(["git", "init", "--quiet"], check=True)
    monkeypatch.setenv("DAGO_ENDPOINT", "https://127.0.0.1:1")
    monkeypatch.setenv("DAGO_API_KEY", "unused")
    dago("init", "--github", "--dir", "agents").ok()
    workflow = Path(".github/workflows/dago-agents.yml")
    assert workflow.read_text() == (EXAMPLE / workflow).read_text()


def test_the_orders_server_refunds_only_the_callers_recent_order_once(monkeypatch):
    monkeypatch.setenv("ORDERS_KEY", "key")
    server = runpy.run_path(str(EXAMPLE / "orders/server.py"))

    def refund(order, headers):
        try:
            return asyncio.run(server["refund"](order, SimpleNamespace(headers=headers)))
        except server["ToolError"] as error:
            return str(error)

    staff = {"x-api-key": "key", "dago-thread": "t"}
    shop = staff | {"dago-app": "shop"}
    owner = shop | {"dago-user": "customer-1"}
    assert "X-Api-Key" in refund(7, owner | {"x-api-key": "other"})
    assert "--forward-user" in refund(7, {"x-api-key": "key"})
    assert refund(7, shop) == "You have no order 7."
    assert refund(9, owner) == "You have no order 9."
    assert "more than 30 days" in refund(8, owner)
    assert "Refunded $40" in refund(7, owner)
    assert "already" in refund(7, owner)
    assert "Refunded $25" in refund(9, staff)


def test_the_demo_needs_no_key_or_other_program_and_leaves_nothing(tmp_path, home):
    env = os.environ | dict.fromkeys(("PATH", "TMPDIR", "TEMP"), str(tmp_path))
    command = [sys.executable, "-m", "scripts.demo"]
    done = subprocess.run(command, cwd=ROOT, env=env, capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stdout + done.stderr
    assert_in_order(done.stdout, "model is scripted", "Created: support", *STORY, "cleaned up")
    assert [*tmp_path.iterdir(), *home.iterdir()] == []
