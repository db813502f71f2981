"""The documentation is run, not only read."""

import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

import dago_cli
from scripts import reference
from tests.support.model_server import ModelServer

ROOT = Path(__file__).resolve().parents[2]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").glob("*.md"))]

needs_sh = pytest.mark.skipif(os.name == "nt" or not shutil.which("sh"), reason="needs a shell")


def blocks(page, language):
    text = (ROOT / page).read_text(encoding="utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def shell(script, **env):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    env = os.environ | {"PATH": path, **env}
    done = subprocess.run(["sh", "-ec", script], env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def shell_with_servers(script, env, log, seconds):
    """Run commands that start servers, end what they leave running, and give their exit code."""
    with log.open("w") as output:
        process = subprocess.Popen(
            ["sh", "-ec", script],
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
        try:
            return process.wait(seconds)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


@needs_sh
def test_the_readmes_first_deploy():
    [script] = [block for block in blocks("README.md", "sh") if block.startswith("dago ")]
    assert "+Answer in one paragraph." in shell(script)


def test_the_python_example(dago, monkeypatch, capsys):
    dago("init", "helper").ok()
    [example] = blocks("docs/python-api.md", "python")
    with ModelServer() as model:
        model.export(monkeypatch)
        exec(example, {})
    printed = capsys.readouterr()
    lines = printed.out.splitlines()
    assert (lines[0], lines[-1]) == ("add AGENTS.md", "completed You said: Hello!")
    assert (len(lines), printed.err) == (7, "")


def test_every_export_is_documented():
    page = (ROOT / "docs/python-api.md").read_text(encoding="utf-8")
    names = [name for name in dago_cli.__all__ if getattr(dago_cli, name)]
    assert [name for name in names if f"`{name}" not in page] == []


def test_the_command_reference_is_current():
    assert reference.PAGE.read_text(encoding="utf-8") == reference.page(), "Run `make docs`."


def test_the_table_of_formats_is_current():
    page = reference.FORMATS_PAGE.read_text(encoding="utf-8")
    assert page == reference.formats_page(), "Run `make docs`."


def test_the_table_of_formats_has_every_version():
    package = ROOT / "dago_cli"
    constants = {
        ".".join([*path.relative_to(package).with_suffix("").parts, name])
        for path in package.rglob("*.py")
        for name in re.findall(
            r"^(\w*VERSION) = \w", path.read_text(encoding="utf-8"), re.MULTILINE
        )
    }
    assert constants - set(reference.FORMATS) == {"ui.output.SCHEMA_VERSION"}  # of --json


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    def exists(link):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        if not (target.is_file() and anchor):
            return target.exists()
        titles = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
        return anchor in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]

    links = re.findall(r"\]\((?!https?:)([^)\s]+)\)", page.read_text(encoding="utf-8"))
    assert [link for link in links if not exists(link)] == []
