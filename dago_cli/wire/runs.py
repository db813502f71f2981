"""Runs on dago's own service: what a caller asks for, and the JSON of the events that follow."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from copy import copy
from dataclasses import dataclass, replace
from types import MappingProxyType
from typing import Any, NamedTuple, Self

from dago_cli.core.call_pattern import CallPattern
from dago_cli.core.documents import Json
from dago_cli.core.errors import WorkspaceError
from dago_cli.core.mocks import MockResult, Mocks, RealNames, is_mocked
from dago_cli.core.runs import (
    Answered,
    Called,
    Decision,
    Ended,
    Started,
    Stepped,
    Text,
    Thread,
    ToolCall,
    ToolFailed,
    Update,
    Waiting,
    pause_id,
)
from dago_cli.core.threads import Entry, RunRecord
from dago_cli.wire.values import dump, load
from dago_cli.workspace.runs import Answers, Runs, Stream

RUN_HEADER = "Dago-Run"  # names the run of a stream, so that it can be joined again

EVENT_TYPES: Mapping[str, type[Update | Ended]] = {
    "started": Started,
    "text": Text,
    "stepped": Stepped,
    "called": Called,
    "answered": Answered,
    "tool_failed": ToolFailed,
    "waiting": Waiting,
    "ended": Ended,
}
_NAMES = {kind: name for name, kind in EVENT_TYPES.items()}


@dataclass(frozen=True)
class MockAnswer:
    text: str
    failed: bool = False


@dataclass(frozen=True)
class ToolMock:
    """One result for all calls to a tool, or if they are `in_turn` one for each."""

    name: str
    results: tuple[MockAnswer, ...]
    in_turn: bool = False


@dataclass(frozen=True)
class Mocking:
    """The mocks of a thread that checks a candidate. With `only_mocks`, no other call is made."""

    tools: tuple[ToolMock, ...] = ()
    only_mocks: bool = False

    @classmethod
    def of(cls, mocks: Mocks, only_mocks: bool) -> Mocking:
        tools = (
            ToolMock(name, tuple(MockAnswer(*result) for result in mock), in_turn=True)
            if isinstance(mock, list)
            else ToolMock(name, (MockAnswer(*mock),))
            for name, mock in mocks.items()
        )
        return cls(tuple(tools), only_mocks)

    def mocks(self) -> Mocks:
        found: dict[str, MockResult | list[MockResult]] = {}
        for tool in self.tools:
            results = [MockResult(result.text, result.failed) for result in tool.results]
            found[tool.name] = results[0] if results and not tool.in_turn else results
        return found


class Image(NamedTuple):
    """A picture in a prompt. It has no URL, so that nobody can make the server fetch one."""

    mime_type: str
    base64: str


@dataclass(frozen=True, kw_only=True)
class RunRequest:
    """A run that someone asks for: on a prompt, on `decisions` about a pause, or as a `retry`.

    `decisions` has one for each call that waits at the pause `pause_id`, in their order.
    `agent_id`, if given, must be the thread's. The run ends at any of `never_calls`.
    """

    thread_id: str
    agent_id: str | None = None
    prompt: str = ""
    images: Sequence[Image] = ()
    pause_id: str | None = None
    decisions: Sequence[Decision] | None = None
    retry: bool = False
    max_steps: int | None = None
    traceparent: str | None = None  # the caller's header, as it came
    never_calls: Sequence[CallPattern] = ()


@dataclass(frozen=True, kw_only=True)
class Run(RunRecord):
    """A run, and the entries that it added to the transcript. `end` is None while it goes on."""

    thread_id: str
    agent_id: str
    entries: tuple[Entry, ...] = ()
    end: Ended | None = None
    pause_id: str | None = None  # of the pause at which it ended


def answering(thread: Thread, answers: Answers) -> RunRequest:
    """The request that gives these decisions, which are by interrupt id.

    It names the thread's pause only if they are meant for it, so that the service refuses others.
    """
    fits = {key: len(given) for key, given in answers.items()} == thread.waiting
    meant = answers.keys() <= thread.waiting.keys()
    decisions = [each for pause in thread.interrupts for each in answers[pause.id]] if fits else []
    return RunRequest(
        thread_id=thread.id, pause_id=thread.pause_id if meant else None, decisions=decisions
    )


def write_event(event: Update | Ended) -> Json:
    document = {"type": _NAMES[type(event)], **dump(event)}
    if isinstance(event, Ended):
        document["pause_id"] = pause_id(event.interrupts)
    return document


def read_event(document: Json) -> Update | Ended | None:
    """None for a type that a newer server has added."""
    kind: Any = EVENT_TYPES.get(document["type"])
    return load(kind, document) if kind else None


class Retelling:
    """Leaves out repeated text, for a reader that cannot take back what it has shown.

    When a reply is given up and made again, only what differs comes a second time.
    """

    def __init__(self) -> None:
        self._said = ""  # of the reply that is coming
        self._shown = ""  # of one that was given up, while the new one begins the same way

    def take(self, event: Update) -> Iterator[Update]:
        if isinstance(event, Started | Waiting):
            self._shown, self._said = self._shown or self._said, ""
        elif isinstance(event, Text):
            self._said = said = event.text if event.first else self._said + event.text
            if self._shown.startswith(said):
                return
            if self._shown:
                goes_on = said.startswith(self._shown)
                event = replace(event, text=said.removeprefix(self._shown), first=not goes_on)
                self._shown = ""
        elif isinstance(event, Stepped):
            if self._shown not in ("", self._said):  # it ends sooner than the one that was given up
                yield Text(self._said, first=True)
            self._shown = self._said = ""
        yield event


def for_a_person(events: Iterable[Update | Ended]) -> Iterator[Update | Ended]:
    """The events as a terminal needs them. A run that could not start raises why."""
    started, retelling = False, Retelling()
    for event in events:
        started |= isinstance(event, Started)
        if not isinstance(event, Ended):
            yield from retelling.take(event)
        elif event.error is not None and not started:
            raise WorkspaceError(event.error, hint=event.error_hint, code=event.error_code)
        else:
            yield event


class ServiceRuns(Runs):
    """The `Runs` protocol as requests. A subclass takes each to the service through its door."""

    _never_calls: Sequence[CallPattern] = ()
    _candidate: str | None = None
    _tools: RealNames = MappingProxyType({})
    _mocking: Mocking | None = None

    @abstractmethod
    def _events(self, request: RunRequest, timeout: float | None) -> Stream: ...

    def keeps_limits(self) -> bool:
        return True

    def can_hold_back(self) -> bool:
        return True

    def holding_back(self, calls: Sequence[CallPattern]) -> Self:
        runs = copy(self)
        runs._never_calls = calls
        return runs

    def on_candidate(self, revision: str, tools: RealNames) -> Self:
        runs = copy(self)
        runs._candidate, runs._tools = revision, tools
        return runs

    def can_mock(self) -> bool:
        return self._candidate is not None

    def with_mocks(self, mocks: Mocks, *, only_mocks: bool = False) -> Self:
        runs = copy(self)
        if self.can_mock() and (mocks or only_mocks):
            runs._mocking = Mocking.of(mocks, only_mocks)
        return runs

    def is_mocked(self, call: ToolCall) -> bool:
        return is_mocked(call.name, self._tools, self._mocking.mocks() if self._mocking else {})

    def send(
        self,
        thread_id: str,
        agent_id: str,
        prompt: str,
        *,
        timeout: float | None,
        max_steps: int | None = None,
    ) -> Stream:
        request = RunRequest(thread_id=thread_id, prompt=prompt)
        return self._run(request, agent_id, timeout, max_steps)

    def resume(
        self,
        thread_id: str,
        agent_id: str,
        answers: Answers,
        *,
        timeout: float | None,
        max_steps: int | None = None,
    ) -> Stream:
        request = answering(self.thread(thread_id), answers)
        yield from self._run(request, agent_id, timeout, max_steps)

    def can_retry(self) -> bool:
        return True

    def retry(
        self, thread_id: str, agent_id: str, *, timeout: float | None, max_steps: int | None = None
    ) -> Stream:
        return self._run(RunRequest(thread_id=thread_id, retry=True), agent_id, timeout, max_steps)

    def _run(
        self, request: RunRequest, agent_id: str, timeout: float | None, max_steps: int | None
    ) -> Stream:
        request = replace(
            request, agent_id=agent_id, max_steps=max_steps, never_calls=self._never_calls
        )
        with closing(self._events(request, timeout)) as events:
            yield from for_a_person(events)
