"""Requests and refusals as values, and their bytes."""

import json
from dataclasses import dataclass, field
from email.parser import BytesParser
from email.policy import HTTP
from typing import Any
from urllib.parse import parse_qs, unquote

from tests.support.served import Response

_KINDS = {
    400: "invalid_request_error",
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    409: "conflict_error",
    413: "request_too_large",
    429: "rate_limit_error",
    529: "overloaded_error",
}


@dataclass(frozen=True)
class Request:
    """A query name that ends in `[]` has a list. An upload's `body["files"]` has (name, bytes)."""

    method: str
    path: str
    query: dict = field(default_factory=dict)
    headers: dict = field(default_factory=dict, repr=False)
    body: Any = field(default=None, repr=False)

    @property
    def route(self):
        return self.path.removeprefix("/v1")


class Refusal(Exception):
    def __init__(self, message, status=400):
        super().__init__(message)
        self.status = status


def require(condition, message, status=400):
    if not condition:
        raise Refusal(message, status)


def error_response(status, message, headers=None):
    error = {"type": _KINDS.get(status, "api_error"), "message": message}
    return Response({"type": "error", "error": error, "request_id": "req_1"}, status, headers or {})


def read_request(method, target, headers, content):
    path, _, query = target.partition("?")
    headers = {name.lower(): value for name, value in headers.items()}
    values = parse_qs(query, keep_blank_values=True)
    query = {name: found if name.endswith("[]") else found[-1] for name, found in values.items()}
    return Request(method, unquote(path), query, headers, _body(headers, content))


def _body(headers, content):
    kind = headers.get("content-type", "")
    if not kind.startswith("multipart/form-data"):
        return json.loads(content) if content else None
    form = BytesParser(policy=HTTP).parsebytes(f"content-type: {kind}\r\n\r\n".encode() + content)
    body = {}
    for part in form.iter_parts():
        name = part.get_param("name", header="content-disposition")
        value = part.get_payload(decode=True)
        if name == "files[]":
            body.setdefault("files", []).append((part.get_filename(), value))
        else:
            body[name] = value.decode()
    return body


def encode(response):
    """The headers of a response, and its body unless that is a stream."""
    if response.stream is not None:
        return {"content-type": "text/event-stream", **response.headers}, b""
    raw = isinstance(response.body, bytes)
    content = response.body if raw else json.dumps(response.body).encode()
    kind = "application/zip" if raw else "application/json"
    return {"content-type": kind, "content-length": str(len(content)), **response.headers}, content
