"""Installing the `local` extra, which is large, for the steps that need it."""

from __future__ import annotations

import os
import shutil
import site
import sys
from collections.abc import Mapping
from importlib import invalidate_caches
from importlib.util import find_spec
from pathlib import Path

from dago_cli.action import bootstrap, runner
from dago_cli.action.inputs import Inputs
from dago_cli.checks.file import load_checks
from dago_cli.core.errors import DagoError
from dago_cli.core.vendors import DAGO, Vendor
from dago_cli.project.own_files import TOOLS_LOCK
from dago_cli.selfupdate.requirements import parse_pins, render_pins, select_pins
from dago_cli.system.tasks import attempt

PINS = "release/requirements.txt"


def is_needed(inputs: Inputs, vendors: Mapping[Path, Vendor | None]) -> bool:
    """Whether the step needs the extra. In `vendors`, None is the local workspace.

    It is settled beforehand, since a `verify` that lacks the extra would deploy and then undo.
    """
    verifies = inputs.verify or inputs.canary is not None
    checks = inputs.command == "test" or (inputs.command == "deploy" and verifies)
    for folder, vendor in vendors.items():
        if vendor is None and (checks or inputs.command == "run"):
            return True
        is_locked = inputs.command in ("plan", "deploy") and (folder / TOOLS_LOCK).exists()
        asks_servers = is_locked and not (vendor and vendor.lists_tools)
        on_candidate = inputs.command == "deploy" and vendor is DAGO
        if asks_servers or (checks and _may_run_here(folder, drafts=not on_candidate)):
            return True
    return False


def install() -> None:
    """Install the extra in the Action's environment, where the job's later steps find it."""
    if find_spec("deepagents"):
        return
    home = Path(sys.prefix)
    target, listing = home / "extra", home / "extra.txt"
    pins = parse_pins(Path(os.environ["GITHUB_ACTION_PATH"], PINS).read_bytes())
    present = select_pins(pins, [])
    wanted = [pin for pin in select_pins(pins, ["local"]) if pin not in present]
    if not (target / bootstrap.READY).exists():
        runner.log(f"Installing the `local` extra: {len(wanted)} locked packages...")
        shutil.rmtree(target, ignore_errors=True)
        listing.write_text(render_pins(wanted), "utf-8")
        installer = Path(os.fsdecode((home / bootstrap.READY).read_bytes()))
        if bootstrap.install(installer, listing, target):
            raise DagoError(
                "The `local` extra could not be installed, so nothing was run or changed.",
                hint="The log says why. The runner must reach a Python package index.",
                code="install_failed",
            )
        (target / bootstrap.READY).touch()
    site.addsitedir(str(target))
    invalidate_caches()


def _may_run_here(folder: Path, *, drafts: bool) -> bool:
    """Whether a check needs a grader, or may need one of the `drafts`."""
    checks = attempt(lambda: load_checks(folder))  # the command reports a bad file
    return not isinstance(checks, DagoError) and any(
        check.is_graded
        or (drafts and (check.has_mocks or any(turn.never_calls for turn in check.turns)))
        for check in checks
    )
