"""The server of `dago serve`, with a log and a place for faults. See fixtures.py for its use."""

import asyncio
import dataclasses
import functools
import os
import sqlite3
import threading
from datetime import UTC, datetime

import httpx

from dago_cli.core import fields
from dago_cli.core.secret import Secret
from dago_cli.core.target import Target
from dago_cli.providers.dago.in_process import LocalWorkspace
from dago_cli.server import certificate
from dago_cli.server.listener import Listener
from dago_cli.service.store import schema
from dago_cli.service.store.agents import AgentStore
from dago_cli.service.store.history import Link
from tests.support import asgi, openapi
from tests.support.agent_lists import Selection, select
from tests.support.asgi import Request, Response, error_response
from tests.support.langsmith.app import create_app
from tests.support.langsmith.calls import APIS
from tests.support.local_trees import LocalTrees, commit_files, replace_agent

__all__ = ["DropConnection", "InProcess", "Request", "Response", "Served", "error_response"]


class DropConnection(Exception):
    """Raise it in middleware, or in a response's stream, to cut the connection."""


class _Log(list):
    """A list of requests. Clearing one of a server's two logs clears both."""

    def __init__(self, logs):
        super().__init__()
        self._logs = logs
        logs.append(self)

    def clear(self):
        for log in self._logs:
            list.clear(log)


class _Server:
    """What the server offers with or without a socket.

    `middleware` is a list of `fn(request, forward) -> Response`, outermost first. Requests and
    responses are frozen: change one with `dataclasses.replace`.
    """

    endpoint = cert = None

    def __init__(self, folder):
        self.workspace = LocalWorkspace(folder / "workspace.db")
        self.api_key = f"test-key-{os.urandom(12).hex()}"
        self.apis = APIS
        self.middleware = []
        logs = []
        self.requests, self.writes = _Log(logs), _Log(logs)
        self.check_contract = False
        self.violations = []
        self.log = []  # the JSON lines of dago's own server
        self._app = None, None

    def move_to(self, location):
        """Serve another database, such as a PostgreSQL URL."""
        self.workspace.close()
        self.workspace, self._app = LocalWorkspace(location), (None, None)

    @property
    def key_header(self):
        return {"x-api-key": self.api_key}

    def target(self, api="auto"):
        return Target(self.endpoint, api_key=Secret(self.api_key), api=api)

    @property
    def app(self):
        """The application, which follows changes to `apis` and `api_key`."""
        choices = {"api_key": self.api_key, "apis": tuple(self.apis)}
        if self._app[0] != choices:
            self._app = choices, create_app(self.workspace, **choices)
        return self._app[1]

    def note(self, request):
        self.requests.append(request)
        if request.method != "GET":
            self.writes.append(request)
        from_dago = request.headers.get("user-agent", "").startswith("dago")
        if self.check_contract and from_dago:
            self.violations += openapi.violations(request)

    def respond(self, request):
        self.note(request)
        forward = self._route
        for layer in reversed(list(self.middleware)):
            forward = functools.partial(_through, layer, forward)
        return forward(request)

    def _route(self, request):
        return asgi.call(self.app, request)

    def close(self):
        self.workspace.close()

    # What other people do to the workspace. None of it is logged or meets middleware.

    def call(self, method, path, body=None, **query):
        """A request with the right key to a whole path. Gives the Response."""
        query = {name: str(value) for name, value in query.items()}
        request = Request(method=method, path=path, query=query, headers=self.key_header, body=body)
        return self._route(request)

    @property
    def agents(self):
        """Every agent with its files, archived ones too, oldest first."""
        records = select(self.workspace.store, Selection(sort_by="created_at", descending=False))
        return [self._as_served(record.id) for record in records]

    def _as_served(self, agent_id):
        revision = self.workspace.store.record(agent_id).revision
        return dataclasses.replace(LocalTrees(self.workspace).get(agent_id), revision=revision)

    def add_agent(self, name="other", files=None, settings=None):
        """Files are text or bytes. Settings are flat: `{"extras.team": "a"}`."""
        settings = {"name": name, "model": "openai:gpt-5.5", **(settings or {})}
        files = _encoded({"AGENTS.md": "Be brief.\n"} if files is None else files)
        return self._as_served(
            self.workspace.store.create(fields.overlay({}, settings), files)[0].id
        )

    def edit(self, agent_id, files=None, settings=None, *, author=None):
        """Change files and flat settings. None removes one."""
        store = AgentStore(self.workspace.database, author)
        with store.database.write():
            if files:
                commit_files(store, agent_id, _encoded(files), parent=None)
            if settings:
                document = fields.overlay(store.record(agent_id).document, settings)
                replace_agent(store, agent_id, document, {})

    def archive(self, agent_id, archived=True):
        store = self.workspace.store
        with store.database.write() as db:
            record, _ = replace_agent(store, agent_id, store.record(agent_id).document, {})
            at = record.updated_at if archived else None
            db.execute("UPDATE agents SET archived_at = ? WHERE id = ?", (at, agent_id))

    def link_skill(self, agent_id, name="shared", files=None):
        """Link a shared skill at skills/NAME. Reads list `files` below that path."""
        files = files or {"SKILL.md": f"---\nname: {name}\ndescription: Shared.\n---\n\nHelp.\n"}
        self.edit(agent_id, {f"skills/{name}": Link(name, _encoded(files))})

    def disown(self, agent_id):
        """Make it nobody's, as a service key does: only Fleet's `tenant` audience can list it."""
        with self.workspace.database.write() as db:
            db.execute("UPDATE agents SET owner = NULL WHERE id = ?", (agent_id,))


def _through(layer, forward, request):
    return layer(request, forward)


def _encoded(files):
    return {path: c.encode() if isinstance(c, str) else c for path, c in files.items()}


class InProcess(_Server):
    """No socket, and a database in memory: `connect(s.target(), transport=s.transport())`."""

    endpoint = "https://in-process.invalid"

    def __init__(self, folder):
        super().__init__(folder)
        db = sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)
        _empty_database().backup(db)
        db.row_factory = sqlite3.Row
        db.execute("PRAGMA foreign_keys = ON")
        self.workspace.database._connection = db

    def transport(self):
        return httpx.MockTransport(self._handle)

    def _handle(self, sent):
        request = asgi.read_request(
            sent.method, sent.url.path, sent.url.query, dict(sent.headers), sent.content
        )
        try:
            response = self.respond(request)
        except DropConnection:
            raise httpx.RemoteProtocolError("Server disconnected without a response.") from None
        headers, content = asgi.encode(response)
        chunks = iter([content]) if response.stream is None else _until_dropped(response.stream)
        return httpx.Response(response.status, headers=headers, content=chunks)


def _until_dropped(stream):
    try:
        yield from stream
    except DropConnection:
        raise httpx.RemoteProtocolError("Peer closed the connection mid-body.") from None


@functools.cache
def _empty_database():
    db = sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)
    for statement in schema.statements(since=0):
        db.execute(statement)
    return db


class Port:
    """A listening HTTPS port. It outlives tests, and passes requests to the current `served`."""

    def __init__(self, folder):
        pem = certificate.new_key_pair(datetime.now(UTC))
        (folder / "server.pem").write_bytes(pem)
        self.cert = folder / "authority.pem"
        self.cert.write_bytes(certificate.authority(pem))
        self.served = None
        self.listener = Listener(self._application, port=0, key_pair=folder / "server.pem")

    async def _application(self, scope, receive, send):
        served = self.served
        try:
            if served is None:
                raise DropConnection
            request, content = await asgi.receive_request(scope, receive)
            if served.middleware:
                await asgi.answer_on_a_thread(lambda: served.respond(request), send)
            else:
                served.note(request)
                await asgi.run(served.app, scope, asgi.replay(content, receive), send)
        except ConnectionAbortedError:
            return
        except Exception as error:
            if not isinstance(error, DropConnection):
                served.faults.append(error)
            for connection in list(self.listener.server.server_state.connections):
                if connection.client == scope["client"]:
                    connection.transport.abort()
            # Let uvicorn notice, so that it does not try to answer 500.
            while (await receive())["type"] != "http.disconnect":
                await asyncio.sleep(0)


class Served(_Server):
    """Real HTTPS on loopback. `faults` holds what middleware raised by mistake."""

    def __init__(self, folder, port):
        super().__init__(folder)
        self.endpoint, self.cert = port.listener.endpoint, port.cert
        self.check_contract = openapi.FOLDER is not None
        self.faults = []
        self.closed = threading.Event()  # for middleware that hangs: `served.closed.wait()`
        self._port = port
        port.served = self

    @property
    def variables(self):
        return {
            "LANGSMITH_ENDPOINT": self.endpoint,
            "LANGSMITH_API_KEY": self.api_key,
            "SSL_CERT_FILE": str(self.cert),
        }

    def client(self, **options):
        """An httpx client with the key, for whole paths."""
        import ssl

        options = {"headers": self.key_header, "timeout": 60} | options
        trust = ssl.create_default_context(cafile=self.cert)
        return httpx.Client(base_url=self.endpoint, verify=trust, trust_env=False, **options)

    def respond(self, request):
        response = super().respond(request)
        if response.stream is None:
            return response
        return dataclasses.replace(response, stream=self._while_open(response.stream))

    def _while_open(self, stream):
        for chunk in stream:
            if self.closed.is_set():
                raise DropConnection
            yield chunk

    def close(self):
        self._port.served = None
        self.closed.set()
        super().close()
