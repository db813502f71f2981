"""The server, put together."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime

from dago_cli.providers.local.workspace import LocalWorkspace
from dago_cli.server.app import create_app
from dago_cli.server.credentials import Credentials, load_credentials
from dago_cli.server.listener import Listener


@dataclass(frozen=True)
class Server:
    listener: Listener
    credentials: Credentials
    database: str

    @property
    def variables(self) -> dict[str, str]:
        """What a client needs in its environment."""
        return {
            "LANGSMITH_ENDPOINT": self.listener.endpoint,
            "LANGSMITH_API_KEY": self.credentials.api_key.value,
            "SSL_CERT_FILE": str(self.credentials.bundle),
        }


@contextmanager
def serving(*, port: int, apis: Collection[str], strict: bool) -> Iterator[Server]:
    """Serve this machine's local workspace for the length of the block."""
    with LocalWorkspace() as workspace:
        database = workspace.database
        with database.read():
            pass  # a damaged file should stop the start, not fail every request
        credentials = load_credentials(database.folder / "serve", datetime.now(UTC))
        application = create_app(
            workspace, api_key=credentials.api_key.value, apis=apis, strict=strict
        )
        with Listener(application, port=port, key_pair=credentials.key_pair) as listener:
            yield Server(listener, credentials, database.name)
