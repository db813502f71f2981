"""The folders on this machine that sandboxes mount. Nothing in them is the only copy."""

from __future__ import annotations

import os
import stat
import subprocess
import tempfile
from pathlib import Path

from filelock import FileLock

from dago_cli.runtime.sandbox.bubblewrap import PATH, UNPRIVILEGED, is_root, unavailable


def scratch_folder(name: str) -> Path:
    """A folder that only this user and its sandboxes can enter.

    It is not in dago's data folder, which under root the sandbox's user could not reach.
    """
    top = Path(tempfile.gettempdir(), f"dago-sandbox-{os.geteuid()}")
    top.mkdir(mode=0o700, exist_ok=True)
    found = top.lstat()
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.geteuid():
        raise unavailable(f"{top} belongs to another user", "Remove it, or set TMPDIR.")
    if is_root():
        os.chown(top, 0, UNPRIVILEGED)
    top.chmod(0o710 if is_root() else 0o700)
    (top / name).mkdir(exist_ok=True)
    (top / name).chmod(0o755)
    return top / name


class RunFolder:
    """One run's folder, which is locked for as long as the run's process lives."""

    def __init__(self) -> None:
        runs = scratch_folder("runs")
        # A sweep must not come between making the folder and locking it.
        with FileLock(runs / "lock"):
            self.path = Path(tempfile.mkdtemp(dir=runs))
            self._lock = FileLock(self.path / "lock", thread_local=False)
            self._lock.acquire()
        self.path.chmod(0o755)

    def remove(self) -> None:
        remove_tree(self.path)
        self._lock.release()


def sweep() -> None:
    """Remove what killed processes left, so that no thread's files outlast it on a disk."""
    runs = scratch_folder("runs")
    with FileLock(runs / "lock"):
        left = [folder for folder in runs.iterdir() if folder.is_dir() and _is_left(folder)]
    for folder in left:
        remove_tree(folder)


def _is_left(folder: Path) -> bool:
    import fcntl

    try:
        with (folder / "lock").open() as lock:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    except FileNotFoundError:
        pass
    return True


def remove_tree(path: Path) -> None:
    """A command can leave folders that are unreadable, or too deep for Python's own function."""
    script = 'rm -rf -- "$1" || { chmod -R u+rwX -- "$1"; rm -rf -- "$1"; }'
    subprocess.run(["/bin/sh", "-c", script, "sh", path], env={"PATH": PATH}, capture_output=True)


def hand_over(path: Path) -> None:
    """Make it the sandbox's own to change."""
    if is_root():
        os.chown(path, UNPRIVILEGED, UNPRIVILEGED, follow_symlinks=False)
