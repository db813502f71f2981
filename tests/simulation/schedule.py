"""One schedule: a storm of deploys, then a check of the three promises."""

import contextlib
import random
import tempfile
import traceback
from pathlib import Path
from unittest import mock

from dago_cli import Deployed, DriftError
from dago_cli.core import fields
from dago_cli.core.files import is_managed
from dago_cli.system.tasks import Task
from tests.simulation.world import World, current

MACHINES = ("a", "b", "c", "d")


def run_schedule(seed):
    """Raises AssertionError if a promise is broken. Returns a count of what happened."""
    rng = random.Random(seed)
    with tempfile.TemporaryDirectory() as folder, _repeatable(seed):
        world = World(rng, Path(folder), ("deepagents", "fleet")[seed % 2])
        with contextlib.closing(world.server):
            _storm(world, rng)
            _check_nothing_is_lost(world)
            spec = world.spec()
            agent_id = _check_convergence(world, rng.choice([*MACHINES, "fresh"]), spec)
            _check_one_agent(world, spec, agent_id)
    return world.tally


def try_schedule(seed):
    try:
        return run_schedule(seed)
    except AssertionError as error:
        return f"{error} ({traceback.extract_tb(error.__traceback__)[-1].line})"


@contextlib.contextmanager
def _repeatable(seed):
    """Concurrent reads run one by one, ids follow the seed, and nothing waits."""

    def start(task, call):
        task._error = None
        task._run(call)

    def result(task):
        if task._error:
            raise task._error
        return task._value

    patches = {
        "os.urandom": random.Random(f"ids {seed}").randbytes,
        "os.fsync": lambda descriptor: None,
        "dago_cli.deploy.pins.pins_dir": lambda: current.pins,
        "dago_cli.deploy.pacing.sleep": lambda seconds: None,
        "dago_cli.http.pace.sleep": lambda seconds: None,
    }
    with contextlib.ExitStack() as stack:
        stack.enter_context(mock.patch.multiple(Task, __init__=start, result=result))
        for name, value in patches.items():
            stack.enter_context(mock.patch(name, value))
        yield


def _storm(world, rng):
    names = ["helper"]
    if rng.random() < 0.5:
        assert isinstance(world.deploy("a", world.spec()).result, Deployed)
        names += ["helper", "renamed"]
    world.coarse_clock = rng.random() < 0.2
    world.fault_rate = rng.choice([0, 0.03, 0.1, 0.25])
    world.edit_rate = rng.choice([0, 0, 0.02, 0.08])
    runs = []
    for _ in range(rng.randint(1, 3)):
        shared = world.spec(rng.choice(names)) if rng.random() < 0.4 else None
        jobs = [
            (machine, shared or world.spec(rng.choice(names)))
            for machine in rng.sample(MACHINES, rng.choice([1, 1, 2, 4]))
        ]
        world.turns.run([lambda job=job: runs.append(world.deploy(*job)) for job in jobs])
    world.calm()
    world.tally["deploys"] += len(runs)
    world.tally["killed"] += sum(run.killed for run in runs)
    world.tally["schedules with a race"] += world.raced or any(
        e.raced for e in world.edits.values()
    )


def _surviving(world):
    agents = {agent.id: agent for agent in world.server.agents}
    return [
        edit
        for edit in world.edits.values()
        if (agent := agents.get(edit.agent_id))
        and (agent.tree.files if edit.is_file else agent.settings).get(edit.key) == edit.value
    ]


def _check_nothing_is_lost(world, among=lambda edit: True):
    kept = _surviving(world)
    lost = [e for e in world.edits.values() if among(e) and not e.raced and e not in kept]
    assert not lost, f"lost {lost}"


def _check_convergence(world, machine, spec):
    raced = [edit for edit in world.edits.values() if edit.raced]
    edited = {edit.key for edit in [*_surviving(world), *raced]}
    result = world.deploy(machine, spec).result
    if isinstance(result, DriftError):
        _check_nothing_is_lost(world)
        drift = result.details["drift"]
        blamed = {*drift["files"], *drift["settings"]}
        assert blamed <= edited or world.raced, f"drift in {blamed}, but only {edited} was edited"
        world.tally["stopped by drift"] += 1
        result = world.deploy(machine, spec, overwrite=True).result
        _check_nothing_is_lost(world, lambda edit: edit.key not in blamed)
        world.edits = {key: edit for key, edit in world.edits.items() if edit.key not in blamed}
    assert isinstance(result, Deployed), f"did not converge: {result!r}"
    _check_nothing_is_lost(world)
    agent = world.server.workspace.trees.get(result.agent_id)
    assert {p: c for p, c in agent.tree.files.items() if is_managed(p)} == spec.files
    stray = {k: v for k, v in agent.settings.items() if k not in spec.settings}
    assert {key: agent.settings.get(key) for key in spec.settings} == spec.settings
    assert world.raced or not any(str(v).startswith("value:") for v in stray.values()), stray
    return agent.id


def _check_one_agent(world, spec, agent_id):
    for machine in (*MACHINES, "fresher"):
        world.server.writes.clear()
        run = world.deploy(machine, spec)
        assert isinstance(run.result, Deployed), f"{machine} failed: {run.result!r}"
        assert run.result.agent_id == agent_id, f"{machine} uses another agent"
        assert all(write.method == "DELETE" for write in world.server.writes)
        for agent in world.server.agents:
            assert agent.settings[fields.DEPLOYMENT_ID]
            assert agent.id == agent_id or f"agents delete {agent.id}" in "".join(run.warnings)
    duplicates = len(world.server.agents) - 1
    world.tally["duplicates reported"] += duplicates
    if not (world.tally["faults"] or world.edits or world.coarse_clock):
        assert duplicates == 0, "a duplicate was left though nothing went wrong"
