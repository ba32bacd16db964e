"""Where a call's time went, read from its events, and an axis on which long waits do not hide the work."""

from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from itertools import pairwise
from typing import Any

from approvals.history import Event
from audit.events import Kind

# Each phase's words and colour.
PHASES = {
    "policy": ("Policy", "strong"),
    "human": ("Human wait", "warn"),
    "queue": ("Queue", "faint"),
    "start": ("Sandbox start", "odd"),
    "inspect": ("Inspection", "info"),
    "tool": ("Tool", "good"),
}
# What a call is doing after an event that gave it this status. Preparing is split by the trace.
_DOING = {"queued": "preparing", "pending_approval": "human", "unknown": "human", "running": "tool"}
_IDLE_SHARE = 0.5  # of the working time: what all the shortened waits may take together
_LEAST_BREAK_SECONDS = 0.25


@dataclass(frozen=True)
class Span:
    phase: str
    start: float
    end: float


@dataclass(frozen=True)
class Bar:
    """A stretch of time, placed in percent of the width."""

    left: float
    width: float
    seconds: float
    label: str = ""
    tone: str = ""

    @property
    def middle(self) -> float:
        return round(self.left + self.width / 2, 2)


def spans_of(events: list[Event], now: datetime) -> list[Span]:
    marks = [each for each in events if each["kind"] == Kind.CALL_PROPOSED or "status" in each["payload"]]
    times = [datetime.fromisoformat(mark["at"]).timestamp() for mark in marks] + [now.timestamp()]
    spans: list[Span] = []
    for index, (start, end) in enumerate(pairwise(times)):
        doing = _DOING.get(marks[index]["payload"].get("status", "queued"))
        if doing == "preparing" and index == len(marks) - 1:
            spans.append(Span("queue", start, max(start, end)))
        elif doing == "preparing":
            # Its timings come with the next event that has a trace.
            traces = (mark["payload"]["trace"] for mark in marks[index + 1 :] if "trace" in mark["payload"])
            spans += _prepare(start, end, next(traces, {}))
        elif doing:
            spans.append(Span(doing, start, max(start, end)))
    return spans


def _prepare(start: float, end: float, trace: dict[str, Any]) -> Iterator[Span]:
    queue, prepare, inspect, for_sandbox = (
        trace.get(f"{name}_ms", 0) / 1000 for name in ("queue", "prepare", "inspect", "sandbox_queue")
    )
    # Preparing includes any wait for a place, and is no sandbox's start when the tool has none.
    starting = max(0, prepare - for_sandbox) if "isolation" in trace else 0
    timed = {"queue": queue + for_sandbox, "start": starting, "inspect": inspect}
    scale = min(1.0, max(0.0, end - start) / (sum(timed.values()) or 1))
    for phase, seconds in timed.items():
        if seconds:
            yield Span(phase, start, start + seconds * scale)
            start += seconds * scale
    yield Span("policy", start, max(start, end))


class Axis:
    """Time from left to right. A long stretch in which no machine works is shortened to a break."""

    def __init__(self, spans: list[Span]) -> None:
        self._times = sorted({moment for span in spans for moment in (span.start, span.end)})
        work = [span for span in spans if span.phase != "human"]
        stretches = list(pairwise(self._times))
        idle = {(a, b) for a, b in stretches if not any(span.start < b and a < span.end for span in work)}
        working = sum(b - a for a, b in stretches if (a, b) not in idle)
        long = {(a, b) for a, b in idle if b - a > _LEAST_BREAK_SECONDS}
        drawn = max(working, 0.001) * _IDLE_SHARE / max(len(long), 2)
        shortened = sorted((a, b) for a, b in long if b - a > drawn)
        self._places = [0.0]
        for stretch in stretches:
            self._places.append(
                self._places[-1] + (drawn if stretch in shortened else stretch[1] - stretch[0])
            )
        self.breaks = [self._bar(a, b) for a, b in shortened]

    def bars(self, spans: list[Span]) -> list[Bar]:
        return [self._bar(span.start, span.end, *PHASES[span.phase]) for span in spans]

    def _bar(self, start: float, end: float, label: str = "", tone: str = "") -> Bar:
        width = max(self._percent(end) - self._percent(start), 0.3)
        return Bar(
            round(min(self._percent(start), 100 - width), 2), round(width, 2), end - start, label, tone
        )

    def _percent(self, moment: float) -> float:
        return 100 * self._places[bisect_right(self._times, moment) - 1] / (self._places[-1] or 1)


def totals(spans: list[Span]) -> list[tuple[str, str, float]]:
    """For the legend: each phase's words, colour and seconds."""
    return [
        (*look, sum(span.end - span.start for span in spans if span.phase == phase))
        for phase, look in PHASES.items()
        if any(span.phase == phase for span in spans)
    ]
