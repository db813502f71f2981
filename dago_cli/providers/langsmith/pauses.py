"""This machine's note of a thread's pause, for servers that will not show it again."""

from __future__ import annotations

import json
import logging
from collections.abc import Sequence
from contextlib import suppress

from dago_cli.config.paths import data_dir
from dago_cli.core.errors import WorkspaceError
from dago_cli.core.files import digest_json
from dago_cli.core.runs import Interrupt, pause_id
from dago_cli.system.disk import write_atomic
from dago_cli.system.versioned import DamagedError, NewerFormatError, versioned

VERSION = 1

_log = logging.getLogger(__name__)


class PauseNote:
    """The pause's id and the number of calls in each interrupt, and nothing of the calls."""

    def __init__(self, endpoint: str, thread_id: str) -> None:
        self.path = data_dir() / "pauses" / f"{digest_json([endpoint, thread_id])[:32]}.json"

    def read(self) -> tuple[str | None, dict[str, int]]:
        try:
            with versioned(self.path, VERSION) as note:
                waiting = {key: int(number) for key, number in note["waiting"].items()}
                # A note from before pauses had ids gets one from its interrupts alone.
                return note.get("pause_id") or pause_id(map(Interrupt, waiting)), waiting
        except (OSError, DamagedError):
            return None, {}
        except NewerFormatError as error:
            raise WorkspaceError(error.message, hint=error.hint) from None

    def write(self, interrupts: Sequence[Interrupt]) -> None:
        waiting = {each.id: len(each.calls) for each in interrupts}
        note = {"schema_version": VERSION, "pause_id": pause_id(interrupts), "waiting": waiting}
        try:
            write_atomic(self.path, json.dumps(note).encode() + b"\n", private=True)
        except OSError as error:
            _log.debug("Could not note the pause: %s", error)

    def forget(self) -> None:
        with suppress(OSError):
            self.path.unlink()
