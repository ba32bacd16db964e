"""Fanning changes out to open pages. A change is read and drawn once, however many are watching.

A page is sent JSON objects with any of these keys:

  reset    what it shows may be out of date; with `rows`, these replace the feed
  changed  the ids of calls that changed
  held     whether any of them now waits for a person
  rows     [[id, html]] for those of them that pass the page's filter
  panels   the live view's meters and charts, as HTML
  pending  how many calls wait for approval; sent every second, so silence means a lost connection
"""

import asyncio
import json
import logging
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from approvals.queue import pending_count
from dispatch import changes
from dispatch.models import Freeze
from dispatch.policy.endings import Status
from secondkey.dashboard import feed, panels
from secondkey.dashboard.charts import SPANS, USUAL_SPAN
from secondkey.dashboard.feed import Filter
from secondkey.dashboard.session_check import Pass, still_valid
from secondkey_common.threads import in_pool

# A lone change is sent at once. Those that follow are gathered, since each message costs every socket.
GATHER_SECONDS = 0.1
PULSE_SECONDS = 1
PANEL_SECONDS = 2
# Nudges can be lost, so now and then every page starts afresh.
RESET_SECONDS = 30
# Each span's charts may take one part in this many of the process's time.
PANEL_SHARE = 20
MOST_UNSENT = 200
# Close codes.
ACCESS_ENDED = 4403
TRY_AGAIN = 4503

logger = logging.getLogger(__name__)


@dataclass(eq=False)
class Watcher:
    held: Pass
    filter: Filter | None  # None on a page that has no feed
    span: str = USUAL_SPAN  # of its charts
    # Text to send, or a code to close with.
    outbox: asyncio.Queue[str | int] = field(default_factory=asyncio.Queue)
    reset_at: float = 0

    def post(self, item: str | int) -> None:
        if isinstance(item, str) and self.outbox.qsize() >= MOST_UNSENT:
            item = TRY_AGAIN  # it cannot keep up; reconnecting gives it the present
        if isinstance(item, int):
            while not self.outbox.empty():
                self.outbox.get_nowait()
        self.outbox.put_nowait(item)


class Hub:
    """One tenant's watchers in this process."""

    def __init__(self, tenant: str) -> None:
        self.tenant = tenant
        self.watchers: set[Watcher] = set()
        self.changed: dict[str, str] = {}  # each call's status
        self.freezes: set[int] = set()
        self.wake = asyncio.Event()
        self.task = asyncio.create_task(self.run())

    async def run(self) -> None:
        with changes.listening(self.hear):
            # Apart, so that a slow day's charts do not hold back the others.
            drawing = [self.repeat(partial(self.send_panels, span)) for span in SPANS]
            await asyncio.gather(self.repeat(self.send_calls), self.repeat(self.send_pulse), *drawing)

    async def repeat(self, step: Callable[[], Awaitable[float]]) -> None:
        """`step` says how long to rest."""
        while True:
            try:
                await asyncio.sleep(await step())
            except Exception:
                logger.exception("Live updates failed")
                for watcher in self.watchers:
                    watcher.post(TRY_AGAIN)
                await asyncio.sleep(PULSE_SECONDS)

    def hear(self, message: changes.Message) -> None:
        if message["type"] == "pool":
            panels.note_pool(message["worker"], message["pool"])
        if message.get("tenant") != self.tenant:
            return
        if message["type"] == "call":
            self.changed[message["call"]] = message["status"]
        else:
            self.reset_all()
        self.wake.set()

    def reset_all(self) -> None:
        for watcher in self.watchers:
            watcher.reset_at = 0

    async def send_calls(self) -> float:
        await self.wake.wait()
        self.wake.clear()
        held = not {Status.PENDING_APPROVAL, Status.UNKNOWN}.isdisjoint(self.changed.values())
        ids, self.changed = sorted(self.changed), {}
        now = time.monotonic()
        groups: dict[tuple[Filter | None, bool], list[Watcher]] = {}
        for watcher in self.watchers:
            reset = watcher.reset_at <= now or len(ids) > feed.LENGTH
            if reset:
                watcher.reset_at = now + RESET_SECONDS
            if reset or ids:
                groups.setdefault((watcher.filter, reset), []).append(watcher)
        for (wanted, reset), watchers in groups.items():
            message: dict[str, Any] = {"reset": True} if reset else {"changed": ids, "held": held}
            if wanted:
                message["rows"] = await in_pool(feed.rows, self.tenant, wanted, None if reset else ids)
            _post(watchers, message)
        return GATHER_SECONDS

    async def send_pulse(self) -> float:
        watchers = list(self.watchers)
        valid = await in_pool(still_valid, {watcher.held for watcher in watchers})
        for watcher in watchers:
            if watcher.held not in valid:
                watcher.post(ACCESS_ENDED)
        _post(list(self.watchers), {"pending": await in_pool(pending_count, self.tenant)})
        # Without Redis, a freeze from the command line reaches no listener.
        known, self.freezes = self.freezes, await in_pool(_freezes, self.tenant)
        if self.freezes != known:
            self.reset_all()
        self.wake.set()
        return PULSE_SECONDS

    async def send_panels(self, span: str) -> float:
        started = time.monotonic()
        if watchers := [watcher for watcher in self.watchers if watcher.filter and watcher.span == span]:
            _post(watchers, {"panels": await in_pool(panels.render, self.tenant, span)})
        return max(PANEL_SECONDS, (time.monotonic() - started) * PANEL_SHARE)


def _freezes(tenant: str) -> set[int]:
    return set(Freeze.objects.filter(tenant_id=tenant).values_list("id", flat=True))


def _post(watchers: list[Watcher], message: dict[str, Any]) -> None:
    text = json.dumps(message)
    for watcher in watchers:
        watcher.post(text)


_hubs: dict[str, Hub] = {}


@contextmanager
def joined(watcher: Watcher) -> Iterator[None]:
    tenant = watcher.held.tenant
    hub = _hubs[tenant] = _hubs.get(tenant) or Hub(tenant)
    hub.watchers.add(watcher)
    hub.wake.set()
    try:
        yield
    finally:
        hub.watchers.discard(watcher)
        if not hub.watchers:
            _hubs.pop(tenant).task.cancel()
