"""`dago threads to-check`."""

import random
import string

import pytest

from tests.support.checks import toml
from tests.support.model_server import API_KEY, call, delegate, steps
from tests.support.projects import write_files
from tests.support.running import by_role, deployed, gated_tools, said_by_tools

AWKWARD = 'Two\r\nlines with """, \\ and \x1b[2J.\n[[check]]'
TOKEN = "ghp_" + "".join(random.Random(1).choices(string.ascii_letters, k=36))


@pytest.fixture
def shop(dago, local, model, mcp, tmp_path):
    """Runs dago on a deployed project."""
    root = deployed(dago, tmp_path / "shop", gated_tools(mcp), "-w", "local")
    return lambda *args: dago(*args, "--dir", root, "-w", "local")


def test_a_thread_replays_without_a_real_call(shop, model, mcp, tmp_path):
    before = "\ufeff# Mine.\r\n" + toml(mine="").replace("\n", "\r\n").rstrip()
    path = write_files(tmp_path / "shop", {"checks.toml": before}) / "checks.toml"
    mcp.set_tool("search", result=lambda args: AWKWARD + args["query"])
    main = steps(
        call("search", query="1"), delegate("general-purpose"), call("send"), said_by_tools
    )
    model.script = by_role(main, steps(call("search"), "It failed."))
    thread = shop("run", AWKWARD, "--json").exits(6).json["thread_id"]
    reply = shop("run", "--thread", thread, "--approve", "--json").ok().json["response"]
    model.script = lambda ask: "Bye."
    shop("run", "--thread", thread, "Thanks.").ok()
    assert "personal data" in shop("threads", "to-check", thread, "--name", "incident").ok().stderr
    assert path.read_bytes().startswith(before.encode())
    assert (
        "has a check named" in shop("threads", "to-check", thread, "--name", "mine").exits(1).stderr
    )

    mcp.calls.clear()
    replay = ("test", "--draft", "--only", "incident", "--json")
    first = by_role(main, steps(call("search"), "It failed."))
    model.script = lambda ask: "Bye." if ask.prompt == "Thanks." else first(ask)
    (check,) = shop(*replay).ok().json["checks"]
    assert check["replies"] == [reply, "Bye."] and model.asks[-1].prompts == [AWKWARD, "Thanks."]
    model.play(call("search", query="more"))
    assert "was not made" in shop(*replay).exits(5).json["checks"][0]["failures"][0]
    assert mcp.calls == []


@pytest.mark.parametrize(("prompt", "result"), [(f"Use {TOKEN}.", "Fine."), ("Go.", API_KEY)])
def test_a_key_is_refused(shop, model, mcp, tmp_path, prompt, result):
    mcp.set_tool("search", result=result)
    model.play(call("search"), "Done.")
    thread = shop("run", prompt, "--json").ok().json["thread_id"]
    assert TOKEN not in shop("threads", "to-check", thread).exits(4).output
    assert not (tmp_path / "shop" / "checks.toml").exists()
