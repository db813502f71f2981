"""The routes that only read: agents as models, and a thread's files as those of a container."""

from __future__ import annotations

from datetime import datetime

from starlette.requests import Request
from starlette.responses import Response

from dago_cli.core.documents import Json
from dago_cli.core.errors import NotFoundError
from dago_cli.core.thread_files import ThreadFile, no_such_file
from dago_cli.server.bodies import Reply
from dago_cli.server.protocols.openai.errors import OpenAIErrorReply
from dago_cli.server.protocols.openai.fields import calls_of
from dago_cli.server.protocols.openai.output import file_id_of
from dago_cli.server.routing import Router
from dago_cli.service.applications.calls import Calls
from dago_cli.service.store.agent_rows import Record
from dago_cli.service.store.thread_files import Origin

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
    calls = calls_of(request)
    found, origins = calls.files(container_id), calls.origins(container_id)
    # A run may have removed a file between the two reads.
    files = [_file(container_id, f, origins[f.path]) for f in found if f.path in origins]
    return Reply({"object": "list", "data": files, "has_more": False})


@router.add("GET", "/containers/{container_id}/files/{file_id}", "app")
def retrieve_container_file(request: Request, container_id: str, file_id: str) -> Response:
    calls = calls_of(request)
    file = _find(calls, container_id, file_id)
    if (origin := calls.origins(container_id).get(file.path)) is None:
        raise no_such_file(container_id, file.path)
    return Reply(_file(container_id, file, origin))


@router.add("GET", "/containers/{container_id}/files/{file_id}/content", "app")
def download_container_file(request: Request, container_id: str, file_id: str) -> Response:
    calls = calls_of(request)
    content = calls.content(container_id, _find(calls, container_id, file_id))
    headers = {"x-content-type-options": "nosniff"}
    return Response(content, headers=headers, media_type="application/octet-stream")


def _model(agent: Record) -> Json:
    created = _seconds(agent.created_at)
    return {"id": agent.document["name"], "object": "model", "created": created, "owned_by": "dago"}


def _find(calls: Calls, thread_id: str, file_id: str) -> ThreadFile:
    for file in calls.files(thread_id):
        if file_id_of(file) == file_id:
            return file
    raise NotFoundError(f"Thread {thread_id} has no file {file_id}.", status=404)


def _file(thread_id: str, file: ThreadFile, origin: Origin) -> Json:
    return {
        "id": file_id_of(file),
        "object": "container.file",
        "container_id": thread_id,
        "path": file.path,
        "bytes": file.size,
        "created_at": _seconds(origin.written_at),
        "source": "user" if origin.is_given else "assistant",
    }


def _seconds(time: str) -> int:
    return int(datetime.fromisoformat(time).timestamp())
