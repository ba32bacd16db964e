"""The cap on simultaneous sandboxes, and the queue in front of it."""

import threading
from collections import Counter, deque

from sandbox.errors import Busy


class Gate:
    """A free place goes to the waiting tenant that has the fewest, and among equals to each in turn."""

    def __init__(self, places: int, most_waiting: int) -> None:
        self.places = places
        self.most_waiting = most_waiting  # for each tenant, so that one cannot fill the queue for all
        self._lock = threading.Lock()
        self._running: Counter[str] = Counter()
        self._waiting: dict[str, deque[threading.Event]] = {}

    def enter(self, tenant: str, timeout: float) -> None:
        turn = threading.Event()
        with self._lock:
            if self._running.total() < self.places:
                self._running[tenant] += 1
                return
            if len(self._waiting.get(tenant, ())) >= self.most_waiting:
                raise Busy(f"{self.most_waiting} calls of this tenant are already waiting for a sandbox.")
            self._waiting.setdefault(tenant, deque()).append(turn)
        turn.wait(timeout)
        with self._lock:
            if not turn.is_set():
                self._waiting[tenant].remove(turn)
                if not self._waiting[tenant]:
                    del self._waiting[tenant]
                raise Busy(f"No sandbox came free in {timeout:g} seconds.")

    def leave(self, tenant: str) -> None:
        with self._lock:
            self._running -= Counter([tenant])
            if self._waiting:
                chosen = min(self._waiting, key=self._running.__getitem__)
                queue = self._waiting.pop(chosen)
                queue.popleft().set()
                self._running[chosen] += 1
                if queue:
                    self._waiting[chosen] = queue  # now last among equals

    def counts(self) -> tuple[dict[str, int], dict[str, int]]:
        """Running and waiting, by tenant."""
        with self._lock:
            return dict(self._running), {tenant: len(queue) for tenant, queue in self._waiting.items()}
