"""The stand-in behind real HTTPS on loopback."""

import ssl
import threading
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from dago_cli.server import certificate
from tests.support.claude.messages import encode, read_request
from tests.support.served import DropConnection


class HttpsPort(ThreadingHTTPServer):
    """Serves inside a `with` block. It outlives tests, and passes requests to `service`."""

    request_queue_size = 128

    def __init__(self, folder):
        pem = certificate.new_key_pair(datetime.now(UTC))
        (folder / "server.pem").write_bytes(pem)
        self.cert = folder / "authority.pem"
        self.cert.write_bytes(certificate.authority(pem))
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(folder / "server.pem")
        super().__init__(("127.0.0.1", 0), _Handler)
        self.socket = context.wrap_socket(
            self.socket, server_side=True, do_handshake_on_connect=False
        )
        self.endpoint = f"https://127.0.0.1:{self.server_port}"
        self.service, self.faults = None, []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def attach(self, service):
        """Serve it. Gives the variables that point dago and the SDK at it."""
        self.service, service.endpoint, service.cert = service, self.endpoint, self.cert
        return {
            "ANTHROPIC_BASE_URL": self.endpoint,
            "ANTHROPIC_API_KEY": service.api_key,
            "SSL_CERT_FILE": str(self.cert),
        }

    def handle_error(self, request, client_address):
        """A client may leave at any time. Mistakes of middleware are kept in `faults`."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def _answer(self):
        content = self.rfile.read(int(self.headers.get("content-length", 0)))
        try:
            request = read_request(self.command, self.path, self.headers, content)
            self._send(self.server.service.respond(request))
        except Exception as error:
            self.close_connection = True
            if not isinstance(error, DropConnection | OSError):
                self.server.faults.append(error)

    def _send(self, response):
        headers, content = encode(response)
        self.send_response(response.status)
        for name, value in headers.items():
            self.send_header(name, value)
        if response.stream is not None:
            self.send_header("transfer-encoding", "chunked")
            content = b"0\r\n\r\n"
        self.end_headers()
        for chunk in response.stream or ():
            self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
        self.wfile.write(content)

    do_GET = do_POST = do_DELETE = _answer
