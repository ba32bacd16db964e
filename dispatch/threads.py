"""The few threads that do database work for asynchronous code, however many requests are waiting."""

import asyncio
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import ParamSpec, TypeVar

from django.db import InterfaceError, OperationalError, connection

P = ParamSpec("P")
T = TypeVar("T")

# The database is down, full or busy, which may pass.
OUTAGES = (OperationalError, InterfaceError)

DATABASE_THREADS = 8
_pool = ThreadPoolExecutor(DATABASE_THREADS, thread_name_prefix="database")


async def in_pool(function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    def work() -> T:
        with borrowed_connection():
            return function(*args, **kwargs)

    return await asyncio.get_running_loop().run_in_executor(_pool, work)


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
