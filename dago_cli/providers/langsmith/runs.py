"""The `Runs` protocol on LangSmith."""

from __future__ import annotations

import json
import logging
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from dago_cli.config.paths import data_dir
from dago_cli.core.documents import Json, objects, section
from dago_cli.core.errors import NotFoundError, UnsupportedError, WorkspaceError
from dago_cli.core.files import digest_json
from dago_cli.core.runs import NOT_SENT_TO_A_PAUSE, Ended, Interrupt, Thread, ThreadStatus, pause_id
from dago_cli.core.urls import segment
from dago_cli.providers.langsmith.cancel import cancel_tasks
from dago_cli.providers.langsmith.receiver import Receiver
from dago_cli.providers.langsmith.session import Session
from dago_cli.providers.langsmith.stream import no_answer, read_stream
from dago_cli.system.disk import write_atomic
from dago_cli.system.versioned import DamagedError, NewerFormatError, versioned
from dago_cli.wire import messages as wire
from dago_cli.workspace.runs import Answers, Runs, Stream

# LangGraph's words for a thread's status, and dago's.
STATUSES: Mapping[str, ThreadStatus] = {
    "busy": "running",
    "interrupted": "paused",
    "error": "failed",
    "idle": "idle",
}
WIRE_STATUSES = {ours: theirs for theirs, ours in STATUSES.items()}

_NOTE_VERSION = 1

_log = logging.getLogger(__name__)


class RemoteRuns(Runs):
    def __init__(self, session: Session) -> None:
        self._session = session
        self._new: set[str] = set()  # threads that were made here and have had no prompt
        self._hidden: set[str] = set()  # threads whose pause the workspace does not show

    def create_thread(self, agent_id: str, *, test: bool = False) -> str:
        # Retried, since a new agent gives 502 for a moment and a spare empty thread does no harm.
        body = {"agent_id": agent_id, "options": {"test_run": test}}
        created = self._session.request("POST", "/threads", body=body, idempotent=True)
        if not (isinstance(created, dict) and isinstance(created.get("id"), str)):
            raise WorkspaceError("The workspace made a thread but did not give its id.")
        self._new.add(created["id"])
        return str(created["id"])

    def document(self, thread_id: str) -> Mapping[str, Any]:
        try:
            document = self._session.request("GET", f"/threads/{segment(thread_id)}")
        except NotFoundError as cause:
            raise NotFoundError(f"The workspace has no thread {thread_id}.", status=404) from cause
        if not isinstance(document, dict):
            raise WorkspaceError(f"The workspace's answer for thread {thread_id} is not a thread.")
        return document if "values" in document else {**document, **self._state(thread_id)}

    def thread(self, thread_id: str) -> Thread:
        thread = read_thread(thread_id, self.document(thread_id))
        if thread.status == "paused" and not thread.waiting:
            self._hidden.add(thread_id)
            noted_pause, waiting = self._note(thread_id).read()
            return replace(thread, noted_pause=noted_pause, waiting=waiting)
        return thread

    def send(
        self,
        thread_id: str,
        agent_id: str,
        prompt: str,
        *,
        timeout: float | None,
        max_steps: int | None = None,
    ) -> Stream:
        # LangSmith would take the prompt and drop the waiting calls.
        unsure = thread_id not in self._new
        self._new.discard(thread_id)
        if unsure and self.thread(thread_id).status == "paused":
            raise WorkspaceError(NOT_SENT_TO_A_PAUSE, status=409, code="thread_paused")
        run = {"agent_id": agent_id, "input": {"messages": [{"role": "user", "content": prompt}]}}
        yield from self._stream(thread_id, run, timeout)

    def resume(
        self,
        thread_id: str,
        agent_id: str,
        answers: Answers,
        *,
        timeout: float | None,
        max_steps: int | None = None,
    ) -> Stream:
        resume = wire.write_answers(answers)
        run: dict[str, Any] = {"agent_id": agent_id}
        # The documented form has no id. Subagents that pause side by side cannot do without, and
        # nor can a pause that is known only from a note, which may be out of date.
        if len(resume) == 1 and thread_id not in self._hidden:
            _, resume = resume.popitem()
        return self._stream(thread_id, run | {"command": {"resume": resume}}, timeout)

    def abandon(self, thread_id: str) -> None:
        try:
            path = f"/threads/{segment(thread_id)}/resolve-interrupt"
            self._session.request("POST", path, idempotent=True)
        except WorkspaceError as error:
            if error.status != 409:  # it is not paused
                raise
            self._try_to_stop(thread_id)
        self._note(thread_id).forget()

    def _try_to_stop(self, thread_id: str) -> None:
        if not self._session.is_fleet:
            return
        thread = self.thread(thread_id)
        if thread.status == "running" and thread.agent_id:
            with suppress(UnsupportedError):
                cancel_tasks(self._session, thread.agent_id, thread_id)

    def _state(self, thread_id: str) -> Mapping[str, Any]:
        """A thread's state by a search, since the deepagents API otherwise gives only a status."""
        try:
            found = self._session.request("POST", "/threads/search", body={"ids": [thread_id]})
        except WorkspaceError as error:
            _log.debug("The thread search failed: %s", error.message)
            return {}
        for item in objects(found):
            if thread_id in (item.get("thread_id"), item.get("id")):
                keys = ("status", "values", "interrupts", "error", "metadata")
                return {key: item[key] for key in keys if key in item}
        return {}

    def _stream(self, thread_id: str, run: Mapping[str, Any], timeout: float | None) -> Stream:
        receiver = Receiver(self._session, thread_id, run)
        try:
            frames = receiver.frames.read(timeout)
            for event in read_stream(frames, resumed="command" in run):
                if isinstance(event, Ended) and event.interrupts:
                    self._note(thread_id).write(event.interrupts)
                elif isinstance(event, Ended) and event.finished:
                    self._note(thread_id).forget()
                yield event
        finally:
            receiver.leave()

    def _note(self, thread_id: str) -> PauseNote:
        return PauseNote(self._session.target.endpoint, thread_id)


def read_status(document: Json) -> ThreadStatus:
    """A thread's status. One that is missing or unknown counts as idle."""
    return STATUSES.get(str(document.get("status")).lower(), "idle")


def read_thread(thread_id: str, document: Json) -> Thread:
    status, turn = read_status(document), None
    if isinstance(values := document.get("values"), dict):
        messages = objects(values.get("messages"))
        turn = wire.last_turn(messages)
        if said := [m for m in messages[wire.turn_start(messages) :] if wire.role_of(m) == "ai"]:
            turn = replace(turn, unfinished=no_answer(said[-1]))
    interrupts = wire.read_interrupts(document.get("interrupts")) if status == "paused" else ()
    return Thread(
        id=thread_id,
        agent_id=str(document.get("agent_id") or "") or None,
        status=status,
        turn=turn,
        interrupts=interrupts,
        waiting={interrupt.id: len(interrupt.calls) for interrupt in interrupts},
        error=wire.error_text(document["error"]) if document.get("error") else None,
        error_code=wire.error_code(document.get("error")),
        test=section(document, "metadata").get("is_test_run") is True,
    )


class PauseNote:
    """This machine's note of a thread's pause, for servers that will not show it again.

    It holds the pause's id and the number of calls in each interrupt, and nothing of the calls.
    """

    def __init__(self, endpoint: str, thread_id: str) -> None:
        self.path = data_dir() / "pauses" / f"{digest_json([endpoint, thread_id])[:32]}.json"

    def read(self) -> tuple[str | None, dict[str, int]]:
        try:
            with versioned(self.path, _NOTE_VERSION) as note:
                waiting = {key: int(number) for key, number in note["waiting"].items()}
                # A note from before pauses had ids gets one from its interrupts alone.
                return note.get("pause_id") or pause_id(map(Interrupt, waiting)), waiting
        except (OSError, DamagedError):
            return None, {}
        except NewerFormatError as error:
            raise WorkspaceError(error.message, hint=error.hint) from None

    def write(self, interrupts: Sequence[Interrupt]) -> None:
        waiting = {each.id: len(each.calls) for each in interrupts}
        note = {
            "schema_version": _NOTE_VERSION,
            "pause_id": pause_id(interrupts),
            "waiting": waiting,
        }
        try:
            write_atomic(self.path, json.dumps(note).encode() + b"\n", private=True)
        except OSError as error:
            _log.debug("Could not note the pause: %s", error)

    def forget(self) -> None:
        with suppress(OSError):
            self.path.unlink()
