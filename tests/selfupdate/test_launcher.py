"""The launcher, as a real process of an install outside the checkout."""

import json
import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import pytest

from dago_cli import pointer
from dago_cli.config.paths import data_dir
from dago_cli.version import __version__
from tests.support.cli import Result

WINDOWS = sys.platform == "win32"
ECHO = "import sys; print('updated', sys.argv[1:], sys.stdin.read()); sys.exit(7)"


def write_command(store, code):
    """Make `code` the update's `dago`. On Windows that is a program, which pip's own code makes."""
    if not WINDOWS:
        (store / "9.0_ab" / "bin" / "dago").write_text(code)
        return
    from pip._vendor.distlib.scripts import ScriptMaker

    scripts = store / "9.0_ab" / "Scripts"
    maker = ScriptMaker(None, str(scripts))
    maker.executable, maker.script_template = str(scripts / "python.exe"), code
    maker.clobber = True
    maker.make("dago = unused:unused")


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
    venv.create(store / "9.0_ab", symlinks=not WINDOWS)
    write_command(store, ECHO)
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
    write_command(store, "import gone")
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


def test_a_program_that_cannot_run_falls_back(launch, store):
    program = Path(pointer.command_of(str(store / "9.0_ab"))[0])
    program.unlink()
    program.touch()
    assert "does not start" in launch("--help").ok().stderr


def test_an_update_that_imports_the_outer_install_does_not_loop(launch, store):
    write_command(store, "from dago_cli.launcher import main; main()")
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
    # The two have a console or a session to themselves, and the child presses Ctrl-C in it.
    if WINDOWS:
        apart = {"creationflags": subprocess.CREATE_NO_WINDOW}
        press = "ctypes.windll.kernel32.GenerateConsoleCtrlEvent(signal.CTRL_C_EVENT, 0)"
        # A CI runner starts its jobs with Ctrl-C ignored, which children inherit.
        heed = "ctypes.windll.kernel32.SetConsoleCtrlHandler(None, False)"
    else:
        apart, press, heed = {"start_new_session": True}, "os.killpg(0, signal.SIGINT)", "pass"
    child = (
        "import ctypes, os, signal, sys, time;"
        f"signal.signal(signal.SIGINT, lambda *a: sys.exit(130)); {press}; time.sleep(60)"
    )
    parent = f"import ctypes, sys, dago_cli.launcher as l; {heed}; exit(l.run_child(sys.argv[1:]))"
    command = [sys.executable, "-c", parent, sys.executable, "-c", child]
    done = subprocess.run(command, input=b"", capture_output=True, **apart)
    assert (done.returncode, done.stderr) == (130, b"")
