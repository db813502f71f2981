"""One install's updated environments. Only the pointer's atomic swap changes what runs."""

from __future__ import annotations

import os
import shutil
import sys
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout
from packaging.version import Version

from dago_cli.core.errors import DagoError
from dago_cli.pointer import FILE_NAME, Pointer, command_of, read_pointer
from dago_cli.selfupdate.install import Install
from dago_cli.system.disk import write_atomic


def activate(install: Install, version: Version, build: Callable[[Path], None]) -> None:
    """Have `build` fill a new folder, and point to it if that succeeds."""
    with _locked(install):
        before = _in_force(install)
        if before.current != _running(install):
            raise _busy("Another update changed the active version while this one was running.")
        _prune(install, {before.current, before.previous})  # frees what a killed update left
        # A fresh name every time: the installer of a killed update may still be writing.
        folder = install.store / f"{version}_{os.urandom(4).hex()}"
        try:
            build(folder)
            _point(install, folder.name, before.current)
        finally:
            after = _in_force(install)
            _prune(install, {after.current, after.previous})


def roll_back(install: Install) -> tuple[str | None, str]:
    """Step back to the previous update, or else to the outer install.

    Returns the version that was active, unknown if the pointer was damaged, and the one that is.
    """
    nothing = DagoError(
        f"There is no update to roll back: dago {install.outer_version} runs as it was installed.",
        code="no_previous_version",
    )
    if not install.store.is_dir():
        raise nothing
    with _locked(install):
        try:
            found = read_pointer(str(install.store))
        except ValueError:
            _point(install, "", "")
            return None, install.outer_version
        if found is None or not found.current or found.installed != install.outer_version:
            raise nothing
        target = _usable(install, found.previous)
        _point(install, target, "")
        return _version_in(found.current), _version_in(target) or install.outer_version


def _in_force(install: Install) -> Pointer:
    """The pointer as the launcher would follow it."""
    with suppress(ValueError):
        found = read_pointer(str(install.store))
        if found is not None and found.installed == install.outer_version:
            return _pointer(install, _usable(install, found.current), found.previous)
    return _pointer(install, "", "")


def _running(install: Install) -> str:
    prefix = Path(sys.prefix)
    return prefix.name if prefix.parent == install.store else ""


def _usable(install: Install, name: str) -> str:
    return name if name and command_of(str(install.store / name)) else ""


def _version_in(name: str) -> str:
    return name.rpartition("_")[0]


def _pointer(install: Install, current: str, previous: str) -> Pointer:
    package, installed = str(install.package), install.outer_version
    return Pointer(package=package, installed=installed, current=current, previous=previous)


def _point(install: Install, current: str, previous: str) -> None:
    write_atomic(install.store / FILE_NAME, _pointer(install, current, previous).encode())


def _prune(install: Install, keep: Collection[str]) -> None:
    for path in install.store.iterdir():
        if path.is_dir() and path.name not in (*keep, _running(install)):
            shutil.rmtree(path, ignore_errors=True)  # Windows keeps what is in use, until next time


@contextmanager
def _locked(install: Install) -> Iterator[None]:
    install.store.mkdir(mode=0o700, parents=True, exist_ok=True)
    try:
        held = FileLock(install.store / "lock").acquire(blocking=False)
    except Timeout as cause:
        raise _busy("Another `dago update` is running.") from cause
    with held:
        yield


def _busy(message: str) -> DagoError:
    return DagoError(message, hint="Let it finish, then try again.", code="update_in_progress")
