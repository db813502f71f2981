"""Keeping what an attempt reports: its transcript, its usage and its stream."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from dago_cli.core.documents import Json
from dago_cli.core.prices import priced
from dago_cli.core.runs import Started, Text, Update
from dago_cli.core.usage import Tokens, by_model
from dago_cli.runtime.reporter import Message, Report, Spent
from dago_cli.service.engine.journal import RunJournal
from dago_cli.service.store.database import as_text
from dago_cli.service.store.transcripts import Item, ItemKind
from dago_cli.wire.runs import write_event


class Recorder:
    """Adds each report to the attempt's journal. Events go to `tell` instead, if it is given.

    `begun` is whether this attempt or an earlier one has got as far as the thread.
    """

    def __init__(self, journal: RunJournal, tell: Callable[[Update], None] | None) -> None:
        self.begun = journal.run.frames > 0
        self._journal, self._run, self._tell = journal, journal.run, tell
        self._earlier = journal.run.usage  # of the attempts before this one
        self._calls: dict[str, Tokens] = {}  # by the id of the reply

    def take(self, report: Report) -> None:
        if isinstance(report, Message):
            self._note(report.id, "subagent" if report.of_subagent else "message", report.content)
            self._run.steps += bool(report.content.get("response_metadata"))
        elif isinstance(report, Spent):
            self._count(report)
        elif isinstance(report, Started):
            self.begun = True
            for number, decision in enumerate((self._run.input or {}).get("decisions", ())):
                self._note(f"{self._run.id}:{number}", "decision", decision)
            self._stream(Started(self._run.attempt))
        else:
            self._stream(report)

    def _stream(self, event: Update) -> None:
        if self._tell:
            self._tell(event)
            return
        self._journal.batch.frames.append(write_event(event))
        self._journal.flush_soon(at_once=isinstance(event, Text) and event.first)

    def _count(self, spent: Spent) -> None:
        """A call's count can come in several pieces, and its price depends on the whole."""
        so_far = replace(self._calls.get(spent.reply_id, Tokens(spent.tokens.model)), cost=None)
        self._calls[spent.reply_id] = priced(*by_model([so_far, spent.tokens]))
        self._run.usage = by_model([*self._earlier, *self._calls.values()])

    def _note(self, key: str, kind: ItemKind, content: Json) -> None:
        self._journal.batch.items.append(Item(key, kind, content, self._run.id, as_text()))
        self._journal.flush_soon()
