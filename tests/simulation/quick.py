"""The in-process server without the costs that thousands of scenarios would multiply."""

import contextlib
import functools
import json
from urllib.parse import urlencode

import httpx

from dago_cli.server.app import create_app as create_own_app
from tests.support.langsmith.app import create_app
from tests.support.own_server import OwnInProcess
from tests.support.served import InProcess, Response


class QuickServer(InProcess):
    """It answers on the caller's thread, and repeats a read's answer while nothing is written."""

    def __init__(self, folder):
        super().__init__(folder)
        self._connection, self._answers = self.workspace.database._connection, {}

    @functools.cached_property
    def app(self):
        return create_app(self.workspace, api_key=self.api_key, apis=self.apis)

    def _route(self, request):
        if request.method != "GET":
            return self._answer(request)
        key = request.path, *request.query.items(), self._connection.total_changes
        if key not in self._answers:
            self._answers[key] = self._answer(request)
        return self._answers[key]

    def _answer(self, request):
        scope = {
            "type": "http",
            "method": request.method,
            "path": request.path,
            "root_path": "",
            "query_string": urlencode(request.query).encode(),
            "headers": [(name.encode(), text.encode()) for name, text in request.headers.items()],
        }
        sent = []

        async def receive():
            body = b"" if request.body is None else json.dumps(request.body).encode()
            return {"type": "http.request", "body": body}

        async def send(message):
            sent.append(message)

        # With no thread to wait for, the application ends in its first step and needs no loop.
        with contextlib.suppress(StopIteration):
            self.app(scope, receive, send).send(None)
        start, end = sent
        headers = {k.decode(): v.decode() for k, v in start["headers"] if b"content-" not in k}
        return Response(json.loads(end["body"] or "null"), start["status"], headers)


class QuickOwnServer(OwnInProcess, QuickServer):
    @functools.cached_property
    def app(self):
        return create_own_app(self.workspace, api_key=self.api_key, telemetry=_Silence())


class _Silence:
    def request(self, *args, **kwargs):
        pass


async def _on_this_thread(call, *args, **kwargs):
    return call(*args, **kwargs)


_parse_url = functools.lru_cache(4096)(httpx._urlparse.urlparse)
SHORTCUTS = {
    "tests.support.langsmith.calls.run_in_threadpool": _on_this_thread,
    "dago_cli.server.routing.run_in_threadpool": _on_this_thread,
    "fastapi.routing.run_in_threadpool": _on_this_thread,
    "dago_cli.service.health.missing_here": lambda spec, folder: (),
    "httpx._urls.urlparse": _parse_url,
    "httpx._urlparse.urlparse": _parse_url,
    "httpx.Cookies.extract_cookies": lambda cookies, response: None,
}
