"""The server, put together."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

from dago_cli.core.errors import UsageError, WorkspaceError
from dago_cli.runtime.sandbox.bubblewrap import sandbox_problem
from dago_cli.runtime.sandbox.scratch import sweep
from dago_cli.server.app import create_app
from dago_cli.server.credentials import load_api_key, load_certificate
from dago_cli.server.engine_metrics import make_engine
from dago_cli.server.listener import LOOPBACK, Listener
from dago_cli.server.telemetry import Telemetry
from dago_cli.service.engine.queue import EngineOptions
from dago_cli.service.readiness import open_secrets
from dago_cli.service.service import Service
from dago_cli.service.store.keys import KeyStore
from dago_cli.service.store.sealing import Sealer

DRAIN_SECONDS = 8  # with the engine's hand-over, a stop stays within the 30 s of Kubernetes


@dataclass(frozen=True, kw_only=True)
class ServeOptions(EngineOptions):
    """The options of `dago serve`. `database` is a PostgreSQL URL."""

    port: int
    host: str
    database: str | None
    tls_cert: Path | None
    tls_key: Path | None
    behind_proxy: bool
    mcp_allow: tuple[str, ...]

    def __post_init__(self) -> None:
        if bool(self.tls_cert) != bool(self.tls_key):
            raise UsageError("--tls-cert and --tls-key go together.")
        if self.tls_cert and self.behind_proxy:
            raise UsageError("--behind-proxy means plain HTTP, so it takes no --tls-cert.")
        if self.makes_certificate and self.host not in (LOOPBACK, "localhost"):
            raise UsageError(
                f"--host {self.host} needs TLS, and dago's own certificate is for {LOOPBACK} only.",
                hint="Give --tls-cert and --tls-key, or --behind-proxy if a proxy does TLS.",
            )

    @property
    def makes_certificate(self) -> bool:
        return not (self.tls_cert or self.behind_proxy)


@dataclass(frozen=True)
class Server:
    """The parts of `dago serve`.

    `variables` are what a client needs in its environment, as far as the server knows them.
    """

    listener: Listener
    database: str
    variables: dict[str, str]
    key_file: Path | None
    has_keys: bool
    no_sandbox: WorkspaceError | None


@contextmanager
def serving(options: ServeOptions, telemetry: Telemetry) -> Iterator[Server]:
    """Serve a workspace for the length of the block."""
    workspace = Service(options.database)
    with closing(workspace.database):
        Sealer.from_environment(required=options.database is not None)
        workspace.registry = replace(workspace.registry, allowed_hosts=options.mcp_allow)
        # A damaged database or a wrong secret key should stop the start, not fail each request.
        open_secrets(workspace)
        workspace.registry.store.seal_plain()
        folder = workspace.database.folder / "serve"
        key_file = None if options.database else folder / "api-key"
        key = load_api_key(key_file).value if key_file else None
        own = load_certificate(folder, datetime.now(UTC)) if options.makes_certificate else None
        listener = Listener(
            create_app(workspace, api_key=key, telemetry=telemetry, loopback_only=own is not None),
            host=LOOPBACK if own else options.host,
            port=options.port,
            key_pair=own.key_pair if own else options.tls_cert,
            private_key=options.tls_key,
            grace=DRAIN_SECONDS,
        )
        variables = {}
        if own:
            variables["DAGO_ENDPOINT"] = listener.endpoint
            variables |= {"DAGO_API_KEY": key} if key else {}
            variables["SSL_CERT_FILE"] = str(own.bundle)
        has_keys = any(key.status == "active" for key in KeyStore(workspace.database).all())
        if (no_sandbox := sandbox_problem()) is None:
            sweep()
        with make_engine(workspace, options, telemetry), listener:
            yield Server(
                listener, workspace.database.name, variables, key_file, has_keys, no_sandbox
            )
