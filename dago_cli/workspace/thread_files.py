"""The files of a workspace's threads."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Protocol

from dago_cli.core.thread_files import ThreadFile


class ThreadFiles(Protocol):
    """A relative path starts at /workspace. All raise NotFoundError for an unknown thread."""

    def list(self, thread_id: str) -> Sequence[ThreadFile]:
        """Sorted by path."""

    def read(self, thread_id: str, path: str) -> bytes: ...

    def put(self, thread_id: str, path: str, content: bytes) -> ThreadFile:
        """Create or replace a file below /workspace. A thread that is running takes none."""
