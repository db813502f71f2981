"""How many decisions a paused thread needs, for servers that will not say so later."""

from __future__ import annotations

import json
import logging
from collections.abc import Mapping
from contextlib import suppress

from dago_cli.config.paths import data_dir
from dago_cli.core.errors import WorkspaceError
from dago_cli.core.files import digest_json
from dago_cli.system.disk import write_atomic
from dago_cli.system.versioned import DamagedError, NewerFormatError, versioned

VERSION = 1

_log = logging.getLogger(__name__)


class PauseNote:
    """It holds numbers by interrupt id, and nothing of the calls themselves."""

    def __init__(self, endpoint: str, thread_id: str) -> None:
        self.path = data_dir() / "pauses" / f"{digest_json([endpoint, thread_id])[:32]}.json"

    def read(self) -> dict[str, int]:
        try:
            with versioned(self.path, VERSION) as note:
                return {key: int(number) for key, number in note["waiting"].items()}
        except (OSError, DamagedError):
            return {}
        except NewerFormatError as error:
            raise WorkspaceError(error.message, hint=error.hint) from None

    def write(self, waiting: Mapping[str, int]) -> None:
        note = {"schema_version": VERSION, "waiting": waiting}
        try:
            write_atomic(self.path, json.dumps(note).encode() + b"\n", private=True)
        except OSError as error:
            _log.debug("Could not note the pause: %s", error)

    def forget(self) -> None:
        with suppress(OSError):
            self.path.unlink()
