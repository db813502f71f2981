"""The routes that only read: agents as models, and a thread's files as those of a container."""

from __future__ import annotations

from datetime import datetime

from starlette.requests import Request
from starlette.responses import Response

from dago_cli.core.documents import Json
from dago_cli.core.errors import NotFoundError
from dago_cli.core.thread_files import ThreadFile
from dago_cli.server.bodies import Reply
from dago_cli.server.protocols.openai.errors import OpenAIErrorReply
from dago_cli.server.protocols.openai.fields import calls_of
from dago_cli.server.protocols.openai.output import file_id_of
from dago_cli.server.routing import Router
from dago_cli.service.calls import Calls
from dago_cli.service.store.agent_rows import Record

router = Router("openai", prefix="/v1", error=OpenAIErrorReply)


@router.add("GET", "/models", "app")
def list_models(request: Request) -> Response:
    """The agents that the key may call."""
    return Reply({"object": "list", "data": list(map(_model, calls_of(request).agents()))})


@router.add("GET", "/models/{model:path}", "app")
def retrieve_model(request: Request, model: str) -> Response:
    return Reply(_model(calls_of(request).agent(model)))


@router.add("GET", "/containers/{container_id}/files", "app")
def list_container_files(request: Request, container_id: str) -> Response:
    """All the files of a thread. `container_id` is the id of a response's `conversation`."""
    files = [_file(container_id, file) for file in calls_of(request).files(container_id)]
    return Reply({"object": "list", "data": files, "has_more": False})


@router.add("GET", "/containers/{container_id}/files/{file_id}", "app")
def retrieve_container_file(request: Request, container_id: str, file_id: str) -> Response:
    return Reply(_file(container_id, _find(calls_of(request), container_id, file_id)))


@router.add("GET", "/containers/{container_id}/files/{file_id}/content", "app")
def download_container_file(request: Request, container_id: str, file_id: str) -> Response:
    calls = calls_of(request)
    content = calls.content(container_id, _find(calls, container_id, file_id))
    headers = {"x-content-type-options": "nosniff"}
    return Response(content, headers=headers, media_type="application/octet-stream")


def _model(agent: Record) -> Json:
    created = int(datetime.fromisoformat(agent.created_at).timestamp())
    return {"id": agent.document["name"], "object": "model", "created": created, "owned_by": "dago"}


def _find(calls: Calls, thread_id: str, file_id: str) -> ThreadFile:
    for file in calls.files(thread_id):
        if file_id_of(file) == file_id:
            return file
    raise NotFoundError(f"Thread {thread_id} has no file {file_id}.", status=404)


def _file(thread_id: str, file: ThreadFile) -> Json:
    """dago does not keep when or by whom a file was made, though clients require both."""
    return {
        "id": file_id_of(file),
        "object": "container.file",
        "container_id": thread_id,
        "path": file.path,
        "bytes": file.size,
        "created_at": 0,
        "source": "unknown",
    }
