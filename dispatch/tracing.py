"""W3C trace context. A call's row carries its agent's traceparent, through Celery and any wait for votes."""

import secrets
from collections.abc import Callable

from dispatch.models import Call

# The traceparent that a call's tool is given. When spans are exported, telemetry names the call's own here.
onward: Callable[[Call], str] = lambda call: call.traceparent  # noqa: E731


def make_up() -> str:
    """For a request that brought none. Its parent's id repeats the trace's, which marks it as made up."""
    trace_id = secrets.token_hex(16)
    return f"00-{trace_id}-{trace_id[:16]}-01"


def is_made_up(traceparent: str) -> bool:
    return traceparent[3:19] == traceparent[36:52]
