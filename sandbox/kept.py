"""Sandboxes that a run keeps between its calls."""

import threading
import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass

from sandbox.box import Box
from sandbox.errors import Busy


@dataclass(frozen=True)
class Resting:
    box: Box
    until: float


class Kept:
    def __init__(self, most: int, discard: Callable[[Box], None]) -> None:
        self.most = most
        self._discard = discard
        self._changed = threading.Condition()
        self._resting: dict[Hashable, Resting] = {}  # the longest at rest comes first
        self._lent: set[Hashable] = set()

    def __len__(self) -> int:
        return len(self._resting)

    def take(self, key: Hashable, timeout: float) -> Box | None:
        """Waits for the run's last call to let go. Must be followed by `give_back`, even after None."""
        with self._changed:
            if not self._changed.wait_for(lambda: key not in self._lent, timeout):
                raise Busy("Another call of this run is still using its sandbox.")
            self._lent.add(key)
            resting = self._resting.pop(key, None)
        if resting and not _is_fit(resting):
            self._discard(resting.box)
            return None
        return resting.box if resting else None

    def give_back(self, key: Hashable, box: Box | None, idle_seconds: float) -> None:
        with self._changed:
            self._lent.discard(key)
            if box:
                self._resting[key] = Resting(box, time.monotonic() + idle_seconds)
            surplus = [self._resting.pop(each) for each in list(self._resting)[: -self.most or None]]
            self._changed.notify_all()
        for resting in surplus:
            self._discard(resting.box)

    def weed(self, *, everything: bool = False) -> None:
        with self._changed:
            unfit = [key for key, resting in self._resting.items() if everything or not _is_fit(resting)]
            boxes = [self._resting.pop(key).box for key in unfit]
        for box in boxes:
            self._discard(box)


def _is_fit(resting: Resting) -> bool:
    return resting.box.usable and time.monotonic() < resting.until and not resting.box.over_memory()
