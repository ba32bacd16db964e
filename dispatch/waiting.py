"""Long polls that hold no thread and no connection: each is an event, set by a nudge or a slow poll."""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

from accounts.models import AgentKey
from audit.errors import Unauthenticated
from dispatch import changes
from dispatch.access import calls_of
from dispatch.answers import is_claimable
from dispatch.envelope import Caller
from dispatch.intake import Accepted
from dispatch.models import Call, Status
from dispatch.threads import in_pool

# After waiting this long, a request's key is checked again before it is answered.
QUICK_SECONDS = 0.25
POLL_SECONDS = 2
POLL_BATCH = 500
logger = logging.getLogger(__name__)

Calls = dict[str, Call]


@dataclass(eq=False)
class _Watch:
    changed: asyncio.Event = field(default_factory=asyncio.Event)
    seen: dict[str, tuple[str, str]] = field(default_factory=dict)


_watches: defaultdict[str, set[_Watch]] = defaultdict(set)
_releasing = False


def are_done(calls: Calls) -> bool:
    """Nothing more will happen to them, unless the agent itself claims one."""
    return not any(call.is_open for call in calls.values()) or any(map(is_claimable, calls.values()))


def are_done_or_held(calls: Calls) -> bool:
    held = {call.id for call in calls.values() if call.status == Status.PENDING_APPROVAL}
    for call in sorted(calls.values(), key=lambda call: call.id):  # a call is made after those it waits for
        if call.status == Status.QUEUED and not held.isdisjoint(call.after):
            failed_before = any(
                must and not calls[id].is_open and calls[id].status != Status.SUCCEEDED
                for id, must in call.after.items()
                if id in calls
            )
            if not failed_before:
                held.add(call.id)
    return are_done({id: call for id, call in calls.items() if id not in held})


async def wait_for_new(
    caller: Caller, accepted: Accepted, until: Callable[[Calls], bool], seconds: float
) -> Call:
    """A call that this process advanced to its end is answered from memory."""
    call, ends_at = accepted.call, time.monotonic() + seconds
    if accepted.progress and seconds:
        with suppress(TimeoutError):
            async with asyncio.timeout(min(seconds, QUICK_SECONDS)):
                advanced = await asyncio.wrap_future(accepted.progress)
                call = advanced or call
    if not seconds or until({call.id: call}):
        return call
    return (await wait_for(caller, [call.id], until, ends_at - time.monotonic()))[call.id]


async def wait_for(caller: Caller, ids: list[str], until: Callable[[Calls], bool], seconds: float) -> Calls:
    """The calls as they stand once `until` holds, the time is up or the server is stopping."""
    loop, watch = asyncio.get_running_loop(), _Watch()
    started = loop.time()
    for call_id in ids:
        _watches[call_id].add(watch)  # before the first read, so that no change is missed
    try:
        while True:
            watch.changed.clear()
            calls = await in_pool(_read, caller, ids, check_key=loop.time() - started > QUICK_SECONDS)
            remaining = started + seconds - loop.time()
            if remaining <= 0 or _releasing or until(calls):
                return calls
            watch.seen = {call.id: (call.status, call.waiting_for) for call in calls.values()}
            del calls  # thousands may be waiting, and a call can be large
            with suppress(TimeoutError):
                async with asyncio.timeout(remaining):
                    await watch.changed.wait()
    finally:
        for call_id in set(ids):
            _watches[call_id].discard(watch)
            if not _watches[call_id]:
                del _watches[call_id]


async def keep_watch() -> None:
    """Run for as long as the server does."""
    global _releasing
    _releasing = False
    with changes.listening(_on_change):
        while True:
            await asyncio.sleep(POLL_SECONDS)
            try:
                await _poll()
            except Exception as error:
                logger.warning("Waiting calls could not be polled: %s", error)


def release_all() -> None:
    """Answer every long poll now, so that the server can stop."""
    global _releasing
    _releasing = True
    for watches in _watches.values():
        for watch in watches:
            watch.changed.set()


def _read(caller: Caller, ids: list[str], *, check_key: bool) -> Calls:
    if check_key and not AgentKey.objects.get(id=caller.key.id).is_valid():
        raise Unauthenticated("The key was revoked, or expired, during this request.")
    return {
        call.id: call
        for call in calls_of(caller).filter(id__in=ids).defer("facts", "inspection", "diagnostics")
    }


def _on_change(message: changes.Message) -> None:
    if message["type"] == "call" and message["status"] != Status.RUNNING:
        for watch in _watches.get(message["call"], ()):
            watch.changed.set()


async def _poll() -> None:
    ids = list(_watches)
    for start in range(0, len(ids), POLL_BATCH):
        rows = Call.objects.filter(id__in=ids[start : start + POLL_BATCH]).values_list(
            "id", "status", "waiting_for"
        )
        for call_id, *state in await in_pool(list, rows):
            for watch in _watches.get(call_id, ()):
                if watch.seen.get(call_id) != tuple(state):
                    watch.changed.set()
