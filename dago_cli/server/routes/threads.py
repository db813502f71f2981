"""The routes of threads and their files."""

from __future__ import annotations

import base64
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import Query
from pydantic import ConfigDict, Field, StrictBool

from dago_cli.core.runs import Thread, ThreadStatus, Turn
from dago_cli.core.thread_files import ThreadFile
from dago_cli.core.threads import ThreadPage, ThreadQuery, ThreadSummary, Transcript
from dago_cli.server.bodies import Body, Name, Time, invalid
from dago_cli.server.routing import Router, TheCaller, TheWorkspace
from dago_cli.service.thread_files import ThreadFileService
from dago_cli.service.threads import ThreadService
from dago_cli.wire.operations import FileContent
from dago_cli.wire.runs import Mocking
from dago_cli.wire.values import dump

router = Router("threads")


class NewThread(Body):
    model_config = ConfigDict(strict=False)  # or only an instance would do for a dataclass

    agent_id: Name
    test: StrictBool = False
    candidate: Name | None = Field(default=None, description="A test of it. Needs the role deploy.")
    mocking: Mocking | None = None


@dataclass(frozen=True)
class LastTurn(Turn):
    """What a thread holds since its last prompt."""

    unfinished: None = None  # such a reply fails the run here, so the thread's `error` tells of it


@dataclass(frozen=True, kw_only=True)
class ThreadState(Thread):
    """A thread, and the pause at which it waits, if any."""

    turn: LastTurn | None = None
    pause_id: str | None = None


@router.add("POST", "/threads", "run", status_code=201)
def create_thread(workspace: TheWorkspace, caller: TheCaller, body: NewThread) -> ThreadSummary:
    """A test's thread keeps its changes to memory to itself, and is listed only while paused."""
    return ThreadService(workspace.database, caller).create(
        body.agent_id, test=body.test, candidate=body.candidate, mocking=body.mocking
    )


@router.add("GET", "/threads", "read")
def list_threads(
    workspace: TheWorkspace,
    caller: TheCaller,
    agent_id: str | None = None,
    app: str | None = None,
    user: str | None = None,
    status: ThreadStatus | None = None,
    since: Time | None = None,
    before: Time | None = None,
    tests: bool = False,
    limit: Annotated[int, Query(ge=1)] = 20,
    cursor: str | None = None,
) -> ThreadPage:
    """The latest first. `since` and `before` are about the last change."""
    query = ThreadQuery(
        agent_id=agent_id,
        app=app,
        user=user,
        status=status,
        since=since,
        before=before,
        tests=tests,
        limit=limit,
        cursor=cursor,
    )
    return ThreadService(workspace.database, caller).list(query)


@router.add("GET", "/threads/{thread_id}", "read", response_model=ThreadState)
def read_thread(workspace: TheWorkspace, caller: TheCaller, thread_id: str) -> dict[str, Any]:
    """Its `status`, its last `turn`, and the `interrupts` of the pause `pause_id`."""
    thread = ThreadService(workspace.database, caller).get(thread_id)
    return {**dump(thread), "pause_id": thread.pause_id}


@router.add("GET", "/threads/{thread_id}/transcript", "read")
def read_transcript(workspace: TheWorkspace, caller: TheCaller, thread_id: str) -> Transcript:
    return ThreadService(workspace.database, caller).transcript(thread_id)


@router.add("POST", "/threads/{thread_id}/cancel", "run")
def cancel_thread(workspace: TheWorkspace, caller: TheCaller, thread_id: str) -> dict[str, bool]:
    """Stop its run or end its pause. `cancelled` is false if it had neither."""
    return {"cancelled": ThreadService(workspace.database, caller).cancel(thread_id)}


@router.add("POST", "/threads/{thread_id}/discard", "run")
def discard_thread(workspace: TheWorkspace, caller: TheCaller, thread_id: str) -> dict[str, bool]:
    """Delete a thread whose first run was refused. `deleted` is false if a prompt reached it."""
    return {"deleted": ThreadService(workspace.database, caller).discard(thread_id)}


@router.add("DELETE", "/threads/{thread_id}", "deploy")
def delete_thread(workspace: TheWorkspace, caller: TheCaller, thread_id: str) -> None:
    ThreadService(workspace.database, caller).delete(thread_id)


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
