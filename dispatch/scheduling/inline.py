"""Threads that let a web process advance calls to remote tools itself, which saves the hop through Celery."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

from django.conf import settings
from django.db import transaction

from dispatch.models import Call
from secondkey_common.threads import pool

_for_queued = ThreadPoolExecutor(max(1, settings.WORKER_THREADS), thread_name_prefix="inline")

Progress = Future[Call | None]


def after_commit(advance: Callable[[], Call | None], *, has_started: bool = False) -> Progress:
    """Gives the call as it was last committed, or None if that is not known."""
    progress: Progress = Future()
    progress.set_running_or_notify_cancel()  # so that a request that stops waiting cannot cancel it

    def work() -> None:
        call = None
        try:
            call = advance()
        finally:
            progress.set_result(call)

    # One that has started must never queue, with nobody renewing its lease. Its share bounds how many do.
    transaction.on_commit(lambda: (pool.follow_with if has_started else _for_queued.submit)(work))
    return progress


def drain() -> None:
    """Finish the calls that have a thread. The rest stay queued in their rows."""
    pool.drain()  # first, since an intake that is still going on may hand a call over
    _for_queued.shutdown(cancel_futures=True)
