"""A run's events as those of a streamed response."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Iterator, Sequence
from contextlib import aclosing
from itertools import count

from dago_cli.core.documents import Json
from dago_cli.core.errors import NotFoundError
from dago_cli.core.runs import Answered, Called, Stepped, Text, ToolCall, ToolFailed, Update
from dago_cli.server.protocols.openai import output
from dago_cli.server.protocols.openai.errors import run_error
from dago_cli.server.protocols.openai.streams import HEARTBEAT, data_line, progress
from dago_cli.service.applications.calls import Calls, Outcome
from dago_cli.service.engine.streams import Heartbeat


async def response_lines(
    calls: Calls, start: Outcome, after: int = -1
) -> AsyncGenerator[bytes, None]:
    """The events whose numbers are above `after`.

    The translation always starts from the run's first event, so every reader gets the same numbers.
    """
    translation, numbers = _Translation(start), count()

    def lines(events: Iterator[Json]) -> bytes:
        return b"".join(
            f"event: {event['type']}\n".encode() + data_line({**event, "sequence_number": number})
            for event, number in zip(events, numbers, strict=False)
            if number > after
        )

    unsent = lines(translation.begin())  # with the first news, so that leaving is always noticed
    try:
        async with aclosing(progress(calls, start.run.id)) as news:
            async for item in news:
                if isinstance(item, Heartbeat):
                    unsent += HEARTBEAT
                elif isinstance(item, Outcome):
                    # The run's events have expired. Only a new reader can be given other ones.
                    if not translation.has_events and after < 2:
                        unsent += lines(translation.retell(item))
                    elif not translation.has_events:
                        numbers = count(after + 1)
                    unsent += lines(translation.end(item))
                else:
                    unsent += lines(translation.take(item))
                if unsent:
                    yield unsent
                    unsent = b""
    except NotFoundError as error:  # its thread was deleted
        yield data_line({"type": "error", **run_error(start.run.id, error)})


class _Translation:
    """A message stays open until the next item begins, since the last one cites the run's files."""

    def __init__(self, start: Outcome) -> None:
        self.has_events = False
        self._start, self._items = start, output.Items(start)
        self._index = -1  # of the latest item
        self._message: Json | None = None
        self._pieces: list[str] = []
        self._is_whole = False
        self._calls: dict[str | None, ToolCall] = {}

    def begin(self) -> Iterator[Json]:
        for kind in ("response.created", "response.in_progress"):
            yield {"type": kind, "response": output.opening(self._start)}

    def take(self, event: Update) -> Iterator[Json]:
        self.has_events = True
        match event:
            case Text():
                yield from self._text(event)
            case Stepped():
                self._is_whole = True
            case Called(call):
                self._calls[call.id] = call
            case Answered(call_id, text) if call_id in self._calls:
                yield from self._whole(self._items.call(self._calls[call_id], text, failed=False))
            case ToolFailed(_, reason, call_id) if call_id and call_id in self._calls:
                yield from self._whole(self._items.call(self._calls[call_id], reason, failed=True))

    def retell(self, outcome: Outcome) -> Iterator[Json]:
        """The items as the transcript has them."""
        for entry in outcome.run.entries:
            if entry.is_own_reply:
                yield from self._text(Text(entry.text, first=True))
                self._is_whole = True
            elif entry.kind == "result" and entry.call:
                item = self._items.call(entry.call, entry.text, failed=entry.failed)
                yield from self._whole(item)

    def end(self, outcome: Outcome) -> Iterator[Json]:
        assert outcome.run.end
        if outcome.run.end.error is not None and self._index < 0:
            # Vercel's SDK repeats a request that fails before any item, though tools may have run.
            yield from self._whole(self._items.message([], "incomplete"))
        yield from self._close_message(output.citations(outcome))
        for item in self._items.approvals(outcome.run.end):
            yield from self._whole(item)
        kind = "response.completed" if outcome.run.end.error is None else "response.failed"
        yield {"type": kind, "response": output.response(outcome)}

    def _text(self, event: Text) -> Iterator[Json]:
        if event.first:
            yield from self._close_message()
        if not event.text:
            return
        if self._message is None:
            self._message = self._items.message([], "in_progress")
            self._pieces, self._is_whole = [], False
            yield self._added(self._message)
            yield self._of_part("content_part.added", part=output.text_part(""))
        self._pieces.append(event.text)
        yield self._of_part("output_text.delta", delta=event.text, logprobs=[])

    def _close_message(self, annotations: Sequence[Json] = ()) -> Iterator[Json]:
        if self._message is None:
            return
        part = output.text_part("".join(self._pieces), annotations)
        for n, each in enumerate(annotations):
            yield self._of_part("output_text.annotation.added", annotation=each, annotation_index=n)
        yield self._of_part("output_text.done", text=part["text"], logprobs=[])
        yield self._of_part("content_part.done", part=part)
        status = "completed" if self._is_whole else "incomplete"
        yield self._done({**self._message, "status": status, "content": [part]})
        self._message = None

    def _whole(self, item: Json) -> Iterator[Json]:
        yield from self._close_message()
        yield self._added(item)
        yield self._done(item)

    def _added(self, item: Json) -> Json:
        self._index += 1
        return {"type": "response.output_item.added", "output_index": self._index, "item": item}

    def _done(self, item: Json) -> Json:
        return {"type": "response.output_item.done", "output_index": self._index, "item": item}

    def _of_part(self, kind: str, **more: object) -> Json:
        assert self._message
        place = {"item_id": self._message["id"], "output_index": self._index, "content_index": 0}
        return {"type": f"response.{kind}", **place, **more}
