"""A request's messages as one prompt, with its images and files."""

from __future__ import annotations

import base64
import re
from collections.abc import Sequence
from typing import Any

from dago_cli.core.errors import WorkspaceError
from dago_cli.core.thread_files import WORKSPACE, name_to_put, require_size
from dago_cli.core.threads import with_history
from dago_cli.server.protocols.openai.fields import Fields
from dago_cli.service.applications.calls import Call
from dago_cli.wire.runs import Image

MAX_FILES = 100  # they are stored while no other run can start

_ROLES = ("user", "assistant", "system", "developer")
_IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_DATA_URL = re.compile(r"data:([^;,]*)(?:;[^;,]*)*?;base64,")


def read_messages(body: Fields, name: str, messages: Sequence[Fields]) -> Call:
    """The call that these messages of the field `name` make.

    Other messages than the last are quoted at the start of the prompt. As messages of the thread
    they would pass for the agent's own replies and instructions.
    """
    said: list[dict[str, Any]] = []
    images: list[Image] = []
    files: dict[str, bytes] = {}
    for message in messages:
        if (role := message.need("role", str)) not in _ROLES:
            raise message.unsupported("role", f"it must be one of {', '.join(_ROLES)}")
        if message.value.get("tool_calls"):
            raise message.unsupported("tool_calls", "an agent calls its own tools")
        texts: list[str] = []
        attached: dict[str, bytes] = {}
        images_before = len(images)
        for part in _parts(message):
            match part.need("type", str):
                case "text" | "input_text" | "output_text":
                    texts.append(part.need("text", str))
                case "input_image":
                    images.append(_image(part, "image_url"))
                case "image_url":
                    images.append(_image(part.child("image_url"), "url"))
                case "input_file":
                    texts.append(_attach(part, attached))
                case "file":
                    texts.append(_attach(part.child("file"), attached))
                case _:
                    raise part.unsupported("type", "a message holds text, images and files")
        files |= attached
        said.append({"role": role, "content": "\n\n".join(texts)})
        if numbers := list(range(images_before + 1, len(images) + 1)):
            said[-1]["attached_images"] = numbers
    if len(files) > MAX_FILES:
        raise body.wrong(name, f"must not hold more than {MAX_FILES} files")
    if not said or said[-1]["role"] != "user":
        raise body.wrong(name, "must end with a user's message")
    prompt = said.pop()["content"]
    if not (prompt.strip() or images):
        raise body.wrong(name, "must not end with an empty message")
    prompt = with_history(prompt, said)
    return Call(agent=body.need("model", str), prompt=prompt, images=images, files=files)


def _parts(message: Fields) -> list[Fields]:
    if isinstance(content := message.value.get("content"), str):
        return [Fields({"type": "text", "text": content})]
    return message.children("content")


def _image(part: Fields, name: str) -> Image:
    _refuse_upload(part)
    url = part.need(name, str)
    if not (start := _DATA_URL.match(url)):
        raise part.unsupported(name, "dago fetches nothing, so send a data: URL in base64")
    if start[1] not in _IMAGE_TYPES:
        raise part.wrong(name, f"must hold one of {', '.join(_IMAGE_TYPES)}")
    if not _decoded(part, name, url[start.end() :]):
        raise part.wrong(name, "is empty")
    return Image(start[1], url[start.end() :])


def _attach(part: Fields, files: dict[str, bytes]) -> str:
    """Add the part's file. Gives the text that stands for it in the prompt."""
    _refuse_upload(part)
    if part.value.get("file_url"):
        raise part.unsupported("file_url", "dago fetches nothing, so send file_data")
    data, given = part.need("file_data", str), part.need("filename", str)
    start = _DATA_URL.match(data)
    content = _decoded(part, "file_data", data[start.end() :] if start else data)
    try:
        name = name_to_put(given)
    except WorkspaceError:
        raise part.wrong("filename", "must be a path below /workspace") from None
    if name in files:
        raise part.wrong("filename", "is that of another file in the message")
    require_size(name, len(content))
    files[name] = content
    return f"[Attached: {WORKSPACE}{name}]"


def _refuse_upload(part: Fields) -> None:
    if part.value.get("file_id"):
        raise part.unsupported("file_id", "send the content in the request")


def _decoded(part: Fields, name: str, data: str) -> bytes:
    try:
        return base64.b64decode(data, validate=True)
    except ValueError:
        raise part.wrong(name, "is not valid base64") from None
