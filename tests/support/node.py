"""Node and the npm packages that slow tests run against.

`python -m tests.support.node` installs them into build/node. A test never installs anything, and
is skipped where they are missing.
"""

import json
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import pytest

PACKAGES = {
    "@ai-sdk/openai": "3.0.141",
    "@modelcontextprotocol/conformance": "0.1.16",
    "@modelcontextprotocol/server-everything": "2026.8.31",
    "ai": "6.0.346",
    "oidc-provider": "9.16.1",
}

FOLDER = Path(__file__).resolve().parents[2] / "build" / "node"
OLDEST_NODE = 22

# .ci/run puts a Node into the folder where the machine's is too old.
_PATH = os.pathsep.join([str(FOLDER / "runtime" / "bin"), os.environ.get("PATH", "")])


def require(*packages):
    """The path of `node`. Skips the test unless it and these packages are installed."""
    if not (node := _find_node()):
        pytest.skip(f"Node {OLDEST_NODE} or newer is not installed")
    if missing := [name for name in packages if not _is_installed(name)]:
        pytest.skip(f"{', '.join(missing)} is missing: run `python -m tests.support.node` first")
    return node


def program(package):
    """The command line of the package's own program."""
    node, declared = require(package), _manifest(package)["bin"]
    [entry] = [declared] if isinstance(declared, str) else declared.values()
    return [node, str(FOLDER / "node_modules" / package / entry)]


def run(source, *args, needs, timeout=60):
    """Run an ES module that imports the packages in `needs`, and return what it prints."""
    with started(source, *args, needs=needs) as process:
        printed, _ = process.communicate(timeout=timeout)
    assert process.returncode == 0, printed
    return printed


@contextmanager
def started(source, *args, needs):
    """A running ES module, with its stdout piped. It finds `args` in `process.argv.slice(1)`."""
    # Node looks for a file's imports beside the file, and for those of `--eval` in its own folder.
    command = [require(*needs), "--input-type=module", "--eval", source, "--", *map(str, args)]
    with subprocess.Popen(command, cwd=FOLDER, stdout=subprocess.PIPE, encoding="utf-8") as process:
        try:
            yield process
        finally:
            process.kill()


def install():
    if not _find_node():
        print(f"Node {OLDEST_NODE} or newer is missing, so the tests that need it are skipped.")
        return
    if missing := [f"{name}@{pin}" for name, pin in PACKAGES.items() if not _is_installed(name)]:
        FOLDER.mkdir(parents=True, exist_ok=True)
        options = ["--save-exact", "--ignore-scripts", "--no-package-lock", "--no-audit"]
        command = [shutil.which("npm", path=_PATH), "install", "--prefix", ".", *options, *missing]
        sys.exit(subprocess.call(command, cwd=FOLDER, env=os.environ | {"PATH": _PATH}))


@cache
def _find_node():
    if not (node := shutil.which("node", path=_PATH)):
        return None
    version = subprocess.check_output([node, "--version"], text=True)
    return node if int(version.lstrip("v").partition(".")[0]) >= OLDEST_NODE else None


def _manifest(package):
    path = FOLDER / "node_modules" / package / "package.json"
    return json.loads(path.read_bytes()) if path.exists() else {}


def _is_installed(package):
    return _manifest(package).get("version") == PACKAGES[package]


if __name__ == "__main__":
    install()
