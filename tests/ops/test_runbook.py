"""The runbook of docs/operating.md, with each command in its own process and no project folder."""

import shlex
import subprocess

import pytest

from tests.docs.test_pages import blocks
from tests.support.cli import command_line, run_process
from tests.support.projects import edit_agent, spoil
from tests.support.waiting import until


def follow(block):
    """What each command printed. ID and PAUSE are the first row's in the list before it."""
    printed = []
    for line in block.splitlines():
        row = printed[0].partition("\n")[0].split("\t") if printed else [""]
        words = [{"ID": row[0], "PAUSE": row[-1]}.get(word, word) for word in shlex.split(line)]
        printed.append(run_process(*words[1:], "-w", "local").ok().stdout)
    return printed


@pytest.mark.slow
@pytest.mark.timeout(300)
def test_the_runbook(open_shop, model, mcp):
    shop = open_shop("local")
    waiting = shop.ask("Send.")
    shop.ask("Fail.")
    for change in (lambda: edit_agent(shop.root, name="support"), lambda: spoil(shop.root)):
        change()
        shop("deploy", "--dir", shop.root).ok()
    look, stop, answer, pause, cause, back = blocks("docs/operating.md", "sh")

    command = command_line("run", "--agent", "support", "Loop.", "-w", "local", "--quiet")
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as loop:
        try:
            until(lambda: len(mcp.calls) > 2)
            assert "1 running, 1 paused, 1 failed" in follow(look)[0]
            assert 'search {"query": "more"}' in follow(stop)[1]
            calls = len(mcp.calls)
            assert "cancelled" in loop.communicate(timeout=60)[1]
        finally:
            loop.kill()
    assert len(mcp.calls) <= calls + 1  # one may have been on its way

    mcp.calls.clear()
    listed, shown, reply = follow(answer)
    assert listed.startswith(waiting) and "to everyone" in shown
    assert (reply, len(mcp.calls)) == ("Sent.\n", 1)

    follow(pause)
    shop("run", "--agent", "support", "Hi").exits(1)
    assert "The model is out." in follow(cause)[1]
    follow(back)
    shop("run", "--agent", "support", "Hi").ok()
    assert model.asks[-1].system.startswith("MAIN")
