"""A released version, taken from git history and run beside this one."""

import io
import os
import subprocess
import sys
import zipfile

import pytest

from tests.support.cli import Result
from tests.support.running import _servers, mcp, model  # noqa: F401
from tests.support.wheelhouse import ROOT

FIRST = "539970468f1b0a466627f7400d6bfe032a3eaf55"
LATEST = "211eecc8b03669697eeb69745ea2ac2cbb554664"


@pytest.fixture(scope="session")
def released_source(request, tmp_path_factory):
    """The latest release, unless the test names another commit."""
    commit = getattr(request, "param", LATEST)
    command = ["git", "-C", ROOT, "archive", "--format=zip", commit]
    archive = subprocess.run(command, capture_output=True)
    if archive.returncode:
        pytest.skip(f"the released commit, {commit:.7}, is not here: run `git fetch --unshallow`")
    folder = tmp_path_factory.mktemp("released")
    zipfile.ZipFile(io.BytesIO(archive.stdout)).extractall(folder)
    where = python(folder, "-c", "import dago_cli; print(dago_cli.__file__)").ok().stdout
    assert where.startswith(str(folder))
    return folder


def python(source, *args, input=""):
    env = os.environ | {"PYTHONPATH": str(source)}
    command = [sys.executable, "-P", *map(str, args)]
    done = subprocess.run(command, input=input, env=env, capture_output=True, encoding="utf-8")
    return Result(done.returncode, done.stdout, done.stderr)


@pytest.fixture
def released(released_source):
    """Runs the released command line, as `dago` runs this one."""
    return lambda *args, **more: python(released_source, "-m", "dago_cli", *args, **more)


@pytest.fixture
def in_both(released_source):
    """Runs a Python program against the released version and this one, and gives both results."""
    return lambda *args: [python(source, *args).ok() for source in (released_source, ROOT)]
