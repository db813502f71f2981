"""A loopback server that takes POSTs: a webhook's receiver, or a collector of traces."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple


class Post(NamedTuple):
    path: str
    headers: dict
    body: bytes
    status: int


class Receiver(ThreadingHTTPServer):
    """It answers with `status`, and not while `answering` is cleared."""

    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.origin = f"http://127.0.0.1:{self.server_port}"
        self.url = f"{self.origin}/hooks/T0KEN-in-the-path"
        self.status, self.posts = 200, []
        self.answering = threading.Event()
        self.answering.set()

    @property
    def events(self):
        """The JSON of the posts that it accepted."""
        return [json.loads(post.body) for post in self.posts if post.status == 200]

    def handle_error(self, *_):
        pass  # a sender that was killed

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.answering.set()
        self.shutdown()
        self.server_close()


def spans_of(collector):
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

    requests = [ExportTraceServiceRequest.FromString(post.body) for post in collector.posts]
    scopes = [s for request in requests for r in request.resource_spans for s in r.scope_spans]
    return [span for scope in scopes for span in scope.spans]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body, status = self.rfile.read(int(self.headers["content-length"])), self.server.status
        headers = {name.lower(): value for name, value in self.headers.items()}
        self.server.posts.append(Post(self.path, headers, body, status))
        self.server.answering.wait()
        self.send_response(status)
        self.send_header("location", f"{self.server.origin}/elsewhere")
        self.send_header("content-length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass
