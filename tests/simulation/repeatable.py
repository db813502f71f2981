"""Taking from dago all that a seed does not decide: threads, ids and waits."""

import contextlib
import os
import random
import traceback
from types import SimpleNamespace
from unittest import mock

from dago_cli.checks.model import Check
from dago_cli.checks.results import CheckAttempt, CheckResult
from dago_cli.deploy.pins import PinFile
from dago_cli.system.tasks import Task
from tests.simulation.quick import SHORTCUTS
from tests.simulation.storm import current
from tests.simulation.turns import TurnLock

# Real checks run on threads. This one always passes, so that health alone decides a verification.
_CHECK = Check("stand-in", ())
_CHECKS = {
    "dago_cli.deploy.verify.load_checks": lambda folder: (_CHECK,),
    "dago_cli.deploy.verify.require_runnable": lambda *args, **kwargs: {},
    "dago_cli.deploy.candidate.load_checks": lambda folder: (_CHECK,),
    "dago_cli.deploy.candidate.require_runnable": lambda *args, **kwargs: {},
    "dago_cli.deploy.verdict.run_checks": lambda *args, **kwargs: (
        CheckResult(_CHECK, (CheckAttempt(),)),
    ),
}


@contextlib.contextmanager
def repeatable(seed, turns, locks):
    rng = random.Random(f"inside {seed}")

    def urandom(size, real=os.urandom):
        """An import happens once in a process, so what it draws must not come from the seed."""
        files = (frame.f_code.co_filename for frame, _ in traceback.walk_stack(None))
        return real(size) if "<frozen importlib._bootstrap>" in files else rng.randbytes(size)

    def start(task, call):
        """A concurrent read happens either as early or as late as it could."""
        task._error, task.call, task.is_over = None, call, False
        if rng.random() < 0.7:
            finish(task)

    def finish(task):
        call, task.call = task.call, None
        if call:
            task._run(call)
            task.is_over = True

    def result(task):
        finish(task)
        turns.wait_until(lambda: task.is_over)
        if task._error:
            raise task._error
        return task._value

    def each_project(call, contexts, jobs):
        run = current.run

        def work(context):
            current.run, current.answered = run, -1
            return call(context)

        return turns.each(work, contexts)

    def save_pin(pins, pin, save=PinFile.save):
        """A killed process writes nothing more, though its other threads unwind here."""
        if not current.run.killed:
            save(pins, pin)

    def lock():
        return TurnLock(turns)

    threading = SimpleNamespace(Lock=lock, RLock=lock, Condition=lock)
    patches = {
        "os.urandom": urandom,
        "os.fsync": lambda descriptor: None,
        "dago_cli.deploy.many.each": each_project,
        "dago_cli.deploy.pins.PinFile.save": save_pin,
        "dago_cli.deploy.pins.pins_dir": lambda: current.run.home,
        "dago_cli.deploy.retries.sleep": lambda seconds: None,
        "dago_cli.http.calls.random": rng,
        "dago_cli.http.pace.sleep": lambda seconds: None,
        **{f"{module}.threading": threading for module in ("dago_cli.deploy.survey", *locks)},
    }
    with contextlib.ExitStack() as stack:
        stack.enter_context(mock.patch.multiple(Task, __init__=start, result=result))
        for name, value in (patches | SHORTCUTS | _CHECKS).items():
            stack.enter_context(mock.patch(name, value))
        yield
