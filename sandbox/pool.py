"""Sandboxes started ahead of need. One that has been taken never comes back."""

import logging
import threading
import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field

from sandbox.box import Box
from sandbox.errors import Unavailable
from sandbox.profile import Profile
from sandbox.rungs.ladder import Ladder

logger = logging.getLogger(__name__)

IN_USE_SECONDS = 900
MOST_PROFILES = 16
PAUSE_SECONDS = 5  # after a start has failed


@dataclass
class Shelf:
    ready: deque[Box] = field(default_factory=deque)
    starting: int = 0
    used: float = 0
    paused_until: float = 0


class Pool:
    def __init__(self, ladder: Ladder, size: int) -> None:
        self.ladder = ladder
        self.size = size
        self._lock = threading.Lock()
        self._shelves: dict[Profile, Shelf] = {}  # the least recently used comes first
        self._closed = False
        self._starters = ThreadPoolExecutor(2, thread_name_prefix="sandbox-starter")
        self._enders = ThreadPoolExecutor(4, thread_name_prefix="sandbox-ender")

    def take(self, profile: Profile) -> tuple[Box, bool]:
        """A sandbox that has run nothing, and whether it was warm."""
        while box := self._take_ready(profile):
            if box.usable and box.channel.is_quiet():
                return box, True
            self.discard(box)
        box = self.ladder.rung_for(profile).start(profile)
        with self._lock:  # only now, so that a profile which cannot start is not tried over and over
            if not self._closed:
                self._shelves.setdefault(profile, Shelf(used=time.monotonic()))
        return box, False

    def discard(self, box: Box) -> None:
        box.channel.close()
        try:
            self._enders.submit(box.destroy)
        except RuntimeError:  # the process is ending
            box.destroy()

    def refill(self) -> None:
        with self._lock, suppress(RuntimeError):
            for profile, shelf in self._shelves.items():
                while len(shelf.ready) + shelf.starting < self.size and time.monotonic() > shelf.paused_until:
                    self._starters.submit(self._stock, profile, shelf)
                    shelf.starting += 1

    def weed(self) -> None:
        """Drop profiles that have fallen out of use, and sandboxes that have died or have an old image."""
        with self._lock:
            shelves = list(self._shelves.items())
        for age, (profile, shelf) in enumerate(reversed(shelves)):
            unused = age >= MOST_PROFILES or time.monotonic() - shelf.used > IN_USE_SECONDS
            image = None
            with suppress(Unavailable):
                image = None if unused else self.ladder.rung_for(profile).image_for(profile)
            with self._lock:
                if unused:
                    self._shelves.pop(profile, None)
                bad = [
                    box
                    for box in shelf.ready
                    if not (box.image == image and box.usable and box.channel.is_quiet())
                ]
                shelf.ready = deque(box for box in shelf.ready if box not in bad)
            for box in bad:
                self.discard(box)

    def counts(self) -> tuple[int, int]:
        """Ready and starting."""
        with self._lock:
            shelves = self._shelves.values()
            return sum(len(shelf.ready) for shelf in shelves), sum(shelf.starting for shelf in shelves)

    def close(self) -> None:
        with self._lock:
            self._closed = True
            boxes = [box for shelf in self._shelves.values() for box in shelf.ready]
            self._shelves.clear()
        for box in boxes:
            self.discard(box)
        self._starters.shutdown(cancel_futures=True)
        self._enders.shutdown()

    def _take_ready(self, profile: Profile) -> Box | None:
        with self._lock:
            if profile not in self._shelves:
                return None
            shelf = self._shelves[profile] = self._shelves.pop(profile)
            shelf.used = time.monotonic()
            return shelf.ready.popleft() if shelf.ready else None

    def _stock(self, profile: Profile, shelf: Shelf) -> None:
        box = None
        try:
            box = self.ladder.rung_for(profile).start(profile)
            box.warm_up()
        except Exception as error:
            logger.warning(
                "A sandbox could not be started ahead: %s", error, exc_info=not isinstance(error, Unavailable)
            )
            shelf.paused_until = time.monotonic() + PAUSE_SECONDS
            if box:
                box.channel.close()
        with self._lock:
            shelf.starting -= 1
            if box and box.usable and self._shelves.get(profile) is shelf:
                shelf.ready.append(box)
                return
        if box:
            self.discard(box)
