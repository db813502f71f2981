"""dago's own workspace, where every write is guarded and nothing is excused."""

from functools import partial

from dago_cli.providers.dago.in_process import LocalWorkspace
from tests.simulation.langsmith import OnServer
from tests.support.served import Request

_READS = ("list", "summary", "get", "describe", "health", "snapshot", "commits")
_WRITES = ("create", "update", "commit", "delete")


class DagoServe(OnServer):
    """`dago serve` without --api. It speaks both."""

    creates_once = True

    def __init__(self, folder, rng, meddle):
        self.api = rng.choice(["deepagents", "fleet"])
        super().__init__(folder, rng, meddle)
        self.server.additions = True


class Local(DagoServe):
    """`-w local`. Each call to the database counts as a request, and only death comes between."""

    faults_before = faults_after = ("killed",)

    def __init__(self, folder, rng, meddle):
        super().__init__(folder, rng, meddle)
        self._folder, self._meddle = folder, meddle

    def connect(self):
        workspace = LocalWorkspace(self._folder / "unused.db")
        workspace.store = self.server.workspace.store
        trees = workspace.trees
        for name in (*_READS, *_WRITES):
            request = Request(method="GET" if name in _READS else "POST", path=name)
            setattr(trees, name, partial(self._call, request, getattr(trees, name)))
        return workspace

    def _call(self, request, method, *args, **kwargs):
        return self._meddle(request, lambda request: method(*args, **kwargs))
