"""What is observed of a call on its way: its timings, and its W3C trace context.

A call's row carries its agent's traceparent, through Celery and any wait for votes.
"""

import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from dispatch.catalog.kind import Session
from dispatch.models import Call
from dispatch.signals import traceparent_wanted
from secondkey_common.threads import release_connection


@dataclass
class Trace:
    """What is observed on the way. It has no bearing on any decision."""

    timings: dict[str, float] = field(default_factory=dict)
    session: Session | None = None

    @contextmanager
    def timed(self, name: str) -> Iterator[None]:
        release_connection()
        started = time.perf_counter()
        try:
            yield
        finally:
            self.timings[name] = self.timings.get(name, 0) + (time.perf_counter() - started) * 1000


def onward(call: Call) -> str:
    """The traceparent that a call's tool is given."""
    return next((str(given) for _, given in traceparent_wanted.send(Call, call=call)), call.traceparent)


def make_up() -> str:
    """For a request that brought none. Its parent's id repeats the trace's, which marks it as made up."""
    trace_id = secrets.token_hex(16)
    return f"00-{trace_id}-{trace_id[:16]}-01"


def is_made_up(traceparent: str) -> bool:
    return traceparent[3:19] == traceparent[36:52]
