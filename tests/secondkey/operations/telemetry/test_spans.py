"""Spans, from a real server to a collector."""

import os
import subprocess
import sys
from types import SimpleNamespace

import pytest

from secondkey.operations.telemetry import span_exporter
from secondkey.operations.telemetry.spans import ATTRIBUTES, MEASURES
from tests.support.clients import understood
from tests.support.collector import attributes_of, collector, spans_of
from tests.support.processes import Instance
from tests.support.shop import WatchedShop
from tests.support.upstream import scripted_upstream

pytestmark = pytest.mark.no_database

PARENT = "b7ad6b7169203331"
FETCH = 'def run(args, ctx):\n    ctx.http("GET", args["url"])\n    return ctx.trace_id\n'


def traced(agent, trace, tool, arguments, flags="01"):
    headers = {"traceparent": f"00-{trace * 32}-{PARENT}-{flags}"}
    body = {"tool": tool, "arguments": arguments, "on_behalf_of": "ada", "id": "toolu_1"}
    return understood(agent.post("/calls", body, headers=headers, wait=60))


@pytest.fixture(scope="module")
def told(tmp_path_factory):
    """What the collector and the upstream had heard, once the server had been stopped by a signal."""
    folder = tmp_path_factory.mktemp("spans")
    with collector() as spans, WatchedShop() as shop, scripted_upstream() as upstream:
        (folder / "fetch.py").write_text(FETCH)
        tools = {
            "fetch": {
                "effect": "read",
                "input": {"type": "object", "additionalProperties": True},
                "python": "fetch.py",
                "sandbox": {"isolation": "none", "egress": [upstream.host]},
            },
            "ping": {"effect": "read", "http": {"url": f"{upstream.url}/ping"}},
        }
        upstream.routes |= {"GET /fetch": (200, {}), "GET /ping": (200, {})}
        with Instance(folder, **spans.settings, OTEL_BSP_SCHEDULE_DELAY="600000") as instance:
            instance.guard(shop, tools=tools)
            instance.serve()
            agent = instance.agent
            fetched = traced(agent, "a", "fetch", {"url": f"{upstream.url}/fetch"})
            instance.reviewer.approve(
                held := traced(agent, "b", "refund_order", {"order": "ORDER-1", "cents": 5})
            )
            agent.outcome(held)
            traced(agent, "c", "what the model wrote", {})
            traced(agent, "d", "ping", {}, flags="00")
            agent.call("ping")
        heard = [seen.headers["traceparent"] for seen in upstream.seen]
        return SimpleNamespace(spans=spans_of(spans), heard=heard, fetched=fetched)


def trace_of(told, trace_id):
    """The call's span, and those under it."""
    spans = sorted(
        (each for each in told.spans if each.trace_id.hex() == trace_id),
        key=lambda each: each.start_time_unix_nano,
    )
    [call] = [each for each in spans if each.name.startswith("execute_tool")]
    return call, [each for each in spans if each.parent_span_id == call.span_id]


def test_the_agents_trace_goes_through_celery_and_the_sandbox_to_the_upstream(told):
    span, _ = trace_of(told, "a" * 32)
    assert (span.name, span.parent_span_id.hex(), span.status.code) == ("execute_tool fetch", PARENT, 0)
    assert (told.heard[0], told.fetched["content"]) == (f"00-{'a' * 32}-{span.span_id.hex()}-01", "a" * 32)
    expected = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": "fetch",
        "gen_ai.tool.call.id": "toolu_1",
        "secondkey.call_id": told.fetched["id"],
        "secondkey.isolation": "none",
    }
    assert expected.items() <= attributes_of(span).items()
    assert attributes_of(span).keys() <= {*ATTRIBUTES, *(f"secondkey.{name}" for name in MEASURES)}


def test_a_held_call_is_one_span_with_its_wait_under_it(told):
    span, phases = trace_of(told, "b" * 32)
    assert [each.name for each in phases] == ["decide", "wait for approval", "decide", "attempt"]
    assert (phases[0].start_time_unix_nano, phases[-1].end_time_unix_nano) == (
        span.start_time_unix_nano,
        span.end_time_unix_nano,
    )


def test_a_refused_call_is_an_error_and_an_invented_name_is_left_out(told):
    span, _ = trace_of(told, "c" * 32)
    assert (span.name, span.status.code) == ("execute_tool (unknown)", 2)
    assert attributes_of(span)["error.type"] == "unknown_tool"


def test_an_unsampled_trace_stays_unsampled(told):
    assert not [span for span in told.spans if span.trace_id.hex() == "d" * 32]
    assert (told.heard[1][3:35], told.heard[1][-2:]) == ("d" * 32, "00")


def test_a_call_with_no_traceparent_begins_a_trace(told):
    _, trace_id, parent, _ = told.heard[2].split("-")
    span, _ = trace_of(told, trace_id)
    assert (span.span_id.hex(), span.parent_span_id) == (parent, b"")


def test_what_is_off_is_not_imported():
    code = """
import sys
from secondkey.startup import set_up_django
set_up_django()
import secondkey.runtime.server, secondkey.urls
print([name for name in sys.modules if name.startswith(("opentelemetry", "prometheus"))])
"""
    env = {name: value for name, value in os.environ.items() if not name.startswith("OTEL_")}
    assert subprocess.check_output([sys.executable, "-c", code], env=env, text=True) == "[]\n"


@pytest.mark.parametrize(
    ("variables", "exporter"),
    [
        ({}, "none"),
        ({"EXPORTER_OTLP_TRACES_ENDPOINT": "http://127.0.0.1:1"}, "otlp"),
        ({"EXPORTER_OTLP_ENDPOINT": "http://127.0.0.1:1", "SDK_DISABLED": "TRUE"}, "none"),
        ({"EXPORTER_OTLP_ENDPOINT": "http://127.0.0.1:1", "TRACES_EXPORTER": "none"}, "none"),
        ({"TRACES_EXPORTER": "console"}, "console"),
        ({"TRACES_EXPORTER": "zipkin"}, None),
        ({"TRACES_EXPORTER": "otlp", "EXPORTER_OTLP_PROTOCOL": "grpc"}, None),
    ],
)
def test_the_standard_variables_choose_the_exporter(monkeypatch, caplog, variables, exporter):
    for name, value in variables.items():
        monkeypatch.setenv(f"OTEL_{name}", value)
    assert (span_exporter(), "must be" in caplog.text) == (exporter or "none", exporter is None)
