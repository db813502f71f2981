"""Running checks: many at once, within one cap for the whole process, and stopping them."""

from __future__ import annotations

import logging
import math
import os
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import zip_longest

from dago_cli.checks.model import Check
from dago_cli.checks.preflight import Substitute, grader_for
from dago_cli.checks.results import CheckAttempt, CheckResult, whole_run
from dago_cli.checks.tool_names import ToolNames
from dago_cli.core.agent import AgentSpec
from dago_cli.core.errors import DagoError, MissingExtraError
from dago_cli.core.runs import RunResult, ToolCall
from dago_cli.core.usage import total_tokens
from dago_cli.judging.grade import Grade, Grader
from dago_cli.judging.judge import Failure, bound_failures, not_judged, turn_failures, turn_notes
from dago_cli.ops.conversation import Conversation
from dago_cli.system.tasks import Task, each, within
from dago_cli.workspace.runs import Runs

TIMEOUT = 300.0
JOBS = 8
STOP_SECONDS = 1.0  # how long an interrupt waits for the workspace to end the runs
_FILES_FOR_A_RUN = 32  # its sockets, with room for what else the process holds

_log = logging.getLogger(__name__)
IsMocked = Callable[[ToolCall], bool]


def _cap() -> int:
    files = -1
    if sys.platform != "win32":  # mypy understands this only as a statement
        files = os.sysconf("SC_OPEN_MAX")
    return min(max(files // _FILES_FOR_A_RUN, 1), 64) if files > 0 else 64


_slots = threading.Semaphore(_cap())


@dataclass(frozen=True)
class Suite:
    """Checks, and the agent to run them on. `spec` has its tools, and the default grader.

    `substitutes` are for the checks, by name, that this agent cannot run.
    """

    runs: Runs
    agent_id: str
    spec: AgentSpec
    checks: Sequence[Check]
    substitutes: Mapping[str, Substitute] = field(default_factory=dict)

    @property
    def runnable(self) -> list[Check]:
        """The checks that can run. One with mocks is skipped, unless it has a draft."""
        return [c for c in self.checks if not c.has_mocks or self._can_mock(c)]

    def _can_mock(self, check: Check) -> bool:
        runs = self.runs_of(check)
        return not isinstance(runs, DagoError) and runs.can_mock()

    def runs_of(self, check: Check) -> Runs | DagoError:
        """Where the check runs, or why it cannot."""
        substitute = self.substitutes.get(check.name)
        return substitute.draft if substitute else self.runs


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    """The limits for running checks.

    Setting `stop` does what Ctrl-C does, for a caller on a thread that gets no signals.
    """

    timeout: float = TIMEOUT
    max_steps: int | None = None
    repeat: int = 1
    jobs: int = JOBS
    stop: threading.Event = field(default_factory=threading.Event)
    advance: Callable[[str], None] = lambda name: None  # told of each attempt that is over


class RunsStopped(KeyboardInterrupt):
    """The interrupt that `RunOptions.stop` causes."""


def run_checks(
    runs: Runs,
    agent_id: str,
    checks: Sequence[Check],
    *,
    spec: AgentSpec,
    substitutes: Mapping[str, Substitute] | None = None,
    stop: threading.Event | None = None,
) -> tuple[CheckResult, ...]:
    """Run each check once on one agent. See `run_suites`."""
    options = RunOptions(stop=stop or threading.Event())
    return run_suites([Suite(runs, agent_id, spec, checks, substitutes or {})], options)[0]


def run_suites(suites: Sequence[Suite], options: RunOptions) -> list[tuple[CheckResult, ...]]:
    """Run each check on test threads of its own. An interrupt stops the runs, and is raised.

    A run that fails is a failed check. An error is raised only if a check cannot be tried: the
    workspace gives no thread, or the `local` extra is missing.
    """
    runner = _Runner(options)
    all_prepared = list(map(_PreparedSuite, suites))
    queues = [
        [(prepared, check) for check in prepared.suite.runnable for _ in range(options.repeat)]
        for prepared in all_prepared
    ]
    # In turns, so that a slow minute or a cold start falls on all suites alike.
    work = [item for items in zip_longest(*queues) for item in items if item]
    attempts: dict[tuple[_PreparedSuite, str], list[CheckAttempt]] = {}
    for (prepared, check), attempt in zip(work, runner.run(work), strict=True):
        attempts.setdefault((prepared, check.name), []).append(attempt)
    return [
        tuple(
            CheckResult(c, tuple(attempts.get((prepared, c.name), ())))
            for c in prepared.suite.checks
        )
        for prepared in all_prepared
    ]


class _PreparedSuite:
    """What all attempts on one suite share."""

    def __init__(self, suite: Suite) -> None:
        self.suite = suite
        self.grader: Grader | None = None
        self._names = ToolNames(suite.spec)
        self._no_grader: list[Failure] = []
        try:
            if graded := next((check for check in suite.runnable if check.is_graded), None):
                self.grader = grader_for(graded, suite.spec, _log.debug)
        except DagoError as error:
            self._no_grader = [not_judged(error)]
        if any(c.max_seconds for c in suite.runnable):
            # This loads a local harness, which must not count as the agent's time.
            with suppress(DagoError):
                suite.runs.require_runnable(suite.spec)

    def obstacles(self, check: Check) -> tuple[Failure, ...]:
        """Why the check could not pass, whatever the agent did."""
        found = [Failure(" ".join(problem)) for problem in self._names.unknown_in(check)]
        if isinstance(runs := self.suite.runs_of(check), DagoError):
            found.append(not_judged(runs))
        return (*found, *(self._no_grader if check.is_graded else ()))

    def runs_for(self, check: Check) -> Runs:
        """The runs for one attempt at the check."""
        if isinstance(runs := self.suite.runs_of(check), DagoError):
            raise runs
        return runs.for_project(check.folder).with_mocks(check.mocks, only_mocks=check.only_mocks)


class _Stopped(Exception):
    pass


class _Runner:
    def __init__(self, options: RunOptions) -> None:
        self._options = options
        self._stopping = False
        self._going: set[Conversation] = set()

    def run(self, work: Sequence[tuple[_PreparedSuite, Check]]) -> list[CheckAttempt]:
        stop, over = self._options.stop, threading.Event()

        def run_all() -> list[CheckAttempt]:
            try:
                return each(lambda item: self._attempt(*item), work, jobs=self._options.jobs)
            finally:
                over.set()

        try:
            task = Task(run_all)
            while not (stop.is_set() or over.is_set()):
                over.wait(0.1)
            if stop.is_set():  # first, since the runs may be over because of it
                raise RunsStopped
            return task.result()
        except BaseException:
            self._stopping = True
            self._abandon_all()
            over.wait(0.5)
            self._abandon_all()  # those that were only about to start
            raise

    def _attempt(self, prepared: _PreparedSuite, check: Check) -> CheckAttempt:
        if obstacles := prepared.obstacles(check):
            attempt = CheckAttempt(failures=obstacles)
        else:
            with _slots:
                attempt = self._converse(prepared, check)
            if substitute := prepared.suite.substitutes.get(check.name):
                attempt = replace(attempt, notes=(substitute.note, *attempt.notes))
        self._options.advance(check.name)
        return attempt

    def _converse(self, prepared: _PreparedSuite, check: Check) -> CheckAttempt:
        self._require_going()
        runs = prepared.runs_for(check)
        talk = Conversation.start(
            runs, prepared.suite.agent_id, test=True, on_event=lambda event: self._require_going()
        )
        talk.max_steps = self._options.max_steps
        self._going.add(talk)
        try:
            self._require_going()
            return attempt_check(
                check, talk, runs.is_mocked, prepared.grader, self._options.timeout
            )
        except BaseException:
            _abandon(talk)
            raise
        finally:
            self._going.discard(talk)

    def _require_going(self) -> None:
        if self._stopping or self._options.stop.is_set():
            raise _Stopped

    def _abandon_all(self) -> None:
        going = list(self._going)
        with suppress(TimeoutError):
            within(STOP_SECONDS, lambda: each(_abandon, going, jobs=len(going)))


def _abandon(talk: Conversation) -> None:
    with suppress(DagoError):  # the error that led here is the one to report
        talk.abandon()


def attempt_check(
    check: Check, talk: Conversation, is_mocked: IsMocked, grader: Grader | None, timeout: float
) -> CheckAttempt:
    """Take the agent through one check, up to the first turn that fails.

    `timeout` is for the whole conversation.
    """
    turns: list[RunResult] = []
    said: list[str] = []
    failures: list[Failure] = []
    notes: list[str] = []
    grades: list[Grade] = []
    seconds = 0.0
    for number, turn in enumerate(check.turns, 1):
        started = time.monotonic()
        deadline = started + min(timeout, check.max_seconds or math.inf) - seconds
        talk.max_tokens = (check.max_tokens or math.inf) - total_tokens(whole_run(turns).usage)
        talk.hold_back(turn.never_calls)
        run = _work(talk, turn.prompt, is_mocked, deadline, notes)
        seconds += time.monotonic() - started
        turns.append(run)
        notes += [*turn_notes(turn, run), *_end_pause(talk, run)]
        failures += bound_failures(check, whole_run(turns), seconds)
        if not (failures and run.status == "timed_out"):  # the bound says why it was stopped
            failures += turn_failures(turn, run)
        if turn.rubric and grader and not failures:
            try:
                grade = grader.grade(turn.rubric, [*said, turn.prompt], whole_run(turns), timeout)
            except DagoError as error:
                failures.append(not_judged(error))
            else:
                grades.append(grade)
                if not grade.passed:
                    failures.append(Failure(f"The rubric is not met. {grade.reason}"))
        said += [turn.prompt, run.response]
        if failures:
            place = f"Turn {number}: " if len(check.turns) > 1 else ""
            failures = [failure._replace(text=place + failure.text) for failure in failures]
            break
    return CheckAttempt(
        tuple(turns), tuple(failures), tuple(dict.fromkeys(notes)), tuple(grades), seconds
    )


def _work(
    talk: Conversation, prompt: str, is_mocked: IsMocked, deadline: float, notes: list[str]
) -> RunResult:
    """One turn. A pause is approved only if every call that waits would go to a mock."""
    talk.timeout = _left(deadline)
    run = talk.say(prompt)
    while run.pending and all(map(is_mocked, run.pending)) and not run.error:
        notes += [f"The call to {call.name} was approved, as it is mocked." for call in run.pending]
        talk.timeout = _left(deadline)
        run = talk.decide(True)
    if isinstance(run.error, MissingExtraError):
        raise run.error
    return run


def _left(deadline: float) -> float:
    """The seconds left, rounded up so that the first turn's limit reads as it was given."""
    return max(math.ceil((deadline - time.monotonic()) * 10) / 10, 0.1)


def _end_pause(talk: Conversation, run: RunResult) -> list[str]:
    """Leave nothing that someone could approve later. Gives a note if that fails."""
    try:
        if run.status != "completed":
            talk.abandon()
    except DagoError as error:
        return [f"Thread {talk.thread_id} may still wait for an approval. {error.message}"]
    return []
