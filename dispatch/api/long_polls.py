"""Long polls that hold no thread and no connection: each is an event, set by a nudge or a slow poll."""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

from accounts.bearers import key_where
from dispatch import changes
from dispatch.api.access import read_calls
from dispatch.calls.envelope import Caller
from dispatch.calls.intake import Accepted
from dispatch.models import Call
from dispatch.policy.endings import Status
from secondkey_common.errors import Unauthenticated
from secondkey_common.threads import in_pool

# After waiting this long, a request's key is checked again before it is answered.
QUICK_SECONDS = 0.25
POLL_SECONDS = 2
POLL_BATCH = 500
logger = logging.getLogger(__name__)

Calls = dict[str, Call]
# All that the condition of a wait for several calls may read. Only those that change are read again.
_OUTLINE = ("id", "status", "waiting_for", "round", "deferral", "after", "effect")


@dataclass(eq=False)
class _Watch:
    changed: asyncio.Event = field(default_factory=asyncio.Event)
    # Outlines only: thousands may be waiting, and a call can be large.
    seen: Calls = field(default_factory=dict)
    stale: set[str] = field(default_factory=set)

    def note(self, call_id: str) -> None:
        self.stale.add(call_id)
        self.changed.set()


_watches: defaultdict[str, set[_Watch]] = defaultdict(set)
awaited = _watches.keys()
_releasing = False


def are_done(calls: Calls) -> bool:
    """Nothing more will happen to them, unless the agent itself claims one."""
    return not any(call.is_open for call in calls.values()) or any(
        call.is_claimable for call in calls.values()
    )


def are_done_or_held(calls: Calls) -> bool:
    held: set[str] = set()
    doomed: set[str] = set()  # ended without success, or about to
    behind_a_held_write: set[str] = set()  # those that a follower cannot pass, even if they have ended
    for id, call in sorted(calls.items()):  # a call is made after those it waits for
        needed = [each for each, must in call.after.items() if must]
        if call.reported_status == Status.PENDING_APPROVAL:
            held.add(id)
        elif call.status != Status.SUCCEEDED and not (call.is_open and doomed.isdisjoint(needed)):
            doomed.add(id)
        elif call.status == Status.QUEUED and any(
            each in held or each in behind_a_held_write for each in call.after
        ):
            held.add(id)
        if id in doomed and any(
            each in behind_a_held_write or (each in held and calls[each].is_write) for each in needed
        ):
            behind_a_held_write.add(id)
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
        wanted = everything = set(ids)
        while True:
            watch.changed.clear()
            wanted, watch.stale = wanted | watch.stale, set()
            calls = await in_pool(_read, caller, wanted, check_key=loop.time() - started > QUICK_SECONDS)
            remaining = started + seconds - loop.time()
            others = {id: call for id, call in watch.seen.items() if id not in wanted}
            if remaining <= 0 or _releasing or until(others | calls):
                if wanted == everything:
                    return calls
                wanted = everything
                continue
            watch.seen = others | {id: _outline(call) for id, call in calls.items()}
            del calls
            with suppress(TimeoutError):
                async with asyncio.timeout(remaining):
                    await watch.changed.wait()
            wanted = set() if watch.stale else everything
    finally:
        for call_id in set(ids):
            _watches[call_id].discard(watch)
            if not _watches[call_id]:
                del _watches[call_id]


async def wait_on_plan(caller: Caller, plan_id: str, until: Callable[[], bool], seconds: float) -> None:
    """`until` asks the database, so a change to one row does not have every row read again."""
    loop, watch = asyncio.get_running_loop(), _Watch()
    started = loop.time()
    _watches[plan_id].add(watch)
    try:
        while not (await in_pool(until) or _releasing) and (left := started + seconds - loop.time()) > 0:
            with suppress(TimeoutError):
                async with asyncio.timeout(min(left, POLL_SECONDS)):
                    await watch.changed.wait()
            watch.changed.clear()
    finally:
        _watches[plan_id].discard(watch)
        if not _watches[plan_id]:
            del _watches[plan_id]
    if loop.time() - started > QUICK_SECONDS:
        await in_pool(_check_key, caller)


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


def _outline(call: Call) -> Call:
    names = [name for name in vars(call) if name in _OUTLINE]  # in the model's order
    return Call.from_db(None, names, [getattr(call, name) for name in names])


def _check_key(caller: Caller) -> None:
    if not ((key := key_where("id", caller.key.id)) and key.is_valid()):
        raise Unauthenticated("The key was revoked, or expired, during this request.")


def _read(caller: Caller, ids: set[str], *, check_key: bool) -> Calls:
    if check_key:
        _check_key(caller)
    return {call.id: call for call in read_calls(caller, ids)}


def _on_change(message: changes.Message) -> None:
    if message["type"] == "call" and message["status"] != Status.RUNNING:
        for watch in _watches.get(message["call"], ()):
            watch.note(message["call"])
        for watch in _watches.get(message.get("plan", ""), ()):
            watch.changed.set()


async def _poll() -> None:
    ids = list(_watches)
    for start in range(0, len(ids), POLL_BATCH):
        rows = Call.objects.filter(id__in=ids[start : start + POLL_BATCH]).values_list(
            "id", "status", "waiting_for"
        )
        for call_id, *state in await in_pool(list, rows):
            for watch in _watches.get(call_id, ()):
                seen = watch.seen.get(call_id)
                if seen is None or [seen.status, seen.waiting_for] != state:
                    watch.note(call_id)
