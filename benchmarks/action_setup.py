"""The CPU that the Action's set-up takes, beside pip installing the same pins into a folder."""

import os
import subprocess
import sys
from pathlib import Path
from statistics import median

from dago_cli.action.bootstrap import PINS
from tests.support.wheelhouse import ROOT, offline_env

# start.sh up to the line that starts dago itself.
SET_UP = (ROOT / "dago_cli/action/start.sh").read_text().rpartition("\nexec ")[0]
FLAGS = ["--require-hashes", "--no-deps", "--only-binary", ":all:", "--no-compile", "--quiet"]


def action_setup(folder, runs):
    """Both install from the wheelhouse with the same Python and pip, and compile nothing."""
    subprocess.run([sys.executable, ROOT / "scripts/wheelhouse.py"], check=True)
    python = Path(sys.executable).resolve()  # as a runner has it, outside any environment
    path = os.pathsep.join([str(python.parent), os.environ["PATH"]])
    env = os.environ | offline_env() | {"PATH": path, "GITHUB_ACTION_PATH": str(ROOT)}
    pip = [python, "-I", "-m", "pip", "install", *FLAGS, "-r", ROOT / PINS, "--target"]
    rounds = []
    for run in range(runs):
        (scratch := folder / str(run)).mkdir()
        own = _cpu(["bash", "-ec", SET_UP], env | {"RUNNER_TEMP": str(scratch)})
        rounds.append((own, _cpu([*pip, scratch / "plain"], env)))
    own, plain = (median(taken) for taken in zip(*rounds, strict=True))
    print("\n| job | CPU | pip alone | ratio |\n|" + " --- |" * 4)
    print(f"| the Action's set-up | {own:.2f} s | {plain:.2f} s | {own / plain:.2f} |")


def _cpu(command, env):
    before = os.times()
    subprocess.run(command, env=env, check=True, capture_output=True)
    after = os.times()
    return sum(after[2:4]) - sum(before[2:4])  # the children's user and system time
