"""One `execute_tool` span for each call, under the agent's own.

A call may pass through several processes and wait for hours, so no process keeps its span open. The
span's id follows from the call's, and whichever process ends the call makes the span from its events.
"""

import hashlib
import os
from contextvars import ContextVar
from datetime import datetime
from importlib.metadata import version
from itertools import pairwise
from typing import Any

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, ConsoleSpanExporter
from opentelemetry.sdk.trace.id_generator import RandomIdGenerator
from opentelemetry.sdk.trace.sampling import Decision
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from audit.events import Kind
from audit.models import Event
from dispatch.calls import tracing
from dispatch.models import Call
from dispatch.policy.endings import Status
from dispatch.signals import traceparent_wanted
from secondkey.operations.telemetry.calls import facts_of, when_finished

# The child span that each of these events begins. The next one, or the call's end, ends it.
PHASES: dict[str, str] = {
    Kind.CALL_PROPOSED: "decide",
    Kind.CALL_HELD: "wait for approval",
    Kind.CALL_APPROVED: "decide",
    Kind.CALL_EDITED: "decide",
    Kind.CALL_OUTDATED: "decide",
    Kind.CALL_CONFLICTED: "decide",
    Kind.CALL_POSTPONED: "decide",
    Kind.CALL_STARTED: "attempt",
    Kind.CALL_RETRIED: "attempt",
}
ATTRIBUTES = {
    "gen_ai.operation.name": "Always `execute_tool`.",
    "gen_ai.tool.type": "Always `function`.",
    "gen_ai.tool.name": "The catalog's name, or `(unknown)` for a name that the model made up.",
    "gen_ai.tool.call.id": "The provider's id for the call, or else Secondkey's.",
    "error.type": "The error's code. A tool's own codes are all `tool_error`.",
    "secondkey.tenant": "The tenant.",
    "secondkey.call_id": "Secondkey's id for the call.",
    "secondkey.run_id": "The id of its run.",
    "secondkey.status": "The status that it ended with.",
    "secondkey.error_class": "The error's class.",
    "secondkey.attempts": "How many times the tool was tried.",
}
# Each becomes `secondkey.NAME`, if the last pass through the pipeline measured it.
MEASURES = {
    "queue_ms": "The wait for a thread.",
    "sandbox_queue_ms": "The wait for a free sandbox.",
    "inspect_ms": "The time to inspect the resource.",
    "start_ms": "The time to start the sandbox.",
    "run_ms": "The time to run the tool.",
    "backoff_ms": "The pauses between attempts.",
    "isolation": "The sandbox's isolation level.",
    "start": "How the sandbox started: `cold`, `warm`, `restored` or `kept`.",
}

_starting: ContextVar[Call | None] = ContextVar("starting", default=None)


class CallIds(RandomIdGenerator):
    """A call's span takes its ids from the call. The spans under it have random ones."""

    def generate_span_id(self) -> int:
        return int(span_id(call), 16) if (call := _starting.get()) else super().generate_span_id()

    def generate_trace_id(self) -> int:
        return int(call.traceparent[3:35], 16) if (call := _starting.get()) else super().generate_trace_id()


class Spans:
    """The provider is not made the global one, because libraries' spans record exceptions' messages."""

    def __init__(self, provider: TracerProvider) -> None:
        self._provider = provider
        self._tracer = provider.get_tracer("secondkey")

    def flush(self) -> None:
        self._provider.force_flush(5000)

    def onward(self, call: Call, **_: object) -> str:
        """The traceparent for the call's tool."""
        return f"00-{call.traceparent[3:35]}-{span_id(call)}-{self._is_sampled(call):02x}"

    def emit(self, call: Call, payload: dict[str, Any]) -> None:
        if not self._is_sampled(call):
            return
        facts = facts_of(call)
        events = Event.objects.filter(call_id=call.id, kind__in=[*PHASES, Kind.CALL_FINISHED])
        steps = list(events.order_by("id").values_list("kind", "at"))
        token = _starting.set(call)
        try:
            span = self._tracer.start_span(
                f"execute_tool {facts['tool']}",
                _parent(call),
                attributes=_attributes(call, facts, payload),
                start_time=_nanoseconds(steps[0][1]),
            )
        finally:
            _starting.reset(token)
        if call.status != Status.SUCCEEDED:
            span.set_status(trace.StatusCode.ERROR)
        within = trace.set_span_in_context(span, Context())
        for (kind, began), (_, ended) in pairwise(steps):
            if kind in PHASES:
                phase = self._tracer.start_span(PHASES[kind], within, start_time=_nanoseconds(began))
                phase.end(_nanoseconds(ended))
        span.end(_nanoseconds(steps[-1][1]))

    def _is_sampled(self, call: Call) -> bool:
        """Every standard sampler goes by the trace id and the parent, so all processes agree."""
        result = self._provider.sampler.should_sample(_parent(call), int(call.traceparent[3:35], 16), "")
        return result.decision is Decision.RECORD_AND_SAMPLE


def start(exporter: str) -> Spans:
    named = os.environ.get("OTEL_SERVICE_NAME") or "service.name=" in os.environ.get(
        "OTEL_RESOURCE_ATTRIBUTES", ""
    )
    service = {"service.version": version("secondkey"), **({} if named else {"service.name": "secondkey"})}
    provider = TracerProvider(resource=Resource.create(service), id_generator=CallIds())
    provider.add_span_processor(
        BatchSpanProcessor(ConsoleSpanExporter() if exporter == "console" else OTLPSpanExporter())
    )
    spans = Spans(provider)
    traceparent_wanted.connect(spans.onward, weak=False)
    when_finished(spans.emit, __name__)
    return spans


def span_id(call: Call) -> str:
    return hashlib.sha256(call.id.encode()).hexdigest()[:16]


def _parent(call: Call) -> Context:
    if tracing.is_made_up(call.traceparent):
        return Context()
    return TraceContextTextMapPropagator().extract({"traceparent": call.traceparent}, Context())


def _attributes(call: Call, facts: dict[str, Any], payload: dict[str, Any]) -> dict[str, Any]:
    measured = payload.get("trace") or {}
    own = {name: value for name, value in facts.items() if name not in ("tool", "trace_id", "error_code")}
    own |= {name: measured[name] for name in MEASURES if name in measured}
    return {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": facts["tool"],
        "gen_ai.tool.type": "function",
        "gen_ai.tool.call.id": call.provider_id or call.id,
        **({"error.type": facts["error_code"]} if "error_code" in facts else {}),
        **{f"secondkey.{name}": value for name, value in own.items()},
    }


def _nanoseconds(moment: datetime) -> int:
    return round(moment.timestamp() * 1_000_000) * 1000
