"""Installing real packages without a network, from the folder that scripts/wheelhouse.py fills."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
WHEELHOUSE = ROOT / "build" / "wheelhouse"

_SOURCE = ("pyproject.toml", "README.md", "LICENSE", "dago_cli", "scaffold_templates", "release")


def require_wheelhouse():
    if not any(WHEELHOUSE.glob("*.whl")):
        pytest.skip("build/wheelhouse is empty: run `python scripts/wheelhouse.py` first")
    return WHEELHOUSE


def offline_env():
    """Variables that hold pip, pipx and uv to the wheelhouse. Skips the test if there is none."""
    wheels = require_wheelhouse().as_uri()  # pip would split a path at its spaces
    return {
        "PIP_CONFIG_FILE": os.devnull,
        "PIP_NO_INDEX": "1",
        "PIP_FIND_LINKS": wheels,
        "PIP_DISABLE_PIP_VERSION_CHECK": "1",
        "UV_OFFLINE": "1",
        "UV_NO_CONFIG": "1",
        "UV_FIND_LINKS": wheels,
        "UV_PYTHON_DOWNLOADS": "never",
    }


def copy_source(folder, *, version=None):
    """What a wheel is built from, optionally with another version."""
    folder.mkdir(parents=True, exist_ok=True)
    for name in _SOURCE:
        if (ROOT / name).is_dir():
            shutil.copytree(
                ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__")
            )
        else:
            shutil.copy(ROOT / name, folder)
    if version:
        (folder / "dago_cli" / "version.py").write_text(f'__version__ = "{version}"\n')
    return folder


def script(environment, name):
    """A command of a virtual environment."""
    return environment / (f"Scripts/{name}.exe" if os.name == "nt" else f"bin/{name}")


def run_tool(*args, env=None, cwd=None):
    """Run a module of the development environment, such as pip, pipx or uv, offline."""
    done = subprocess.run(
        [sys.executable, "-m", *map(str, args)],
        env={**os.environ, **offline_env(), **(env or {})},
        cwd=cwd,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def pip_install(environment, *requirements):
    """Install into a virtual environment, made if need be. Returns its `dago` command."""
    if not environment.exists():
        run_tool("venv", "--without-pip", environment)
    python = script(environment, "python")
    run_tool("pip", "--python", python, "install", "--no-compile", *requirements)
    return script(environment, "dago")
