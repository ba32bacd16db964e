"""An OTLP collector on loopback."""

from contextlib import contextmanager

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.support.upstream import scripted_upstream


@contextmanager
def collector():
    """A scripted upstream, with `settings` that point an exporter at it."""
    with scripted_upstream() as server:
        server.routes["POST /v1/traces"] = (200, b"", {"Content-Type": "application/x-protobuf"})
        server.settings = {"OTEL_EXPORTER_OTLP_ENDPOINT": server.url, "NO_PROXY": "127.0.0.1"}
        yield server


def spans_of(server):
    requests = [ExportTraceServiceRequest.FromString(seen.body) for seen in server.seen]
    resources = [each for request in requests for each in request.resource_spans]
    return [span for each in resources for scope in each.scope_spans for span in scope.spans]


def attributes_of(span):
    return {each.key: getattr(each.value, each.value.WhichOneof("value")) for each in span.attributes}
