"""One worker's sandboxes: lending them to calls, and the upkeep between calls."""

import threading
import time
from collections.abc import Callable, Container, Hashable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import Any

from sandbox.box import Box
from sandbox.capacity import Gate
from sandbox.docker.engine import connect
from sandbox.errors import Unavailable
from sandbox.kept import Kept, Key
from sandbox.pool import Pool
from sandbox.profile import Profile, Settings
from sandbox.rungs.ladder import Ladder

SWEEP_SECONDS = 30
WEED_SECONDS = 3  # it asks the engine about the image of each profile
# Ending a container and starting the next would compete with the call's answer, so they let it go first.
ANSWER_SECONDS = 0.05


@dataclass(frozen=True)
class Keeping:
    """Asks for the sandbox to outlive the call."""

    run: str
    state: Hashable  # calls share a sandbox only if this is the same
    idle_seconds: float


@dataclass(frozen=True)
class Loan:
    box: Box
    start: str  # warm, cold, restored or kept
    queue_ms: float
    start_ms: float
    give_back: Callable[[], None]  # never blocks; to lose a kept sandbox, close its channel first


class Fleet:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.ladder = Ladder(settings)
        self.pool = Pool(self.ladder, settings.pool_size)
        self.gate = Gate(settings.most_running, settings.most_waiting)
        self.kept = Kept(settings.most_kept, self.pool.discard)
        self._lent: set[Box] = set()
        self._tending = threading.Lock()
        self._next_sweep = self._next_weeding = 0.0

    def borrow(self, profile: Profile, tenant: str, keeping: Keeping | None = None) -> Loan:
        asked, box, start = time.perf_counter(), None, "kept"
        with ExitStack() as undo:
            if keeping:
                box = self.kept.take(
                    Key(keeping.run, (tenant, profile, keeping.state)), self.settings.queue_seconds
                )
            undo.callback(lambda: self._put_away(box, (tenant, profile), keeping))
            self.gate.enter(tenant, self.settings.queue_seconds)
            undo.callback(self.gate.leave, tenant)
            admitted = time.perf_counter()
            if not box:
                box, warm = self.pool.take(profile)
                start = "warm" if warm else box.started
            self._lent.add(box)
            queue_ms, start_ms = (admitted - asked) * 1000, (time.perf_counter() - admitted) * 1000
            return Loan(box, start, queue_ms, start_ms, undo.pop_all().close)

    def _put_away(self, box: Box | None, owner: tuple[str, Profile], keeping: Keeping | None) -> None:
        kept = box if keeping and box and box.usable else None
        if kept:
            self._lent.discard(kept)
        if keeping:
            self.kept.give_back(Key(keeping.run, (*owner, keeping.state)), kept, keeping.idle_seconds)
        if box and not kept:
            later = threading.Timer(ANSWER_SECONDS, self._replace, [box])
            later.daemon = True
            later.start()

    def _replace(self, box: Box) -> None:
        self._end(box)
        self.pool.refill()

    def _end(self, box: Box) -> None:
        with suppress(KeyError):  # by whichever comes first, its call or `close`
            self._lent.remove(box)
            self.pool.discard(box)

    def tick(self, waiting: Container[str] = ()) -> None:
        """`waiting`: the runs that wait for a person. Returns at once, because an engine may hang."""
        if not self._tending.locked():
            threading.Thread(target=self.tend, args=[waiting], name="sandbox-upkeep", daemon=True).start()

    def tend(self, waiting: Container[str] = ()) -> None:
        with self._tending:
            self.kept.pause_only(waiting)
            self.kept.weed()
            if time.monotonic() > self._next_weeding:
                self._next_weeding = time.monotonic() + WEED_SECONDS
                self.pool.weed()
            self.pool.refill()
            if self.ladder.reaper.has_strays or time.monotonic() > self._next_sweep:
                self._next_sweep = time.monotonic() + SWEEP_SECONDS
                self._sweep()

    def snapshot(self, tenant: str | None = None) -> dict[str, Any]:
        """With a tenant, `running` and `waiting` count only its calls."""
        ready, starting = self.pool.counts()
        running, waiting = (
            sum(count for name, count in counts.items() if tenant in (None, name))
            for counts in self.gate.counts()
        )
        pool = {"ready": ready, "starting": starting, "kept": len(self.kept)}
        queue = {"running": running, "limit": self.gate.places, "waiting": waiting}
        return {"pool": pool, "queue": {**queue, "most_waiting": self.gate.most_waiting}}

    def close(self) -> None:
        for box in list(self._lent):
            self._end(box)
        self.kept.weed(everything=True)
        self.pool.close()
        if self.ladder.reaper.has_strays:
            self._sweep()

    def _sweep(self) -> None:
        with suppress(Unavailable):  # there may be no engine at all
            self.ladder.reaper.sweep(connect(self.settings.start_seconds))
