"""A thread pool whose work can leave a sequel, to run on the same thread but outside the pool's limit.

So a call is stored, run and finished by one thread. The thread that rested last is used first, because its
caches, and the pages of its SQLite connection, are still warm.
"""

import logging
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from queue import SimpleQueue

Work = Callable[[], object]
logger = logging.getLogger(__name__)


class Pool:
    def __init__(self, limit: int, name: str) -> None:
        self._name, self._free = name, limit
        self._backlog: deque[Work] = deque()
        self._resting: list[SimpleQueue[Work]] = []
        self._awake = 0
        self._changed = threading.Condition()
        self._own = threading.local()

    def submit(self, work: Work) -> None:
        with self._changed:
            if self._free:
                self._wake(partial(self._within_limit, work))
                self._free -= 1
            else:
                self._backlog.append(work)

    def follow_with(self, sequel: Work) -> None:
        """Run it without queueing: next on this thread if that is working for the pool, or on another."""
        if getattr(self._own, "sequel", False) is None:
            self._own.sequel = sequel
        else:
            with self._changed:
                self._wake(sequel)

    def drain(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not self._awake)

    def _within_limit(self, work: Work | None) -> None:
        while work:
            self._own.sequel = None
            _run(work)
            sequel = self._own.__dict__.pop("sequel")
            with self._changed:
                work = self._backlog.popleft() if self._backlog else None
                self._free += work is None
                if sequel and work:
                    with suppress(RuntimeError):  # no thread can be started, so this one does both
                        self._wake(partial(self._within_limit, work))
                        work = None
            if sequel:
                _run(sequel)

    def _wake(self, work: Work) -> None:
        if not self._resting:
            inbox: SimpleQueue[Work] = SimpleQueue()
            threading.Thread(target=self._serve, args=[inbox], name=self._name, daemon=True).start()
            self._resting.append(inbox)
        self._awake += 1
        self._resting.pop().put(work)

    def _serve(self, inbox: SimpleQueue[Work]) -> None:
        while True:
            _run(inbox.get())
            with self._changed:
                self._resting.append(inbox)
                self._awake -= 1
                if not self._awake:
                    self._changed.notify_all()


def _run(work: Work) -> None:
    try:
        work()
    except BaseException:  # such as a panic in a Rust library, which must not cost the pool a thread
        logger.exception("A fault on a pool's thread")
