"""Telling every web process that something changed. A message is a nudge: listeners read the rows.

Each process subscribes to the channel layer once, and fans messages out to its own listeners.
"""

import asyncio
import logging
import threading
from collections.abc import Callable, Container, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from channels.layers import get_channel_layer
from django.conf import settings
from django.db import transaction

from dispatch.models import Call

GROUP = "changes"
RESUBSCRIBE_SECONDS = 1
# Messages go in batches. One that a request here is waiting for, or that a worker makes, waits less.
GATHER_SECONDS, HURRIED_SECONDS = 0.05, 0.002
SEND_SECONDS = 5  # so that messages for a Redis that hangs do not pile up
logger = logging.getLogger(__name__)

# `type` is call (tenant, call, status), tenant (tenant: a freeze or grant changed) or pool (worker, pool).
Message = dict[str, Any]
_listeners: list[Callable[[Message], None]] = []
_loop: asyncio.AbstractEventLoop | None = None
# The ids of the calls that requests in this process are waiting for, or None if it serves none.
_awaited: Container[str] | None = None
_unsent: dict[asyncio.AbstractEventLoop, list[Message]] = {}
_hurried: set[asyncio.AbstractEventLoop] = set()
_lock = threading.Lock()


def announce(call: Call) -> None:
    message = {"type": "call", "tenant": call.tenant_id, "call": call.id, "status": str(call.reported_status)}
    if call.plan_id:
        message["plan"] = call.plan_id
    transaction.on_commit(lambda: publish(message))


def announce_tenant(tenant: str) -> None:
    transaction.on_commit(lambda: publish({"type": "tenant", "tenant": tenant}))


def publish(message: Message) -> None:
    """From any thread, without waiting. The layer is only ever used on one event loop."""
    loop = _loop or _own_loop()
    if loop is None or loop.is_closed():
        return
    with _lock:
        gathering = _unsent.setdefault(loop, [])
        gathering.append(message)
        if hurries := loop not in _hurried and (_awaited is None or message.get("call") in _awaited):
            _hurried.add(loop)
        if hurries or len(gathering) == 1:
            with suppress(RuntimeError):  # the loop has just closed, at shutdown
                asyncio.run_coroutine_threadsafe(_send(HURRIED_SECONDS if hurries else GATHER_SECONDS), loop)


@contextmanager
def listening(listener: Callable[[Message], None]) -> Iterator[None]:
    """`listener` runs on the server's event loop, for every tenant's messages. It must not block."""
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.remove(listener)


async def relay(awaited: Container[str]) -> None:
    """Run for as long as the server does."""
    global _loop, _awaited
    _loop, _awaited = asyncio.get_running_loop(), awaited
    layer = get_channel_layer()
    while True:
        try:
            channel = await layer.new_channel()
            await layer.group_add(GROUP, channel)
            while True:
                for message in (await layer.receive(channel))["messages"]:
                    _deliver(message)
        except Exception as error:
            logger.warning("Live updates are interrupted: %s", error)
            await asyncio.sleep(RESUBSCRIBE_SECONDS)


def _deliver(message: Message) -> None:
    for listener in list(_listeners):
        try:
            listener(message)
        except Exception:
            logger.exception("A listener failed")


async def _send(after: float) -> None:
    await asyncio.sleep(after)
    with _lock:
        _hurried.discard(loop := asyncio.get_running_loop())
        if not (messages := _unsent.pop(loop, None)):
            return
    try:
        async with asyncio.timeout(SEND_SECONDS):
            await get_channel_layer().group_send(GROUP, {"type": "changes", "messages": messages})
    except Exception as error:
        logger.info("A live update was lost: %s", error)


def _own_loop() -> asyncio.AbstractEventLoop | None:
    """For a process that serves nothing. Without Redis there is nobody that it could reach."""
    global _loop
    with _lock:
        if _loop is None and settings.REDIS_URL:
            _loop = asyncio.new_event_loop()
            threading.Thread(target=_loop.run_forever, name="changes", daemon=True).start()
    return _loop
