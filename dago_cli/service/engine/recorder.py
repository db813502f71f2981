"""From an attempt's frames to its transcript, its usage and its stream."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from dago_cli.core.prices import priced
from dago_cli.core.usage import Tokens, by_model
from dago_cli.service.engine.journal import RunJournal
from dago_cli.service.engine.streams import Packer
from dago_cli.service.store.database import as_text
from dago_cli.service.store.transcripts import Item, ItemKind
from dago_cli.wire import messages as wire
from dago_cli.wire.stream import Frame


class Recorder:
    """`known` holds the keys in the transcript, and `state` all that is not a message."""

    def __init__(self, journal: RunJournal, tell: Callable[[Frame], None] | None) -> None:
        self.begun = journal.run.frames > 0
        self.known: set[str] = set()
        self.interrupts: dict[str, Any] = {}
        self.state: dict[str, Any] | None = None
        self._journal, self._run, self._tell = journal, journal.run, tell
        self._packer = Packer()
        self._speaking: str | None = None  # the id of the message whose text is coming
        self._earlier = journal.run.usage  # of the attempts before this one
        self._calls: dict[str, Tokens] = {}  # by the id of the reply

    def take(self, name: str, data: Any) -> None:
        mode, _, namespace = name.partition("|")
        first_word = False
        if mode == "metadata":
            self.begun, data = True, {**data, "run_id": self._run.id, "attempt": self._run.attempt}
            for number, decision in enumerate((self._run.input or {}).get("decisions", ())):
                self._note(f"{self._run.id}:{number}", "decision", decision)
        elif mode == "values" and "messages" in data:
            self._take_state(data, nested=bool(namespace))
        elif name == "updates":
            self.interrupts |= {item["id"]: [item] for item in data.get(wire.INTERRUPT, ())}
        elif mode == "messages":
            self._count(*data)
            if name == mode and data[0].get("id") != self._speaking and data[0].get("content"):
                self._speaking, first_word = data[0].get("id"), wire.role_of(data[0]) == "ai"
        if self._tell:
            self._tell((name, data))
            return
        self._journal.batch.frames.append(self._packer.pack(name, data))
        self._journal.flush_soon(at_once=first_word)

    def _take_state(self, values: dict[str, Any], *, nested: bool) -> None:
        for message in values["messages"]:
            if (key := message.get("id")) and key not in self.known:
                self._note(key, "subagent" if nested else "message", message)
                self._run.steps += bool(message.get("response_metadata"))
        if not nested:
            self.state = {k: v for k, v in values.items() if k not in ("messages", wire.INTERRUPT)}

    def _count(self, piece: dict[str, Any], about: dict[str, Any]) -> None:
        """From the pieces, which also come for the summaries that the harness has written."""
        if tokens := wire.tokens_of_piece(piece, about):
            # A call's count can come in several pieces, and its price depends on the whole.
            reply = str(piece.get("id"))
            so_far = replace(self._calls.get(reply, Tokens(tokens.model)), cost=None)
            self._calls[reply] = priced(*by_model([so_far, tokens]))
            self._run.usage = by_model([*self._earlier, *self._calls.values()])

    def _note(self, key: str, kind: ItemKind, content: dict[str, Any]) -> None:
        self.known.add(key)
        self._journal.batch.items.append(Item(key, kind, content, self._run.id, as_text()))
        self._journal.flush_soon()
