"""Real `dago serve` processes on one database, behind one port on loopback."""

import contextlib
import itertools
import json
import os
import select
import socket
import socketserver
import subprocess
import threading
from pathlib import Path

from dago_cli.core.target import Target
from dago_cli.providers.dago.in_process import LocalWorkspace
from dago_cli.providers.table import connect
from dago_cli.service.store.keys import KeyStore
from tests.support.cli import command_line
from tests.support.waiting import until

SECRET_KEY = "a-secret-key-of-thirty-two-characters"


class ServeProcess:
    def __init__(self, arguments, env, log):
        self._log = log
        with log.open("wb") as errors, log.with_suffix(".out").open("wb") as output:
            command = command_line("serve", "--port", "0", "--json", *arguments)
            self.process = subprocess.Popen(command, env=env, stdout=output, stderr=errors)

    @property
    def variables(self):
        """None until it listens."""
        with contextlib.suppress(ValueError):
            return json.loads(self._log.with_suffix(".out").read_text()).get("variables")

    @property
    def port(self):
        """None unless it is serving."""
        if self.process.poll() is None and (variables := self.variables):
            return int(variables["DAGO_ENDPOINT"].rpartition(":")[2])
        return None

    def wait_until_ready(self):
        until(lambda: self.port or self.process.poll() is not None, 120, every=0.1)
        assert self.port, self._log.read_text()

    def events(self, name):
        lines = self._log.read_text().splitlines()
        found = [json.loads(line) for line in lines if line.startswith("{")]
        return [line for line in found if line["event"] == name]

    def kill(self):
        self.process.kill()
        self.process.wait()


class Cluster(socketserver.ThreadingTCPServer):
    """`url` is a PostgreSQL database, or None for the local workspace.

    The replicas get this process's variables, so HOME must be a scratch one. `workspace` is the
    database opened directly, and `client()` goes through the balancer.
    """

    daemon_threads = True
    request_queue_size = 1024

    def __init__(self, folder, url, *arguments):
        super().__init__(("127.0.0.1", 0), _Relay)
        self.replicas, self.turns = [], itertools.count()
        self.workspace = LocalWorkspace(url)
        _, self.key = KeyStore(self.workspace.database).add("tester", "admin")
        self.endpoint = f"https://127.0.0.1:{self.server_address[1]}"
        self._folder, self._arguments = Path(folder), arguments
        self._env = {"DAGO_DATABASE_URL": url, "DAGO_SECRET_KEY": SECRET_KEY} if url else {}
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def start(self, count=1, *, wait=True):
        started = []
        for _ in range(count):
            log = self._folder / f"replica-{len(self.replicas)}.log"
            self.replicas.append(ServeProcess(self._arguments, os.environ | self._env, log))
            started.append(self.replicas[-1])
        for replica in started if wait else ():
            replica.wait_until_ready()
        return started

    @property
    def certificate(self):
        """For SSL_CERT_FILE."""
        return str(self.workspace.database.folder / "serve" / "ca-bundle.pem")

    def client(self):
        return connect(Target(self.endpoint, api_key=self.key, provider="dago"))

    def handle_error(self, request, client_address):
        pass  # replicas are killed on purpose

    def __exit__(self, *_):
        for replica in self.replicas:
            replica.kill()
        self.shutdown()
        self.server_close()
        self.workspace.close()


class _Relay(socketserver.BaseRequestHandler):
    def handle(self):
        ports = until(lambda: [port for each in self.server.replicas if (port := each.port)], 120)
        port = ports[next(self.server.turns) % len(ports)]
        with socket.create_connection(("127.0.0.1", port)) as far:
            other = {far: self.request, self.request: far}
            for end in other:
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while chunk := (ready := select.select(list(other), [], [])[0][0]).recv(65536):
                other[ready].sendall(chunk)
