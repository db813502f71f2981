"""Development tasks. They need only Python 3.11+, and install the rest into .venv.

Usage: python scripts/dev.py TASK [ARGUMENTS]
"""

import hashlib
import os
import shutil
import subprocess
import sys
import venv
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / ".venv"
BIN = VENV / ("Scripts" if os.name == "nt" else "bin")
PINS = ROOT / "requirements" / "dev.txt"


def run(tool, *args, env=None, cwd=ROOT, check=True):
    program = shutil.which(tool, path=BIN) or sys.exit(f"{tool} is missing. Delete {VENV}.")
    # The tests start many processes, which would each compile dago again.
    env = os.environ | {"PYTHONDONTWRITEBYTECODE": ""} | (env or {})
    status = subprocess.call([program, *map(str, args)], cwd=cwd, env=env)
    if status and check:
        sys.exit(status)
    return status == 0


def install(name, *args, check=True):
    """Install once for each state of the pins. uv does it in a fraction of pip's time."""
    inputs = PINS.read_bytes() + (ROOT / "pyproject.toml").read_bytes() + bytes(ROOT)
    state = hashlib.sha256(inputs).hexdigest()[:16]
    stamp = VENV / f"{name}-{state}.done"
    if stamp.exists() or (VENV / f"all-{state}.done").exists():
        return True
    print("Installing into .venv ...", flush=True)
    if not shutil.which("uv", path=BIN):
        venv.create(VENV, with_pip=True, symlinks=os.name != "nt")
        run("python", "-m", "pip", "install", "--quiet", "--constraint", PINS, "uv")
    if done := run("uv", "pip", "install", "--quiet", "--python", VENV, *args, check=check):
        stamp.touch()
    return done


def setup():
    """Install dago, the development tools and every extra but `dev`."""
    import tomllib  # after the check of Python's version

    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    extras = ",".join(name for name in project["optional-dependencies"] if name != "dev")
    tools = ("--requirement", PINS.with_suffix(".in"), "--editable", f"{ROOT}[{extras}]")
    install("tools", "--constraint", PINS, *tools)


def add_dev_extra():
    """Its packages lag behind Python's releases, and only the test of `dago dev` needs them."""
    # Where grpcio has no wheel, fail at once instead of compiling it.
    if not install("all", "--requirement", PINS, "--only-binary", "grpcio", check=False):
        print("The `dev` extra did not install, so the test of `dago dev` is skipped.", flush=True)


def demo():
    """Take an agent from its first deploy to a withdrawn canary, on a scripted model."""
    install("local", "--constraint", PINS, "--editable", f"{ROOT}[local]")
    run("python", "-m", "scripts.demo")


def test(*args):
    """Lint, types, import direction and the fast tests."""
    setup()
    run("ruff", "check")
    run("ruff", "format", "--check", "--quiet")
    run("lint-imports", "--no-cache")
    # mypy keeps only one core busy, so the tests run beside it.
    with ThreadPoolExecutor() as pool:
        types = pool.submit(run, "mypy")
        run("pytest", "--quiet", "--numprocesses", "auto", "--dist", "worksteal", *args)
        types.result()
    run("python", "-m", "tests.support.sandbox")


def test_slow(*args):
    """End-to-end tests: real installs, updates, the Action and `dago dev`."""
    setup()
    add_dev_extra()
    run("python", "scripts/wheelhouse.py")
    run("python", "-m", "tests.support.node")
    run("pytest", "--quiet", "--numprocesses", "2", "-m", "slow", "--timeout", "1200", *args)
    run("python", "-m", "tests.support.sandbox")


def simulate(*args):
    """Run seeded scenarios of faults, edits and competing commands: [WORLD [COUNT [SEED]]]."""
    setup()
    run("python", "-m", "tests.simulation", *args)


def benchmark(*args):
    """Time dago beside deepagents-cli."""
    setup()
    run("python", "-m", "benchmarks", *args)


def docs():
    """Write the command reference and the README's pictures from the real commands."""
    setup()
    run("python", "-m", "scripts.reference")
    run("python", "-m", "scripts.picture")


def lock(*args):
    """Lock the dependencies again. Pass --upgrade to move them forward."""
    setup()
    common = ("pip", "compile", "--quiet", "--universal", "--python-version", "3.11")
    common += ("--no-header", "--no-annotate", *args)
    run("uv", *common, "--all-extras", "pyproject.toml", "requirements/dev.in", "-o", PINS)
    action = ("pyproject.toml", "--constraint", PINS, "--generate-hashes")
    run("uv", *common, *action, "-o", "requirements/action.txt")
    run("python", "-m", "release", "lock")


TASKS = {
    task.__name__.replace("_", "-"): task
    for task in (demo, setup, test, test_slow, simulate, benchmark, docs, lock)
}

if __name__ == "__main__":
    if sys.version_info < (3, 11):  # noqa: UP036 (this runs before anything has checked)
        sys.exit("dago needs Python 3.11 or newer.")
    if len(sys.argv) < 2 or sys.argv[1] not in TASKS:
        sys.exit("\n".join([__doc__, *(f"  {n:<11}{t.__doc__}" for n, t in TASKS.items())]))
    TASKS[sys.argv[1]](*sys.argv[2:])
