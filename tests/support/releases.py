"""A static HTTPS host on loopback, and signed releases written without the release tools."""

import base64
import contextlib
import hashlib
import io
import json
import ssl
import threading
import zipfile
from datetime import UTC, datetime, timedelta
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from dago_cli.server.certificate import authority, new_key_pair


class Host:
    """Serves `site`. `routes` maps a path to a function that answers in the file's place."""

    def __init__(self, folder):
        self.site = folder / "site"
        self.site.mkdir(parents=True)
        self.routes, self.requests = {}, []
        self.closing = threading.Event()
        pair = new_key_pair(datetime.now(UTC))
        (folder / "server.pem").write_bytes(pair)
        self.cert = folder / "ca.pem"
        self.cert.write_bytes(authority(pair))
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(folder / "server.pem")
        host = self

        class Handler(SimpleHTTPRequestHandler):
            def __init__(self, *args):
                with contextlib.suppress(OSError):  # a client may hang up at any point
                    super().__init__(*args, directory=host.site)

            def do_GET(self):
                host.requests.append(self.path)
                host.routes.get(self.path, SimpleHTTPRequestHandler.do_GET)(self)

            def log_message(self, *args):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._server.socket = context.wrap_socket(self._server.socket, server_side=True)
        self.base = f"https://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.005,), daemon=True).start()

    def close(self):
        self.closing.set()
        self._server.shutdown()
        self._server.server_close()


class Publisher:
    def __init__(self, host, key_file):
        self.host = host
        self.key = Ed25519PrivateKey.generate()
        self.key_file = key_file
        key_file.write_text(self.key.public_key().public_bytes_raw().hex() + "\n")
        key_file.chmod(0o644)

    @property
    def flags(self):
        return ["--manifest-base", self.host.base, "--public-key", self.key_file]

    def payload(self, version="99.0", *, wheel=None, requirements=b"", **changes):
        """Put the files on the host, and describe them."""
        artifact = {
            "name": "dago",
            "distribution": "dago-cli",
            **self._file("dago.whl", wheel or make_wheel(version)),
            "requirements": self._file("requirements.txt", requirements),
        }
        return {
            "schema_version": 1,
            "channel": "stable",
            "version": version,
            "published_at": "2020-01-02T00:00:00Z",
            "expires_at": (datetime.now(UTC) + timedelta(days=1)).isoformat(),
            "artifacts": [artifact],
        } | changes

    def publish(self, payload=None, *, channel="stable"):
        payload = self.payload() if payload is None else payload
        raw = payload if isinstance(payload, bytes) else json.dumps(payload).encode()
        (self.host.site / f"{channel}.json").write_bytes(envelope(raw, self.key.sign(raw)))

    def _file(self, name, content):
        (self.host.site / name).write_bytes(content)
        digest = hashlib.sha256(content).hexdigest()
        return {"url": f"{self.host.base}/{name}", "sha256": digest, "size": len(content)}


def envelope(payload, signature):
    texts = [base64.b64encode(raw).decode() for raw in (payload, signature)]
    return json.dumps({"schema_version": 1, "payload": texts[0], "signature": texts[1]}).encode()


def make_wheel(version, *, name="dago-cli", metadata="", tag="py3-none-any", main=None):
    """A small installable wheel whose `dago` runs `main`, or else prints its version."""
    main = main or f"print('dago {version}')"
    info = f"{name.replace('-', '_')}-{version}.dist-info"
    files = {
        "small.py": f"def main():\n    {main}\n",
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{metadata}",
        f"{info}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n",
        f"{info}/entry_points.txt": "[console_scripts]\ndago = small:main\n",
    }
    files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in [*files, f"{info}/RECORD"])
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for path, text in files.items():
            archive.writestr(path, text)
    return content.getvalue()
