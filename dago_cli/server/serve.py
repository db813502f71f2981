"""The server, put together."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from dago_cli.providers.local.workspace import LocalWorkspace
from dago_cli.server.asgi import Application
from dago_cli.server.credentials import Credentials, load_credentials
from dago_cli.server.listener import Listener
from dago_cli.server.router import has_key, respond


@dataclass(frozen=True)
class Server:
    listener: Listener
    credentials: Credentials
    database: Path

    @property
    def variables(self) -> dict[str, str]:
        """What a client needs in its environment."""
        return {
            "LANGSMITH_ENDPOINT": self.listener.endpoint,
            "LANGSMITH_API_KEY": self.credentials.api_key.value,
            "SSL_CERT_FILE": str(self.credentials.bundle),
        }


@contextmanager
def serving(*, port: int, apis: Collection[str]) -> Iterator[Server]:
    """Serve this machine's local workspace for the length of the block."""
    with LocalWorkspace() as workspace:
        database = workspace.database
        with database.read():
            pass  # a damaged file should stop the start, not fail every request
        credentials = load_credentials(database.path.parent / "serve", datetime.now(UTC))
        key = credentials.api_key.value
        application = Application(
            workspace, partial(has_key, api_key=key), partial(respond, api_key=key, apis=apis)
        )
        with Listener(application, port=port, key_pair=credentials.key_pair) as listener:
            yield Server(listener, credentials, database.path)
