"""Sandboxes that a run keeps between its calls."""

import threading
import time
from collections.abc import Callable, Container, Hashable
from dataclasses import dataclass, field
from typing import NamedTuple

from sandbox.box import Box
from sandbox.errors import Busy, Unavailable


class Key(NamedTuple):
    run: str
    which: Hashable  # of the run's sandboxes


@dataclass(frozen=True)
class Resting:
    box: Box
    idle_seconds: float
    is_paused: bool = False  # its run waits for a person, which is not idleness
    since: float = field(default_factory=time.monotonic)

    @property
    def is_fit(self) -> bool:
        is_wanted = self.is_paused or time.monotonic() - self.since < self.idle_seconds
        return is_wanted and self.box.usable and not self.box.over_memory()


class Kept:
    def __init__(self, most: int, discard: Callable[[Box], None]) -> None:
        self.most = most
        self._discard = discard
        self._changed = threading.Condition()
        self._resting: dict[Key, Resting] = {}  # the longest at rest comes first
        self._lent: set[Key] = set()

    def __len__(self) -> int:
        return len(self._resting)

    def runs(self) -> set[str]:
        with self._changed:
            return {key.run for key in self._resting}

    def take(self, key: Key, timeout: float) -> Box | None:
        """Waits for the run's last call to let go. Must be followed by `give_back`, even after None."""
        with self._changed:
            if not self._changed.wait_for(lambda: key not in self._lent, timeout):
                raise Busy("Another call of this run is still using its sandbox.")
            self._lent.add(key)
            resting = self._resting.pop(key, None)
        if resting and not resting.is_fit:
            self._discard(resting.box)
            return None
        return self._switched(resting, is_paused=False) if resting else None

    def give_back(self, key: Key, box: Box | None, idle_seconds: float, *, is_paused: bool = False) -> None:
        with self._changed:
            self._lent.discard(key)
            if box:
                self._resting[key] = Resting(box, idle_seconds, is_paused)
            surplus = [self._resting.pop(self._cheapest()) for _ in range(len(self._resting) - self.most)]
            self._changed.notify_all()
        for resting in surplus:
            self._discard(resting.box)

    def pause_only(self, runs: Container[str]) -> None:
        """The others go on, and their idle time starts again."""
        with self._changed:
            keys = [key for key, resting in self._resting.items() if resting.is_paused != (key.run in runs)]
        for key in keys:
            with self._changed:
                if (resting := self._resting.pop(key, None)) is None:
                    continue
                self._lent.add(key)
            box = self._switched(resting, is_paused=key.run in runs)
            self.give_back(key, box, resting.idle_seconds, is_paused=key.run in runs)

    def weed(self, *, everything: bool = False) -> None:
        with self._changed:
            unfit = [key for key, resting in self._resting.items() if everything or not resting.is_fit]
            boxes = [self._resting.pop(key).box for key in unfit]
        for box in boxes:
            self._discard(box)

    def _cheapest(self) -> Key:
        """Waiting runs come last, but cannot take every place, or no other run could keep anything."""
        working = [key for key, resting in self._resting.items() if not resting.is_paused]
        if len(working) > self.most // 2:
            return working[0]
        return next(key for key, resting in self._resting.items() if resting.is_paused)

    def _switched(self, resting: Resting, *, is_paused: bool) -> Box | None:
        try:
            if resting.is_paused != is_paused:
                resting.box.set_waiting(is_paused)
        except Unavailable:
            self._discard(resting.box)
            return None
        return resting.box
