"""One workspace, the machines that deploy to it, and all that goes wrong between them."""

import dataclasses
import itertools
import json
import re
import threading
from collections import Counter

import httpx

from dago_cli import deploy_project
from dago_cli.core.agent import AgentSpec
from dago_cli.core.errors import DagoError
from dago_cli.project.model import Project
from dago_cli.providers.table import connect
from tests.simulation.turns import Turns
from tests.support.served import DropConnection, InProcess, Response, error_response

DEPLOYMENT_ID = "simulated"
FILES = ("AGENTS.md", "skills/a/SKILL.md", "skills/b/SKILL.md")
SETTINGS = ("description", "model", "extras.team")
BEFORE = ("429", "503", "refused", "dropped", "html", "killed", "delayed")
AFTER = ("dropped", "html", "truncated", "killed")

current = threading.local()


class Killed(BaseException):
    pass


@dataclasses.dataclass
class Edit:
    """Someone's work. It is `raced` if it fell between a read and a write that nothing guards."""

    agent_id: str
    key: str
    value: object
    time: int
    raced: bool = False

    @property
    def is_file(self):
        return isinstance(self.value, bytes)


@dataclasses.dataclass
class Run:
    machine: str
    warnings: list = dataclasses.field(default_factory=list)
    last_read: dict = dataclasses.field(default_factory=dict)
    killed: bool = False
    result: object = None


class World:
    def __init__(self, rng, folder, api):
        self.rng, self.folder, self.api = rng, folder, api
        self.server = InProcess(folder)
        self.server.apis = (api,)
        self.server.middleware.append(self._meddle)
        self.turns = Turns(rng)
        self.fault_rate = self.edit_rate = 0.0
        self.coarse_clock = False
        self.clock = itertools.count()
        self.edits = {}
        self.delayed = []
        self.last_write = {}
        self.raced = False
        self.tally = Counter()

    def spec(self, name="helper"):
        """Few values for each part, so that deploys often agree, and often go back."""
        rng = self.rng
        files = {path: b"version %d\n" % rng.randrange(3) for path in FILES}
        files = {p: content for p, content in files.items() if p == FILES[0] or rng.random() < 0.7}
        settings = {key: f"value:{rng.randrange(2)}" for key in SETTINGS}
        settings = {k: value for k, value in settings.items() if k == "model" or rng.random() < 0.7}
        return AgentSpec({"name": name, **settings}, files)

    def deploy(self, machine, spec, **options):
        run = current.run = Run(machine)
        current.pins = self.folder / machine
        project = Project(
            root=self.folder / "project",
            name=spec.settings["name"],
            deployment_id=DEPLOYMENT_ID,
            spec=spec,
        )
        with connect(self.server.target(self.api), transport=self.server.transport()) as workspace:
            try:
                run.result = deploy_project(
                    project, workspace, health=False, warn=run.warnings.append, **options
                )
            except (DagoError, Killed) as error:
                run.result = error
        return run

    def calm(self):
        self.fault_rate = self.edit_rate = 0.0
        while self.delayed:
            self.delayed.pop()()

    def _meddle(self, request, forward):
        run = current.run
        if run.killed:
            raise Killed
        self._others_act()
        fault = self._draw(BEFORE)
        if fault == "delayed" and request.method == "POST":
            self.delayed.append(lambda: forward(request))
        if fault:
            return self._fail(fault, run)
        self._note_race(request, run)
        response = self._coarsened(forward(request))
        self._note_effect(request, response, run)
        self._others_act()
        fault = self._draw(AFTER)
        return self._fail(fault, run, response) if fault else response

    def _others_act(self):
        self.turns.offer()
        if self.delayed and self.rng.random() < 0.3:
            self.delayed.pop()()
        if self.rng.random() < self.edit_rate and (agents := self.server.agents):
            self._edit(self.rng.choice(agents).id)

    def _edit(self, agent_id):
        now = next(self.clock)
        kind = self.rng.choice(["file", "setting", "memory", "memory", "foreign"])
        key = {
            "file": self.rng.choice([*FILES, "skills/theirs/SKILL.md"]),
            "setting": self.rng.choice(SETTINGS),
            "memory": "memories/notes.md",
            "foreign": "extras.other_tool",
        }[kind]
        if kind in ("file", "memory"):
            value = b"edit %d\n" % now
            self.server.edit(agent_id, files={key: value})
        else:
            value = f"edit:{now}"
            self.server.edit(agent_id, settings={key: value})
        self.edits[agent_id, key] = Edit(agent_id, key, value, now)
        self.tally[f"{kind} edits"] += 1

    def _draw(self, faults):
        if self.rng.random() >= self.fault_rate:
            return None
        self.tally["faults"] += 1
        return self.rng.choice(faults)

    def _fail(self, fault, run, response=None):
        if fault == "killed":
            run.killed = True
            current.pins = self.folder / "written-after-death"
            raise Killed
        if fault == "refused":
            raise httpx.ConnectError("refused")
        if fault in ("429", "503"):
            return error_response(int(fault), "busy", "Try later.")
        if fault == "html":
            return Response(b"<html>Bad gateway</html>", 502, {"content-type": "text/html"})
        if fault == "truncated" and response.body is not None:
            return Response(json.dumps(response.body).encode()[:-2], response.status)
        raise DropConnection

    def _note_race(self, request, run):
        """Mark what the documented races excuse, and nothing more."""
        if request.method not in ("PATCH", "DELETE"):
            return
        agent_id = request.route.rpartition("/")[2]
        read = run.last_read.get(agent_id, -1)
        for edit in self.edits.values():
            unguarded = not edit.is_file or (self.api == "fleet" and "memories" not in edit.key)
            if edit.agent_id == agent_id and edit.time > read:
                edit.raced |= unguarded or request.method == "DELETE"
        self.raced |= request.method == "PATCH" and self.last_write.get(agent_id, -1) > read

    def _note_effect(self, request, response, run):
        found = re.search(r"/(?:agents|-)/([^/]+)(/directories/commits)?$", request.path)
        if found and response.status < 300:
            book = run.last_read if request.method == "GET" else self.last_write
            book[found[1]] = next(self.clock)

    def _coarsened(self, response):
        """As from a server whose clock is too coarse to order these agents."""
        if self.coarse_clock and isinstance(response.body, dict):
            for agent in response.body.get("items", [response.body]):
                if "created_at" in agent:
                    agent["created_at"] = "2026-01-01T00:00:00Z"
        return response
