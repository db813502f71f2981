"""dago's own server, with the log and the middleware of served.py. See fixtures.py for its use."""

from dago_cli.core.secret import Secret
from dago_cli.core.target import Target
from dago_cli.providers.dago.remote import RemoteWorkspace
from dago_cli.server.app import create_app
from dago_cli.server.telemetry import Telemetry
from dago_cli.service.store.agents import AgentStore
from dago_cli.service.store.keys import KeyStore
from tests.support.served import InProcess, Served


class _Own:
    @property
    def key_header(self):
        return {"authorization": f"Bearer {self.api_key}"}

    @property
    def app(self):
        if self._app[0] != self.api_key:
            telemetry = Telemetry(self.log.append)
            app = create_app(self.workspace, api_key=self.api_key, telemetry=telemetry)
            self._app = self.api_key, app
        return self._app[1]

    def target(self, key=None):
        return Target(self.endpoint, api_key=Secret(key or self.api_key), provider="dago")

    def edit(self, agent_id, files=None, settings=None, *, author=None):
        """Change files and flat settings in one revision. None removes one."""
        files = {p: c.encode() if isinstance(c, str) else c for p, c in (files or {}).items()}
        AgentStore(self.workspace.database, author).revise(agent_id, settings or {}, files)

    def add_key(self, role, name=None, **rights):
        """The secret of a new key, which is named after its role."""
        return KeyStore(self.workspace.database).add(name or role, role, **rights)[1].value


class OwnServer(_Own, Served):
    def __init__(self, folder, port):
        super().__init__(folder, port)
        self.check_contract = False

    @property
    def variables(self):
        return {
            "DAGO_ENDPOINT": self.endpoint,
            "DAGO_API_KEY": self.api_key,
            "SSL_CERT_FILE": str(self.cert),
        }

    def connect(self, key=None):
        return RemoteWorkspace(self.target(key))


class OwnInProcess(_Own, InProcess):
    def connect(self, key=None):
        return RemoteWorkspace(self.target(key), transport=self.transport())
