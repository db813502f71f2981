"""The launcher, as a real process of an install outside the checkout."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from dago_cli import pointer
from dago_cli.config.paths import data_dir
from dago_cli.version import __version__
from tests.support.cli import Result

pytestmark = pytest.mark.skipif(os.name == "nt", reason="the stand-in environments are POSIX")

ECHO = "import sys; print('updated', sys.argv[1:], sys.stdin.read()); sys.exit(7)"


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    site = tmp_path_factory.mktemp("site").resolve()
    info = site / f"dago_cli-{__version__}.dist-info"
    info.mkdir()
    (info / "METADATA").write_text(f"Name: dago-cli\nVersion: {__version__}\n")
    return shutil.copytree(pointer.this_package(), site / "dago_cli")


@pytest.fixture
def store(package):
    """Holds an active update whose `dago` echoes what it gets."""
    store = Path(pointer.store_of(str(package)))
    (store / "9.0_ab" / "bin").mkdir(parents=True)
    (store / "9.0_ab" / "bin" / "python").symlink_to(os.path.realpath(sys.executable))
    (store / "9.0_ab" / "bin" / "dago").write_text(ECHO)
    home = Path(os.path.realpath(sys.executable)).parent
    (store / "9.0_ab" / "pyvenv.cfg").write_text(f"home = {home}\n")
    text = (
        f"dago-pointer 1\ncurrent=9.0_ab\ninstalled={__version__}\npackage={package}\nprevious=\n"
    )
    (store / "pointer").write_text(text)
    return store


@pytest.fixture
def launch(package):
    def run(*args, input=""):
        done = subprocess.run(
            [sys.executable, "-m", "dago_cli", *args],
            env={**os.environ, "PYTHONPATH": str(package.parent)},
            input=input,
            capture_output=True,
            text=True,
            timeout=60,
        )
        return Result(done.returncode, done.stdout, done.stderr)

    return run


def edit(store, old, new):
    (store / "pointer").write_text((store / "pointer").read_text().replace(old, new))


def test_arguments_input_and_exit_code_pass_through(launch, store):
    result = launch("run", "two words", "--rollback", input="piped").exits(7)
    assert result.output == "updated ['run', 'two words', '--rollback'] piped\n"


def test_rollback_works_when_the_update_does_not_start(launch, store):
    (store / "9.0_ab" / "bin" / "dago").write_text("import gone")
    launch("--help").exits(1)
    assert launch("update", "--json", "--rollback").ok().json == {
        "schema_version": 1,
        "status": "rolled_back",
        "version": __version__,
        "previous_version": "9.0",
        "release": None,
    }
    assert launch("--help").ok().stderr == ""


def test_a_version_installed_later_beats_the_pointer(launch, store):
    edit(store, f"installed={__version__}", "installed=0.0.1")
    assert launch("--help").ok().stderr == ""


def test_another_install_is_left_alone(store):
    done = subprocess.run([sys.executable, "-m", "dago_cli", "--help"], capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("dago-pointer 1", "\0\0", "is damaged"),
        ("previous=", "", "is damaged"),
        ("current=", "current=../", "is damaged"),
        ("dago-pointer 1", "dago-pointer 2", "newer dago"),
        ("9.0_ab", "9.0_cd", "missing or incomplete"),
    ],
)
def test_a_bad_pointer_falls_back_with_a_warning(launch, store, old, new, words):
    edit(store, old, new)
    result = launch("--help").ok()
    assert result.stdout.startswith("Usage: dago")
    assert words in result.stderr


def test_rollback_mends_a_damaged_pointer(launch, store):
    (store / "pointer").write_bytes(b"\xff")
    assert launch("update", "--rollback").ok().stdout == f"Rolled back to dago {__version__}.\n"
    assert launch("--help").ok().stderr == ""


def test_an_interpreter_that_cannot_run_falls_back(launch, store):
    python = store / "9.0_ab" / "bin" / "python"
    python.unlink()
    python.touch()
    assert "does not start" in launch("--help").ok().stderr


def test_an_update_that_imports_the_outer_install_does_not_loop(launch, store):
    (store / "9.0_ab" / "bin" / "dago").write_text("from dago_cli.launcher import main; main()")
    assert launch("--help").ok().stdout.startswith("Usage: dago")


def test_the_launcher_loads_nothing_but_itself():
    code = (
        "import os, sys; before = set(sys.modules); import dago_cli.launcher as launcher;"
        "launcher._hand_over([]); added = sorted(set(sys.modules) - before);"
        "import json; print(json.dumps(added))"
    )
    root = Path(pointer.this_package()).parent
    added = json.loads(subprocess.check_output([sys.executable, "-S", "-c", code], cwd=root))
    assert added == ["dago_cli", "dago_cli.launcher", "dago_cli.pointer", "dago_cli.version"]


@pytest.mark.parametrize("unset", [[], ["DAGO_DATA_DIR"], ["DAGO_DATA_DIR", "XDG_DATA_HOME"]])
def test_updates_live_in_the_data_folder(monkeypatch, unset):
    for name in unset:
        monkeypatch.delenv(name)
    assert Path(pointer.updates_dir()) == data_dir() / "updates"


def test_without_exec_ctrl_c_is_the_childs_to_handle():
    child = (
        "import signal, sys, time; signal.signal(signal.SIGINT, lambda *a: sys.exit(130));"
        "print(flush=True); time.sleep(60)"
    )
    parent = "import sys, dago_cli.launcher as l; sys.exit(l.run_child(sys.argv[1:]))"
    with subprocess.Popen(
        [sys.executable, "-c", parent, sys.executable, "-c", child],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        start_new_session=True,
    ) as process:
        process.stdout.readline()
        os.killpg(process.pid, signal.SIGINT)
        assert (process.wait(), process.stderr.read()) == (130, b"")
