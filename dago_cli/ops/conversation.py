"""Talking to a deployed agent, one turn at a time."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from time import monotonic, sleep

from dago_cli.core import limits
from dago_cli.core.call_pattern import CallPattern
from dago_cli.core.errors import (
    DagoError,
    LimitError,
    RefusedError,
    RunPausedError,
    StepLimitError,
    TimeLimitError,
    UnfinishedReplyError,
    UnreachableError,
    UsageError,
)
from dago_cli.core.hints import suggest
from dago_cli.core.limits import DEFAULT_STEPS
from dago_cli.core.prices import priced
from dago_cli.core.runs import (
    DELEGATE,
    FAILED,
    NOT_SENT_TO_A_PAUSE,
    Answered,
    Called,
    Decision,
    Ended,
    Event,
    Interrupt,
    RunResult,
    RunStatus,
    Started,
    Stepped,
    Text,
    Thread,
    ToolCall,
    ToolFailed,
    Waiting,
    busy_error,
    kind_of,
)
from dago_cli.core.usage import Tokens, by_model, total_tokens
from dago_cli.workspace.base import Workspace
from dago_cli.workspace.runs import Answers, Runs, Stream

OnEvent = Callable[[Event], None]


def run_agent(
    workspace: Workspace,
    agent_id: str,
    prompt: str,
    *,
    thread_id: str | None = None,
    timeout: float | None = None,
    on_event: OnEvent | None = None,
    folder: Path | None = None,
) -> RunResult:
    """Send one prompt, on a new thread or the given one, and wait for the run to end.

    A run that needs approval comes back as `paused`; nothing is approved. A failure or the time
    limit raises, with the result so far in the error's `details`. A local run looks for provider
    keys from `folder`, by default the current one.
    """
    runs = workspace.runs.for_project(folder) if folder else workspace.runs
    if thread_id is None:
        talk = Conversation.start(runs, agent_id, timeout=timeout, on_event=on_event)
    else:
        talk = Conversation.join(runs, thread_id, agent_id, timeout=timeout, on_event=on_event)
    result = talk.say(prompt)
    if result.error:
        result.error.details |= result.as_json()
        if thread_id is None:
            talk.discard_if_refused(result.error)
        raise result.error
    return result


class Conversation:
    """One thread. Whatever becomes of a run is returned as its result, not raised.

    `timeout` bounds each stretch that the agent works, and so leaves out a person's time.
    `max_steps` bounds the model calls of one turn, and `max_tokens` what they read and write.
    """

    def __init__(
        self, runs: Runs, thread: Thread, timeout: float | None, on_event: OnEvent | None
    ) -> None:
        assert thread.agent_id is not None
        self.thread_id = thread.id
        self._agent_id = thread.agent_id
        self._runs = runs
        self.timeout = timeout
        self.max_steps: int | None = None
        self.max_tokens = math.inf
        self.working = False  # a turn has begun, and its end was not seen
        self._on_event = on_event or (lambda event: None)
        self._prompts = thread.turn.number if thread.turn else 0
        self._status = thread.status  # as it was last seen
        # A check that was cut short can pause after dago has left. Nobody meant that call.
        self._left_by_check = thread.test and thread.status != "idle"
        self._has_begun = False  # whether any run was seen to start
        self._response = ""
        self._messages = len(thread.turn.said) if thread.turn else 0  # begun in this turn
        self._said_before: list[str] = []
        self._calls: list[ToolCall] = []
        self._all_calls_seen = True
        self._server_errors: list[ToolFailed] = []
        self._outage: str | None = None
        self._usage: list[Tokens] = []

    @classmethod
    def start(
        cls,
        runs: Runs,
        agent_id: str,
        *,
        test: bool = False,
        timeout: float | None = None,
        on_event: OnEvent | None = None,
    ) -> Conversation:
        thread_id = runs.create_thread(agent_id, test=test)
        return cls(runs, Thread(id=thread_id, agent_id=agent_id, status="idle"), timeout, on_event)

    @classmethod
    def join(
        cls,
        runs: Runs,
        thread_id: str,
        agent_id: str | Callable[[], str],
        *,
        timeout: float | None = None,
        on_event: OnEvent | None = None,
    ) -> Conversation:
        """`agent_id` must be the thread's. A function is asked only if the thread has none."""
        thread = runs.thread(thread_id)
        wanted = (thread.agent_id or agent_id()) if callable(agent_id) else agent_id
        if thread.agent_id not in (None, wanted):
            raise UsageError(
                f"Thread {thread_id} belongs to agent {thread.agent_id}, not to {wanted}."
            )
        return cls(runs, replace(thread, agent_id=wanted), timeout, on_event)

    def hold_back(self, calls: Sequence[CallPattern]) -> None:
        """From now on a run ends at such a call, where the workspace can hold it back."""
        self._runs = self._runs.holding_back(calls)

    def say(self, prompt: str) -> RunResult:
        if self._status == "paused":
            return self._not_sent()
        if self._status == "running":
            # A service that queues the prompt would let it drop any pause that the run comes to.
            return self._failed(busy_error(self.thread_id))
        self._response, self._said_before, self._calls, self._all_calls_seen = "", [], [], True
        self._messages, self._server_errors, self._outage = 0, [], None
        self._usage = []
        self._prompts += 1
        result = self._follow(
            self._runs.send(
                self.thread_id,
                self._agent_id,
                prompt,
                timeout=self.timeout,
                max_steps=self._step_limit,
            )
        )
        if result.error and result.error.code not in FAILED:
            self._prompts -= 1  # it may never have arrived
        if result.error and result.error.code == "thread_paused":
            return self._not_sent()
        self._left_by_check = False
        return result

    def decide(self, decision: Decision, pause_id: str | None = None) -> RunResult:
        """Give one answer to every call that waits, provided that the pause is `pause_id`."""
        thread = self.paused_thread()
        if pause_id not in (None, thread.pause_id):
            raise self._another_pause()
        kind = kind_of(decision)
        if unfit := [c.name for i in thread.interrupts for c in i.calls if kind not in i.allows(c)]:
            error = RunPausedError(f"Nothing was sent, because {unfit[0]} does not take `{kind}`.")
            return replace(self._result("paused", thread.interrupts), error=error)
        return self._resume({key: [decision] * number for key, number in thread.waiting.items()})

    def answer(self, answers: Answers) -> RunResult:
        """Answer the calls that a result showed, provided that they are still the ones waiting."""
        shown = {interrupt.id for interrupt in self.paused_thread().interrupts}
        if shown and shown != answers.keys():
            raise self._another_pause()
        return self._resume(answers)

    @property
    def can_retry(self) -> bool:
        return self._runs.can_retry()

    def retry(self) -> RunResult:
        """Take the thread's failed run on from its last checkpoint, and repeat no call."""
        return self._follow(
            self._runs.retry(
                self.thread_id, self._agent_id, timeout=self.timeout, max_steps=self._step_limit
            )
        )

    def catch_up(self) -> RunResult:
        """Wait for whatever the thread is doing, and give its last turn."""
        try:
            return self._from_thread(self._deadline(), None)
        except DagoError as error:
            return self._failed(error)

    def abandon(self) -> None:
        """Stop the run where the workspace can, and end its pause. The thread stays usable."""
        self._runs.abandon(self.thread_id)
        self._status = "idle"

    def discard_if_refused(self, error: DagoError) -> None:
        """Delete a thread that was made for a run which never began, and take it out of `error`."""
        # After a lost connection or a timeout, the run may yet begin.
        may_begin = isinstance(error, UnreachableError) or error.code == TimeLimitError.code
        if self._has_begun or may_begin:
            return
        with suppress(DagoError):  # the refusal is the thing to report
            if self._runs.discard(self.thread_id):
                error.details["thread_id"] = None

    def paused_thread(self) -> Thread:
        """The thread as it is now. Raises unless it waits for an answer that dago can give."""
        # Checked first, because a harness takes decisions that nobody asked for as a new run.
        thread = self._runs.thread(self.thread_id)
        if thread.status != "paused":
            raise DagoError(
                f"Nothing on thread {thread.id} is waiting for approval: it is {thread.status}.",
                code="not_paused",
            )
        if not thread.waiting:
            raise RunPausedError(
                f"Thread {thread.id} is paused at calls that the workspace does not show.",
                hint="Answer in the workspace, or on the machine that saw the pause.",
            )
        if not all(thread.waiting.values()):
            reasons = " ".join(interrupt.message for interrupt in thread.interrupts)
            raise RunPausedError(f"Thread {thread.id} is not waiting for an approval. {reasons}")
        return thread

    def _not_sent(self) -> RunResult:
        return replace(self.catch_up(), error=RunPausedError(NOT_SENT_TO_A_PAUSE))

    def _another_pause(self) -> DagoError:
        return DagoError(
            f"Your answer was not sent. Thread {self.thread_id} waits at another pause than the "
            "one that you answered.",
            hint=f"To see what waits now, run:\n    {suggest('threads show', self.thread_id)}",
            code="not_paused",
        )

    def _resume(self, answers: Answers) -> RunResult:
        if self._left_by_check and any(True in given for given in answers.values()):
            raise RefusedError(
                f"Thread {self.thread_id} is a test, and approving would make its call for real.",
                hint=f"End it with `{suggest('threads cancel', self.thread_id, agent=None)}`.",
                code="test_thread",
            )
        left = None if (limit := self._step_limit) is None else max(limit - len(self._usage), 0)
        stream = self._runs.resume(
            self.thread_id, self._agent_id, answers, timeout=self.timeout, max_steps=left
        )
        return self._follow(stream, answering=True)

    def _follow(self, stream: Stream, *, answering: bool = False) -> RunResult:
        deadline, self.working = self._deadline(), True
        try:
            end = self._read(stream)
            if end.error is not None:
                raise _run_failed(end.error, end.error_code)
            if end.finished:
                return self._result("paused" if end.interrupts else "completed", end.interrupts)
            result = self._from_thread(deadline, end)
            if answering and end.why_dropped and result.status == "paused":
                # Asking again without a word would pass the old pause off as a new one.
                doubt = RunPausedError(f"{end.why_dropped} The answer may not have arrived.")
                return replace(result, error=doubt)
            return result
        except DagoError as error:
            return self._failed(error)

    def _read(self, stream: Stream) -> Ended:
        delegated = False
        with closing(stream):
            for event in stream:
                if isinstance(event, Ended):
                    self._response = event.response or self._response
                    self._all_calls_seen &= event.saw_subagents or not delegated
                    return event
                if isinstance(event, Started):
                    self._has_begun = True
                    continue
                if isinstance(event, Stepped):
                    self._count(event)
                    continue
                if isinstance(event, Answered):
                    self._note_result(event.call_id, event.text, failed=False)
                    continue
                if isinstance(event, Called):
                    delegated |= event.call.name == DELEGATE
                    if event.replayed and event.call in self._calls:
                        continue
                self._take(event)
        return Ended(finished=False)

    @property
    def _step_limit(self) -> int | None:
        if self.max_steps is None and not self._runs.keeps_limits():
            return DEFAULT_STEPS
        return self.max_steps

    def _count(self, step: Stepped) -> None:
        self._usage.append(priced(step.tokens))
        if self._step_limit is not None and len(self._usage) > self._step_limit:
            error = StepLimitError(f"The agent made more than {self._step_limit} model calls.")
        elif self.max_tokens < math.inf and total_tokens(self._usage) > self.max_tokens:
            error = StepLimitError("The agent used more tokens than it was allowed.")
        else:
            return
        with suppress(DagoError):  # the limit is the thing to report
            self.abandon()
        raise error

    def _take(self, event: Event) -> None:
        if isinstance(event, Text):
            if event.first and self._response:
                self._said_before.append(self._response)
            self._response = event.text if event.first else self._response + event.text
            self._messages += event.first
        elif isinstance(event, Called):
            self._calls.append(event.call)
        elif isinstance(event, ToolFailed) and event.is_server:
            self._server_errors.append(event)
        elif isinstance(event, ToolFailed):
            self._note_result(event.call_id or event.name, event.reason, failed=True)
        elif isinstance(event, Waiting):
            self._outage = event.reason
        self._on_event(event)

    def _note_result(self, id_or_name: str, text: str, *, failed: bool) -> None:
        """It belongs to the latest such call that has none yet, since a model may reuse an id."""
        for place, call in reversed(list(enumerate(self._calls))):
            if call.result is None and id_or_name in (call.id, call.name):
                self._calls[place] = replace(call, result=text, failed=failed)
                return

    def _from_thread(self, deadline: float, end: Ended | None) -> RunResult:
        """Learn from the thread what a stream did not tell. Nothing is sent again."""
        thread = self._settled(deadline, end)
        if thread.status == "failed":
            raise _run_failed(thread.error or "the workspace gives no reason", thread.error_code)
        turn = thread.turn
        if turn and (end is None or turn.number >= self._prompts):
            seen = {(call.id, call.name) for call in self._calls}
            for call in turn.calls:
                if (call.id, call.name) not in seen:
                    self._take(Called(call))
                elif call.id and call.result is not None:
                    self._note_result(call.id, call.result, failed=call.failed)
            for error in turn.server_errors:
                if error not in self._server_errors:
                    self._take(error)
            # After a broken stream, the messages between the last one shown and the reply too.
            for text in (
                turn.said[max(self._messages - bool(self._response), 0) : -1] if end else ()
            ):
                self._show_rest(text)
            self._show_rest(turn.response)
            self._all_calls_seen &= all(call.name != DELEGATE for call in turn.calls)
            if turn.number and turn.cut_short and thread.status != "paused":
                raise self._lost(end, "The run ended before the agent had replied.")
            if turn.unfinished:
                raise _run_failed(turn.unfinished.message, turn.unfinished.code)
        elif thread.status != "paused":
            unread = f"is {thread.status}, and the workspace does not show its messages"
            raise self._lost(end, f"The thread {'does not hold the prompt' if turn else unread}.")
        if thread.status != "paused":
            return self._result("completed", ())
        return self._result("paused", thread.interrupts or (end.interrupts if end else ()))

    def _show_rest(self, text: str) -> None:
        """Show a message, or what is left of it if the stream had begun it."""
        if text and text != self._response:
            begun = bool(self._response) and text.startswith(self._response)
            self._take(Text(text.removeprefix(self._response) if begun else text, first=not begun))

    def _settled(self, deadline: float, end: Ended | None) -> Thread:
        wait = 0.1
        while True:
            try:
                thread = self._runs.thread(self.thread_id)
            except DagoError as error:
                raise self._lost(end, f"Reading the thread failed: {error.message}") from error
            # Waiting is of no use where the reply could not be read afterwards.
            if thread.status != "running" or thread.turn is None:
                return thread
            if monotonic() >= deadline:
                raise TimeLimitError(f"The agent did not finish within {self.timeout:g} s.")
            sleep(max(0, min(wait, deadline - monotonic())))
            wait = min(wait * 2, 2)

    def _lost(self, end: Ended | None, reason: str) -> DagoError:
        if end is None:
            return DagoError(
                f"Thread {self.thread_id} cannot be shown. {reason}", code="unreadable_thread"
            )
        parts = (f"The stream of thread {self.thread_id} broke off.", end.why_dropped, reason)
        return DagoError(
            " ".join([*filter(None, parts), "Nothing was sent again."]), code="stream_lost"
        )

    def _deadline(self) -> float:
        return math.inf if self.timeout is None else monotonic() + self.timeout

    def _failed(self, error: DagoError) -> RunResult:
        status: RunStatus = "timed_out" if isinstance(error, TimeLimitError) else "failed"
        cut_off = error.code == UnfinishedReplyError.CUT_OFF
        return replace(self._result(status, ()), error=error, cut_off=cut_off)

    def _result(self, status: RunStatus, interrupts: tuple[Interrupt, ...]) -> RunResult:
        self._status, self.working = "paused" if status == "paused" else "idle", False
        return RunResult(
            thread_id=self.thread_id,
            status=status,
            response=self._response,
            tool_calls=(*self._calls, *_unseen(interrupts, self._calls)),
            interrupts=interrupts,
            all_calls_seen=self._all_calls_seen,
            server_errors=tuple(dict.fromkeys(map(str, self._server_errors))),
            outage=self._outage,
            usage=by_model(self._usage),
            said_before=tuple(self._said_before),
        )


def _unseen(interrupts: tuple[Interrupt, ...], calls: list[ToolCall]) -> list[ToolCall]:
    """The waiting calls that only the pause itself told of."""
    seen: list[tuple[str, Mapping[str, object]]] = [(call.name, call.args) for call in calls]
    return [c for each in interrupts for c in each.calls if (c.name, c.args) not in seen]


def _run_failed(reason: str, code: str) -> DagoError:
    if code == StepLimitError.code:
        return StepLimitError(reason)
    if code in limits.NAMES:
        return LimitError(reason, code=code)
    if code == "cancelled":
        return DagoError(reason, code=code)
    return DagoError(f"The run failed: {reason}", code=code)
