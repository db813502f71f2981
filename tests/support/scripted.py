"""An HTTPS server that says exactly what a test tells it to, and a proxy, both on loopback."""

import contextlib
import json
import select
import socket
import socketserver
import ssl
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qsl


@dataclass
class Seen:
    method: str
    path: str  # as it was sent, still quoted
    query: dict
    headers: dict
    body: object


def reply(body=None, status=200, headers=(), *, missing=0):
    """The bytes of a response. With `missing`, it promises that many more bytes than it has."""
    if not isinstance(body, bytes):
        body = b"" if body is None else json.dumps(body).encode()
    fields = {"Content-Length": len(body) + missing, "Connection": "close", **dict(headers)}
    head = "".join(f"{name}: {value}\r\n" for name, value in fields.items())
    return f"HTTP/1.1 {status} X\r\n{head}\r\n".encode() + body


class _Server(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 64

    def __init__(self, handler):
        super().__init__(("127.0.0.1", 0), handler)
        self.port = self.server_address[1]
        self.stopped = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def handle_error(self, request, client_address):
        pass  # clients hang up and refuse certificates here on purpose

    def __exit__(self, *_):
        self.stopped.set()
        self.shutdown()
        self.server_close()


class Scripted(_Server):
    """Gives its `answers` in turn and repeats the last, closing the connection after each.

    An answer is bytes, or a function from a `Seen` to bytes or to an iterator of them.
    """

    def __init__(self, key_pair):
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.tls.load_cert_chain(key_pair)
        self.answers = []
        self.seen = []
        self.connections = 0
        super().__init__(_Answer)
        self.endpoint = f"https://127.0.0.1:{self.port}"

    def says(self, *answers):
        self.answers = list(answers)
        self.seen.clear()

    def finish_request(self, request, client_address):
        self.connections += 1
        request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with self.tls.wrap_socket(request, server_side=True) as secured:
            super().finish_request(secured, client_address)


class _Answer(BaseHTTPRequestHandler):
    def answer(self):
        content = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        path, _, query = self.path.partition("?")
        headers = {name.lower(): value for name, value in self.headers.items()}
        body = json.loads(content or "null")
        seen = Seen(self.command, path, dict(parse_qsl(query)), headers, body)
        self.server.seen.append(seen)
        answers = self.server.answers
        answer = answers.pop(0) if len(answers) > 1 else answers[0]
        answer = answer(seen) if callable(answer) else answer
        for chunk in [answer] if isinstance(answer, bytes) else answer:
            self.wfile.write(chunk)

    do_GET = do_POST = do_PATCH = do_DELETE = answer


class Tunnel(_Server):
    """A CONNECT proxy to one loopback port. `refuse` makes it answer with that status instead."""

    def __init__(self, to_port):
        self.to_port = to_port
        self.refuse = None
        self.asked = []
        super().__init__(_Relay)
        self.url = f"http://127.0.0.1:{self.port}"


class _Relay(BaseHTTPRequestHandler):
    def do_CONNECT(self):
        self.server.asked.append(self.path)
        if self.server.refuse:
            self.wfile.write(reply(status=self.server.refuse))
            return
        with socket.create_connection(("127.0.0.1", self.server.to_port)) as far:
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            other = {far: self.connection, self.connection: far}
            with contextlib.suppress(OSError):
                while ready := select.select(list(other), [], [], 10)[0]:
                    if not (chunk := ready[0].recv(65536)):
                        return
                    other[ready[0]].sendall(chunk)
