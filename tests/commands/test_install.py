"""dago as users get it: installed outside the checkout, with no extra."""

import subprocess

import pytest

from tests.support.projects import git
from tests.support.wheelhouse import ROOT, copy_source, pip_install, run_tool

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("form", ["wheel", "git"])
def test_an_install_scaffolds_and_deploys(tmp_path, form):
    source = copy_source(tmp_path / "source")
    (source / ".gitignore").write_bytes((ROOT / ".gitignore").read_bytes())
    git(source, "init")
    git(source, "add", ".")
    git(source, "commit", "-m", "Source")
    requirement = f"git+{source.as_uri()}"
    if form == "wheel":
        run_tool(
            "build", "--no-isolation", "--outdir", tmp_path / "dist", source
        )  # by way of sdist
        [requirement] = (tmp_path / "dist").glob("*.whl")
    dago = pip_install(tmp_path / "environment", requirement)

    def run(*args):
        return subprocess.run([dago, *args], capture_output=True, text=True)

    assert run("init", "helper").returncode == 0
    assert (tmp_path / "helper" / ".gitignore").is_file()
    assert "Created: helper" in run("deploy", "--dir", "helper", "-w", "local").stdout
    assert "Unchanged: helper" in run("deploy", "--dir", "helper", "-w", "local").stdout
    assert run("config", "set", "workspaces.eu.endpoint", "https://eu.example").returncode == 0
    for command in (["serve"], ["run", "Hi", "--dir", "helper", "-w", "local"]):
        assert 'pip install ".[local]"' in run(*command).stderr
