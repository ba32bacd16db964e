"""The reference of the metrics, from their HELP text, and of a span's attributes."""

from docs.generate.markdown import code, page_of, table
from secondkey.operations.telemetry import metrics, spans, totals

LEAD = "[The guide](../guides/telemetry.md) says how to collect these."
METRICS = "`GET /metrics` gives these series."
LABELS = (
    f"A tenant's first {totals.MOST_TOOLS} tools to be called have a `tool` label of their own, and the rest "
    f"share `{totals.OTHER_TOOLS}`. Nothing that a model or a tool writes becomes a label."
)
SPANS = "Each call is one `execute_tool` span."
MEASURES = "These describe the call's last pass through the pipeline. Each is there only if it was measured."


def page():
    series = [
        (
            code(each.name + "_total" * (each.type == "counter")),
            each.type,
            code(*each._labelnames),
            each.documentation,
        )
        for each in metrics.families({}, workers=0)
    ]
    attributes = [(code(name), said) for name, said in spans.ATTRIBUTES.items()]
    measures = [(code(f"secondkey.{name}"), said) for name, said in spans.MEASURES.items()]
    return page_of(
        "Metrics and spans",
        LEAD,
        *("## Metrics", METRICS, table(("Series", "Type", "Labels", "Meaning"), series), LABELS),
        *("## Span attributes", SPANS, table(("Attribute", "Value"), attributes)),
        *(MEASURES, table(("Attribute", "Value"), measures)),
    )
