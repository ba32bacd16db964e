"""Threads that let a web process advance calls to remote tools itself, which saves the hop through Celery."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

from django.conf import settings
from django.db import transaction

from dispatch.models import Call

# Room is checked before the commit and taken after it. The spare threads are for calls that pass together,
# since one that has started must never wait here with nobody renewing its lease.
_pool = ThreadPoolExecutor(
    settings.WORKER_THREADS + 8 * settings.MAX_CALLS_IN_TURN, thread_name_prefix="inline"
)

Progress = Future[Call | None]


def after_commit(advance: Callable[[], Call | None]) -> Progress:
    """Gives the call as it was last committed, or None if that is not known."""
    progress: Progress = Future()
    progress.set_running_or_notify_cancel()  # so that a request that stops waiting cannot cancel it

    def work() -> None:
        call = None
        try:
            call = advance()
        finally:
            progress.set_result(call)

    transaction.on_commit(lambda: _pool.submit(work))
    return progress


def drain() -> None:
    _pool.shutdown()
