"""A real CONNECT proxy on loopback, which tunnels only to loopback."""

import base64
import select
import socket
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class _Handler(BaseHTTPRequestHandler):
    def do_CONNECT(self):
        wanted = "Basic " + base64.b64encode(self.server.credentials.encode()).decode()
        if self.headers.get("Proxy-Authorization") != wanted:
            return self.send_error(407)
        self.server.tunnels.append(self.path)
        port = int(self.path.rpartition(":")[2])
        with socket.create_connection(("127.0.0.1", port)) as far, suppress(OSError):
            self.send_response(200)
            self.end_headers()
            other = {far: self.connection, self.connection: far}
            while True:
                for ready in select.select(list(other), [], [])[0]:
                    if not (data := ready.recv(65536)):
                        return None
                    other[ready].sendall(data)
        return None

    def log_message(self, *args):
        pass


@contextmanager
def tunnel_proxy(credentials):
    """It wants `user:password`. `.address` is its host and port; `.tunnels` logs its targets."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.credentials, server.tunnels = credentials, []
        server.address = f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
