"""All that goes wrong between dago and the service, and the record of other people's edits."""

import contextlib
import dataclasses
import itertools
import json
import threading
from collections import Counter
from pathlib import Path

import httpx

from tests.support.served import DropConnection, Response, error_response

# This thread's `run`, and when its last request was `answered`.
current = threading.local()


class Killed(BaseException):
    pass


@dataclasses.dataclass
class Edit:
    """Someone's work. It is `owed` to them until a project has it, or they give it up."""

    agent_id: str
    key: str
    value: object
    time: int
    owed: bool = True


@dataclasses.dataclass(eq=False)
class Run:
    """One command. `result` is what it returned or raised."""

    machine: str
    home: Path
    warnings: list = dataclasses.field(default_factory=list)
    writes: list = dataclasses.field(default_factory=list)
    killed: bool = False
    disturbed: bool = False  # by a fault, an edit or another command
    result: object = None
    meanwhile: object = None  # called before each of its requests


class Storm:
    def __init__(self, kind, folder, rng, turns):
        self.rng, self.turns = rng, turns
        self.fault_rate = self.edit_rate = 0.0
        self.spares_reads = False  # faults and edits come only just before and after writes
        self.edits = {}  # the latest of each key of each agent
        self.mixed = False  # an unguarded write has raced with another command's write
        self.tally = Counter()
        self.trace = []
        self.running = []
        self._clock = itertools.count()
        self._delayed = []
        self._last_write = {}
        self.world = kind(folder, rng, self._meddle)

    def calm(self):
        self.fault_rate = self.edit_rate = 0.0
        while self._delayed:
            self._land()

    @contextlib.contextmanager
    def unseen(self):
        """Inside, requests meet no fault and leave no trace."""
        run, current.run = getattr(current, "run", None), None
        try:
            yield
        finally:
            current.run = run

    def edit(self, agent_id, key):
        now = next(self._clock)
        edit = Edit(agent_id, key, self.world.value(key, f"edit-{now}"), now)
        self.world.edit(agent_id, key, edit.value)
        self.edits[agent_id, key] = edit
        self.tally["outside edits"] += 1
        self.disturb(f"someone edits {key} of {agent_id} to edit-{now}")

    def is_held(self, edit):
        return self.world.holds(edit.agent_id).get(edit.key) == edit.value

    def _meddle(self, request, forward):
        if (run := current.run) is None:
            return forward(request)
        if run.killed:
            raise Killed
        if run.meanwhile:
            run.meanwhile()
        self._others_act(request)
        write = self.world.write_of(request)
        fault = self._draw(self.world.faults_before, run, request)
        # No client could protect anyone from an unguarded write that lands at any later time.
        if fault == "delayed" and request.method != "GET" and not (write and write.unguarded):
            self._delayed.append((request, write, forward))
        if fault in ("429", "refused") and write and write.unguarded and self.edit_rate:
            self._edit_during_wait(write)
        if fault:
            current.answered = next(self._clock)
            return self._fail(fault, run)
        self.trace.append(f"{run.machine}: {request.method} {request.path}")
        if request.method != "GET":
            run.writes.append(request)
        response = self._deliver(request, write, forward)
        current.answered = next(self._clock)
        self._others_act(request)
        fault = self._draw(self.world.faults_after, run, request)
        return self._fail(fault, run, response) if fault else response

    def _deliver(self, request, write, forward):
        """Excuse what an unguarded write replaces, if that came after the previous answer."""
        if write is None:
            return forward(request)
        exposed = [
            edit
            for key in write.unguarded
            if (edit := self.edits.get((write.agent_id, key)))
            and edit.owed
            and edit.time > current.answered
        ]
        if write.unguarded and self._last_write.get(write.agent_id, -1) > current.answered:
            self.mixed = True
            self.tally["scenarios in which two commands' writes raced"] = 1
        response = forward(request)
        if response.status < 300:
            self._last_write[write.agent_id] = next(self._clock)
        for edit in exposed:
            self.tally["scenarios that exposed an edit to an unguarded write"] = 1
            if not self.is_held(edit):
                self.tally["scenarios that lost an edit in that way"] = 1
                edit.owed = False
        return response

    def _others_act(self, request):
        self.turns.offer()
        if self._delayed and self.rng.random() < 0.3:
            self._land()
        if self._befalls(request, self.edit_rate) and (agents := self.world.agent_ids()):
            keys = self.rng.choice([self.world.editable, self.world.editable, self.world.unowned])
            agent_id, key = self.rng.choice(agents), self.rng.choice(keys or self.world.editable)
            if not self.world.rollout(agent_id):
                self.edit(agent_id, key)

    def _edit_during_wait(self, write):
        """A write that is turned away is sent again much later, so an edit is likely by then."""
        keys = sorted(write.unguarded & {*self.world.editable})
        if keys and self.world.holds(write.agent_id):
            self.edit(write.agent_id, self.rng.choice(keys))

    def _befalls(self, request, rate):
        return not (self.spares_reads and request.method == "GET") and self.rng.random() < rate

    def _land(self):
        request, write, forward = self._delayed.pop()
        self.disturb(f"late: {request.method} {request.path}")
        self._deliver(request, write, forward)

    def disturb(self, event):
        self.trace.append(event)
        for run in self.running:
            run.disturbed = True

    def _draw(self, faults, run, request):
        if not self._befalls(request, self.fault_rate):
            return None
        fault = self.rng.choice(faults)
        self.tally["faults"] += 1
        self.disturb(f"{run.machine}: {fault} at {request.method} {request.path}")
        return fault

    def _fail(self, fault, run, response=None):
        if fault == "killed":
            run.killed = True
            raise Killed
        if fault == "refused":
            raise httpx.ConnectError("refused")
        if fault in ("429", "503"):
            return error_response(int(fault), "busy", "Try later.")
        if fault == "html":
            return Response(b"<html>Bad gateway</html>", 502, {"content-type": "text/html"})
        if fault == "truncated" and isinstance(response.body, dict):
            return Response(json.dumps(response.body).encode()[:-2], response.status)
        raise DropConnection
