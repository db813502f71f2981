"""What the server says about its work: JSON lines and Prometheus metrics.

Neither holds a body, a query or a header, so neither can hold a prompt or a secret.
"""

from __future__ import annotations

import json
import queue
import sys
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector

from dago_cli.core.usage import Tokens
from dago_cli.service.store.database import as_text

MAX_WAITING_LINES = 10_000

_RUN_SECONDS = (0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 900, 3600)


class Telemetry:
    def __init__(self, write: Callable[[str], object]) -> None:
        self._write = write
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self._requests = Counter(
            "dago_requests", "Requests answered.", ["method", "route", "status"], registry=registry
        )
        self._request_seconds = Histogram(
            "dago_request_seconds", "Time to the end of a reply.", ["route"], registry=registry
        )
        self._runs = Counter("dago_runs", "Runs that ended here.", ["status"], registry=registry)
        self._run_seconds = Histogram(
            "dago_run_seconds", "Time that runs took.", buckets=_RUN_SECONDS, registry=registry
        )
        self._tokens = Counter(
            "dago_tokens", "Tokens of runs that ended here.", ["model", "kind"], registry=registry
        )

    def request(self, method: str, route: str, status: int, seconds: float, **more: object) -> None:
        """`route` is a pattern such as `/agents/{agent_id}`, so that labels stay few."""
        self._requests.labels(method, route, status).inc()
        self._request_seconds.labels(route).observe(seconds)
        seconds = round(seconds, 4)
        self.log("request", method=method, route=route, status=status, seconds=seconds, **more)

    def run(self, status: str, seconds: float, **more: object) -> None:
        self._runs.labels(status).inc()
        self._run_seconds.observe(seconds)
        self.log("run", status=status, seconds=round(seconds, 3), **more)

    def count_tokens(self, usage: Iterable[Tokens]) -> None:
        for tokens in usage:
            # A model's server chose the name and the numbers.
            model = tokens.model.encode(errors="replace").decode()
            self._tokens.labels(model, "input").inc(max(0, tokens.input_tokens))
            self._tokens.labels(model, "output").inc(max(0, tokens.output_tokens))

    def log(self, event: str, **fields: object) -> None:
        self._write(json.dumps({"time": as_text(), "event": event, **fields}))


class StderrLines:
    """Writes on a thread of its own, and drops lines rather than wait for a slow reader."""

    def __init__(self) -> None:
        self._lines: queue.SimpleQueue[str | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._drain, daemon=True)
        self._thread.start()

    def write(self, line: str) -> None:
        if self._lines.qsize() < MAX_WAITING_LINES:
            self._lines.put(line)

    def close(self) -> bool:
        """Whether stderr took all that was waiting."""
        self._lines.put(None)
        self._thread.join(2)
        return not self._thread.is_alive()

    def _drain(self) -> None:
        # Not through sys.stderr, whose lock a blocked write would hold when Python exits.
        with suppress(OSError), open(sys.stderr.fileno(), "wb", 0, closefd=False) as stream:
            for line in iter(self._lines.get, None):
                with suppress(OSError):  # a full disk costs only the lines of that time
                    stream.write(f"{line}\n".encode())
