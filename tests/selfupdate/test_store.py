"""Moving the pointer, pruning and going back."""

import errno
import os
import sys
from dataclasses import replace

import pytest
from packaging.version import Version

from dago_cli.core.errors import DagoError
from dago_cli.pointer import read_pointer
from dago_cli.selfupdate.install import Install
from dago_cli.selfupdate.store import activate, roll_back


@pytest.fixture
def install(tmp_path):
    return Install("1.0", "1.0", "pip", tmp_path / "site" / "dago_cli", tmp_path / "store")


def fill(folder):
    for name in ("pyvenv.cfg", "bin/python", "bin/dago", "Scripts/dago.exe"):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()


@pytest.fixture
def update_to(install, monkeypatch):
    """Updates, then goes on as the new version, like the next command would."""

    def update(version, build=fill):
        activate(install, Version(version), build)
        monkeypatch.setattr(sys, "prefix", str(install.store / read_pointer(install.store).current))

    return update


def kept(install):
    return sorted(path.name.split("_")[0] for path in install.store.iterdir() if path.is_dir())


def test_only_the_previous_version_is_kept(install, update_to):
    for version in ("2.0", "3.0", "4.0"):
        update_to(version)
    assert kept(install) == ["3.0", "4.0"]


def test_rollbacks_step_back_to_the_outer_install_and_stop(install, update_to):
    update_to("2.0")
    update_to("1!3.0+b.1")
    assert roll_back(install) == ("1!3.0+b.1", "2.0")
    assert roll_back(install) == ("2.0", "1.0")
    with pytest.raises(DagoError, match="no update to roll back"):
        roll_back(install)


def test_a_rollback_passes_over_a_previous_version_that_is_gone(install, update_to):
    update_to("2.0")
    update_to("3.0")
    next(install.store.glob("2.0_*/pyvenv.cfg")).unlink()
    assert roll_back(install) == ("3.0", "1.0")


def test_a_rollback_with_no_update_writes_nothing(dago, home):
    assert dago("update", "--rollback", "--json").exits(1).json["error"]["code"] == (
        "no_previous_version"
    )
    assert list(home.iterdir()) == []


def test_a_stale_pointer_is_no_way_back(install, update_to, monkeypatch):
    update_to("2.0")
    upgraded = replace(install, version="5.0", outer_version="5.0")
    monkeypatch.setattr(sys, "prefix", str(install.package))
    with pytest.raises(DagoError, match="no update to roll back"):
        roll_back(upgraded)
    activate(upgraded, Version("6.0"), fill)
    assert kept(install) == ["6.0"]
    assert roll_back(upgraded) == ("6.0", "5.0")


@pytest.mark.parametrize("fault", [DagoError("no start"), KeyboardInterrupt()])
def test_a_failed_build_changes_nothing(install, update_to, fault):
    def build(folder):
        fill(folder)
        raise fault

    update_to("2.0")
    update_to("3.0")
    before = (install.store / "pointer").read_bytes()
    with pytest.raises(type(fault)):
        update_to("4.0", build)
    assert (install.store / "pointer").read_bytes() == before
    assert kept(install) == ["2.0", "3.0"]


def test_a_disk_that_fills_at_the_pointer_changes_nothing(install, update_to, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    update_to("2.0")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        update_to("3.0")
    assert read_pointer(install.store).current.startswith("2.0_")
    assert kept(install) == ["2.0"]


def test_nothing_else_may_move_the_pointer_during_an_update(install, update_to):
    def build(folder):
        fill(folder)
        for other in (lambda: activate(install, Version("3.0"), fill), lambda: roll_back(install)):
            with pytest.raises(DagoError, match="Another `dago update` is running"):
                other()

    update_to("2.0", build)
    assert kept(install) == ["2.0"]


def test_an_update_that_was_overtaken_does_not_downgrade(install):
    activate(install, Version("3.0"), fill)
    with pytest.raises(DagoError, match="changed the active version"):
        activate(install, Version("2.0"), fill)
    assert kept(install) == ["3.0"]
