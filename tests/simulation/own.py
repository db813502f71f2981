"""dago's own service, where every write is guarded and nothing is excused."""

from functools import partial
from types import SimpleNamespace

from dago_cli.providers.dago.in_process import LocalWorkspace
from dago_cli.service.rollouts import RolloutService
from dago_cli.service.store import rollouts
from dago_cli.service.store.trees import StoredTrees
from tests.simulation.langsmith import OnServer
from tests.simulation.quick import QuickOwnServer
from tests.support.served import Request

_READS = ("list", "get", "contents", "missing", "history", "revision", "health", "healths")
_CANDIDATES = ("stage", "health", "release", "start", "discard")
_WRITES = ("create", "update", "amend_deploy", "delete")


class DagoServe(OnServer):
    """`dago serve`."""

    server_kind = QuickOwnServer
    creates_once = has_candidates = True
    locks = ("dago_cli.system.lazy",)

    def connect(self):
        return self.server.connect()

    def quirks(self, request, forward):
        return forward(request)

    def rollout(self, agent_id):
        with self.server.workspace.database.read() as db:
            return rollouts.running(db, agent_id)

    def candidate_holds(self, candidate):
        """As `holds`, for a candidate."""
        database = self.server.workspace.database
        with database.read() as db:
            commit = rollouts.find(db, candidate.agent_id, candidate.revision).commit
        agent = StoredTrees(database).get(candidate.agent_id, commit)
        return {**agent.settings, **dict(agent.tree.files.items())}

    def end(self, rollout, how):
        """Promote or abort it as the server does, with no client."""
        end = getattr(RolloutService(self.server.workspace), how)
        end(rollout.agent_id, "The server has decided.", rollout.revision)


class Local(DagoServe):
    """`-w local`. Each call of the service counts as a request, and only death comes between."""

    faults_before = faults_after = ("killed",)

    def __init__(self, folder, rng, meddle):
        super().__init__(folder, rng, meddle)
        self._folder, self._meddle = folder, meddle

    def connect(self):
        workspace = LocalWorkspace(self._folder / "unused.db")
        service = self.server.workspace
        workspace.agents.api = self._as_requests(service.agents.api, (*_READS, *_WRITES))
        workspace.candidates.api = self._as_requests(service.candidates.api, _CANDIDATES)
        workspace.missing_here = service.missing_here
        return workspace

    def _as_requests(self, service, names):
        api = SimpleNamespace()
        for name in names:
            request = Request(method="GET" if name in _READS else "POST", path=name)
            setattr(api, name, partial(self._call, request, getattr(service, name)))
        return api

    def _call(self, request, method, *args, **kwargs):
        return self._meddle(request, lambda request: method(*args, **kwargs))
