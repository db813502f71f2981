"""Running checks: many at once, within one cap for the whole process, and stopping them."""

from __future__ import annotations

import logging
import os
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from dago_cli.checks.attempt import attempt_check
from dago_cli.checks.grade import Grader
from dago_cli.checks.model import Check
from dago_cli.checks.names import ToolNames
from dago_cli.checks.results import Attempt, CheckResult
from dago_cli.core.agent import AgentSpec
from dago_cli.core.errors import DagoError
from dago_cli.ops.talk import Conversation
from dago_cli.system.tasks import Task, each, within
from dago_cli.workspace.runs import Runs

TIMEOUT = 300.0
JOBS = 8
_FILES_FOR_A_RUN = 32  # its sockets and its database, with room for what else the process holds

_log = logging.getLogger(__name__)


def _cap() -> int:
    files = -1 if sys.platform == "win32" else os.sysconf("SC_OPEN_MAX")
    return min(max(files // _FILES_FOR_A_RUN, 1), 64) if files > 0 else 64


_slots = threading.Semaphore(_cap())


@dataclass(frozen=True)
class Suite:
    """Checks, and the agent to run them on. `spec` is what that agent holds."""

    runs: Runs
    agent_id: str
    spec: AgentSpec
    checks: Sequence[Check]


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    """Setting `stop` does what Ctrl-C does, for a caller on a thread that gets no signals."""

    timeout: float = TIMEOUT
    max_steps: int | None = None
    repeat: int = 1
    jobs: int = JOBS
    stop: threading.Event = field(default_factory=threading.Event)
    advance: Callable[[str], None] = lambda name: None  # told of each attempt that is over


def run_checks(
    runs: Runs,
    agent_id: str,
    checks: Sequence[Check],
    *,
    spec: AgentSpec,
    stop: threading.Event | None = None,
) -> tuple[CheckResult, ...]:
    """Run each check once on one agent. See `run_suites`."""
    options = RunOptions(stop=stop or threading.Event())
    return run_suites([Suite(runs, agent_id, spec, checks)], options)[0]


def run_suites(suites: Sequence[Suite], options: RunOptions) -> list[tuple[CheckResult, ...]]:
    """Run each check on test threads of its own. An interrupt stops the runs, and is raised.

    A run that fails is a failed check. An error is raised only if a check cannot be tried: the
    workspace gives no thread, a rubric has no grader, or the `local` extra is missing.
    """
    runner = _Runner(options)
    benches = list(map(_Bench, suites))
    work = [
        (bench, check)
        for bench in benches
        for check in bench.suite.checks
        if not check.needs_draft
        for _ in range(options.repeat)
    ]
    attempts: dict[tuple[_Bench, str], list[Attempt]] = {}
    for (bench, check), attempt in zip(work, runner.run(work), strict=True):
        attempts.setdefault((bench, check.name), []).append(attempt)
    return [
        tuple(CheckResult(c, tuple(attempts.get((bench, c.name), ()))) for c in bench.suite.checks)
        for bench in benches
    ]


class _Bench:
    """What all attempts on one suite share."""

    def __init__(self, suite: Suite) -> None:
        self.suite = suite
        self.names = ToolNames(suite.spec)
        graded = next((c for c in suite.checks if c.is_graded and not c.needs_draft), None)
        self.grader = Grader(graded, suite.spec, _log.debug) if graded else None


class _Stopped(Exception):
    pass


class _Runner:
    def __init__(self, options: RunOptions) -> None:
        self._options = options
        self._stopping = False
        self._going: set[Conversation] = set()

    def run(self, work: Sequence[tuple[_Bench, Check]]) -> list[Attempt]:
        over = threading.Event()

        def run_all() -> list[Attempt]:
            try:
                return each(lambda item: self._attempt(*item), work, jobs=self._options.jobs)
            finally:
                over.set()

        try:
            task = Task(run_all)
            while not over.wait(0.1):
                if self._options.stop.is_set():
                    raise KeyboardInterrupt
            return task.result()
        except BaseException:
            self._stopping = True
            self._abandon_all()
            over.wait(0.5)
            self._abandon_all()  # those that were only about to start
            raise

    def _attempt(self, bench: _Bench, check: Check) -> Attempt:
        if unknown := tuple(map(" ".join, bench.names.unknown_in(check))):
            attempt = Attempt(failures=unknown)
        else:
            with _slots:
                attempt = self._converse(bench, check)
        self._options.advance(check.name)
        return attempt

    def _converse(self, bench: _Bench, check: Check) -> Attempt:
        self._require_going()
        suite, options = bench.suite, self._options
        talk = Conversation.start(
            suite.runs.for_project(check.folder),
            suite.agent_id,
            test=True,
            on_event=lambda event: self._require_going(),
        )
        talk.max_steps = options.max_steps
        self._going.add(talk)
        try:
            self._require_going()
            attempt = attempt_check(check, talk, lambda call: False, bench.grader, options.timeout)
        except BaseException:
            _abandon(talk)
            raise
        finally:
            self._going.discard(talk)
        return attempt

    def _require_going(self) -> None:
        if self._stopping:
            raise _Stopped

    def _abandon_all(self) -> None:
        going = list(self._going)
        with suppress(TimeoutError):
            within(1, lambda: each(_abandon, going, jobs=len(going)))


def _abandon(talk: Conversation) -> None:
    with suppress(DagoError):  # the error that led here is the one to report
        talk.abandon()
