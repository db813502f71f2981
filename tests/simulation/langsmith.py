"""The worlds of LangSmith's two APIs, on the strict stand-in."""

import dataclasses
import re

from dago_cli.core import fields
from dago_cli.core.errors import NotFoundError
from dago_cli.providers.table import connect
from tests.simulation.quick import QuickServer
from tests.simulation.world import AgentWrite, World, split
from tests.support.agent_lists import Selection, select
from tests.support.faults import drop_extras

_AGENT = re.compile(r"/(?:agents|-)/([^/]+)(?:/directories/commits)?$")


class OnServer(World):
    """An agent store behind the HTTP server."""

    api = None
    server_kind = QuickServer
    locks = ("dago_cli.providers.langsmith.session",)

    def __init__(self, folder, rng, meddle):
        self.rng = rng
        self.server = self.server_kind(folder)
        self.server.apis = (self.api,)
        self.server.middleware += [meddle, self.quirks]
        self.has_ties = rng.random() < 0.2
        self._older = None  # the agents from before the first round, whose age is never in doubt

    def connect(self):
        return connect(self.server.target(self.api), transport=self.server.transport())

    def close(self):
        self.server.close()

    def agent_ids(self):
        oldest_first = Selection(sort_by="created_at", descending=False)
        return [record.id for record in select(self.server.workspace.store, oldest_first)]

    def holds(self, agent_id):
        try:
            record, tree = self.server.workspace.store.read(agent_id)
        except NotFoundError:
            return {}
        return {**fields.flatten(record.document), **tree.files}

    def add_agent(self, content):
        settings, files = split(content)
        return self.server.add_agent(files=files, settings=settings).id

    def edit(self, agent_id, key, value):
        settings, files = split({key: value})
        self.server.edit(agent_id, files, settings)

    def next_round(self):
        if self._older is None:
            self._older = self.agent_ids()

    def quirks(self, request, forward):
        response = forward(request)
        if self.has_ties and self._older is not None and isinstance(response.body, dict):
            for agent in response.body.get("items", [response.body]):
                if "created_at" in agent and agent["id"] not in self._older:
                    agent["created_at"] = "2100-01-01T00:00:00Z"
        return response


class DeepAgents(OnServer):
    """A commit is guarded by its parent. Nothing guards a PATCH or a DELETE."""

    api = "deepagents"
    patched = (*World.settings, "extras.other_tool")

    def write_of(self, request):
        if request.method == "GET" or not (found := _AGENT.search(request.path)):
            return None
        keys = {"PATCH": self.patched, "DELETE": (*self.editable, *self.unowned)}
        return AgentWrite(found[1], frozenset(keys.get(request.method, ())))


class Fleet(DeepAgents):
    """The PATCH carries the files too."""

    api = "fleet"
    patched = (*World.editable, "extras.other_tool")


class FleetWithoutExtras(Fleet):
    """Projects still set one, which then only the manifest holds."""

    editable = tuple(key for key in Fleet.editable if not key.startswith(fields.EXTRAS))
    unowned = ("memories/notes.md",)
    has_changed = True

    def quirks(self, request, forward):
        if self.has_changed:
            return self.changed(request, lambda sent: Fleet.quirks(self, sent, forward))
        return super().quirks(request, forward)

    def changed(self, request, forward):
        return drop_extras(request, forward)


class FleetLosingExtras(FleetWithoutExtras):
    """It keeps them until one day."""

    has_changed = False

    def next_round(self):
        super().next_round()
        self.has_changed |= bool(self.agent_ids()) and self.rng.random() < 0.6


class FleetFreezingExtras(FleetLosingExtras):
    """From one day on it shows the old ones, and no write keeps any.

    A project that changed an extra could never be deployed there, so these set none.
    """

    settings = ("model", "description")

    def changed(self, request, forward):
        if isinstance(request.body, dict):
            body = {key: value for key, value in request.body.items() if key != "extras"}
            request = dataclasses.replace(request, body=body)
        return forward(request)
