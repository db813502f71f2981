"""dago's own service, where every write is guarded and nothing is excused."""

from functools import partial
from types import SimpleNamespace

from dago_cli.providers.dago.in_process import LocalWorkspace
from tests.simulation.langsmith import OnServer
from tests.simulation.quick import QuickOwnServer
from tests.support.served import Request

_READS = ("list", "get", "contents", "missing", "history", "revision", "health")
_WRITES = ("create", "update", "amend_deploy", "delete")


class DagoServe(OnServer):
    """`dago serve`."""

    server_kind = QuickOwnServer
    creates_once = True
    locks = ("dago_cli.system.lazy",)

    def connect(self):
        return self.server.connect()

    def quirks(self, request, forward):
        return forward(request)


class Local(DagoServe):
    """`-w local`. Each call of the service counts as a request, and only death comes between."""

    faults_before = faults_after = ("killed",)

    def __init__(self, folder, rng, meddle):
        super().__init__(folder, rng, meddle)
        self._folder, self._meddle = folder, meddle

    def connect(self):
        workspace = LocalWorkspace(self._folder / "unused.db")
        service = self.server.workspace.agents.api
        workspace.agents.api = api = SimpleNamespace()
        for name in (*_READS, *_WRITES):
            request = Request(method="GET" if name in _READS else "POST", path=name)
            setattr(api, name, partial(self._call, request, getattr(service, name)))
        workspace.missing_here = self.server.workspace.missing_here
        return workspace

    def _call(self, request, method, *args, **kwargs):
        return self._meddle(request, lambda request: method(*args, **kwargs))
