"""A thread's files on a dago server."""

from __future__ import annotations

import base64
from collections.abc import Sequence
from dataclasses import dataclass

from dago_cli.core.thread_files import ThreadFile
from dago_cli.providers.dago.session import Session
from dago_cli.wire.operations import FileContent


@dataclass(frozen=True)
class RemoteThreadFiles:
    session: Session

    def list(self, thread_id: str) -> Sequence[ThreadFile]:
        route = ("threads", thread_id, "files")
        return tuple(self.session.request("GET", *route, gives=tuple[ThreadFile, ...]))

    def read(self, thread_id: str, path: str) -> bytes:
        route = ("threads", thread_id, "files", "content")
        content = self.session.request("GET", *route, gives=FileContent, params={"path": path})
        return base64.b64decode(content.base64)

    def put(self, thread_id: str, path: str, content: bytes) -> ThreadFile:
        body = {"path": path, "base64": base64.b64encode(content).decode()}
        file: ThreadFile = self.session.request(
            "POST", "threads", thread_id, "files", gives=ThreadFile, body=body, idempotent=True
        )
        return file
