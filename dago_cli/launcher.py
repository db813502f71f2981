"""The `dago` command's entry point: hand over to the version that an update activated, or run."""

# ruff: noqa: PTH118
import os
import sys

from dago_cli import pointer
from dago_cli.version import __version__


def main() -> None:
    args = sys.argv[1:]
    # A rollback stays in this install, so that it works when the new version does not start.
    if not (args[:1] == ["update"] and "--rollback" in args):
        _hand_over(args)
    import gc

    from dago_cli.commands.main import run

    # A command is mostly imports, which leave no garbage; nor is any worth collecting at exit.
    gc.set_threshold(100_000)
    code = run(args)
    gc.freeze()
    sys.exit(code)


def _hand_over(args: list[str]) -> None:
    """Returns only if this install is the one to run."""
    store = pointer.store_of(pointer.this_package())
    try:
        active = pointer.read_pointer(store)
    except ValueError as problem:
        return _warn(f"The update pointer in {store} {problem}")
    # Another version was installed since the pointer was written, and the later choice wins.
    if active is None or not active.current or active.installed != __version__:
        return None
    environment = os.path.join(store, active.current)
    if os.path.realpath(environment) == os.path.realpath(sys.prefix):
        return None  # PYTHONPATH led the environment back here, and would do so for ever
    command = pointer.command_of(environment)
    if command is None:
        return _warn(f"The update in {environment} is missing or incomplete")
    try:
        if sys.platform == "win32":
            sys.exit(run_child([*command, *args]))
        os.execv(command[0], [*command, *args])
    except OSError as cause:
        return _warn(f"The update in {environment} does not start ({cause.strerror})")


def run_child(command: list[str]) -> int:
    """Stands in for exec on Windows. The console sends Ctrl-C to the child too, which decides."""
    import signal
    import subprocess

    before = signal.signal(signal.SIGINT, lambda *_: None)  # the child would inherit SIG_IGN
    try:
        return subprocess.call(command)
    finally:
        signal.signal(signal.SIGINT, before)


def _warn(problem: str) -> None:
    sys.stderr.write(
        f"Warning: {problem}, so dago {__version__} runs instead.\n"
        "Mend it with `dago update --apply` or `dago update --rollback`.\n"
    )
