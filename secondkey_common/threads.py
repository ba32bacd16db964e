"""The few threads that do database work for asynchronous code, however many requests are waiting."""

import asyncio
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, ParamSpec, TypeVar

from django.db import InterfaceError, OperationalError, connection

from secondkey_common.pool import Pool

P = ParamSpec("P")
T = TypeVar("T")

# The database is down, full or busy, which may pass.
OUTAGES = (OperationalError, InterfaceError)

DATABASE_THREADS = 8
pool = Pool(DATABASE_THREADS, "database")
# In an outage each piece of work keeps a thread for seconds, so what has queued this long is refused untried.
QUEUE_SECONDS = 5
_failed_at = 0.0


async def in_pool(function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    loop, queued_at = asyncio.get_running_loop(), time.monotonic()
    outcome: asyncio.Future[T] = loop.create_future()

    def tell(set_outcome: Callable[[Any], None], value: object) -> None:
        with suppress(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(lambda: None if outcome.cancelled() else set_outcome(value))

    def work() -> None:
        global _failed_at
        if outcome.cancelled():
            return None
        if _failed_at - queued_at > QUEUE_SECONDS:
            return tell(
                outcome.set_exception, OperationalError("the database failed while this waited for it")
            )
        try:
            with borrowed_connection():
                result = function(*args, **kwargs)
        except BaseException as error:
            if isinstance(error, OUTAGES):
                _failed_at = time.monotonic()
            return tell(outcome.set_exception, _fit_to_await(error))
        return tell(outcome.set_result, result)

    pool.submit(work)
    return await outcome


def _fit_to_await(error: BaseException) -> Exception:
    """A future refuses StopIteration, and what is no Exception could stop the whole loop."""
    if isinstance(error, Exception) and not isinstance(error, StopIteration):
        return error
    fault = RuntimeError(f"{type(error).__name__} on a database thread")
    fault.__cause__ = error
    return fault


@contextmanager
def borrowed_connection() -> Iterator[None]:
    try:
        yield
    finally:
        release_connection()


def release_connection() -> None:
    """Give a pooled connection back. SQLite's stays with its thread, unless it has gone bad."""
    if not connection.in_atomic_block:
        connection.close_if_unusable_or_obsolete()
