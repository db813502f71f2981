"""The routes of a thread's files."""

from __future__ import annotations

import base64
from collections.abc import Sequence

from dago_cli.core.thread_files import ThreadFile
from dago_cli.server.bodies import Body, invalid
from dago_cli.server.routing import Router, TheCaller, TheWorkspace
from dago_cli.service.thread_files import ThreadFileService
from dago_cli.wire.operations import FileContent

router = Router("threads")


class FileBody(Body):
    path: str
    base64: str


@router.add("GET", "/threads/{thread_id}/files", "read")
def list_thread_files(
    workspace: TheWorkspace, caller: TheCaller, thread_id: str
) -> Sequence[ThreadFile]:
    return ThreadFileService(workspace.database, caller).list(thread_id)


@router.add("GET", "/threads/{thread_id}/files/content", "read")
def read_thread_file(
    workspace: TheWorkspace, caller: TheCaller, thread_id: str, path: str
) -> FileContent:
    content = ThreadFileService(workspace.database, caller).read(thread_id, path)
    return FileContent(base64.b64encode(content).decode())


@router.add("POST", "/threads/{thread_id}/files", "run")
def put_thread_file(
    workspace: TheWorkspace, caller: TheCaller, thread_id: str, body: FileBody
) -> ThreadFile:
    """Create or replace a file below /workspace. 409 while the thread runs."""
    try:
        content = base64.b64decode(body.base64, validate=True)
    except ValueError:
        raise invalid("base64 is not valid base64.") from None
    return ThreadFileService(workspace.database, caller).put(thread_id, body.path, content)
