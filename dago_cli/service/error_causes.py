"""Why something failed, in words that are safe for a log."""

from __future__ import annotations

import traceback
from pathlib import Path

from dago_cli.core.errors import DagoError

_DRIVERS = ("sqlite3", "psycopg", "psycopg_pool")
# These are about the database's state. A driver's other errors may quote a value.
_ABOUT_THE_DATABASE = {"OperationalError", "InternalError"}


def cause_of(error: BaseException) -> str:
    """The words of the database or the system, else the kind of error and where it was raised.

    No other text is given, since it may quote a prompt or a secret.
    """
    root = error
    while True:
        kind = type(root)
        from_driver = kind.__module__.partition(".")[0] in _DRIVERS
        if from_driver and _ABOUT_THE_DATABASE & {base.__name__ for base in kind.__mro__}:
            return " ".join(str(root).partition("\n")[0].split())
        if isinstance(root, OSError) and root.strerror:
            return root.strerror
        if root.__cause__ is None:
            break
        root = root.__cause__
    name = root.code if isinstance(root, DagoError) else kind.__name__
    frames = traceback.extract_tb(root.__traceback__)
    return f"{name} at {Path(frames[-1].filename).name}:{frames[-1].lineno}" if frames else name
