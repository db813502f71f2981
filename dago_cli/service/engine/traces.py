"""A run as one OpenTelemetry trace in the GenAI conventions, with names, ids and counts only.

The provider is not made the global one, because libraries would then add spans that quote errors.
"""

from __future__ import annotations

import hashlib
import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import datetime
from functools import cache
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.outputs import LLMResult
from langchain_core.tracers.context import register_configure_hook
from langgraph.errors import GraphBubbleUp
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import ReadableSpan, TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExportResult
from opentelemetry.sdk.trace.id_generator import RandomIdGenerator
from opentelemetry.trace import Span, SpanKind, StatusCode, set_span_in_context
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from dago_cli.runtime.meter import tokens_of_reply
from dago_cli.service.store.runs import RunRow
from dago_cli.version import __version__

# Python would print its warnings unasked, and they can quote the collector's URL and headers.
logging.getLogger("opentelemetry").addHandler(logging.NullHandler())

_NOT_TAKEN = "The collector in OTEL_EXPORTER_OTLP_ENDPOINT is away, or refused the spans."

_root_seed: ContextVar[bytes | None] = ContextVar("root_seed", default=None)
# LangChain adds the handler in this variable to each call that is made in its context.
_trace: ContextVar[RunTrace | None] = ContextVar("trace", default=None)
register_configure_hook(_trace, inheritable=True)


class _Ids(RandomIdGenerator):
    """A run's own span has ids that follow from the run's, and so the same on every replica."""

    def generate_trace_id(self) -> int:
        seed = _root_seed.get()
        return int.from_bytes(seed[:16]) if seed else super().generate_trace_id()

    def generate_span_id(self) -> int:
        seed = _root_seed.get()
        return int.from_bytes(seed[-8:]) if seed else super().generate_span_id()


class _Exporter(OTLPSpanExporter):
    """Tells of lost spans in the server's `log`, or else as a warning."""

    def __init__(self, log: Callable[..., None] | None) -> None:
        super().__init__()
        self._log = log

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        result = super().export(spans)
        if result is SpanExportResult.FAILURE and self._log:
            self._log("trace-failed", spans=len(spans), cause=_NOT_TAKEN)
        elif result is SpanExportResult.FAILURE:
            logging.getLogger(__name__).warning("A trace was lost. %s", _NOT_TAKEN)
        return result


@cache
def provider(log: Callable[..., None] | None) -> TracerProvider:
    """It exports on a thread of its own, and sends what is left when the process exits."""
    named = Resource({"service.name": "dago"}).merge(OTELResourceDetector().detect())
    made = TracerProvider(resource=Resource.create(named.attributes), id_generator=_Ids())
    made.add_span_processor(BatchSpanProcessor(_Exporter(log)))
    return made


class RunTrace(BaseCallbackHandler):
    """The spans of one attempt. Each opens the run's own span, and only the last one sends it."""

    run_inline = True

    def __init__(self, run: RunRow, log: Callable[..., None] | None) -> None:
        self._tracer = provider(log).get_tracer("dago", __version__)
        self._open: dict[UUID, Span] = {}
        self._enclosing: dict[UUID | None, Span] = {}  # by LangChain's id of what runs inside
        self._root = self._start_root(run)

    @contextmanager
    def recording(self) -> Iterator[None]:
        """For the tasks that are made within the block."""
        token = _trace.set(self)
        try:
            yield
        finally:
            _trace.reset(token)

    def finish(self, run: RunRow) -> None:
        """`run` is the row after the attempt."""
        for call_id in list(self._open):
            self._end(call_id, "cancelled")
        if run.ended_at is None:
            return
        self._root.set_attribute("dago.run.status", run.status)
        if run.status == "failed":
            _mark_failed(self._root, (run.error or {}).get("code") or "run_failed")
        self._root.end()

    def on_chain_start(self, *_: Any, run_id: UUID, **about: Any) -> None:
        self._enclosing[run_id] = self._enclosing.get(about.get("parent_run_id"), self._root)

    def on_chain_end(self, *_: Any, run_id: UUID, **about: Any) -> None:
        self._enclosing.pop(run_id, None)

    def on_chat_model_start(self, *_: Any, run_id: UUID, **about: Any) -> None:
        metadata = about.get("metadata") or {}
        model = metadata.get("ls_model_name", "")
        attributes = {
            "gen_ai.operation.name": "chat",
            "gen_ai.provider.name": metadata.get("ls_provider", ""),
            "gen_ai.request.model": model,
        }
        self._start(run_id, about, f"chat {model}", SpanKind.CLIENT, attributes)

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **about: Any) -> None:
        if tokens := tokens_of_reply(response):
            self._open[run_id].set_attribute("gen_ai.usage.input_tokens", tokens.input_tokens)
            self._open[run_id].set_attribute("gen_ai.usage.output_tokens", tokens.output_tokens)
        self._end(run_id, None)

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **about: Any) -> None:
        self._end(run_id, type(error).__name__)

    def on_tool_start(
        self, serialized: dict[str, Any], *_: Any, run_id: UUID, **about: Any
    ) -> None:
        name = serialized["name"]
        attributes = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": name}
        self._start(run_id, about, f"execute_tool {name}", SpanKind.INTERNAL, attributes)

    def on_tool_end(self, output: Any, *, run_id: UUID, **about: Any) -> None:
        self._end(run_id, "tool_error" if getattr(output, "status", None) == "error" else None)

    def on_tool_error(self, error: BaseException, *, run_id: UUID, **about: Any) -> None:
        is_pause = isinstance(error, GraphBubbleUp)
        self._end(run_id, None if is_pause else type(error).__name__)

    def _start_root(self, run: RunRow) -> Span:
        given = run.input or {}
        name = given["revision"]["document"].get("name", "")
        caller = {"traceparent": given.get("traceparent", "")}
        token = _root_seed.set(hashlib.sha256(run.id.encode()).digest())
        try:
            return self._tracer.start_span(
                f"invoke_agent {name}",
                TraceContextTextMapPropagator().extract(caller),
                start_time=int(datetime.fromisoformat(run.created_at).timestamp() * 1e9),
                attributes={
                    "gen_ai.operation.name": "invoke_agent",
                    "gen_ai.agent.id": run.agent_id,
                    "gen_ai.agent.name": name,
                    "gen_ai.agent.version": run.revision,
                    "gen_ai.conversation.id": run.thread_id,
                    "gen_ai.provider.name": run.model.partition(":")[0],
                    "dago.run.id": run.id,
                },
            )
        finally:
            _root_seed.reset(token)

    def _start(
        self,
        call_id: UUID,
        about: dict[str, Any],
        name: str,
        kind: SpanKind,
        attributes: dict[str, str],
    ) -> None:
        parent = self._enclosing.get(about.get("parent_run_id"), self._root)
        span = self._tracer.start_span(name, set_span_in_context(parent), kind, attributes)
        self._open[call_id] = self._enclosing[call_id] = span

    def _end(self, call_id: UUID, error_type: str | None) -> None:
        self._enclosing.pop(call_id, None)
        if span := self._open.pop(call_id, None):
            if error_type:
                _mark_failed(span, error_type)
            span.end()


def _mark_failed(span: Span, error_type: str) -> None:
    span.set_attribute("error.type", error_type)
    span.set_status(StatusCode.ERROR)
