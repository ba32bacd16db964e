from datetime import UTC, datetime

import pytest

from secondkey.dashboard.waterfall import Axis, Span, spans_of

pytestmark = pytest.mark.no_database


def at(seconds):
    return datetime.fromtimestamp(seconds, UTC)


def event(seconds, status, **trace):
    payload = {"status": status} | ({"trace": trace} if trace else {})
    return {"kind": "call.any", "at": at(seconds).isoformat(), "payload": payload}


def lengths(events, now=10_000):
    return [(span.phase, round(span.end - span.start, 3)) for span in spans_of(events, at(now))]


HELD_FOR_AN_HOUR = [
    event(0, "queued"),
    event(1, "pending_approval", queue_ms=100, inspect_ms=300, prepare_ms=500, isolation="container"),
    event(3601, "queued"),
    event(3602, "running"),
    event(3604, "succeeded", queue_ms=100, prepare_ms=600, sandbox_queue_ms=200, isolation="container"),
]


def test_each_phase_is_told_apart():
    assert lengths(HELD_FOR_AN_HOUR) == [
        *(("queue", 0.1), ("start", 0.5), ("inspect", 0.3), ("policy", 0.1), ("human", 3600)),
        *(("queue", 0.3), ("start", 0.4), ("policy", 0.3), ("tool", 2)),
    ]


def test_a_wait_that_goes_on_reaches_the_present():
    assert lengths(HELD_FOR_AN_HOUR[:2], now=61)[-1] == ("human", 60)


def test_a_call_that_no_worker_has_taken_is_in_the_queue():
    assert lengths(HELD_FOR_AN_HOUR[:1], now=5) == [("queue", 5)]


def test_timings_that_overrun_their_events_are_fitted_between_them():
    assert lengths([event(0, "queued"), event(1, "denied", queue_ms=3000, inspect_ms=1000)])[:2] == [
        *(("queue", 0.75), ("inspect", 0.25))
    ]


def test_a_long_wait_becomes_a_break_and_leaves_the_work_its_proportions():
    spans = spans_of(HELD_FOR_AN_HOUR, at(10_000))
    axis = Axis(spans)
    [gap], bars = axis.breaks, axis.bars(spans)
    assert (gap.seconds, gap.width) == (3600, 20)
    assert (bars[-1].width, bars[-1].left + bars[-1].width) == (40, 100)


def test_an_instant_is_still_visible():
    spans = [Span("policy", 1, 1)]
    assert Axis(spans).bars(spans)[0].width > 0
    assert Axis([]).breaks == []
