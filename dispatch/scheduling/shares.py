"""Sharing this process's threads, so that no slow tool, slow host or busy tenant can take them all.

A call over its share holds no thread: its id waits here, and is sent again when a neighbour finishes.
"""

import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from django.conf import settings

from dispatch.catalog.in_force import Tool
from dispatch.models import Call
from dispatch.scheduling import leases, locks, queue

# A host may hold this many threads for each that its tenant has left, so several slow hosts still leave some.
HELD_FOR_EACH_FREE = 3


class _Line(NamedTuple):
    tenant: str
    host: str
    tool: str


_lock = threading.Lock()
_working: Counter[tuple[str, ...]] = Counter()  # by each prefix of a line
_waiting: defaultdict[_Line, dict[str, None]] = defaultdict(dict)  # ids, in order of arrival


def has_room(call: Call, tool: Tool) -> bool:
    return _working[()] < settings.WORKER_THREADS and _is_within_share(_line(call, tool))


def wait_for_room(call: Call, tool: Tool) -> None:
    """For a call that found no room, and has given up its lease."""
    line = _line(call, tool)
    with _lock:
        if not _is_within_share(line):
            _waiting[line][call.id] = None
            return
    queue.send(call.id)


def in_line() -> set[str]:
    """The calls that still have no room here. Each will be sent when there is some."""
    with _lock:
        return {id for line, ids in _waiting.items() if not _is_within_share(line) for id in ids}


@contextmanager
def slot(call: Call, tool: Tool, *, regardless: bool) -> Iterator[bool]:
    """Whether the call has a slot for the length of the block."""
    line = _line(call, tool)
    with _lock:
        if has_slot := regardless or _is_within_share(line):
            _working.update(_shares(line))
    try:
        yield has_slot
    finally:
        if has_slot:
            _leave(line)


def in_slots(
    call: Call, tool: Tool, slots: dict[str, int], step: Callable[[], None], *, regardless: bool = False
) -> None:
    """Take the step once the call has its share and these locks. Otherwise leave it waiting for them."""
    with slot(call, tool, regardless=regardless) as has_slot:
        if not has_slot:
            leases.give_up(call)
            wait_for_room(call, tool)
        elif locks.take_or_park(call, slots):
            step()


def _leave(left: _Line) -> None:
    next_in_line = []
    with _lock:
        for share in _shares(left):
            _working[share] -= 1
            if not _working[share]:
                del _working[share]
        lines = [line for line in _waiting if line.tenant == left.tenant and _is_within_share(line)]
        for line in sorted(lines, key=lambda line: (_working[line[:2]], _working[line])):
            ids = _waiting[line]
            # The last to leave calls everyone, so that nobody is left behind a call that never came back.
            is_last = not _working[line[:1]] or (line == left and not _working[line])
            for call_id in list(ids) if is_last else [next(iter(ids))]:
                next_in_line.append(call_id)
                del ids[call_id]
            if not ids:
                del _waiting[line]
    for call_id in next_in_line:
        queue.send(call_id)


def _line(call: Call, tool: Tool) -> _Line:
    return _Line(call.tenant_id, tool.kind.host or tool.name, tool.name)


def _shares(line: _Line) -> list[tuple[str, ...]]:
    return [line[:length] for length in range(len(line) + 1)]


def _is_within_share(line: _Line) -> bool:
    threads = settings.WORKER_THREADS
    free = max(1, threads * 3 // 4) - _working[line[:1]]
    return _working[line] < max(1, threads // 2) and _working[line[:2]] < HELD_FOR_EACH_FREE * free
