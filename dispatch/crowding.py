"""Sharing this process's threads, so that one slow tool or one busy tenant cannot take them all.

A call over its share holds no thread: its id waits here, and is sent again when a neighbour finishes.
"""

import threading
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

from django.conf import settings

from dispatch import queue
from dispatch.models import Call

Share = tuple[str, ...]

_lock = threading.Lock()
_working: Counter[Share] = Counter()
_waiting: defaultdict[Share, dict[str, None]] = defaultdict(dict)  # ids, in order of arrival


def has_room(call: Call) -> bool:
    return _working[()] < settings.WORKER_THREADS and _full_share(call) is None


def wait_for_room(call: Call) -> None:
    """For a call that found no room, and has given up its lease."""
    with _lock:
        if share := _full_share(call):
            _waiting[share][call.id] = None
            return
    queue.send(call.id)


@contextmanager
def seated(call: Call, *, regardless: bool) -> Iterator[bool]:
    """Whether the call has a seat for the length of the block."""
    shares = [(), *_shares(call)]
    with _lock:
        is_seated = regardless or _full_share(call) is None
        _working.update(shares if is_seated else ())
    try:
        yield is_seated
    finally:
        if is_seated:
            _leave(shares)


def _leave(shares: list[Share]) -> None:
    next_in_line = []
    with _lock:
        for share in shares:
            _working[share] -= 1
            # The last to leave calls everyone, so that nobody is left behind a call that never came back.
            line = _waiting.pop(share, {}) if not _working[share] else _first_of(_waiting.get(share))
            next_in_line += list(line)
            if not _working[share]:
                del _working[share]
    for call_id in next_in_line:
        queue.send(call_id)


def _first_of(line: dict[str, None] | None) -> dict[str, None]:
    if not line:
        return {}
    first = next(iter(line))
    return {first: line.pop(first)}


def _shares(call: Call) -> dict[Share, int]:
    threads = settings.WORKER_THREADS
    return {(call.tenant_id, call.tool): max(1, threads // 2), (call.tenant_id,): max(1, threads * 3 // 4)}


def _full_share(call: Call) -> Share | None:
    return next((share for share, most in _shares(call).items() if _working[share] >= most), None)
