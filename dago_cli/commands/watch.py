"""`test --watch`: running the checks again after each save."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable

from dago_cli.checks.run import RunsStopped
from dago_cli.checks.watcher import Watcher
from dago_cli.core.errors import DagoError, MissingExtraError
from dago_cli.core.words import first_few
from dago_cli.system.paths import shown_path
from dago_cli.ui import exits
from dago_cli.ui.output import Output, error_fields
from dago_cli.ui.text import one_line

RunChecks = Callable[[threading.Event], object]  # the event interrupts the checks


def run_on_each_save(out: Output, watcher: Watcher, run_checks: RunChecks) -> int:
    """Goes on until it is interrupted. A save stops the run that is under way."""
    try:
        while True:
            with watcher.next_save() as saved:
                _run(out, run_checks, saved)
                out.require_reader()
                if not saved.is_set():
                    out.note(("Watching for changes. Ctrl-C stops.", "dim"))
                while not saved.wait(0.2):  # on Windows, Ctrl-C ends no wait
                    pass
            names = first_few([shown_path(path) for path in watcher.changed], 3) or "The project"
            out.note("\n", (one_line(f"{time.strftime('%H:%M:%S')} {names} changed."), "strong"))
    except KeyboardInterrupt:
        return exits.INTERRUPTED


def _run(out: Output, run_checks: RunChecks, saved: threading.Event) -> None:
    out.next_result()
    try:
        run_checks(saved)
    except RunsStopped:
        pass
    except MissingExtraError:  # no save can mend that
        raise
    except DagoError as error:
        out.error(error)
        out.data(error_fields(error))
