"""Spans, metrics and logs. None holds a secret or a payload, and what is off is not even imported."""

import logging
import os
from collections.abc import Callable
from functools import cache

from secondkey.operations.telemetry import logs

EXPORTERS = ("otlp", "console", "none")
VARIABLES = {
    "OTEL_EXPORTER_OTLP_ENDPOINT": (
        "Turns spans on, and says where to send them. They are sent as OTLP over HTTP with protobuf (port "
        "4318). Any other protocol logs an error and sends nothing."
    ),
    "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": "The same, for traces alone.",
    "OTEL_TRACES_EXPORTER": "`otlp`, `console` or `none`. By default it is `otlp` if an endpoint is set.",
    "OTEL_SDK_DISABLED": "`true` turns spans off.",
    "OTEL_SERVICE_NAME": "The service's name, by default `secondkey`.",
}
DESCRIPTION = """
Set these on every `serve` and `worker` process. Without an endpoint or exporter, the OpenTelemetry SDK is not
loaded. See [the guide](../guides/telemetry.md#traces).

The SDK also reads `OTEL_TRACES_SAMPLER`, `OTEL_RESOURCE_ATTRIBUTES`, `OTEL_BSP_*` and the other
`OTEL_EXPORTER_OTLP_*` variables, as usual.
"""


@cache
def start() -> Callable[[], object]:
    """Turn on what the environment asks for. Returns a function that sends the spans not yet sent."""
    logs.catch_strays()
    if logging.getLogger(logs.CALLS).isEnabledFor(logging.INFO):
        from secondkey.operations.telemetry import calls

        calls.log_endings()
    if (exporter := span_exporter()) == "none":
        return lambda: None
    from secondkey.operations.telemetry import spans

    return spans.start(exporter).flush


def flush() -> None:
    """For a process that is about to end by a signal, which skips the SDK's own handler."""
    start()()


def span_exporter() -> str:
    """The specification's default is `otlp`. Here it is that only once an endpoint is named."""
    if _variable("OTEL_SDK_DISABLED") == "true":
        return "none"
    endpoint = _variable("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "OTEL_EXPORTER_OTLP_ENDPOINT")
    exporter = _variable("OTEL_TRACES_EXPORTER") or ("otlp" if endpoint else "none")
    protocol = _variable("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "OTEL_EXPORTER_OTLP_PROTOCOL")
    if exporter not in EXPORTERS:
        fault = f"OTEL_TRACES_EXPORTER must be one of {', '.join(EXPORTERS)}, not {exporter!r}"
    elif exporter == "otlp" and protocol not in ("", "http/protobuf"):
        fault = f"OTEL_EXPORTER_OTLP_PROTOCOL must be http/protobuf, not {protocol!r}"
    else:
        return exporter
    # Platforms set these for every program, so one that does not suit must not stop the gateway.
    logging.getLogger(__name__).error("No spans will be sent: %s.", fault)
    return "none"


def _variable(*names: str) -> str:
    """The first that is set."""
    return next(filter(None, (os.environ.get(name, "").strip().lower() for name in names)), "")
